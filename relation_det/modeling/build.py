"""The only reader of the model's config: it builds each paper's network, loss and inference."""

from dataclasses import replace
from typing import Any

import torch
from detectron2.config import CfgNode
from torch import nn

from relation_det.data.vocabulary import Vocabulary
from relation_det.modeling.layers.heads import Heads, LabelSpace
from relation_det.modeling.layers.queries import LearnedQueries
from relation_det.modeling.layers.temporal import TemporalDecoder
from relation_det.modeling.layers.transformer import Decoder, DecoderLayer, Encoder, LayerShape
from relation_det.modeling.losses.objective import DetectorLoss, Objective
from relation_det.modeling.losses.targets import TargetBuilder
from relation_det.modeling.losses.terms import BoxTerm, ClassTerm, LabelsTerm, OverlapGate, Term
from relation_det.modeling.networks.dds import Branch, DDSNetwork
from relation_det.modeling.networks.entities import DetrEntities, RefinedEntities, TokenEntities
from relation_det.modeling.networks.pst import ROLES, PartAndSumDecoder, PSTNetwork
from relation_det.modeling.networks.seeding import PairSeeder, SeededQueries
from relation_det.modeling.pairs import PairReader
from relation_det.weights.class_names import COCO_CLASSES, rows_by_name

PREFIXES_OF_INFERENCE = {"part": [""], "sum": ["sum_"], "combined": ["", "sum_"]}


class Builder:
    """What both papers' builders share."""

    def __init__(self, cfg: CfgNode, vocabulary: Vocabulary, levels: int) -> None:
        self.model, self.vocabulary = cfg.MODEL, vocabulary
        self.keys = keys = cfg.MODEL.RELATION
        self.shape = LayerShape(
            keys.HIDDEN_DIM,
            keys.ATTENTION_HEADS,
            keys.FEEDFORWARD_DIM,
            keys.DROPOUT,
            keys.ATTENTION == "deformable",
            levels,
            keys.POINTS,
        )
        self.labels = LabelSpace(
            len(vocabulary.thing_classes),
            len(vocabulary.predicate_classes),
            multi_label=keys.LOSS.PREDICATE != "softmax",
            fixed_subject=keys.FIX_SUBJECT and vocabulary.only_subject is not None,
        )
        self.seeded = keys.SEEDING.ENABLED

    def encoder(self) -> Encoder:
        return Encoder(self.shape, self.keys.ENCODER_LAYERS)

    def seeder(self) -> PairSeeder | None:
        keys, shape, labels = self.keys.SEEDING, self.shape, self.labels
        if not self.seeded:
            return None
        detector: nn.Module = TokenEntities(shape, labels)
        if keys.REFINING_LAYERS:
            detr = None
            if keys.DETR_PROPOSALS:
                rows = rows_by_name(self.vocabulary.thing_classes, COCO_CLASSES)
                detr = DetrEntities(shape.width, rows, keys.DETR_PROPOSALS)
            detector = RefinedEntities(shape, labels, keys.REFINING_LAYERS, keys.PROPOSALS, detr)
        counts = torch.zeros(labels.predicates)
        for _, predicate, _, count in self.vocabulary.triplet_counts:
            counts[predicate] += count
        pairs = self.keys.NUM_QUERIES
        return PairSeeder(
            detector, shape.width, labels.things, keys.ENTITIES, pairs, counts, keys.COLOURS
        )

    def queries(self, shape: LayerShape, sources: list[str]) -> Any:
        if self.seeded:
            return SeededQueries(shape.width, sources, self.keys.SEEDING.COLOURS)
        return LearnedQueries(shape, len(sources), self.keys.NUM_QUERIES)

    def class_term(self, output: str, target: str) -> Term:
        loss = self.keys.LOSS
        weight = loss.PREDICATE_WEIGHT if target == "predicate_class" else loss.CLASS_WEIGHT
        if target == "predicate_class" and self.labels.multi_label:
            focal = loss.PREDICATE == "focal"
            return LabelsTerm(output, target, weight, focal, per_label=focal or self.seeded)
        return ClassTerm(output, target, weight, 0.0 if self.seeded else loss.NO_OBJECT_WEIGHT)

    def class_terms(self, prefix: str = "") -> list[Term]:
        names = ["subject_class"] * (not self.labels.fixed_subject)
        names += ["object_class", "predicate_class"]
        return [self.class_term(prefix + name, name) for name in names]

    def box_term(self, boxes: dict[str, str], in_matching: bool = True) -> BoxTerm:
        loss = self.keys.LOSS
        matching = loss.BOX_COST if in_matching else "none"
        return BoxTerm(boxes, loss.L1_WEIGHT, loss.GIOU_WEIGHT, matching)

    def objective(self, terms: list[Term], prefix: str = "", **target_options: Any) -> Objective:
        targets = TargetBuilder(self.labels.predicates, self.labels.multi_label, **target_options)
        if not self.seeded:
            return Objective(targets, terms)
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
        return Objective(targets, [*terms, OverlapGate(prefix, keys.LEAST_IOU)], detectors)

    def reader(self, prefixes: list[str]) -> PairReader:
        keys = self.keys
        options = keys.MASK_INVALID_TRIPLETS, keys.CLASSES_PER_BOX, keys.FREQUENCY_PRIOR
        return PairReader(self.vocabulary, self.labels, prefixes, *options, keys.DUPLICATE_FACTOR)

    def parts(self) -> dict[str, Any]:
        """The meta-architecture's `network`, `objective` and `reader`."""
        raise NotImplementedError


class PSTBuilder(Builder):
    def parts(self) -> dict[str, Any]:
        keys = self.model.PST
        roles, prefixes = ROLES[keys.QUERIES], PREFIXES_OF_INFERENCE[keys.INFERENCE]
        types = None
        if keys.TRIPLET_HEAD:
            types = {row[:3]: index for index, row in enumerate(self.vocabulary.triplet_counts)}
        shape = replace(self.shape, width=self.shape.width * keys.DECODER_WIDTH_FACTOR)
        sources = [role if role in ("subject", "object") else "pair" for role in roles]
        decoder = PartAndSumDecoder(
            shape,
            keys.DECODER_LAYERS,
            roles,
            keys.STREAMS,
            keys.FACTORIZED,
            keys.INTERACTION,
            box_anchors=self.seeded,
        )
        network = PSTNetwork(
            self.encoder(),
            self.queries(shape, sources),
            decoder,
            roles,
            shape.width,
            self.labels,
            # One more, for the types that only augmentation makes.
            triplet_types=0 if types is None else len(types) + 1,
            seeder=self.seeder(),
            token_repeats=keys.DECODER_WIDTH_FACTOR,
        )
        return {
            "network": network,
            "objective": self.objective(self._terms(roles), prefixes[0], triplet_types=types),
            "reader": self.reader(prefixes),
        }

    def _terms(self, roles: list[str]) -> list[Term]:
        """Equations 7 and 8. The sum's and the triplet's union boxes are only in the loss."""
        terms: list[Term] = []
        matched: dict[str, str] = {}
        unmatched: dict[str, str] = {}
        if "subject" in roles:
            terms += self.class_terms()
            matched |= {name: name for name in ("subject_box", "object_box", "region_box")}
        if "sum" in roles:
            terms += self.class_terms("sum_")
            matched |= {f"sum_{name}": name for name in ("subject_box", "object_box")}
            unmatched["sum_region_box"] = "region_box"
        if self.model.PST.TRIPLET_HEAD:
            terms.append(self.class_term("triplet_class", "triplet_class"))
            unmatched["triplet_box"] = "region_box"
        terms.append(self.box_term(matched))
        return [*terms, self.box_term(unmatched, in_matching=False)] if unmatched else terms


class DDSBuilder(Builder):
    def parts(self) -> dict[str, Any]:
        keys = self.model.DDS
        of_objects = ["subject_class", "subject_box", "object_class", "object_box"]
        of_relations = ["predicate_class"] + ["region_box"] * keys.RELATION_REGION
        if keys.SEPARATE_DECODERS:
            branches = {
                "object": self._branch("pair", keys.OBJECT_DECODER_LAYERS, of_objects),
                "relation": self._branch("layout", keys.RELATION_DECODER_LAYERS, of_relations),
            }
        else:
            everything = of_objects + of_relations
            branches = {"object": self._branch("pair", keys.OBJECT_DECODER_LAYERS, everything)}
        if keys.SHARE_QUERIES == "relation_to_object":
            branches = dict(reversed(branches.items()))
        encoded = ["object", "relation"] if keys.SEPARATE_ENCODERS else ["object"]
        network = DDSNetwork(
            {name: self.encoder() for name in encoded},
            branches,
            self.shape.width,
            self.keys.NUM_QUERIES,
            self.seeder(),
            share_queries=keys.SHARE_QUERIES != "none",
        )
        boxes = {name: name for name in of_objects + of_relations if name.endswith("_box")}
        terms = [*self.class_terms(), self.box_term(boxes)]  # equations 3 and 4
        return {
            "network": network,
            "objective": self.objective(terms, region_iou_threshold=keys.REGION_IOU_THRESHOLD),
            "reader": self.reader([""]),
        }

    def _branch(self, source: str, layers: int, heads: list[str]) -> Branch:
        shape, temporal_layers = self.shape, self.model.DDS.TEMPORAL_LAYERS
        temporal = None
        if temporal_layers and self.vocabulary.has_video:
            temporal = TemporalDecoder(shape, temporal_layers, follow_boxes=self.seeded)
        queries = self.queries(shape, [source])
        stack = [DecoderLayer(shape, box_anchors=self.seeded) for _ in range(layers)]
        return Branch(
            queries,
            temporal,
            Decoder(stack, shape.width),
            Heads(heads, shape.width, self.labels, queries.prior_names),
        )
