"""What can be told of a file without building its values or importing a reader."""

from collections.abc import Set
from functools import cached_property
from pathlib import Path

import msgspec

from relation_det.utils.json_text import JsonText, json_text

SCENE_GRAPH_TABLES = "categories", "rel_categories", "annotations", "rel_annotations"
_FIRST_BYTES = 10_000


class Source:
    """A file or folder. With `skip_dangling`, ids that point at nothing are to be problems, not an
    error. Looking into a file that starts as JSON, and is not, raises `InputError`."""

    def __init__(self, path: Path, skip_dangling: bool = False):
        self.path, self.skip_dangling = path, skip_dangling

    @cached_property
    def start(self) -> bytes:
        if not self.path.is_file():
            return b""
        with self.path.open("rb") as file:
            return file.read(_FIRST_BYTES)

    @cached_property
    def text(self) -> JsonText:
        return json_text(self.path)

    @cached_property
    def is_json(self) -> bool:
        if self.path.is_dir():
            return False
        opening = self.start.removeprefix(b"\xef\xbb\xbf").lstrip()[:1]
        return self.path.suffix.lower() == ".json" or opening in (b"{", b"[")

    @cached_property
    def _top(self) -> dict[str, msgspec.Raw] | list[msgspec.Raw] | None:
        if not self.is_json:
            return None
        # Spares the largest files a parse, and leaves a broken one to the reader that knows it.
        if all(f'"{table}"'.encode() in self.text.data for table in SCENE_GRAPH_TABLES):
            return dict.fromkeys(SCENE_GRAPH_TABLES, msgspec.Raw(b"[]"))
        # Raw values are skipped, not built, so this look costs a small part of the whole read.
        return self.text.decode(dict[str, msgspec.Raw] | list[msgspec.Raw])

    @property
    def keys(self) -> Set[str]:
        """Of a JSON object."""
        return self._top.keys() if isinstance(self._top, dict) else set()

    @cached_property
    def entry_keys(self) -> Set[str]:
        """Of the first entry of a JSON list."""
        first = bytes(self._top[0]) if isinstance(self._top, list) and self._top else b""
        if not first.startswith(b"{"):
            return set()
        return JsonText(self.text.name, first).decode(dict[str, msgspec.Raw]).keys()

    @property
    def has_only_lists(self) -> bool:
        values = self._top.values() if isinstance(self._top, dict) else ()
        return bool(values) and all(memoryview(value)[:1] == b"[" for value in values)

    @property
    def is_empty(self) -> bool:
        return self._top is not None and not self._top

    @property
    def is_coco(self) -> bool:
        """COCO's layout, with or without relations."""
        return bool(self.keys & {"images", "categories", "rel_annotations"})

    @property
    def holds_predictions(self) -> bool:
        return "predicate_scores" in self.entry_keys

    @property
    def holds_detections(self) -> bool:
        return "bbox" in self.entry_keys
