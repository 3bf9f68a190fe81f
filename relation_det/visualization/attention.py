"""Where the decoders looked for one relation, layer by layer (figure 6 of the PST paper)."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from relation_det.postprocess.graph import Relation
from relation_det.visualization.picture import DARK, colour_of, draw_box
from relation_det.visualization.text import draw_label, label_size, shorten

_TILE, _GAP, _TEXT_SIZE, _TITLE_HEIGHT = 300, 4, 15, 26
_WHITE = (255, 255, 255)


def draw_attention(picture: np.ndarray, relation: Relation, maps: Mapping[str, Any]) -> np.ndarray:
    """A sheet with a row for each role and a column for each decoder layer.

    `picture` is RGB (H, W, 3); `relation` and `maps` are what `Predictor` gave for it. Each map
    is scaled to its own peak.
    """
    scale = _TILE / max(picture.shape[:2])
    height, width = (max(1, round(side * scale)) for side in picture.shape[:2])
    small = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    grey = small.mean(axis=2, keepdims=True)
    step_x, step_y = max(width, _TILE // 2) + _GAP, height + _TITLE_HEIGHT + _GAP

    subject, object_ = (f"{shorten(e.name)} {e.id}" for e in (relation.subject, relation.object))
    title = [
        (subject, DARK, colour_of(relation.subject)),
        (shorten(relation.predicate), _WHITE, DARK),
        (object_, DARK, colour_of(relation.object)),
    ]
    starts = np.cumsum([_GAP, *(label_size(text, _TEXT_SIZE)[0] for text, _, _ in title)])
    sheet_width = max(starts[-1], step_x * max(map(len, maps.values()))) + _GAP
    sheet = np.full((_TITLE_HEIGHT + step_y * len(maps), sheet_width, 3), DARK, np.uint8)
    for (text, ink, paper), x in zip(title, starts.tolist(), strict=False):
        draw_label(sheet, text, (x, _GAP), _TEXT_SIZE, ink, paper)

    for row, (role, layers) in enumerate(maps.items()):
        for column, weights in enumerate(layers[:, relation.pair].tolist()):
            heat = cv2.resize(np.array(weights, np.float32), (width, height))
            heat = (255 * heat / max(heat.max(), 1e-12)).astype(np.uint8)
            colours = cv2.applyColorMap(heat, cv2.COLORMAP_INFERNO)[..., ::-1]
            tile = np.ascontiguousarray(0.35 * grey + 0.65 * colours, np.uint8)
            for end in relation.subject, relation.object:
                draw_box(tile, np.array(end.box) * scale, colour_of(end), 1)
            x, y = _GAP + column * step_x, 2 * _TITLE_HEIGHT + row * step_y
            sheet[y : y + height, x : x + width] = tile
            name = f"{role}, layer {column + 1}"
            draw_label(sheet, name, (x, y - _TITLE_HEIGHT + 3), _TEXT_SIZE, _WHITE, DARK)
    return sheet
