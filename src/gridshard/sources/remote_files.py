"""Finding input on servers, and telling whether it has changed."""

import fnmatch
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from gridshard.digest import number_digest
from gridshard.remote.path import RemotePath, together
from gridshard.remote.server import ServerFailure
from gridshard.remote.urls import split_at_glob
from gridshard.sources.remote_stores import part_version, root_documents, split_part, store_version


@dataclass(frozen=True)
class Found:
    kind: Literal["file", "store", "part of a store", "folder", "nothing"]
    size: int = -1
    version: int = 0  # of its content. A store's is that of its metadata, and its parts have their own
    mark: int = -1  # it also changes when the same content is written again
    is_known_by_content: bool = False  # the server gives no ETag or date, so the mark tells only the size


_latest: dict[str, Found] = {}


def look_up(url: str, earlier: Found | None = None) -> Found:
    """Ask the server. A failure is an error, and never taken for an absent or an unchanged object.

    The `earlier` answer stands if the file has the same mark. A file without an ETag is then not fetched.
    """
    if part := split_part(url):
        _latest[url] = Found("part of a store", 0, part_version(*part))
    else:
        _latest[url] = _look_up(RemotePath.of(url), earlier)
    return _latest[url]


def as_last_seen(url: str) -> Found:
    """For what has only just been looked up, as the matches of a pattern have."""
    return _latest.get(url) or look_up(url)


def mark_now(url: str) -> int:
    return look_up(url, _latest.get(url)).mark


def _look_up(path: RemotePath, earlier: Found | None) -> Found:
    if re.search(r"\.zarr[^/.]*$", path.url) and (store := _as_store(path)):
        return store
    try:
        info = path.info()
    except FileNotFoundError:
        return _as_store(path) or Found("nothing")
    except ServerFailure as failure:
        with suppress(ServerFailure):  # many servers refuse to show a folder, and serve what is in it
            if failure.status and (store := _as_store(path)):
                return store
        raise
    if info.is_folder or not info.size:
        return _as_store(path) or Found("folder" if info.is_folder else "file", 0)
    if earlier and earlier.mark == number_digest(info):
        return earlier
    version = number_digest(path.identity(info).etag or info.modified)
    return Found("file", info.size, version, number_digest(info), not info.has_version)


def _as_store(path: RemotePath) -> Found | None:
    if not (roots := root_documents(path)):
        return None
    version = store_version(path, roots)
    return Found("store", 0, version, version)


def matching_urls(pattern: str) -> list[str]:
    """The files and the stores that a URL or a glob names. A folder stands for those in it."""
    if split_part(pattern):
        _latest.pop(pattern, None)  # whoever wants its stamp asks the server
        return [pattern]
    start, names = split_at_glob(pattern)
    if not names and look_up(pattern).kind != "folder":
        return [pattern] if as_last_seen(pattern).kind != "nothing" else []
    urls = sorted({entry.url for entry in _walk(RemotePath.of(start), names or ["*"])})
    return [
        url
        for url, found in zip(urls, together(look_up, urls), strict=True)
        if found.kind in ("file", "store")
    ]


def _walk(folder: RemotePath, names: list[str]) -> Iterator[RemotePath]:
    """A folder at a time: fsspec's own glob lists all the chunks of a store, and passes over failures."""
    if not names:
        yield folder
        return
    first, *rest = names
    if not re.search(r"[*?[]", first):
        yield from _walk(folder / first, rest)
        return
    try:
        children = {name: is_folder for name, is_folder in folder.children().items() if name[0] != "."}
    except FileNotFoundError:
        return
    if first == "**":
        yield from _walk(folder, rest or ["*"])
        for child in (folder / name for name, is_folder in children.items() if is_folder):
            yield from () if root_documents(child) else _walk(child, names)
        return
    for name in fnmatch.filter(children, first):
        if children[name] or not rest:
            yield from _walk(folder / name, rest)
