"""Each paper's decoder and loss, inside whichever kind of model a builder stands for."""

from dataclasses import replace
from functools import partial
from typing import Any

from relation_det.modeling.builders.stages import OneStageBuilder
from relation_det.modeling.layers.temporal import TemporalDecoder
from relation_det.modeling.layers.transformer import Decoder, DecoderLayer
from relation_det.modeling.losses.terms import Term
from relation_det.modeling.networks.dds import Branch, DDSDecoder
from relation_det.modeling.networks.pst import ROLES, PartAndSumDecoder, PSTDecoder

PREFIXES_OF_INFERENCE = {"part": [""], "sum": ["sum_"], "combined": ["", "sum_"]}


def build_pst(builder: OneStageBuilder) -> dict[str, Any]:
    """The model's `network`, `criterion` and `readout`."""
    keys = builder.model.PST
    roles, prefixes = ROLES[keys.QUERIES], PREFIXES_OF_INFERENCE[keys.INFERENCE]
    types = None
    if keys.TRIPLET_HEAD:
        types = {row[:3]: index for index, row in enumerate(builder.vocabulary.triplet_counts)}
    config = replace(builder.config, d_model=builder.config.d_model * keys.DECODER_WIDTH_FACTOR)
    sources = [role if role in ("subject", "object") else "pair" for role in roles]
    options = keys.STREAMS, keys.FACTORIZED, keys.INTERACTION, builder.reference_boxes
    layers = PartAndSumDecoder(config, keys.DECODER_LAYERS, roles, *options)
    encoders, queries = builder.encoders("object"), builder.queries(config, sources)
    decoder = PSTDecoder(
        queries,
        layers,
        roles,
        config.d_model,
        partial(builder.heads, d_model=config.d_model, queries=queries),
        # One more, for the types that only augmentation makes.
        triplet_types=0 if types is None else len(types) + 1,
        token_repeats=keys.DECODER_WIDTH_FACTOR,
    )
    targets = builder.targets(triplet_types=types)
    return {
        "network": builder.network(encoders, decoder),
        "criterion": builder.criterion(_pst_terms(builder, roles), targets, prefixes[0]),
        "readout": builder.readout(prefixes),
    }


def _pst_terms(builder: OneStageBuilder, roles: list[str]) -> list[Term]:
    """Equations 7 and 8. The sum's and the triplet's union boxes are only in the loss."""
    terms: list[Term] = []
    matched: dict[str, str] = {}
    unmatched: dict[str, str] = {}
    if "subject" in roles:
        terms += builder.class_terms()
        matched |= {name: name for name in ("subject_box", "object_box", "region_box")}
    if "sum" in roles:
        terms += builder.class_terms("sum_")
        matched |= {f"sum_{name}": name for name in ("subject_box", "object_box")}
        unmatched["sum_region_box"] = "region_box"
    if builder.model.PST.TRIPLET_HEAD:
        terms.append(builder.class_term("triplet_class", "triplet_class"))
        unmatched["triplet_box"] = "region_box"
    terms.append(builder.box_term(matched))
    return [*terms, builder.box_term(unmatched, in_matching=False)] if unmatched else terms


def build_dds(builder: OneStageBuilder) -> dict[str, Any]:
    """The model's `network`, `criterion` and `readout`."""
    keys, branch = builder.model.DDS, partial(_dds_branch, builder)
    of_objects = ["subject_class", "subject_box", "object_class", "object_box"]
    of_relations = ["predicate_class"] + ["region_box"] * keys.RELATION_REGION
    if keys.SEPARATE_DECODERS:
        branches = {
            "object": branch("pair", keys.OBJECT_DECODER_LAYERS, of_objects),
            "relation": branch("layout", keys.RELATION_DECODER_LAYERS, of_relations),
        }
    else:
        branches = {"object": branch("pair", keys.OBJECT_DECODER_LAYERS, of_objects + of_relations)}
    if keys.SHARE_QUERIES == "relation_to_object":
        branches = dict(reversed(branches.items()))
    encoders = builder.encoders("object", *["relation"] * keys.SEPARATE_ENCODERS)
    sizes = builder.config.d_model, builder.keys.NUM_QUERIES
    decoder = DDSDecoder(branches, *sizes, builder.reference_boxes, keys.SHARE_QUERIES != "none")
    boxes = {name: name for name in of_objects + of_relations if name.endswith("_box")}
    terms: list[Any] = [*builder.class_terms(), builder.box_term(boxes)]  # equations 3 and 4
    if not builder.reference_boxes and not builder.labels.fixed_subject:
        terms[0] = replace(terms[0], in_matching=False)  # equation 3 has no subject class
    targets = builder.targets(region_iou_threshold=keys.REGION_IOU_THRESHOLD)
    return {
        "network": builder.network(encoders, decoder),
        "criterion": builder.criterion(terms, targets),
        "readout": builder.readout([""]),
    }


def _dds_branch(builder: OneStageBuilder, source: str, layers: int, heads: list[str]) -> Branch:
    config, temporal_layers = builder.config, builder.model.DDS.TEMPORAL_LAYERS
    temporal = None
    if temporal_layers and builder.vocabulary.has_video:
        temporal = TemporalDecoder(config, temporal_layers, follow_boxes=builder.reference_boxes)
    queries = builder.queries(config, [source])
    stack = [DecoderLayer(config, reference_boxes=builder.reference_boxes) for _ in range(layers)]
    decoder = Decoder(stack, config.d_model)
    return Branch(queries, temporal, decoder, builder.heads(heads, config.d_model, queries))
