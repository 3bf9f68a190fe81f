"""Every value that the benchmarks' own scorers gave."""

import json

import pytest

from relation_det.metrics import evaluate
from tests.metrics.scenes import GOLDEN


@pytest.mark.parametrize(("protocol", "mode", "folder"), GOLDEN)
def test_equals_the_reference_scorer(shared, protocol, mode, folder):
    folder = shared / "golden" / folder
    expected = json.loads((folder / f"expected_{protocol}.json").read_text())
    result = evaluate(protocol, folder / "ground_truth.json", folder / "predictions.json", mode)
    assert {name: result[name] for name in expected} == pytest.approx(expected, abs=1e-6)
