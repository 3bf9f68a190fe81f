import subprocess
import sys
from collections import Counter
from itertools import accumulate, islice, pairwise

from hypothesis import given
from hypothesis import strategies as st

from relation_det.config.files import load_config
from relation_det.data.catalog import load_dataset
from relation_det.data.loader import build_train_loader
from relation_det.data.mapper import RelationMapper
from relation_det.data.sampler import BatchSlotSampler, find_clips, share_of_clips

clip_lists = st.lists(st.integers(1, 9), min_size=1, max_size=12).map(
    lambda lengths: [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]
)


def batches(clips, size, steps, **options):
    is_wide = [len(clip) % 2 == 0 for clip in clips]
    return list(islice(BatchSlotSampler(clips, is_wide, size, seed=3, **options), steps))


def test_photos_are_clips_of_one_frame():
    records = [{}, {}, {"video_id": 0}, {"video_id": 0}, {"video_id": 7}, {}]
    assert list(map(list, find_clips(records))) == [[0], [1], [2, 3], [4], [5]]


@given(clip_lists, st.integers(1, 5))
def test_each_lane_plays_whole_clips_in_order(clips, size):
    for lane in zip(*batches(clips, size, 40), strict=True):
        assert lane[0].starts_clip
        for before, draw in pairwise(lane):
            assert draw.starts_clip == (before.record == clips[before.clip][-1])
            assert draw.starts_clip == (draw.record == clips[draw.clip][0])
            if not draw.starts_clip:
                assert (draw.record, draw.seed) == (before.record + 1, before.seed)


@given(clip_lists, st.integers(0, 20))
def test_resuming_and_splitting_over_processes_give_the_same_batches(clips, step):
    whole = batches(clips, 3, 25)
    part = batches(clips, 3, 25 - step, first_step=step, slots=slice(1, None, 2))
    assert part == [batch[1::2] for batch in whole[step:]]


def test_photos_are_shown_equally_often_in_batches_of_one_orientation():
    photos = [range(n, n + 1) for n in range(23)]
    drawn = list(islice(BatchSlotSampler(photos, [n < 7 for n in range(23)], 4, seed=0), 23 * 5))
    assert all(len({draw.record < 7 for draw in batch}) == 1 for batch in drawn)
    shown = Counter(draw.record for batch in drawn for draw in batch)
    assert len(shown) == 23 and set(shown.values()) <= {19, 20, 21}


@given(clip_lists, st.integers(1, 5))
def test_scoring_shares_out_whole_videos(clips, ranks):
    shares = [share_of_clips(clips, rank, ranks) for rank in range(ranks)]
    assert [index for share in shares for index in share] == list(range(clips[-1].stop))
    assert {share[0] for share in shares if share} <= {clip.start for clip in clips}


def test_the_frames_of_a_clip_are_augmented_alike(drawn_clips):
    dataset = load_dataset(drawn_clips)
    # Every frame shows the same picture, so equal augmentation gives equal pixels.
    same = [{**record, "file_name": dataset.records[0]["file_name"]} for record in dataset.records]
    dataset = type(dataset)(**vars(dataset) | {"records": same})
    sizes = ["INPUT.MIN_SIZE_TRAIN", [64, 80, 96], "MODEL.RELATION.TRAIN.COLOR_JITTER", 0.4]
    cfg = load_config("ag/dds_R_50.yaml", [*sizes, "SOLVER.IMS_PER_BATCH", 1, "SEED", 1])
    mapper = RelationMapper(cfg, datasets=[dataset])
    frames = [batch[0] for batch in islice(build_train_loader(cfg, [dataset], mapper, True), 20)]
    for before, frame in pairwise(frames):
        assert frame["image"].equal(before["image"]) != frame["starts_clip"]


def test_workers_outlast_a_schedulers_signal_but_not_their_program():
    program = (
        "from relation_det.data.loader import SampleLoader\n"
        "batches = iter(SampleLoader(str, [[n] for n in range(99)], workers=1))\n"
        "print(next(batches))\n"
        "import multiprocessing, subprocess, sys\n"
        "[worker] = multiprocessing.active_children()\n"
        "subprocess.run([sys.executable, '-c', f'import os; os.kill({worker.pid}, 15)'])\n"
        "print([next(batches) for _ in range(9)][-1])"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program], timeout=120) == b"['0']\n['9']\n"
    )
