"""The README and the pages on training name only what exists, and their Python runs."""

import re
import shlex
from pathlib import Path

import pytest

from relation_det.cli.main import build_parser
from relation_det.config.files import load_config, packaged_config
from relation_det.metrics import evaluate
from relation_det.modeling import load_model

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "datasets/README.md"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists(), link
    for line in "".join(blocks(page, "bash")).replace("\\\n", "").splitlines():
        line = line.replace("python tools/train_net.py", "relation-det train")
        if "relation-det " in line:
            words = shlex.split(line.split("relation-det ", 1)[1], comments=True)
            args = build_parser().parse_args(words)
            if args.command == "train":
                load_config(args.config_file, args.overrides)


def test_the_papers_page_lists_every_ablation():
    listed = set(re.findall(r"`(\w+\.yaml)`", (ROOT / "docs/papers.md").read_text()))
    assert listed == {path.name for path in packaged_config("ablations").rglob("*.yaml")}


def test_training_from_python(drawn, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("pictures").symlink_to(drawn.with_name("pictures"))
    for name in ("train.json", "test.json"):
        Path(name).write_bytes(drawn.read_bytes())
    exec(*blocks(ROOT / "docs/training.md", "python"), {})
    [predictions] = Path().rglob("predictions.json")
    printed = float(capsys.readouterr().out.splitlines()[-1])
    assert printed == evaluate("vrd", "test.json", predictions)["rel/k1/R@50"]
    assert len(load_model(*Path().rglob("model_final.pth")).vocabulary.predicate_classes) > 1
