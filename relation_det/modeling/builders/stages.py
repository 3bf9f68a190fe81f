"""What a one-stage, a two-stage and a given-box model each put around a paper's decoder."""

from dataclasses import replace
from typing import Any

import torch
from detectron2.config import CfgNode
from torch import nn

from relation_det.config.checks import has_cascade
from relation_det.data.vocabulary import Vocabulary
from relation_det.modeling.cascade.detector import CascadeDetector
from relation_det.modeling.criterion import DetectorLoss, GivenBoxCriterion, SetCriterion
from relation_det.modeling.layers.heads import Heads, LabelSpace, NamedHeads
from relation_det.modeling.layers.queries import LearnedQueries
from relation_det.modeling.layers.transformer import Encoder, TransformerConfig
from relation_det.modeling.losses.cascade import CascadeLoss
from relation_det.modeling.losses.targets import TargetBuilder
from relation_det.modeling.losses.terms import BoxTerm, ClassTerm, LabelsTerm, OverlapGate, Term
from relation_det.modeling.meta_arch.detector_first import DetectorFirst
from relation_det.modeling.meta_arch.one_stage import OneStage
from relation_det.modeling.meta_arch.two_stage import TwoStage
from relation_det.modeling.networks.entities import (
    DetectedEntities,
    DetrEntities,
    RefinedEntities,
    TokenEntities,
)
from relation_det.modeling.networks.named_entities import NamedEntities
from relation_det.modeling.networks.pair_prior import PairPrior
from relation_det.modeling.networks.pair_proposals import PairProposer, ProposalQueries
from relation_det.modeling.networks.trust import Trust
from relation_det.modeling.readout import DetectionReadout, Readout, SharedBoxReadout
from relation_det.postprocess.post_processor import PostProcessor
from relation_det.utils.synonyms import rows_by_name
from relation_det.weights.class_names import COCO_CLASSES


class OneStageBuilder:
    reference_boxes = False  # whether queries start on two boxes

    def __init__(self, cfg: CfgNode, vocabulary: Vocabulary, levels: int) -> None:
        self.model, self.vocabulary = cfg.MODEL, vocabulary
        self.keys = keys = cfg.MODEL.RELATION
        self.config = TransformerConfig(
            keys.HIDDEN_DIM,
            keys.ATTENTION_HEADS,
            keys.FEEDFORWARD_DIM,
            keys.DROPOUT,
            keys.ATTENTION == "deformable",
            levels,
            keys.POINTS,
        )
        self.fixed_subject = vocabulary.only_subject if keys.FIX_SUBJECT else None
        self.labels = LabelSpace(
            len(vocabulary.thing_classes),
            len(vocabulary.predicate_classes),
            multi_label=keys.LOSS.PREDICATE != "softmax",
            fixed_subject=self.fixed_subject is not None,
        )

    def encoders(self, *names: str) -> dict[str, nn.Module]:
        return {name: Encoder(self.config, self.keys.ENCODER_LAYERS) for name in names}

    def queries(self, config: TransformerConfig, sources: list[str]) -> Any:
        return LearnedQueries(config, len(sources), self.keys.NUM_QUERIES)

    def heads(self, names: list[str], d_model: int, queries: Any) -> Heads:
        return Heads(names, d_model, self.labels, queries.prior_names)

    def network(self, encoders: dict[str, nn.Module], decoder: Any) -> nn.Module:
        return OneStage(encoders, decoder)

    def class_term(self, output: str, target: str) -> Term:
        loss = self.keys.LOSS
        weight = loss.PREDICATE_WEIGHT if target == "predicate_class" else loss.CLASS_WEIGHT
        if target == "predicate_class" and self.labels.multi_label:
            focal = loss.PREDICATE == "focal"
            return LabelsTerm(output, target, weight, focal, per_label=focal)
        return ClassTerm(output, target, weight, loss.NO_OBJECT_WEIGHT)

    def class_terms(self, prefix: str = "") -> list[Term]:
        names = ["subject_class"] * (not self.labels.fixed_subject)
        names += ["object_class", "predicate_class"]
        return [self.class_term(prefix + name, name) for name in names]

    def box_term(self, boxes: dict[str, str], in_matching: bool = True) -> BoxTerm:
        loss = self.keys.LOSS
        matching = loss.BOX_COST if in_matching else "none"
        return BoxTerm(boxes, loss.L1_WEIGHT, loss.GIOU_WEIGHT, matching)

    def targets(self, **options: Any) -> TargetBuilder:
        return TargetBuilder(self.labels.predicates, self.labels.multi_label, **options)

    def criterion(self, terms: list[Term], targets: TargetBuilder, prefix: str = "") -> Any:
        return SetCriterion(targets, terms)

    def readout(self, prefixes: list[str]) -> Readout:
        return Readout(self.labels, prefixes, self.keys.CLASSES_PER_BOX, self.fixed_subject)

    def post_processor(self) -> PostProcessor:
        keys = self.keys
        options = keys.MASK_INVALID_TRIPLETS, keys.FREQUENCY_PRIOR, keys.DUPLICATE_FACTOR
        return PostProcessor(
            self.vocabulary, self.fixed_subject, *options, keys.RARE_PREDICATE_SHARE
        )


class TwoStageBuilder(OneStageBuilder):
    reference_boxes = True

    def queries(self, config: TransformerConfig, sources: list[str]) -> Any:
        return ProposalQueries(config.d_model, sources, self.keys.SEEDING.COLOURS)

    def entities(self) -> Any:
        keys, config, labels = self.keys.SEEDING, self.config, self.labels
        detector: nn.Module = TokenEntities(config, labels)
        if keys.REFINING_LAYERS:
            detr = None
            if keys.DETR_PROPOSALS:
                rows = rows_by_name(self.vocabulary.thing_classes, COCO_CLASSES)
                detr = DetrEntities(config.d_model, rows, keys.DETR_PROPOSALS)
            detector = RefinedEntities(config, labels, keys.REFINING_LAYERS, keys.PROPOSALS, detr)
        return DetectedEntities(detector, config.d_model, labels.things, keys.ENTITIES)

    def log_frequencies(self) -> torch.Tensor:
        """Where each predicate's logit starts."""
        counts = torch.ones(self.labels.predicates)
        for _, predicate, _, count in self.vocabulary.triplet_counts:
            counts[predicate] += count
        return (counts / counts.sum()).log()

    def network(self, encoders: dict[str, nn.Module], decoder: Any) -> nn.Module:
        entities = self.entities()
        proposer = PairProposer(
            self.config.d_model,
            self.log_frequencies(),
            self.keys.SEEDING.COLOURS,
            entities.needs_boxes,
        )
        return TwoStage(encoders, entities, proposer, decoder, self.keys.NUM_QUERIES)

    def class_term(self, output: str, target: str) -> Term:
        """A query's predicates say whether its pair is real, so its classes need not."""
        term: Any = super().class_term(output, target)
        if isinstance(term, LabelsTerm):
            return replace(term, per_label=True)
        return replace(term, no_object_weight=0.0)

    def criterion(self, terms: list[Term], targets: TargetBuilder, prefix: str = "") -> Any:
        keys = self.keys.SEEDING

        def detector(name: str, repeats: int) -> DetectorLoss:
            nothing = self.keys.LOSS.NO_OBJECT_WEIGHT
            classes = ClassTerm(f"{name}_class", "entity_class", keys.CLASS_WEIGHT, nothing)
            boxes = BoxTerm({f"{name}_box": "entity_box"}, keys.L1_WEIGHT, keys.GIOU_WEIGHT)
            return DetectorLoss([classes, boxes], repeats)

        detectors = {"entity": detector("entity", keys.TOKENS_PER_ENTITY)}
        if keys.REFINING_LAYERS:
            proposals = detector("proposal", keys.TOKENS_PER_ENTITY)
            detectors = {"proposal": proposals, "entity": detector("entity", 1)}
        return SetCriterion(targets, [*terms, OverlapGate(prefix, keys.LEAST_IOU)], detectors)

    def readout(self, prefixes: list[str]) -> Readout:
        kind = SharedBoxReadout if self.keys.SEEDING.SHARED_BOXES else Readout
        return kind(self.labels, prefixes, self.keys.CLASSES_PER_BOX, self.fixed_subject)


class GivenBoxBuilder(TwoStageBuilder):
    """A two-stage model with no detector, which predicts nothing but predicates."""

    def entities(self) -> Any:
        return NamedEntities(self.config, self.labels.things, self.keys.GIVEN_BOXES.CONTEXT_LAYERS)

    def heads(self, names: list[str], d_model: int, queries: Any) -> Heads:
        return NamedHeads(names, d_model, self.labels)

    def log_frequencies(self) -> torch.Tensor:
        """The same for all, or new data would move the predicates that were learnt before."""
        return torch.full((self.labels.predicates,), -3.0)

    def criterion(self, terms: list[Term], targets: TargetBuilder, prefix: str = "") -> Any:
        of_predicates = [term for term in terms if isinstance(term, LabelsTerm)]
        return GivenBoxCriterion(targets, of_predicates, self.keys.LOSS.CLASS_WEIGHT)


class CascadeBuilder(GivenBoxBuilder):
    """A cascade detector before a model for given boxes, which corrects a pair prior."""

    def entities(self) -> Any:
        """Its boxes overlap and many are false, unlike those of training: they get no context."""
        return NamedEntities(self.config, self.labels.things, layers=0)

    def heads(self, names: list[str], d_model: int, queries: Any) -> Heads:
        heads = super().heads(names, d_model, queries)
        for parameter in heads.parameters():
            nn.init.zeros_(parameter)
        return heads

    def network(self, encoders: dict[str, nn.Module], decoder: Any) -> nn.Module:
        keys, width = self.keys.SEEDING, self.config.d_model
        rows = rows_by_name(self.vocabulary.thing_classes, COCO_CLASSES)
        sizes = keys.REFINING_LAYERS, keys.PROPOSALS, keys.DETR_PROPOSALS
        detector = CascadeDetector(width, rows, *sizes)
        prior = PairPrior(self.labels.predicates)
        proposer = PairProposer(width, self.log_frequencies(), keys.COLOURS, False, prior)
        parts = encoders, self.entities(), proposer, decoder, self.keys.NUM_QUERIES
        return DetectorFirst(detector, keys.ENTITIES, Trust(self.labels.predicates), *parts)

    def criterion(self, terms: list[Term], targets: TargetBuilder, prefix: str = "") -> Any:
        keys = self.keys.SEEDING
        weights = keys.CLASS_WEIGHT, keys.L1_WEIGHT, keys.GIOU_WEIGHT
        detector = CascadeLoss(*weights, keys.TOKENS_PER_ENTITY, keys.LEAST_IOU)
        of_prior = self.class_term("prior_class", "predicate_class")
        return replace(super().criterion([*terms, of_prior], targets), detector=detector)

    def readout(self, prefixes: list[str]) -> Readout:
        return DetectionReadout(self.labels, prefixes)


def choose_builder(cfg: CfgNode) -> type[OneStageBuilder]:
    if has_cascade(cfg):
        return CascadeBuilder
    if cfg.MODEL.RELATION.GIVEN_BOXES.ENABLED:
        return GivenBoxBuilder
    return TwoStageBuilder if cfg.MODEL.RELATION.SEEDING.ENABLED else OneStageBuilder
