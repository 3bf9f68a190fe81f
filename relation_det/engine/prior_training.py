"""Training the pair prior on a dataset's labels. No photo is read."""

from itertools import permutations

import torch
import torch.nn.functional as F
from torch import Tensor

from relation_det.data.dataset import RelationDataset
from relation_det.data.mirroring import mirror_images
from relation_det.modeling.boxes import from_corners, jittered
from relation_det.modeling.name_embedder import NameEmbedder
from relation_det.modeling.networks.pair_prior import PairPrior

BATCH, RATE, WEIGHT_DECAY = 768, 3e-3, 0.1
JITTER = 0.06  # it will be given a detector's boxes


def _all_pairs(dataset: RelationDataset) -> tuple[Tensor, Tensor, Tensor]:
    """Each two boxes of a picture: classes (M, 2), boxes (M, 2, 4) and labels (M, predicates)."""
    parts = []
    for record in dataset.records:
        if not record["relations"] or (count := len(record["annotations"])) < 2:
            continue
        classes = torch.tensor([one["category_id"] for one in record["annotations"]])
        corners = torch.tensor([one["bbox"] for one in record["annotations"]])
        size = torch.tensor([record["width"], record["height"]] * 2)
        labels = torch.zeros(count, count, len(dataset.predicate_classes))
        subjects, predicates, objects = torch.tensor(record["relations"]).T
        labels[subjects, objects, predicates] = 1
        pairs = torch.tensor(list(permutations(range(count), 2)))
        boxes = from_corners((corners / size).clamp(0, 1))
        parts.append((classes[pairs], boxes[pairs], labels[pairs.unbind(1)]))
    classes, boxes, labels = map(torch.cat, zip(*parts, strict=True))
    return classes, boxes, labels


def train_pair_prior(dataset: RelationDataset, embed: NameEmbedder, steps: int = 4000) -> PairPrior:
    """Every other batch is flipped, so each class named "left" needs its twin."""
    classes, boxes, labels = _all_pairs(dataset)
    names, mirrored = embed(dataset.thing_classes), mirror_images(dataset.predicate_classes)
    prior = PairPrior(len(dataset.predicate_classes))
    prior.predicate_class.names.copy_(embed(dataset.predicate_classes))
    optimizer = torch.optim.AdamW(prior.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, steps, pct_start=0.05)
    for step in range(steps):
        rows = torch.randint(len(classes), (BATCH,))
        both, true = jittered(boxes[rows], JITTER), labels[rows]
        if step % 2:
            both[..., 0], true = 1 - both[..., 0], true[:, mirrored]
        subjects, objects = prior.embed(names)[classes[rows]].unbind(1)
        logits = prior.of_pairs(subjects, objects, both.flatten(1))
        optimizer.zero_grad()
        (F.binary_cross_entropy_with_logits(logits, true, reduction="sum") / BATCH).backward()
        optimizer.step()
        schedule.step()
    return prior.eval()
