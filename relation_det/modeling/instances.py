"""Results as Detectron2's `Instances`."""

import torch
from detectron2.structures import Boxes, Instances

from relation_det.postprocess.graph import SceneGraph
from relation_det.structures import ROLES, Relations


def pairs_as_instances(relations: Relations) -> Instances:
    """A row for each pair. `pred_boxes` spans its two boxes; `scores` is its best triplet's."""
    found, fields = relations.detections, {}
    for role, rows in zip(ROLES, relations.pairs.T, strict=True):
        fields[f"{role}_boxes"] = Boxes(torch.from_numpy(found.boxes[rows]))
        fields[f"{role}_classes"] = torch.from_numpy(found.labels[rows])
        fields[f"{role}_scores"] = torch.from_numpy(found.scores[rows]).float()
    predicates = torch.from_numpy(relations.predicate_scores).float()
    both = torch.from_numpy(found.boxes[relations.pairs])
    return Instances(
        relations.image_size,
        **fields,
        predicate_scores=predicates,
        pred_boxes=Boxes(torch.cat([both[..., :2].amin(1), both[..., 2:].amax(1)], 1)),
        scores=predicates.amax(1) * torch.from_numpy(relations.pair_scores()).float(),
    )


def entities_as_instances(graph: SceneGraph, class_names: list[str]) -> Instances:
    """As a detector gives them."""
    return Instances(
        (graph.height, graph.width),
        pred_boxes=Boxes(torch.tensor([entity.box for entity in graph.entities])),
        scores=torch.tensor([entity.score for entity in graph.entities]),
        pred_classes=torch.tensor([class_names.index(one.name) for one in graph.entities]).long(),
    )
