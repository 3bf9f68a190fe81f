"""From the addresses in a Label Studio export to files on disk. Nothing is downloaded."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from relation_det.data.pictures import PICTURE_SUFFIXES

_LOCAL_FILES = "/data/local-files/?d="
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_PICTURE_FOLDERS = ("", "images", "media")
_MAX_URL_LENGTH = 4096


def picture_url(data: dict[str, Any]) -> str:
    """The picture among a task's data, whose keys the project chooses."""
    texts = {key: value for key, value in data.items() if isinstance(value, str) and value}
    pictures = [
        url for url in texts.values() if Path(_path(url)).suffix.lower() in PICTURE_SUFFIXES
    ]
    if "image" in texts or len(texts) == 1:
        pictures = [texts.get("image") or next(iter(texts.values()))]
    if len(pictures) != 1:
        raise ValueError(f'its "data" names {len(pictures)} pictures, where one is needed')
    if pictures[0].startswith("data:") or len(pictures[0]) > _MAX_URL_LENGTH:
        raise ValueError("its picture is embedded, where a file is needed")
    return pictures[0]


def find_pictures(folder: Path, urls: list[str]) -> list[str]:
    """A path for each address: the longest ending of it that is a file under `folder`.

    An upload is also found by the name it had before. An ending that two addresses share is never
    used, since it could be either picture.
    """
    endings = {path: _endings(path) for path in map(_path, urls)}
    uses = Counter(ending for options in endings.values() for ending in options)
    roots = [f"{folder / name}{os.sep}" for name in _PICTURE_FOLDERS if (folder / name).is_dir()]

    def find(path: str) -> str:
        own = [ending for ending in endings[path] if uses[ending] == 1] or endings[path][:1]
        candidates = [root + ending for ending in own for root in roots]
        if path.startswith("/"):
            candidates.append(path)
        return next(filter(os.path.isfile, candidates), roots[0] + own[-1])

    return [find(_path(url)) for url in urls]


def _path(url: str) -> str:
    if _LOCAL_FILES in url:
        return unquote(url.partition(_LOCAL_FILES)[2]).replace("\\", "/")
    if "://" in url:
        url = url.partition("://")[2].partition("?")[0]
    return unquote(url).replace("\\", "/")


def _endings(path: str) -> list[str]:
    """ "a/b/c.jpg", "b/c.jpg", "c.jpg"; then an upload's name without its random prefix."""
    parts = path.strip("/").split("/")
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    return list(dict.fromkeys([*endings, _UPLOAD_PREFIX.sub("", parts[-1])]))
