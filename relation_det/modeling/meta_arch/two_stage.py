"""Entities first, then the relations between them, by the same decoders as the papers'."""

from torch import Tensor, nn

from relation_det.modeling.layers.heads import Outputs
from relation_det.modeling.layers.tokens import ImageFeatures
from relation_det.modeling.networks.dds import DDSDecoder
from relation_det.modeling.networks.entities import DetectedEntities, GivenBoxes
from relation_det.modeling.networks.named_entities import NamedEntities
from relation_det.modeling.networks.pair_proposals import PairProposer
from relation_det.modeling.networks.pst import PSTDecoder

# A crowded picture has more relations than any number of queries that suits training.
PAIRS_PER_GIVEN_BOX = 5


class TwoStage(nn.Module):
    """The pairs of entities that seem most related become the decoder's queries.

    The outputs add `pair_indices` (B, M, 2) and `pair_mask` (B, M), which point into
    `selected_boxes` (B, N, 4) and `selected_logits` (B, N, things + 1); and `related` (B, N * N).
    """

    takes_boxes = True

    def __init__(
        self,
        encoders: dict[str, nn.Module],
        entities: DetectedEntities | NamedEntities,
        proposer: PairProposer,
        decoder: PSTDecoder | DDSDecoder,
        queries: int,
    ) -> None:
        super().__init__()
        self.encoders = nn.ModuleDict(encoders)
        self.entities, self.proposer, self.decoder = entities, proposer, decoder
        self.queries, self.needs_boxes = queries, entities.needs_boxes

    def forward(
        self, image: ImageFeatures, state: Tensor | None = None, given: GivenBoxes | None = None
    ) -> Outputs:
        count = self.queries
        if given is not None and self.decoder.state_shape:  # which has a row for each query
            given = given.padded_to(int(count**0.5) + 1)
        elif given is not None:
            boxes = given.boxes.shape[1]
            wanted = count if self.training else max(count, PAIRS_PER_GIVEN_BOX * boxes)
            count = max(min(wanted, boxes * (boxes - 1)), 1)
        return self.relate(image, state, given, count)

    def weight_of_correction(self) -> Tensor | float:
        """To a pair prior, in choosing the pairs."""
        return 1.0

    def relate(
        self,
        image: ImageFeatures,
        state: Tensor | None,
        given: GivenBoxes | None,
        count: int,
        log_scores: Tensor | None = None,
    ) -> Outputs:
        """With `count` queries. The given boxes' `log_scores` (B, N) help to choose their pairs."""
        encoded = {name: encoder(image.tokens) for name, encoder in self.encoders.items()}
        image = image._replace(tokens=encoded["object"])
        entities, outputs = self.entities(image, given)
        if log_scores is not None:
            entities = entities._replace(log_scores=log_scores)
        if isinstance(self.entities, NamedEntities):
            image = self.entities.for_pairs(image)
            encoded = dict.fromkeys(encoded, image.tokens)
        proposals, related = self.proposer(image, entities, count, self.weight_of_correction())
        outputs |= {"selected_boxes": entities.boxes, "selected_logits": entities.logits}
        outputs |= {"pair_indices": proposals.indices, "related": related}
        if proposals.mask is not None:
            outputs["pair_mask"] = proposals.mask
        if proposals.expected is not None:
            outputs["expected"] = proposals.expected
        return self.decoder(encoded, proposals, state) | outputs
