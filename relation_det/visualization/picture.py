"""A scene graph drawn over its picture."""

from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from relation_det.postprocess.graph import Entity, SceneGraph
from relation_det.utils.files import atomic_write
from relation_det.visualization.layout import Label, arrow_head, lay_out
from relation_det.visualization.text import Colour, draw_label

# Light enough to carry black text, and to stand out from the dark edge drawn around each line.
PALETTE: list[Colour] = [
    (255, 211, 64),
    (86, 190, 255),
    (255, 138, 128),
    (105, 230, 150),
    (214, 160, 255),
    (255, 168, 70),
    (90, 230, 230),
    (255, 150, 210),
    (196, 226, 80),
    (170, 180, 255),
]
DARK: Colour = (20, 22, 28)
SMALL_SHARE = 0.03  # of the picture; labels keep off a box that is smaller
_LARGEST_LONG_SIDE, _MOST_PIXELS = 4096, 1280 * 960
_LONG_SIDE_FOR_LABELS, _SHORT_SIDE_FOR_LABELS = 960, 160


def colour_of(entity: Entity) -> Colour:
    return PALETTE[(entity.id - 1) % len(PALETTE)]


def fit_for_viewing(picture: np.ndarray, least_long_side: int = 480) -> np.ndarray:
    """Enlarge a small picture, or shrink a large one to a screen."""
    height, width = picture.shape[:2]
    long_side = max(height, width)
    scale = min(
        max(1.0, least_long_side / long_side),
        _LARGEST_LONG_SIDE / long_side,
        (_MOST_PIXELS / (height * width)) ** 0.5,
    )
    if 0.99 < scale <= 1:
        return picture
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(
        picture, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    )


def draw_graph(picture: np.ndarray, graph: SceneGraph) -> np.ndarray:
    """A copy of an RGB picture (H, W, 3), at a size for viewing, with boxes, arrows and labels."""
    picture = fit_for_viewing(picture, _LONG_SIDE_FOR_LABELS)
    scale = np.array([picture.shape[1] / graph.width, picture.shape[0] / graph.height] * 2)
    below, beside = (max(0, _SHORT_SIDE_FOR_LABELS - side) for side in picture.shape[:2])
    canvas = cv2.copyMakeBorder(picture, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=DARK)
    height, width = canvas.shape[:2]
    text_size = max(13, round((height * width) ** 0.5 / 56))
    thickness = max(2, text_size // 7)

    anchors, small = {}, []
    for entity in graph.entities:
        corners = draw_box(canvas, scale * entity.box, colour_of(entity), thickness)
        anchors[entity] = corners[:2].mean(axis=0)
        if (corners[2] - corners[0]).prod() < SMALL_SHARE * width * height:
            small.append(corners[[0, 2]])

    names, arrows = lay_out(graph, anchors, width, height, text_size, small)
    labels = [(label, DARK, colour_of(entity)) for entity, label in names.items()]
    labels += [(arrow.label, colour_of(arrow.subject), DARK) for arrow in arrows if arrow.label]
    for label, ink, paper in labels:
        _draw_leader(canvas, label, paper if ink == DARK else ink)
    for arrow in arrows:
        colour = colour_of(arrow.subject)
        head = arrow_head(arrow.points, 0.9 * text_size).round().astype(np.int32)
        _draw_line(canvas, arrow.points[:-1], colour, thickness)
        cv2.polylines(canvas, [head], True, DARK, 2, cv2.LINE_AA)
        cv2.fillConvexPoly(canvas, head, colour, cv2.LINE_AA)
    for label, ink, paper in labels:
        draw_label(canvas, label.text, (label.x, label.y), text_size, ink, paper)
    return canvas


def draw_box(canvas: np.ndarray, box: np.ndarray, colour: Colour, thickness: int) -> np.ndarray:
    """Draw an x1, y1, x2, y2 box inside the canvas; gives its corners from the top left."""
    x1, y1, x2, y2 = np.clip(box, 1, [canvas.shape[1] - 2, canvas.shape[0] - 2] * 2)
    corners = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2], [x1, y1]])
    _draw_line(canvas, corners, colour, thickness)
    return corners


def save_picture(path: str | Path, picture: np.ndarray) -> None:
    """Write an RGB picture in the format that the extension names."""
    with atomic_write(path) as file:
        file.write(encode_picture(picture, Path(path).suffix))


def encode_picture(picture: np.ndarray, extension: str = ".jpg") -> bytes:
    image_format, data = Image.registered_extensions()[extension.lower()], BytesIO()
    Image.fromarray(picture).save(data, image_format, quality=88)
    return data.getvalue()


def _draw_line(canvas: np.ndarray, points: np.ndarray, colour: Colour, thickness: int) -> None:
    sixteenths = [(points * 16).round().astype(np.int32)]
    cv2.polylines(canvas, sixteenths, False, DARK, thickness + 2, cv2.LINE_AA, shift=4)
    cv2.polylines(canvas, sixteenths, False, colour, thickness, cv2.LINE_AA, shift=4)


def _draw_leader(canvas: np.ndarray, label: Label, colour: Colour) -> None:
    """Tie a label that had to move to the point that it names."""
    if not label.covers(label.anchor, margin=2):
        _draw_line(canvas, np.array([label.centre, label.anchor]), colour, 1)
        cv2.circle(canvas, label.anchor.astype(int).tolist(), 3, colour, cv2.FILLED, cv2.LINE_AA)
