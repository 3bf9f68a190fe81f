"""Labels in any script. OpenCV shapes the text; this module finds a font that has its letters."""

import logging
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

Colour = tuple[int, int, int]
LONGEST_LABEL = 48
_WEIGHT = 500
_BUILT_IN_FONT = cv2.FontFace("sans")


def shorten(text: str) -> str:
    """One printable line that fits in a picture."""
    line = "".join(letter for letter in " ".join(text.split()) if letter >= " ")
    return line if len(line) <= LONGEST_LABEL else line[: LONGEST_LABEL - 3] + "..."


@lru_cache(maxsize=4096)
def label_size(text: str, size: int) -> tuple[int, int]:
    """Width and height of the label that `draw_label` draws, for letters `size` pixels high."""
    width = cv2.getTextSize((0, 0), text, (0, 0), font_for(text), size, _WEIGHT)[2]
    return width + 2 * (size // 3), round(1.45 * size)


def draw_label(
    canvas: np.ndarray, text: str, corner: tuple[int, int], size: int, ink: Colour, paper: Colour
) -> None:
    """Draw text on a filled rectangle whose top left is `corner`."""
    (x, y), (width, height) = corner, label_size(text, size)
    cv2.rectangle(canvas, (x, y, width, height), paper, cv2.FILLED)
    baseline = x + size // 3, y + round(1.08 * size)
    cv2.putText(canvas, text, baseline, ink, font_for(text), size, _WEIGHT)


def font_for(text: str) -> cv2.FontFace:
    return _BUILT_IN_FONT if text.isascii() else _font_with(frozenset(text))


@lru_cache(maxsize=4096)
def _font_with(letters: frozenset[str]) -> cv2.FontFace:
    from matplotlib.font_manager import get_font

    for path in _font_files():
        font = get_font(path)
        if all(font.get_char_index(ord(letter)) for letter in letters):
            return _open_font(path)
    logging.getLogger(__name__).warning(
        "No font here has all of %r, so pictures may show '?'. Install a Noto font for the script.",
        "".join(sorted(letters)),
    )
    return _BUILT_IN_FONT


@lru_cache
def _open_font(path: str) -> cv2.FontFace:
    return cv2.FontFace(path)


def _font_files() -> Iterator[str]:
    """The two fonts that come with our dependencies, then the system's, plainest name first."""
    import matplotlib

    yield str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
    if (package := find_spec("noto_cjk_sans_jp_regular")) and package.origin:
        yield from map(str, Path(package.origin).parent.glob("*.otf"))
    yield from sorted(_system_fonts(), key=lambda path: ("Regular" not in path, len(path), path))


@lru_cache
def _system_fonts() -> list[str]:
    from matplotlib.font_manager import findSystemFonts, get_font

    usable = []
    for path in findSystemFonts():
        try:
            # Apple's LastResort claims every letter, and draws a placeholder for each.
            if get_font(path).scalable and "LastResort" not in path:
                usable.append(path)
        except (OSError, RuntimeError):
            continue
    return usable
