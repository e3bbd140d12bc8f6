"""The metadata of a Zarr store on a server, found with few requests however many arrays it has.

A store's own version covers its consolidated metadata. Whatever else is read of it is a part with a version
of its own, and is named like a file, as in `URL # t/.zattrs` or `URL # t/[48:72 of 120].[0 of 1]`.
The end of a valid period, which moves daily, is a part too: `URL # valid until 2025-07-23`.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from gridshard.digest import number_digest
from gridshard.errors import GridshardError
from gridshard.remote.path import RemotePath, together
from gridshard.remote.server import ServerFailure
from gridshard.sources.remote_chunks import Chunks

Nodes = dict[str, dict[str, Any]]  # each group's and array's metadata by its path, with its `attributes`
_ROOTS = ("zarr.json", ".zmetadata", ".zgroup", ".zarray")
_PART = re.compile(r"(.+?) # ((?:.*/)?(?:\.zarray|\.zattrs|zarr\.json|c|0)|.* of \d+]|valid until .*)")
STOPS = ("valid_time_stop", "valid_time_stop_era5t")  # ERA5T is the preliminary data of the last months
_UNTIL, _OR_LATER = "valid until ", " or later"
_BOOKKEEPING = ("last_updated", "history", "date_modified", "date_metadata_modified")  # no value needs these


def part_name(store: str, inner: str | Chunks) -> str:
    return f"{store} # {inner}"


def split_part(name: str) -> tuple[str, str] | None:
    """The store's URL and the name within it, or None if it names no part of a store."""
    return (found[1], found[2]) if (found := _PART.fullmatch(name)) else None


def part_version(store: str, inner: str) -> int:
    """Chunks are known by their ETags. A document or a scalar is small, and known by its content."""
    if chunks := Chunks.parse(inner):
        return number_digest(chunks.look_up(RemotePath.of(store)))
    if not inner.startswith(_UNTIL):
        return _content_version(_content(RemotePath.of(store) / inner))
    stop = _stop(_root_attributes(path := RemotePath.of(store), root_documents(path)))
    planned = inner.removeprefix(_UNTIL).removesuffix(_OR_LATER)
    return int(stop >= planned if inner.endswith(_OR_LATER) else stop == planned)


def allowing_growth(name: str) -> str | None:
    """For the end of a valid period: the part that keeps its version as the period grows. Otherwise None."""
    return name + _OR_LATER if (part := split_part(name)) and part[1].startswith(_UNTIL) else None


def store_version(store: RemotePath, roots: Mapping[str, Any]) -> int:
    nodes = read_nodes(store, roots)
    root = nodes.get("", {})
    stated = {key: value for key, value in root.get("attributes", {}).items() if key not in _BOOKKEEPING}
    stated |= dict.fromkeys(stated.keys() & STOPS)
    nodes[""] = root | {"attributes": stated, "consolidated_metadata": None}
    return number_digest([_as_text(nodes), store.access.public_options])


class StoreMetadata:
    """The `nodes` of a store, as a scan reads them, and the version of each of the `parts` that it has read.

    Consolidated metadata is a copy, which goes stale as a store grows. So the arrays that matter are
    compared with their own documents. If one differs, the copy is not trusted for any other.
    """

    def __init__(self, url: str) -> None:
        self.url, self._store = url, RemotePath.of(url)
        roots = root_documents(self._store)
        self.nodes = read_nodes(self._store, roots)
        stop = _stop(self.nodes[""].get("attributes", {}))
        self.parts: dict[str, int] = {part_name(url, _UNTIL + stop): 1} if stop else {}
        self._copies = {path for path, node in _consolidated(roots).items() if "shape" in node}
        self._gone: set[str] = set()

    def compare(self, paths: Iterable[str]) -> bool:
        """Read these arrays' own documents. Returns whether that has changed `nodes`."""
        paths = sorted(self._copies.intersection(paths))
        self._copies.difference_update(paths)
        found = dict(zip(paths, together(self._own_node, paths), strict=True))
        self._gone |= {path for path, node in found.items() if node is None}
        changed = {
            path: node
            for path, node in found.items()
            if node and _as_text(node) != _as_text(self.nodes[path])
        }
        self.nodes |= changed
        if changed:
            self.compare(self._copies)
        return bool(changed)

    def check_not_gone(self, paths: Iterable[str]) -> None:
        for path in sorted(self._gone.intersection(paths)):
            raise ServerFailure(
                f"the store's metadata lists the array '{path}', and the server does not have it. "
                "Upload it again, or name the others in `variables`."
            )

    def note_values_of(self, path: str) -> None:
        """Call it before reading a coordinate's values, so that a change in between shows as a change."""
        inner = str(Chunks.holding(path, self.nodes[path]))
        if (name := part_name(self.url, inner)) not in self.parts:
            self.parts[name] = part_version(self.url, inner)

    def _own_node(self, path: str) -> dict[str, Any] | None:
        copy = self.nodes[path]
        # Without the right to list, S3 answers 403 for an absent document, so none is asked for in vain.
        names = (
            ["zarr.json"]
            if copy["zarr_format"] == 3
            else [".zarray", *[".zattrs"] * bool(copy["attributes"])]
        )
        documents = []
        for name in names:
            content = _content(document := self._store / f"{path}/{name}")
            self.parts[part_name(self.url, f"{path}/{name}")] = _content_version(content)
            if content is None:
                return None
            documents.append(_parsed(content, document))
        return documents[0] if copy["zarr_format"] == 3 else _as_in_zarr_3(*documents)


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
    found = {name: answer for name, answer in answers.items() if isinstance(answer, dict)}
    for failure in () if found else filter(None, answers.values()):
        raise failure
    return found


def read_nodes(store: RemotePath, roots: Mapping[str, Any]) -> Nodes:
    """The consolidated metadata, and any array that was added since. Without that, the store is walked."""
    if not (nodes := _consolidated(roots)):
        return dict(_listed(store, "", roots.get("zarr.json") or _node_2(store) or {}))
    if nodes[""].get("attributes"):
        nodes[""]["attributes"] = _root_attributes(store, roots)
    try:
        listed = store.children() if "shape" not in nodes[""] else {}
    except FileNotFoundError:
        return nodes
    except ServerFailure as failure:
        if not failure.status:  # servers decline to list with all kinds of status
            raise
        return nodes
    added = [name for name, is_folder in listed.items() if is_folder and name not in nodes]
    return nodes | dict(_members(store, "", nodes[""], added)) if added else nodes


def _root_attributes(store: RemotePath, roots: Mapping[str, Any]) -> dict[str, Any]:
    if "zarr.json" in roots:
        return roots["zarr.json"].get("attributes", {})
    return _document(store / ".zattrs") or roots.get(".zmetadata", {}).get("metadata", {}).get(".zattrs", {})


def _stop(attributes: Mapping[str, Any]) -> str:
    return max((str(attributes[key]) for key in STOPS if key in attributes), default="")


def _consolidated(roots: Mapping[str, Any]) -> Nodes:
    if root := roots.get("zarr.json"):
        copies = (root.get("consolidated_metadata") or {}).get("metadata")
        return {} if copies is None else {"": root} | copies
    copies = roots.get(".zmetadata", {}).get("metadata", {})
    nodes = {
        key.rpartition("/")[0]: _as_in_zarr_3(node, copies.get(key.rpartition(".z")[0] + ".zattrs"))
        for key, node in copies.items()
        if key.endswith((".zarray", ".zgroup"))
    }
    return {"": {"zarr_format": 2}} | nodes if nodes else {}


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


def _as_in_zarr_3(node: dict[str, Any], attributes: dict[str, Any] | None = None) -> dict[str, Any]:
    return node | {"attributes": attributes or {}}


def _as_text(metadata: Mapping[str, Any]) -> str:
    """For comparing, since a NaN among the attributes is not equal to itself."""
    return json.dumps(metadata, sort_keys=True)


def _document(path: RemotePath) -> dict[str, Any] | None:
    return None if (content := _content(path)) is None else _parsed(content, path)


def _content(path: RemotePath) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _content_version(content: bytes | None) -> int:
    return number_digest(repr(content))


def _parsed(content: bytes, path: RemotePath) -> dict[str, Any]:
    try:
        return json.loads(content)
    except (json.JSONDecodeError, UnicodeDecodeError):
        raise GridshardError(
            f"{path} is not JSON. It may be a server's error or login page: check the URL and the login."
        ) from None
