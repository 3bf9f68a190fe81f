"""Which of a model's weights start as DETR's."""

import re
from collections.abc import Iterator

from detectron2.modeling.backbone.resnet import BottleneckBlock, ResNet
from torch import Tensor, nn

from relation_det.modeling.layers.attention import DenseTokenAttention
from relation_det.modeling.layers.heads import Heads
from relation_det.modeling.layers.queries import LearnedQueries
from relation_det.modeling.layers.tokens import InputProjection
from relation_det.modeling.layers.transformer import Decoder, Encoder
from relation_det.modeling.meta_arch.model import RelationModel
from relation_det.modeling.weight_rows import first_queries, with_rows
from relation_det.utils.errors import InputError
from relation_det.utils.synonyms import rows_by_name
from relation_det.weights.class_names import classes_of_detr

_LAYER = re.compile(r"(encoder\.|decoder\.layers\.)(\d+)")


def weights_from_detr(
    model: RelationModel, detr: dict[str, Tensor], source: str
) -> dict[str, Tensor]:
    """From weights as `rename_detr` names them. The caller refuses those of another shape."""
    taker = _Taker(model, detr, source)
    blocks = [block for block in model.modules() if isinstance(block, BottleneckBlock)]
    if taker.takes_resnet and any(block.conv1.stride != (1, 1) for block in blocks):
        raise InputError(f"{source}: DETR's ResNet needs MODEL.RESNETS.STRIDE_IN_1X1 False.")
    if model.is_frozen:
        names = model.backbone.detr.state_dict() if model.backbone.detr else {}
        return {f"backbone.detr.{name}": taker.take(name) for name in names}
    return {
        f"{path}.{name}": value
        for path, module in model.named_modules()
        if not (taker.is_widened and path.startswith("network.decoder"))
        for name, value in taker.weights_for(module)
    }


class _Taker:
    def __init__(self, model: RelationModel, detr: dict[str, Tensor], source: str) -> None:
        self.detr, self.source = detr, source
        self.is_widened = model.paper == "PST" and model.cfg.MODEL.PST.DECODER_WIDTH_FACTOR > 1
        self.takes_resnet = not model.cfg.MODEL.RELATION.BACKBONE_WEIGHTS
        # DETR's projection knows the last map of DETR's ResNet, and no other.
        self.takes_projection = isinstance(model.backbone, ResNet) and [*model.strides] == ["res5"]
        known = classes_of_detr(len(self.take("class_head.0.weight")))
        self.class_rows = [*rows_by_name(model.vocabulary.thing_classes, known), -1]

    def take(self, name: str) -> Tensor:
        """Layers beyond DETR's repeat its last one."""
        while name not in self.detr and (layer := _LAYER.match(name)) and int(layer[2]):
            name = f"{layer[1]}{int(layer[2]) - 1}{name[layer.end() :]}"
        if name not in self.detr:
            raise InputError(f"{self.source}: has no weight for {name}. Is its ResNet another?")
        return self.detr[name]

    def weights_for(self, module: nn.Module) -> Iterator[tuple[str, Tensor]]:
        """Deformable layers have other shapes and inputs, so they take only self-attention."""

        def copy(prefix: str, keep: str = "") -> Iterator[tuple[str, Tensor]]:
            names = [one for one in module.state_dict() if not one.endswith("num_batches_tracked")]
            return ((one, self.take(f"{prefix}.{one}")) for one in names if re.search(keep, one))

        is_dense = any(isinstance(part, DenseTokenAttention) for part in module.modules())
        if isinstance(module, ResNet) and self.takes_resnet:
            yield from copy("backbone")
        elif isinstance(module, InputProjection) and isinstance(module.norms[0], nn.Identity):
            yield from copy("input_projection") if self.takes_projection else ()
        elif isinstance(module, Encoder) and is_dense:
            yield from copy("encoder")
        elif isinstance(module, Decoder):
            yield from copy("decoder", "^(?!.*intra_relation)" if is_dense else "self_attention")
        elif isinstance(module, LearnedQueries) and module.reference is None:
            yield "position", first_queries(module.position.data, self.take("queries")[None])
        elif isinstance(module, Heads) and not module.residual:
            for name, own in module.state_dict().items():
                head, _, rest = name.partition(".")
                if head.endswith("_box"):
                    yield name, self.take(f"box_head.{rest}")
                elif head != "predicate_class":
                    yield name, with_rows(own, self.take(f"class_head.{rest}"), self.class_rows)
