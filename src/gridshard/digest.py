"""Short, stable names for values: equal content gives an equal digest on any machine."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np


def digest(value: object) -> str:
    hasher = hashlib.sha256()
    _feed(value, hasher.update)
    return hasher.hexdigest()[:20]


def number_digest(value: object) -> int:
    """A digest that fits into int64."""
    return int(digest(value)[:15], 16)


def flat_digest(text: str, arrays: Iterable[np.ndarray | None]) -> str:
    """Digest a text and some integer arrays, ten times as fast as `digest`.

    It is for objects of which a large archive has a hundred thousand, such as file slices.
    """
    parts = (
        b"-" if array is None else b"%d:%b" % (array.size, array.astype("<i8").tobytes()) for array in arrays
    )
    return hashlib.sha256(text.encode(errors="backslashreplace") + b"".join(parts)).hexdigest()[:20]


def fields_digest(value: Any) -> str:
    """Digest the names and values of those of a dataclass's fields that count in a comparison."""
    fields = (field for field in dataclasses.fields(value) if field.compare)
    return digest([(field.name, getattr(value, field.name)) for field in fields])


@functools.cache
def code_digest() -> str:
    """Digest this library's source code, to key caches that only the very same code may read."""
    return digest([path.read_text("utf-8") for path in sorted(Path(__file__).parent.rglob("*.py"))])


def _feed(value: Any, update: Callable[[Any], None]) -> None:
    # A value that is large, or part of many others, supplies its own digest as `fingerprint`.
    value = getattr(value, "fingerprint", value)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        update(f"{value!a};".encode())
    elif isinstance(value, PurePath):
        _feed(str(value), update)
    elif isinstance(value, np.ndarray):
        update(f"{value.dtype.str}{value.shape}".encode())
        update(np.ascontiguousarray(value).data)
    elif isinstance(value, Mapping):  # the order of a mapping counts
        _feed(list(value.items()), update)
    elif isinstance(value, list | tuple):
        update(f"[{len(value)}".encode())
        for item in value:
            _feed(item, update)
    elif dataclasses.is_dataclass(value):
        _feed(fields_digest(value), update)
    else:  # a config model
        _feed(value.model_dump(mode="json", exclude_unset=True), update)
