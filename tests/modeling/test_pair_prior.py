"""What names and geometry say about a pair, and the weight of rare predicates."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from relation_det.config.files import load_config
from relation_det.data.catalog import load_dataset
from relation_det.data.vocabulary import Vocabulary
from relation_det.engine.prior_training import train_pair_prior
from relation_det.modeling.boxes import from_corners
from relation_det.modeling.meta_arch.model import build_relation_model
from relation_det.modeling.name_embedder import NameEmbedder
from relation_det.modeling.networks.trust import Trust
from relation_det.modeling.pretrained import initialize
from relation_det.postprocess.post_processor import Candidates, PostProcessor
from relation_det.utils.errors import InputError
from relation_det.weights.provenance import starter_origin

# VRD has none of these class names, and spells the predicates otherwise or lacks them.
OWN = Vocabulary(
    ["worker", "hard hat", "pony"],
    ["riding", "inspects", "wears"],
    [1, 2, 3],
    [1, 2, 3],
    triplet_counts=[(0, 2, 1, 1)],
)
BOXES = torch.tensor([[0.4, 0.1, 0.6, 0.7], [0.45, 0.1, 0.55, 0.18], [0.2, 0.4, 0.8, 0.95]])


def started(detr, *overrides):
    model = build_relation_model(load_config("finetune/pst_R_50.yaml", overrides), OWN)
    initialize(model, detr)
    return model.eval()


def test_fine_tuning_starts_from_what_the_starter_knows_of_pairs(detr, drawn):
    model = started(detr)
    names = model.network.entities.entity_class.names
    logits = model.network.proposer.prior(names[None], from_corners(BOXES)[None]).view(3, 3, 3)
    assert logits[0, 1].argmax() == 2 and logits[0, 2].argmax() == 0
    assert logits[0, 1, 2] > logits[1, 0, 2] + 2

    dataset = load_dataset(drawn)
    assert not model.provenance.from_starter
    assert not model.provenance.is_training_set("mine", dataset)
    seen = dataset.records[0] | {"file_name": starter_origin().labels[0] + ".jpg"}
    with pytest.raises(InputError, match="PRETRAINED_PRIOR False"):
        model.provenance.is_training_set("mine", replace(dataset, records=[seen]))


def test_it_can_start_from_nothing_of_the_starter(detr):
    model = started(detr, "MODEL.RELATION.SEEDING.PRETRAINED_PRIOR", False)
    assert not model.provenance.from_starters_labels
    assert not model.network.proposer.prior.predicate_class.weight.any()


def test_it_learns_geometry_from_labels_alone(drawn):
    torch.manual_seed(0)
    dataset, embed = load_dataset(drawn), NameEmbedder("")
    prior = train_pair_prior(dataset, embed, steps=100)
    stacked = torch.tensor([[[0.5, 0.2, 0.15, 0.15], [0.5, 0.7, 0.15, 0.15]]])
    logits = prior(embed(dataset.thing_classes[:2])[None], stacked)[0]
    above = logits[:, dataset.predicate_classes.index("above")]
    assert above[1] > above[2] + 2


def test_a_rare_predicate_wins_a_near_tie_and_scores_stay_within_one():
    counts = [(0, 0, 0, 990), (0, 1, 0, 10)]
    vocabulary = Vocabulary(["thing"], ["on", "ride"], [1], [1, 2], triplet_counts=counts)
    scores = np.array([[0.5, 0.3], [0.5, 0.1], [0.1, 0.9]])
    boxes, pairs = np.array([[0, 0, 0.5, 0.5]] * 2), np.array([[0, 1]] * 3)
    candidates = Candidates(boxes, np.zeros((2, 1), int), np.ones((2, 1)), pairs, scores)
    for share, best in (0, [0, 0, 1]), (0.015, [1, 0, 1]):
        ranked, origins = PostProcessor(vocabulary, rare_share=share).rank(candidates)
        assert ranked.predicate_scores[origins.argsort()].argmax(1).tolist() == best
        assert ranked.predicate_scores.max() <= 1


def test_a_correction_is_believed_only_where_it_helps_on_held_out_pictures():
    """The first predicate's correction is right, and the second's is noise."""
    torch.manual_seed(0)
    labels, trust = (torch.rand(1, 2, 200, 2) < 0.5).float(), Trust(2)
    corrected = torch.stack([labels[..., 0] * 8 - 4, torch.randn(1, 2, 200) * 4], -1)
    expected, held_out = torch.zeros(2, 200, 2), torch.tensor([True, False])
    optimizer = torch.optim.Adam(trust.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        logits = trust(expected, corrected.requires_grad_(), held_out)
        torch.nn.functional.binary_cross_entropy_with_logits(logits, labels).backward()
        optimizer.step()
    assert trust.weights()[0] > 0.8 and trust.weights()[1] < 0.2
    assert not corrected.grad[:, 0].any() and corrected.grad[:, 1].all()
