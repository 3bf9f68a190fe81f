"""The papers' design: each learnt query finds its own two boxes."""

from torch import Tensor, nn

from relation_det.modeling.layers.heads import Outputs
from relation_det.modeling.layers.tokens import ImageFeatures
from relation_det.modeling.networks.dds import DDSDecoder
from relation_det.modeling.networks.pst import PSTDecoder


class OneStage(nn.Module):
    takes_boxes = needs_boxes = False

    def __init__(self, encoders: dict[str, nn.Module], decoder: PSTDecoder | DDSDecoder) -> None:
        super().__init__()
        self.encoders, self.decoder = nn.ModuleDict(encoders), decoder

    def forward(
        self, image: ImageFeatures, state: Tensor | None = None, given: None = None
    ) -> Outputs:
        encoded = {name: encoder(image.tokens) for name, encoder in self.encoders.items()}
        return self.decoder(encoded, None, state)
