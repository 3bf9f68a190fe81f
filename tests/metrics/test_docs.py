"""The examples in the pages on scoring."""

import json
import re
import shutil
from pathlib import Path

import pytest

from relation_det.cli.main import main
from relation_det.metrics import evaluate

HERE = Path(__file__).parent


def examples(page, language):
    text = (HERE.parents[1] / "docs" / page).read_text(encoding="utf-8")
    found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert found
    return found


@pytest.fixture
def beside_the_stored_files(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "stored", tmp_path / "stored"))


def test_commands_print_what_is_shown(beside_the_stored_files, capsys):
    pages = "evaluation.md", "precision_recall.md"
    for example in (one for page in pages for one in examples(page, "console")):
        command, shown = example.split("\n", 1)
        assert main(command.split()[2:]) == 0
        assert shown in capsys.readouterr().out


def test_python_examples_hold(beside_the_stored_files):
    exec("\n".join(examples("evaluation.md", "python")), {})
    exec(*examples("precision_recall.md", "python"), {})


def test_the_examples_of_the_formats_fit_each_other():
    truth, rows = map(json.loads, examples("formats.md", "json"))
    assert evaluate("vrd", truth, rows)["rel/k1/R@10"] == 100
