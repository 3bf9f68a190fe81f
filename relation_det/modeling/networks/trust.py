"""How far the decoder's correction to the pair prior is believed: stacking (Wolpert, 1992).

From a few photos a correction is learnt by heart, and does harm. Yet where only the pixels tell
the predicate, it is all that there is. So some photos never teach the correction, and on those its
weight is learnt.
"""

import zlib

import torch
from torch import Tensor, nn

HELD_OUT_ONE_IN = 6
FIRST_LOGIT = 1.0
# Adam moves a weight by about its rate, which would be too slow for these few.
SHARED_GAIN, OWN_GAIN = 30.0, 4.0


def is_held_out(image_id: object) -> bool:
    return zlib.crc32(str(image_id).encode()) % HELD_OUT_ONE_IN == 0


class Trust(nn.Module):
    def __init__(self, predicates: int) -> None:
        super().__init__()
        self.shared = nn.Parameter(torch.zeros(()))
        self.predicate_class = nn.ParameterDict({"bias": torch.zeros(predicates)})

    def weights(self) -> Tensor:
        """(predicates,), from 0 to 1."""
        own = OWN_GAIN * self.predicate_class["bias"]
        return (FIRST_LOGIT + SHARED_GAIN * self.shared + own).sigmoid()

    def forward(self, expected: Tensor, corrected: Tensor, held_out: Tensor | None) -> Tensor:
        """Logits (L, B, M, predicates), from the prior's and the decoder's.

        In training, `held_out` (B,) marks the pictures that teach this module and nothing else.
        """
        blended = expected.detach().lerp(corrected.detach(), self.weights())
        return blended if held_out is None else blended.where(held_out[:, None, None], corrected)
