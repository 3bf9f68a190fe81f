"""What int8 changes: a checkpoint in float32 and its exported file, on the same pictures."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from relation_det.data.dataset import RelationDataset
from relation_det.data.writer import to_scene_graph
from relation_det.export.samples import Samples
from relation_det.inference.inputs import Clip, Frame
from relation_det.inference.predictor import Predictor
from relation_det.metrics import evaluate
from relation_det.postprocess.graph import SceneGraph
from relation_det.postprocess.row_maker import RowMaker
from relation_det.postprocess.truth import match_relations
from relation_det.structures import Detections
from relation_det.utils.errors import InputError

COMPARED_RELATIONS = 10


def cost_of_int8(weights: str, file: Path, samples: Samples) -> Iterator[str]:
    """Lines for the user to read."""
    settings: dict[str, Any] = {"min_score": 0, "max_relations": COMPARED_RELATIONS}
    predictors = [
        Predictor(weights, **settings, float32=True),
        Predictor(file, "cpu", **settings, mixed_precision=False),
    ]
    given = predictors[0].model.network.needs_boxes
    if samples.dataset and samples.labelled:
        try:
            yield _recall(predictors, samples, samples.dataset, given)
            return
        except InputError as error:  # the file is written, and good for other pictures
            yield f"Recall was not measured. {error}"
    else:
        yield "Give --int8 an annotation file to see what it costs in recall."
    if not given:
        yield _agreement(*([one(rgb) for rgb in samples.pictures] for one in predictors))


def _recall(
    predictors: list[Predictor], samples: Samples, dataset: RelationDataset, given: bool
) -> str:
    clips = samples.labelled
    if given:
        clips = [replace(clip, boxes=_TrueBoxes(dataset)) for clip in clips]
    scored = replace(dataset, records=[record for clip in clips for record in clip.records])
    before, after = (_recall_of(one, clips, scored, samples.name, given) for one in predictors)
    count = f"{len(scored.records)} labelled pictures{' with their own boxes' * given}"
    change = f"int8 {'costs' if after <= before else 'gains'} {abs(before - after):.1f} points"
    if _has_learnt(predictors[0], samples.name, dataset):
        return f"Recall: {change} of R@50, on {count}. The model has learnt from this dataset."
    return f"Recall: {change}. R@50 is {before:.1f} in float32 and {after:.1f} in int8, on {count}."


def _recall_of(
    predictor: Predictor, clips: list[Clip], dataset: RelationDataset, name: str, given: bool
) -> float:
    maker, rows = RowMaker(predictor.vocabulary, dataset, name, given), []
    for one in tqdm(predictor.run(clips), total=len(dataset.records), leave=False, disable=None):
        assert one.frame.record
        rows += maker.rows(one.relations, one.frame.record["image_id"], only_ranked=True)
    return evaluate("vrd", to_scene_graph(dataset), rows)["rel/k1/R@50"]


def _has_learnt(predictor: Predictor, name: str, dataset: RelationDataset) -> bool:
    """Its recall would then look like a test's and be none, so only the change is shown."""
    try:
        return predictor.runtime(for_boxes=False).provenance.is_training_set(name, dataset)
    except InputError:
        return True


def _agreement(before: list[SceneGraph], after: list[SceneGraph]) -> str:
    hits = [
        hit is not None
        for pair in zip(before, after, strict=True)
        for hit in match_relations(*pair)
    ]
    return (
        f"Of float32's best {COMPARED_RELATIONS} relations a picture, "
        f"{sum(hits) / max(len(hits), 1):.0%} are among int8's, on {len(before)} pictures."
    )


class _TrueBoxes:
    def __init__(self, dataset: RelationDataset) -> None:
        self._names = dataset.thing_classes

    def __call__(self, frame: Frame) -> Detections:
        assert frame.record
        return Detections.of_annotations(frame.record["annotations"], self._names, "labels")
