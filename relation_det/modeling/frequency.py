"""What the training data says about the predicates between two classes."""

import torch
from torch import Tensor, nn

from relation_det.data.vocabulary import Vocabulary

# How many imagined relations, spread as the broader statistics are, each count starts with.
SMOOTHING = 3.0


def _smoothed(counts: Tensor, broader: Tensor) -> Tensor:
    shares = counts + SMOOTHING * broader
    return shares / shares.sum(-1, keepdim=True)


class FrequencyPrior(nn.Module):
    """Scales down the predicates that are rare between two classes, never to zero.

    A pair's counts back off to its subject's and its object's, and those to the dataset's. So a
    triplet that training never showed stays possible, and likely if its parts go together.
    """

    overall: Tensor
    of_subject: Tensor
    of_object: Tensor
    row_of_pair: Tensor
    of_pair: Tensor

    def __init__(self, vocabulary: Vocabulary, strength: float) -> None:
        super().__init__()
        self.strength = strength
        things, width = len(vocabulary.thing_classes), len(vocabulary.predicate_classes)
        subjects, predicates, objects, counts = torch.tensor(vocabulary.triplet_counts).T

        def table(rows: Tensor, height: int) -> Tensor:
            return torch.zeros(height, width).index_put_((rows, predicates), counts.float(), True)

        pairs, rows = (subjects * things + objects).unique(return_inverse=True)
        row_of_pair = torch.full((things * things,), len(pairs))  # the last row is all zeros
        row_of_pair[pairs] = torch.arange(len(pairs))
        overall = table(torch.zeros_like(subjects), 1)[0] + 1
        overall = overall / overall.sum()
        for name, value in {
            "overall": overall,
            "of_subject": _smoothed(table(subjects, things), overall),
            "of_object": _smoothed(table(objects, things), overall),
            "row_of_pair": row_of_pair.view(things, things),
            "of_pair": table(rows, len(pairs) + 1),
        }.items():
            self.register_buffer(name, value, persistent=False)

    def forward(self, subjects: Tensor, objects: Tensor) -> Tensor:
        """Classes (...) -> factors (..., predicates), of which the largest is 1."""
        apart = self.of_subject[subjects] * self.of_object[objects] / self.overall
        apart = apart / apart.sum(-1, keepdim=True)
        shares = _smoothed(self.of_pair[self.row_of_pair[subjects, objects]], apart)
        return (shares / shares.amax(-1, keepdim=True)) ** self.strength
