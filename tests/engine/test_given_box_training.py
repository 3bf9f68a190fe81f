"""What a given-box model takes over from the one that it starts from."""

from dataclasses import replace

import pytest
import torch
from msgspec import structs

from relation_det.data.catalog import load_dataset
from relation_det.data.without_photos import with_labels_alone
from relation_det.engine.schedule import steps_for_new_predicates
from relation_det.modeling.meta_arch.model import build_relation_model
from relation_det.modeling.pretrained import initialize
from relation_det.utils.names import predicates_by_name
from tests.tiny import OFFLINE_NAMES, VOCABULARY, random_sample, save_model, tiny_model


@pytest.mark.parametrize(
    ("name", "match"),
    [
        ("wearing", "wear"),
        ("Wears", "wear"),
        ("is_riding", "ride"),
        ("on top of", "on the top of"),
        ("sitting on", "sit on"),
        ("sitting under", None),
        ("not wearing", None),
    ],
)
def test_predicates_match_across_spellings(name, match):
    known = ["wear", "ride", "on", "on the top of", "sit on"]
    assert predicates_by_name([name], known) == [match and known.index(match)]


def test_a_respelt_predicate_keeps_its_scores_and_a_new_one_gets_more_steps(tmp_path):
    start = tiny_model("finetune/given_boxes", *OFFLINE_NAMES).eval()
    start.embed_class_names()
    cfg = start.cfg.clone()
    cfg.defrost()
    cfg.MODEL.WEIGHTS = str(save_model(start, tmp_path / "start.pth"))
    respelt = structs.replace(VOCABULARY, predicate_classes=["wearing", "rides", "left of", "kick"])
    model = build_relation_model(cfg, respelt).eval()
    initialize(model, cfg.MODEL.WEIGHTS)
    for one in start, model:
        one.training = True  # so that the boxes come from the labels, with dropout still off
    before, after = (one.run_network([random_sample(0)]) for one in (start, model))
    torch.testing.assert_close(
        after["predicate_class"][..., [1, 0, 2]], before["predicate_class"][..., :3]
    )
    assert steps_for_new_predicates(cfg, respelt, 900, None) == 0  # nothing is labelled "kick"
    with_kicks = structs.replace(respelt, triplet_counts=[(0, 3, 1, 9)])
    assert [steps_for_new_predicates(cfg, with_kicks, n, None) for n in (8, 900)] == [100, 1500]


def test_labels_without_photos_are_put_in_the_training_sets_classes(drawn):
    photos = load_dataset(drawn)
    labels = replace(photos, thing_classes=["new", *photos.thing_classes[:0:-1]])
    labels.predicate_classes = ["unknown", *photos.predicate_classes[1:]]
    _, merged = with_labels_alone([photos], {"labels": labels})

    def triplets(dataset):
        return [
            (names[s], dataset.predicate_classes[p], names[o])
            for one in dataset.records
            for names in [[dataset.thing_classes[box["category_id"]] for box in one["annotations"]]]
            for s, p, o in one["relations"]
        ]

    assert triplets(merged) == [one for one in triplets(labels) if one[1] != "unknown"]
    assert not any(record["has_photo"] for record in merged.records)
