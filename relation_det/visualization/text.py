"""Labels in any script. OpenCV shapes the text; this module finds a font that has its letters."""

import logging
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

Colour = tuple[int, int, int]
LONGEST_LABEL = 48
_WEIGHT = 500
_IN_EVERY_FONT = frozenset(" 0123456789")
_BUILT_IN_FONT = cv2.FontFace("sans")


def shorten(text: str) -> str:
    """One printable line that fits in a picture."""
    line = "".join(letter for letter in " ".join(text.split()) if letter >= " ")
    return line if len(line) <= LONGEST_LABEL else line[: LONGEST_LABEL - 3] + "..."


@lru_cache(maxsize=4096)
def label_size(text: str, size: int) -> tuple[int, int]:
    """Width and height of the label that `draw_label` draws, for letters `size` pixels high."""
    width = cv2.getTextSize((0, 0), text, (0, 0), *_font_and_size(text, size), _WEIGHT)[2]
    return width + 2 * (size // 3), round(1.45 * size)


def draw_label(
    canvas: np.ndarray, text: str, corner: tuple[int, int], size: int, ink: Colour, paper: Colour
) -> None:
    """Draw text on a filled rectangle whose top left is `corner`."""
    (x, y), (width, height) = corner, label_size(text, size)
    cv2.rectangle(canvas, (x, y, width, height), paper, cv2.FILLED)
    baseline = x + size // 3, y + round(1.08 * size)
    cv2.putText(canvas, text, baseline, ink, *_font_and_size(text, size), _WEIGHT)


def _font_and_size(text: str, size: int) -> tuple[cv2.FontFace, int]:
    if text.isascii():
        return _BUILT_IN_FONT, size
    font, ascent = _font_with(frozenset(text) - _IN_EVERY_FONT)
    # OpenCV sizes a font by its ascent, which would leave the letters of CJK fonts too small.
    return font, round(size * max(1, ascent))


@lru_cache(maxsize=4096)
def _font_with(letters: frozenset[str]) -> tuple[cv2.FontFace, float]:
    """A font with these letters, and its ascent in ems."""
    from matplotlib.font_manager import get_font

    for path in _font_files():
        font = get_font(path)
        if all(font.get_char_index(ord(letter)) for letter in letters):
            return _open_font(path), font.ascender / font.units_per_EM
    logging.getLogger(__name__).warning(
        "No installed font has all of %r, so pictures may show '?'. Install one, such as Debian's "
        "fonts-noto-cjk or fonts-noto-core.",
        "".join(sorted(letters)),
    )
    return _BUILT_IN_FONT, 1


@lru_cache
def _open_font(path: str) -> cv2.FontFace:
    return cv2.FontFace(path)


def _font_files() -> Iterator[str]:
    """The font that comes with Matplotlib, then the system's, plainest name first."""
    import matplotlib

    yield str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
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
