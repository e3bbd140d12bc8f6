"""The metadata of a Zarr store on a server, found without listing its chunks."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from gridshard.errors import GridshardError
from gridshard.remote.path import RemotePath, together
from gridshard.remote.server import ServerFailure

Nodes = dict[str, dict[str, Any]]  # each group's and array's metadata by its path, with its `attributes`
_ROOTS = ("zarr.json", ".zmetadata", ".zgroup", ".zarray")


def root_documents(store: RemotePath) -> dict[str, Any]:
    """Those that are there, by name. There is none if it is no Zarr store."""

    def probe(name: str) -> Any:
        try:
            return _document(store / name)
        except ServerFailure as failure:
            if failure.status != 403:  # whoever may not list a bucket gets that for an absent object
                raise
            return failure

    answers = dict(zip(_ROOTS, together(probe, _ROOTS), strict=True))
    found = {name: each for name, each in answers.items() if isinstance(each, dict)}
    for failure in () if found else filter(None, answers.values()):
        raise failure
    return found


def read_nodes(store: RemotePath, roots: Mapping[str, Any]) -> Nodes:
    """Consolidated metadata gives only the names. It is a copy, which goes stale as a store grows."""
    nodes = _named_nodes(store, roots)
    try:
        listed = store.children() if "shape" not in nodes.get("", {"shape": ()}) else {}
    except FileNotFoundError:
        return nodes
    except ServerFailure as failure:
        if failure.status not in (400, 401, 403, 405):  # the ways in which a server declines to list
            raise
        return nodes
    added = [name for name, is_folder in listed.items() if is_folder and name not in nodes]
    return nodes | dict(_members(store, "", nodes[""], added)) if added else nodes


def _named_nodes(store: RemotePath, roots: Mapping[str, Any]) -> Nodes:
    if root := roots.get("zarr.json"):
        copies = (root.get("consolidated_metadata") or {}).get("metadata")
        if copies is None:
            return dict(_listed(store, "", root))
        documents = together(lambda path: _stated(store / f"{path}/zarr.json"), copies)
        return {"": root} | dict(zip(copies, documents, strict=True))
    if ".zmetadata" not in roots:
        return dict(_listed(store, "", _node_2(store) or {}))
    keys = list(roots[".zmetadata"]["metadata"])
    by_key = dict(zip(keys, together(lambda key: _stated(store / key), keys), strict=True))
    return {
        key.rpartition("/")[0]: _as_in_zarr_3(each, by_key.get(key.rpartition(".z")[0] + ".zattrs"))
        for key, each in by_key.items()
        if key.endswith((".zarray", ".zgroup"))
    }


def count_chunks(nodes: Nodes) -> int:
    """The most objects that the arrays' values can be in."""
    count = 0
    for node in (each for each in nodes.values() if "shape" in each):
        chunk = node.get("chunks") or node.get("chunk_grid", {}).get("configuration", {}).get("chunk_shape")
        count += math.prod(
            -(-size // max(1, side)) for size, side in zip(node["shape"], chunk or (), strict=False)
        )
    return count


def _listed(store: RemotePath, path: str, node: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    yield path, node
    if "shape" in node:
        return
    try:
        names = [name for name, is_folder in (store / path).children().items() if is_folder]
    except FileNotFoundError:
        names = []
    if not names and not path:
        raise GridshardError(
            f"{store} has no consolidated metadata, and its server lists no arrays. "
            "Call `zarr.consolidate_metadata` on it."
        )
    yield from _members(store, path, node, names)


def _members(
    store: RemotePath, path: str, node: dict[str, Any], names: list[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    def member(name: str) -> dict[str, Any] | None:
        folder = store / f"{path}/{name}"
        return _document(folder / "zarr.json") if node["zarr_format"] == 3 else _node_2(folder)

    for name, found in zip(names, together(member, names), strict=True):
        yield from _listed(store, f"{path}/{name}".lstrip("/"), found) if found else ()


def _node_2(folder: RemotePath) -> dict[str, Any] | None:
    array, group, attributes = together(
        lambda name: _document(folder / name), (".zarray", ".zgroup", ".zattrs")
    )
    return _as_in_zarr_3(node, attributes) if (node := array or group) else None


def _as_in_zarr_3(node: dict[str, Any], attributes: dict[str, Any] | None) -> dict[str, Any]:
    return node | {"attributes": attributes or {}}


def _stated(path: RemotePath) -> dict[str, Any]:
    if (document := _document(path)) is None:
        raise GridshardError(f"{path} is listed in the store's metadata, and is not there. Upload it again.")
    return document


def _document(path: RemotePath) -> dict[str, Any] | None:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except (json.JSONDecodeError, UnicodeDecodeError):
        raise GridshardError(
            f"{path} is not JSON. It may be a server's error or login page: check the URL and the login."
        ) from None
