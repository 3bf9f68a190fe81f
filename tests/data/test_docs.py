import re
import shlex
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog

from relation_det.cli.main import main
from relation_det.data.formats import FORMATS
from tests.data.builders import scene_graph, write_json, write_picture

PROJECT = Path(__file__).parents[2]


def test_the_readme_shows_the_trees_that_errors_show():
    readme = (PROJECT / "datasets/README.md").read_text()
    assert all(format.layout.tree in readme for format in FORMATS if format.names)


def test_snippets(tmp_path, monkeypatch, capsys):
    page = (PROJECT / "docs/datasets.md").read_text()
    monkeypatch.chdir(tmp_path)
    write_json(tmp_path / "labels.json", scene_graph())
    write_picture(tmp_path / "a.jpg")
    commands = re.findall(r"^relation-det (.*)", page, re.MULTILINE)
    assert [main(shlex.split(command)) for command in commands] == [0, 0]
    capsys.readouterr()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    for catalog in DatasetCatalog, MetadataCatalog:
        catalog.remove("my_labels")
    assert capsys.readouterr().out == "person ride horse\nhorse near person\n"
