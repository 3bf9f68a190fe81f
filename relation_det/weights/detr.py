"""DETR's weights under our names, from the hub's naming or the original's."""

import re

from torch import Tensor

from relation_det.utils.errors import InputError

# Applied in order, each to what the ones before have made.
_RENAMINGS = [
    (r"^model\.|^transformer\.", ""),
    (r"^backbone\.(conv_encoder\.model|model|0\.body)\.", "backbone."),
    (r"^backbone\.(conv1|bn1)", r"backbone.stem.\1"),
    (r"^backbone\.layer(\d)", lambda found: f"backbone.res{int(found[1]) + 1}"),
    (r"\.bn(\d)\.", r".conv\1.norm."),
    (r"\.downsample\.0\.", ".shortcut."),
    (r"\.downsample\.1\.", ".shortcut.norm."),
    (r"^input_proj(ection)?\.", "input_projection.projections.0."),
    (r"^query_(embed|position_embeddings)\.weight", "queries"),
    (r"^(class_labels_classifier|class_embed|obj_class_embed)\.", "class_head.0."),
    (r"^verb_class_embed\.", "predicate_head.0."),
    (r"^(bbox_predictor|bbox_embed|obj_bbox_embed)\.layers", "box_head"),
    (r"^sub_bbox_embed\.layers", "subject_box_head"),
    (r"box_head\.(\d)", lambda found: f"box_head.{int(found[1]) * 2}"),
    (r"^encoder\.layers\.(\d+)\.(norm1|self_attn_layer_norm)", r"encoder.\1.attention.norm"),
    (r"^encoder\.layers\.(\d+)\.norm2", r"encoder.\1.feedforward.norm"),
    (r"^encoder\.layers\.(\d+)\.self_attn", r"encoder.\1.attention.inner"),
    (r"^encoder\.layers", "encoder"),
    (r"\.(norm1|self_attn_layer_norm)\.", ".self_attention.norm."),
    (r"\.(norm2|encoder_attn_layer_norm)\.", ".cross_attention.norm."),
    (r"\.(norm3|final_layer_norm)\.", ".feedforward.norm."),
    (r"\.self_attn\.", ".self_attention.inner."),
    (r"\.(multihead_attn|encoder_attn)\.", ".cross_attention.inner."),
    (r"\.(mlp\.)?(linear1|fc1)\.", ".feedforward.inner.0."),
    (r"\.(mlp\.)?(linear2|fc2)\.", ".feedforward.inner.2."),
    (r"^decoder\.layernorm", "decoder.norm"),
    (r"\.q_proj\.", ".query."),
    (r"\.k_proj\.", ".key."),
    (r"\.v_proj\.", ".value."),
    (r"\.(out|o)_proj\.", ".output."),
]


def is_detr(weights: dict[str, Tensor]) -> bool:
    return any(re.search(r"query_(embed|position_embeddings)\.weight$", name) for name in weights)


def rename_detr(weights: dict[str, Tensor], source: str) -> dict[str, Tensor]:
    """Names start with backbone, input_projection, encoder, decoder, queries, class_head or
    box_head, and go on as in those modules of ours.

    QPIC adds predicate_head and subject_box_head.
    """
    if not is_detr(weights):
        raise InputError(f"{source}: is not a checkpoint of relation_det, DETR or QPIC.")
    # QPIC's start file has DETR's heads beside its own, which are cut from them.
    spare = ("class_embed.", "bbox_embed.") if "obj_class_embed.weight" in weights else ()
    renamed = {}
    for name, value in weights.items():
        if name.startswith(spare):
            continue
        for pattern, replacement in _RENAMINGS:
            name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
        if packed := re.fullmatch(r"(.*)\.in_proj_(weight|bias)", name):
            for part, chunk in zip(("query", "key", "value"), value.chunk(3), strict=False):
                renamed[f"{packed[1]}.{part}.{packed[2]}"] = chunk
        elif not name.endswith("num_batches_tracked"):
            renamed[name] = value
    return renamed
