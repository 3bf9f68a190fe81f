import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from relation_det import InputError
from relation_det.data.pictures import picture_size, read_frame, read_picture
from tests.data.builders import write_picture


@pytest.mark.parametrize(
    ("mode", "colour", "suffix", "expected"),
    [
        ("RGB", (200, 30, 60), "webp", (200, 30, 60)),
        ("RGB", (200, 30, 60), "bmp", (200, 30, 60)),
        ("L", 90, "jpg", (90, 90, 90)),
        ("1", 1, "png", (255, 255, 255)),
        ("LA", (0, 0), "png", (255, 255, 255)),
        ("RGBA", (200, 0, 0, 128), "png", (227, 127, 127)),
        ("CMYK", (0, 255, 255, 0), "jpg", (255, 0, 0)),
        ("P", (10, 200, 30), "gif", (10, 200, 30)),
        ("I;16", 100 * 257, "png", (100, 100, 100)),
        ("I;16B", 100 * 257, "tif", (100, 100, 100)),
        ("F", 0.4, "tif", (102, 102, 102)),
    ],
)
@pytest.mark.parametrize("size", [(1, 1), (8, 5)])
def test_every_mode_gives_its_colour(tmp_path, mode, colour, suffix, expected, size):
    path = tmp_path / f"a.{suffix}"
    Image.new(mode, size, colour).save(path)
    rgb = read_picture(path)
    assert (rgb.shape, rgb.dtype) == ((size[1], size[0], 3), np.uint8)
    assert np.abs(rgb.astype(int) - expected).max() <= 3
    assert rgb.flags.writeable


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_rotation_equals_pillows(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[0x0112] = orientation
    pixels = np.random.default_rng(0).integers(0, 255, (6, 9, 3), np.uint8)
    Image.fromarray(pixels).save(path, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(path))
    assert np.array_equal(read_picture(path), expected)
    assert picture_size(path) == expected.size == ((6, 9) if orientation > 4 else (9, 6))


def test_broken_exif_does_not_hide_the_pixels(tmp_path):
    Image.new("RGB", (9, 6)).save(tmp_path / "a.png", exif=b"Exif\0\0not a TIFF header")
    assert read_picture(tmp_path / "a.png").shape == (6, 9, 3)


def test_a_record_decides_on_rotation(tmp_path):
    path = write_picture(tmp_path / "a.jpg", orientation=6)
    record = {"file_name": str(path), "image_id": 4, "width": 64, "height": 48}
    assert read_frame(record | {"apply_exif": False}).shape == (48, 64, 3)
    with pytest.raises(InputError, match=r"is 48x64, but image 4 .* 64x48.*apply_exif"):
        read_frame(record)


def test_fifty_megapixels(tmp_path):
    Image.new("L", (8660, 5774), 77).save(tmp_path / "a.jpg")
    rgb = read_picture(tmp_path / "a.jpg")
    assert rgb.shape == (5774, 8660, 3)
    assert rgb[-1, -1].tolist() == [77, 77, 77]


@pytest.mark.parametrize("side", [12_500, 100_000])
def test_too_large_is_refused_from_the_header(tmp_path, side):
    data = bytearray(write_picture(tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match="over 150 megapixels"):
        read_picture(tmp_path / "a.png")


def test_bad_files_are_named(tmp_path):
    (tmp_path / "cut.jpg").write_bytes(write_picture(tmp_path / "a.jpg").read_bytes()[:-20])
    Image.new("RGB", (4, 4)).save(tmp_path / "postscript.jpg", "EPS")
    for name, cause in ("cut", "truncated"), ("postscript", "not a picture"), ("b", "no such"):
        with pytest.raises(InputError, match=f"{name}.jpg.*{cause}"):
            read_picture(tmp_path / f"{name}.jpg")


@pytest.mark.parametrize("name", ["a.avif", "a.heic"])
def test_phone_formats_are_read_upright(tmp_path, name):
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:16, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save(tmp_path / name, exif=exif.tobytes(), quality=95)
    assert picture_size(tmp_path / name) == (48, 64)
    assert np.abs(read_picture(tmp_path / name) - np.rot90(pixels, -1).astype(int)).mean() < 3
