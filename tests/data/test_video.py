import tracemalloc
from fractions import Fraction

import cv2
import numpy as np
import pytest
from PIL import Image

from relation_det import InputError
from relation_det.data.video import read_video, read_video_frame, video_info
from tests.data.builders import shown_number, write_video


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mpeg4"), ("a.ts", "libx264")],
)
def test_frames_in_order_and_by_number(tmp_path, name, codec):
    path = write_video(tmp_path / name, codec=codec)
    frames = list(read_video(path))
    assert [(f.number, shown_number(f.rgb)) for f in frames] == [(n, n) for n in range(1, 31)]
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(30) / 10)
    for frame in frames[::-1]:
        assert np.array_equal(read_video_frame(str(path), frame.number), frame.rgb)
    for number in 0, 31:
        with pytest.raises(InputError, match=f"no frame {number}"):
            read_video_frame(str(path), number)


@pytest.mark.parametrize(
    ("fps", "numbers"), [(2, [1, 16, 31, 46]), (0.5, [1]), (100, list(range(1, 61)))]
)
def test_a_chosen_rate(tmp_path, fps, numbers):
    path = write_video(tmp_path / "a.mkv", frames=60, rate=30)
    assert [frame.number for frame in read_video(path, fps)] == numbers


def test_a_variable_rate_keeps_its_times(tmp_path):
    path = write_video(tmp_path / "a.mp4", times=[0, 1, 2, 10, 11, 30])
    assert [f.seconds for f in read_video(path)] == pytest.approx([0, 0.1, 0.2, 1, 1.1, 3])
    assert [f.number for f in read_video(path, fps=1)] == [1, 4, 6]


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_phone_videos_stand_as_in_opencv(tmp_path, rotation):
    path = write_video(tmp_path / "a.mp4", frames=3, rotation=rotation)
    expected = cv2.VideoCapture(str(path)).read()[1][..., ::-1]
    rgb = next(read_video(path)).rgb
    assert rgb[2, 2, 0] < 50
    assert np.abs(rgb.astype(int) - expected).mean() < 2
    assert video_info(path)[:2] == ((64, 48) if rotation == 180 else (48, 64))


def test_a_real_video(shared):
    path = shared / "data/video/one-by-one-person-detection.mp4"
    assert video_info(path) == (768, 432, 10, 20, 200)
    tracemalloc.start()
    count = sum(1 for _ in read_video(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 200
    assert peak < 10 * 768 * 432 * 3


def test_a_name_with_a_colon(tmp_path, monkeypatch):
    write_video(tmp_path / "cam:1.mp4", frames=2)
    monkeypatch.chdir(tmp_path)
    assert len(list(read_video("cam:1.mp4"))) == 2


def test_a_playlist_does_not_open_other_files(tmp_path):
    write_video(tmp_path / "other.mp4")
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="not a video"):
        list(read_video(tmp_path / "a.mp4"))


@pytest.mark.parametrize("fps", [0, -1, float("nan")])
def test_a_bad_rate(tmp_path, fps):
    with pytest.raises(InputError, match="above 0"):
        list(read_video(tmp_path / "a.mp4", fps))


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
@pytest.mark.parametrize(("hflip", "vflip"), [(True, False), (False, True)])
def test_mirrored_video_stands_as_its_matrix_says(tmp_path, rotation, hflip, vflip):
    stored = next(read_video(write_video(tmp_path / "plain.mp4", frames=2))).rgb
    path = write_video(tmp_path / "a.mov", frames=2, rotation=rotation, flips=(hflip, vflip))
    expected = np.flip(np.rot90(stored, rotation // 90), axis=int(hflip))
    assert np.array_equal(next(read_video(path)).rgb, expected)


def test_pixels_that_are_not_square_are_stretched_unless_labelled_as_stored(tmp_path):
    path = write_video(tmp_path / "a.mp4", frames=2, pixel_aspect=Fraction(3, 2))
    assert next(read_video(path)).rgb.shape == (48, 96, 3)
    assert video_info(path)[:2] == (96, 48)
    for size in (96, 48), (64, 48):
        assert read_video_frame(str(path), 2, size).shape[1::-1] == size


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mpeg4")]
)
def test_half_a_video_gives_its_frames_and_then_an_error(tmp_path, name, codec):
    path = write_video(tmp_path / name, frames=300, codec=codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    frames = []
    with pytest.raises(InputError, match=f"{name} is cut short.* of its 30.0 seconds"):
        frames.extend(read_video(path))
    assert 50 < len(frames) < 250


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_sound_that_outlasts_the_picture_is_no_damage(tmp_path, name):
    assert len(list(read_video(write_video(tmp_path / name, sound_seconds=6)))) == 30


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.png"])
def test_an_animation_is_a_video(tmp_path, name):
    first, *rest = (Image.new("RGB", (64, 48), (8 * n,) * 3) for n in (1, 2, 3))
    first.save(
        tmp_path / name, save_all=True, append_images=rest, duration=[200, 500, 200], lossless=True
    )
    frames = [(shown_number(f.rgb), f.seconds) for f in read_video(tmp_path / name)]
    assert frames == [(1, 0), (2, 0.2), (3, 0.7)]
