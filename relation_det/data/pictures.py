"""Pictures of any mode to 8-bit RGB arrays."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageSequence

from relation_det.data.dataset import Record
from relation_det.utils.errors import InputError
from relation_det.utils.files import user_path

MAX_MEGAPIXELS = 150
_TOO_LARGE = f" has over {MAX_MEGAPIXELS} megapixels. Make it smaller."
PICTURE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".bmp", ".gif"}
    | {".heic", ".heif", ".hif", ".tif", ".tiff", ".ppm", ".pgm"}
)
_MAY_HAVE_FRAMES = {".gif", ".png", ".apng", ".webp", ".avif", ".tif", ".tiff"}
# Pillow opens more, but hands some (EPS) to other programs.
_FORMATS = {"JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "GIF", "TIFF", "PPM"}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUARTER_TURNS = {_TURNS[orientation] for orientation in (5, 6, 7, 8)}
_DECODING_ERRORS = (
    *(OSError, ValueError, SyntaxError, EOFError, TypeError, IndexError),
    *(RuntimeError, struct.error),
)

pillow_heif.register_heif_opener()
Image.init()
_AVAILABLE_FORMATS = [name for name in Image.ID if name in _FORMATS]


def read_picture(path: str | PathLike[str], apply_exif: bool = True) -> np.ndarray:
    """A picture as (height, width, 3) uint8 RGB. Transparent parts become white."""
    with _open(path) as picture:
        picture.load()
        return np.array(to_rgb(upright(picture) if apply_exif else picture))


def upright(picture: Image.Image) -> Image.Image:
    """As `ImageOps.exif_transpose`, which fails on broken EXIF."""
    turn = _turn(picture)
    return picture if turn is None else picture.transpose(turn)


def count_frames(path: str | PathLike[str]) -> int:
    """Above 1 for an animation, or a TIFF of several pages. A broken file counts as 1."""
    if Path(path).suffix.lower() not in _MAY_HAVE_FRAMES:
        return 1
    try:
        with _open(path) as picture:
            return 1 if picture.format in ("MPO", "HEIF") else getattr(picture, "n_frames", 1)
    except InputError:
        return 1


def read_frames(path: str | PathLike[str]) -> Iterator[tuple[np.ndarray, float]]:
    """Each frame or page as `read_picture` gives the first, and how many seconds it is shown."""
    with _open(path) as picture:
        for frame in ImageSequence.Iterator(picture):
            _require_small(frame, path)
            rgb = np.array(to_rgb(upright(frame)))
            milliseconds = frame.info.get("duration") or 0
            # Browsers show a frame that asks for 10 ms or less for 100.
            usual = 1000 if picture.format == "TIFF" else 100
            yield rgb, (milliseconds if milliseconds > 10 else usual) / 1000


def picture_size(path: str | PathLike[str], apply_exif: bool = True) -> tuple[int, int]:
    """The (width, height) that `read_picture` would give, from the file's header."""
    with _open(path) as picture:
        width, height = picture.size
        swapped = apply_exif and _turn(picture) in _QUARTER_TURNS
        return (height, width) if swapped else (width, height)


def size_if_readable(path: str, apply_exif: bool = True) -> tuple[int, int]:
    """As `picture_size`, but (0, 0) for a missing or broken file: scoring needs no pictures."""
    try:
        return picture_size(path, apply_exif)
    except InputError:
        return 0, 0


def read_frame(record: Record) -> np.ndarray:
    """The picture that a record's boxes refer to, as (height, width, 3) uint8 RGB."""
    rgb = read_pixels(record)
    if disagreement := size_disagreement(record, rgb.shape[1], rgb.shape[0]):
        raise InputError(disagreement)
    return rgb


def read_pixels(record: Record) -> np.ndarray:
    """As `read_frame`, whatever the picture's size."""
    if "video_file" in record:
        from relation_det.data.video import read_video_frame

        size = record.get("width", 0), record.get("height", 0)
        return read_video_frame(record["video_file"], record["frame_id"], size)
    if "why_missing" in record and not Path(record["file_name"]).is_file():
        raise InputError(why_missing(record))
    return read_picture(record["file_name"], record.get("apply_exif", True))


def source_file(record: Record) -> str:
    """The picture or video that `read_frame` opens."""
    return record.get("video_file") or record["file_name"]


def why_missing(record: Record) -> str:
    plainly = f"{source_file(record)} is missing. Put it there."
    return record.get("why_missing", plainly)


def size_disagreement(record: Record, width: int, height: int) -> str | None:
    """Why a record's boxes do not fit a picture of this size, or None if they do."""
    expected = record.get("width", width), record.get("height", height)
    if expected in ((width, height), (0, 0)):
        return None
    fix = "Use the picture that was labelled, or correct the size and the boxes."
    if expected == (height, width):
        fix = 'If the boxes ignore its EXIF rotation, give the image "apply_exif": false.'
    return (
        f"{record['file_name']} is {width}x{height}, but image {record.get('image_id')} is "
        f"annotated as {expected[0]}x{expected[1]}. {fix}"
    )


@contextmanager
def _open(path: str | PathLike[str]) -> Iterator[Image.Image]:
    def refusal(problem: str) -> InputError:
        return InputError(f"{path}{problem}")

    try:
        if not user_path(path).is_file():
            raise refusal(": no such picture. Check the path.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            picture = Image.open(user_path(path), formats=_AVAILABLE_FORMATS)
        with picture:
            _require_small(picture, path)
            yield picture
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise refusal(_TOO_LARGE) from None
    except Image.UnidentifiedImageError:
        raise refusal(" is not a picture we can read. Save it as JPEG or PNG.") from None
    except _DECODING_ERRORS as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise refusal(f" cannot be read ({cause}). Replace the file.") from None


def _require_small(picture: Image.Image, path: str | PathLike[str]) -> None:
    if picture.width * picture.height > MAX_MEGAPIXELS * 1e6:
        raise InputError(f"{path}{_TOO_LARGE}")


def _turn(picture: Image.Image) -> Image.Transpose | None:
    if picture.format == "TIFF":  # Pillow has turned it already.
        return None
    try:
        # The base method, since a PNG's own would decode all its pixels.
        return _TURNS.get(Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1))
    except _DECODING_ERRORS:
        return None


def to_rgb(picture: Image.Image) -> Image.Image:
    """A picture of any mode in 8-bit RGB. Transparent parts become white."""
    if picture.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit grey at 255, which leaves it all white.
        grey = np.asarray(picture).clip(0, 65535) >> 8
        picture = Image.fromarray(grey.astype(np.uint8))
    elif picture.mode == "F":
        grey = np.nan_to_num(np.asarray(picture))
        grey = grey * 255 if grey.max() <= 1 else grey
        picture = Image.fromarray(grey.clip(0, 255).round().astype(np.uint8))
    elif picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")
