"""Finding input on servers, and telling whether it has changed."""

import fnmatch
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from gridshard.digest import digest
from gridshard.remote.path import RemotePath, together
from gridshard.remote.server import ObjectInfo, ServerFailure
from gridshard.remote.urls import split_at_glob
from gridshard.sources.remote_stores import count_chunks, read_nodes, root_documents

_MOST_LISTED_CHUNKS = 1000  # one page of a bucket's listing


@dataclass(frozen=True)
class Found:
    kind: Literal["file", "store", "folder", "nothing"]
    size: int = -1
    version: int = 0  # of its content, as far as the server tells
    mark: int = -1  # it also changes when the same content is written again


_latest: dict[str, Found] = {}


def look_up(url: str) -> Found:
    """Ask the server. A failure is an error, and never taken for an absent or an unchanged object."""
    _latest[url] = _look_up(RemotePath.of(url))
    return _latest[url]


def as_last_seen(url: str) -> Found:
    """For what has only just been looked up, as the matches of a pattern have."""
    return _latest.get(url) or look_up(url)


def _look_up(path: RemotePath) -> Found:
    if path.url.endswith(".zarr") and (store := _as_store(path)):
        return store
    try:
        info = path.info()
    except FileNotFoundError:
        return _as_store(path) or Found("nothing")
    except ServerFailure as failure:
        with suppress(ServerFailure):  # many servers refuse to show a folder, and serve what is in it
            if failure.status == 403 and (store := _as_store(path)):
                return store
        raise
    if info.is_folder or not info.size:
        return _as_store(path) or Found("folder" if info.is_folder else "file", 0)
    return Found("file", info.size, _number(info.etag or info.modified), _number(info))


def _as_store(path: RemotePath) -> Found | None:
    """A large store is known by its metadata and its date. A small one in a bucket is listed whole."""
    if not (roots := root_documents(path)):
        return None
    nodes, root = together(lambda ask: ask(), [lambda: read_nodes(path, roots), (path / min(roots)).info])
    assert isinstance(nodes, dict)
    objects: dict[str, ObjectInfo] = {}
    try:
        objects = path.everything_below() if count_chunks(nodes) <= _MOST_LISTED_CHUNKS else {}
    except ServerFailure as failure:
        if failure.status != 403:
            raise
    version = _number([sorted(nodes.items()), root, sorted(objects.items()), path.access.public_options])
    return Found("store", sum(each.size for each in objects.values()), version, version)


def _number(value: object) -> int:
    return int(digest(value)[:15], 16)


def matching_urls(pattern: str) -> list[str]:
    """The files and the stores that a URL or a glob names. A folder stands for those in it."""
    start, names = split_at_glob(pattern)
    if not names and look_up(pattern).kind != "folder":
        return [pattern] if as_last_seen(pattern).kind != "nothing" else []
    urls = sorted({each.url for each in _walk(RemotePath.of(start), names or ["*"])})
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
