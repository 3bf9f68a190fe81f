"""`relation-det evaluate`."""

import json
import subprocess
import sys
from pathlib import Path

from relation_det.cli.main import main
from relation_det.metrics import evaluate
from tests.metrics.scenes import HORSE, LEFT, PERSON, RIDE, RIGHT, perfect_rows, random_case, scene

STORED = Path(__file__).parent / "stored"


def test_json_is_alone_on_standard_output_whatever_else_is_asked(command, tmp_path):
    truth, rows = random_case(3)
    details, baseline = tmp_path / "new" / "details.json", tmp_path / "baseline.json"
    baseline.write_text("[]")
    options = (
        "--explain",
        "--box-ap",
        "--bootstrap",
        20,
        "--baseline",
        baseline,
        "--output",
        details,
    )
    for _ in range(2):  # The second run replaces the first's report.
        status, output, summary = command(truth, rows, "--json", *options)
        assert status == 0
    report = json.loads(details.read_text())
    assert json.loads(output) == report["metrics"] == evaluate("vrd", truth, rows)
    assert {"intervals", "difference", "box_ap", "per_predicate", "failures"} <= report.keys()
    assert "association" in summary


def test_table_under_the_protocol_that_the_file_names(command):
    truth = scene([(LEFT, PERSON, RIDE, HORSE, RIGHT)] * 3) | {"protocol": "vrd"}
    truth["rel_categories"][RIDE]["name"] = "\x1b[2J"
    _, output, _ = command(truth, perfect_rows(truth)[:1], "--explain", protocol=None)
    assert ["rel/k1", *["33.33"] * 4] in [line.split() for line in output.splitlines()]
    assert "\x1b" not in output


def test_the_report_never_replaces_an_input(command, tmp_path):
    truth, rows = random_case(3)
    for name, content in ("predictions.json", rows), ("ground-truth.json", truth):
        assert command(truth, rows, "--output", tmp_path / name)[0] == 2
        assert json.loads((tmp_path / name).read_text()) == content


def test_ground_truth_by_name_and_in_another_format(shared, tmp_path, monkeypatch, capsys):
    from relation_det.data.builtin import datasets_root
    from relation_det.data.catalog import load_dataset
    from relation_det.data.writer import write_scene_graph

    monkeypatch.setenv("DETECTRON2_DATASETS", str(shared / "data" / "vrd_small"))
    write_scene_graph(load_dataset("vrd_test"), tmp_path / "graph.json")
    rows = perfect_rows(json.loads((tmp_path / "graph.json").read_text()))
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    for truth in "vrd_test", next(datasets_root().rglob("annotations_test.json")):
        files = ["--ground-truth", str(truth), "--predictions", str(tmp_path / "rows.json")]
        assert main(["evaluate", "--json", *files]) == 0
        assert json.loads(capsys.readouterr().out)["rel/k1/R@100"] == 100


def test_runs_without_the_heavy_libraries():
    heavy = ["torch", "torchvision", "detectron2", "fvcore", "scipy", "cv2", "PIL", "av", "yaml"]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({heavy}));"
        "from relation_det.cli.main import main; sys.exit(main())"
    )
    options = "--protocol ag --ground-truth ground_truth.json --predictions predictions.json"
    arguments = [
        sys.executable,
        "-c",
        program,
        "evaluate",
        *options.split(),
        "--explain",
        "--box-ap",
    ]
    result = subprocess.run(arguments, cwd=STORED, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "with/R@50 is 25.00" in result.stdout
