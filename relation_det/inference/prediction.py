"""Everything that is known about one frame."""

from typing import NamedTuple

from relation_det.inference.inputs import Clip, Frame
from relation_det.postprocess.graph import SceneGraph
from relation_det.structures import Relations


class Prediction(NamedTuple):
    clip: Clip
    frame: Frame
    relations: Relations  # all that the model ranked
    graph: SceneGraph
    ranked: SceneGraph  # what any threshold picks from; in a video, just `graph`
