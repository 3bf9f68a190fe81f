from random import Random

from scipy.stats import ks_2samp

from relation_det.cli.main import main
from relation_det.data.catalog import load_dataset
from relation_det.data.dataset import types_in
from relation_det.demo import scenes
from relation_det.demo.drawing import draw_dataset


def test_the_demo_trains_both_models_and_draws_their_results(tmp_path, capsys):
    assert main(["demo", "--output", str(tmp_path), "--steps", "1"]) == 0
    table = capsys.readouterr().out.split("have not seen")[1]
    for name in ("pst", "dds"):
        page = tmp_path / f"{name}_1_steps/results/index.html"
        assert page.exists() and str(page) in table


def test_no_single_frame_tells_approaching_from_leaving():
    random = Random(0)
    gaps = {name: [] for name in scenes.CLIP_PREDICATES}
    for _ in range(1000):
        clip = scenes.random_clip(random)
        subject, predicate, object_ = clip[0].relations[0]
        own = [scene.shapes[subject].gap_to(scene.shapes[object_]) for scene in clip]
        assert (own[0] > own[-1]) == (predicate == "approaches")
        gaps[predicate].append(random.choice(own[1:]))
    assert ks_2samp(*gaps.values()).pvalue > 0.001


def test_triplet_types_can_be_held_out(tmp_path):
    held = {("circle", "tied to", shape) for shape in scenes.SHAPES}
    training = load_dataset(draw_dataset(tmp_path / "train", 40, 0, left_out=held))
    test = load_dataset(draw_dataset(tmp_path / "test", 40, 0, unseen=held))
    unseen = {triplet[:3] for triplet in test.triplet_classes if triplet.unseen}
    assert len(unseen) == 5
    assert types_in(test.records) & unseen and not types_in(training.records) & unseen
