"""From the addresses in a Label Studio export to files on disk. Nothing is downloaded."""

import base64
import filecmp
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from relation_det.data.pictures import PICTURE_SUFFIXES, size_if_readable

_PICTURE_FOLDERS = ("images", "media")
_MAX_URL_LENGTH = 4096
_UPLOAD = re.compile(r"[0-9a-f]{8}-(.+)")
# Django cuts a long path to 100 characters, of which these are new.
_CUT = re.compile(r"(.{40,})_[a-z0-9]{7}(\.[^.]+)")


class Found(NamedTuple):
    file_name: str  # if there is no such file, where it should be
    why_missing: str | None = None


def picture_url(data: dict[str, Any]) -> str:
    """The picture among a task's data, whose keys the project chooses."""
    texts = {key: value for key, value in data.items() if isinstance(value, str) and value}
    pictures = [
        url for url in texts.values() if Path(_path(url)).suffix.lower() in PICTURE_SUFFIXES
    ]
    if "image" in texts or len(texts) == 1:
        pictures = [texts.get("image") or next(iter(texts.values()))]
    if len(pictures) > 1 or (not pictures and any(isinstance(v, list) for v in data.values())):
        raise ValueError("tasks with several pictures are not read. Make one task for each")
    if not pictures:
        raise ValueError('its "data" names no picture')
    if pictures[0].startswith("data:") or len(pictures[0]) > _MAX_URL_LENGTH:
        raise ValueError("its picture is embedded, where a file is needed")
    return pictures[0]


def find_pictures(
    folder: Path, urls: list[str], sizes: list[tuple[int, int] | None]
) -> list[Found]:
    """A file for each address; `sizes` are those that the tasks state. It never guesses.

    A path counts by its longest ending that is a file beside the export, or in images/ or media/.
    Failing that, the name counts, anywhere in those two; an upload's as it was before uploading.
    """
    files, paths = _Files(folder), list(map(_path, urls))
    by_path = {path: files.by_path(path) for path in paths}
    taken = {file for found in by_path.values() for file in found}
    candidates: dict[str, list[str]] = {}
    for path, size in zip(paths, sizes, strict=True):
        found = by_path[path] or [file for file in files.by_name(path) if file not in taken]
        if len(found) > 1:
            found = [file for file in found if size_if_readable(file) == size] or found
        is_one_picture = all(filecmp.cmp(found[0], file, shallow=False) for file in found[1:])
        candidates[path] = found[:1] if is_one_picture else found
    users = defaultdict(list)
    for path, found in candidates.items():
        users[tuple(found)].append(path)

    names_before = Counter(map(_before_upload, candidates))

    def choose(path: str) -> Found:
        found = candidates[path]
        rivals = [other for other in users[tuple(found)][:2] if other != path] if found else []
        if len(found) == 1 and not rivals:
            return Found(found[0])
        wanted = "/".join(path.strip("/").split("/")[-2 if _folders(path) else -1 :])
        if not found:
            before = _before_upload(path)
            return Found(f"{folder}{os.sep}{before if names_before[before] == 1 else wanted}")
        names = " or ".join(found[:5])
        doubt = f"could be {names}" if len(found) > 1 else f"and {rivals[0]} both fit {names}"
        why = f"{path} {doubt}. Put the right picture beside the export, as {wanted}."
        return Found(f"{folder}{os.sep}{wanted}", why)

    return list(map(choose, paths))


class _Files:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        inner = (folder / name for name in _PICTURE_FOLDERS)
        self._roots = [f"{root}{os.sep}" for root in (folder, *filter(Path.is_dir, inner))]

    def by_path(self, path: str) -> list[str]:
        """By its folders, or by an upload's unique name. A bare name could be any picture."""
        parts = path.strip("/").split("/")
        for start in range(len(parts) - (not _UPLOAD.fullmatch(parts[-1]) and len(parts) > 1)):
            ending = "/".join(parts[start:])
            if found := [root + ending for root in self._roots if os.path.isfile(root + ending)]:  # noqa: PTH113
                return found
        return [path] if path.startswith("/") and Path(path).is_file() else []

    def by_name(self, path: str) -> list[str]:
        name = _as_uploaded(path.rpartition("/")[2])
        if name in self._index or not (upload := _UPLOAD.fullmatch(name)):
            return self._index.get(name, [])
        if upload[1] in self._index or not (cut := _CUT.fullmatch(upload[1])):
            return self._index.get(upload[1], [])
        whole = (n for n in self._index if n.startswith(cut[1]) and n.endswith(cut[2]))
        return [file for name in whole for file in self._index[name]]

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for parent, name in self._listing():
            if not name.startswith("."):
                index[_as_uploaded(name)].append(f"{parent.rstrip(os.sep)}{os.sep}{name}")
        return dict(index)

    def _listing(self) -> Iterator[tuple[str, str]]:
        yield from ((str(self._folder), name) for name in sorted(next(os.walk(self._folder))[2]))
        for root in self._roots[1:]:
            for parent, folders, names in os.walk(root):
                folders.sort()
                yield from ((parent, name) for name in sorted(names))


def _as_uploaded(name: str) -> str:
    """What Django's `get_valid_filename` leaves of a name, in one letter case and Unicode form."""
    composed = unicodedata.normalize("NFC", name)
    return re.sub(r"[^-\w.]", "", composed.strip().replace(" ", "_")).lower()


def _before_upload(path: str) -> str:
    name = path.rpartition("/")[2]
    return upload[1] if (upload := _UPLOAD.fullmatch(name)) else name


def _folders(path: str) -> bool:
    """Whether its folders are the user's own, and not Label Studio's."""
    return "/" in path.strip("/") and not _UPLOAD.fullmatch(path.rpartition("/")[2])


def _path(url: str) -> str:
    """Local files, proxied uploads and cloud storage all keep the file's place in the query."""
    if inner := re.search(r"(?:/local-files/\?d|[?&]filepath)=(.*)", url):
        return unquote(inner[1]).replace("\\", "/")
    if inner := re.search(r"[?&]fileuri=([^&]*)", url):
        text = unquote(inner[1])
        url = text if "://" in text else base64.urlsafe_b64decode(text + "==").decode()
        return url.rpartition("://")[2]
    if "://" in url:
        url = url.partition("://")[2].partition("?")[0]
    return unquote(url).replace("\\", "/")
