"""Every value that the benchmarks' own scorers gave."""

import json

import pytest

from relation_det.metrics import PROTOCOLS, evaluate


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_equals_the_reference_scorer(shared, protocol):
    folder = shared / "golden" / protocol.split("-")[0]
    expected = json.loads((folder / f"expected_{protocol}.json").read_text())
    result = evaluate(protocol, folder / "ground_truth.json", folder / "predictions.json")
    assert {name: result[name] for name in expected} == pytest.approx(expected, abs=1e-6)
