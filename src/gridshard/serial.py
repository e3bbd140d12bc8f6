"""Saving gridshard's own objects as plain data: a line of JSON, and then the bytes of their arrays.

An output folder may be a colleague's, and loading a pickle from it would run their code. Loading one of these
files only fills in the fields of gridshard's dataclasses, named tuples and pydantic models.
"""

import dataclasses
import functools
import importlib
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from gridshard.errors import GridshardError
from gridshard.files import read_checked, write_checked

_TYPE = "@"  # the key under which each JSON object says what it stands for
_SCALARS = type(None), bool, int, float, str


class Unreadable(Exception):
    """The file is missing or damaged, or names a class that this gridshard does not have."""


def save(path: Path, value: object, link: Callable[[Any], str | None] = lambda _: None) -> None:
    """Write the value with a checksum, unless the file holds just that already.

    `link` may return a name for a large dataclass that is saved elsewhere. The file then has only the name.
    """
    encoder = _Encoder(link)
    line = json.dumps(encoder.encode(value), separators=(",", ":")).encode()
    content = b"".join([line, b"\n", *encoder.arrays])
    if read_checked(path) != content:
        write_checked(path, content)


def load(path: Path, follow: Callable[[str], Any] | None = None) -> Any:
    """Return what `save` wrote. `follow` returns the value for a name that `link` gave."""
    if (content := read_checked(path)) is None:
        raise Unreadable(path)
    try:
        end_of_line = content.index(b"\n")
        decoder = _Decoder(memoryview(content)[end_of_line + 1 :], follow)
        return json.loads(content[:end_of_line], object_hook=decoder.decode)
    except GridshardError:  # from `follow`
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ImportError) as error:
        raise Unreadable(path) from error


def load_or_none(path: Path) -> Any:
    """For a file that only saves work, and can be made again."""
    try:
        return load(path)
    except Unreadable:
        return None


class _Encoder:
    def __init__(self, link: Callable[[Any], str | None]) -> None:
        self.arrays: list[memoryview] = []
        self._link = link
        # Each object's number, by its `id`. Thousands of headers share one grid, which is saved once.
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in _SCALARS:
            return value
        if kind is list:
            return [self.encode(item) for item in value]
        if kind in (tuple, set, frozenset):
            return {_TYPE: kind.__name__, "items": [self.encode(item) for item in value]}
        if kind is dict:
            return {_TYPE: "dict", "items": [list(map(self.encode, pair)) for pair in value.items()]}
        if kind in (range, slice):
            return {_TYPE: kind.__name__, "items": self.encode([value.start, value.stop, value.step])}
        if isinstance(value, np.generic):
            return {_TYPE: "scalar", **self._array(np.asarray(value))}
        if id(value) in self._numbers:
            return {_TYPE: "same", "number": self._numbers[id(value)]}
        encoded = {_TYPE: "array", **self._array(value)} if kind is np.ndarray else self._object(value)
        self._numbers[id(value)] = len(self._numbers)
        return encoded

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        self.arrays.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return {"dtype": self.encode(np.lib.format.dtype_to_descr(array.dtype)), "shape": array.shape}

    def _object(self, value: Any) -> dict[str, Any]:
        if name := self._link(value):
            return {_TYPE: "link", "name": name}
        kind: Any = type(value)
        names = _field_names(kind)
        if isinstance(value, BaseModel):  # a manifest has only the keys that were set
            names = tuple(name for name in names if name in value.model_fields_set)
        fields = {name: self.encode(getattr(value, name)) for name in names}
        return {_TYPE: f"{kind.__module__}:{kind.__name__}", **fields}


class _Decoder:
    """JSON's parser calls `decode` for inner objects first, which is the order in which they were encoded."""

    def __init__(self, arrays: memoryview, follow: Callable[[str], Any] | None) -> None:
        self._unread, self._follow = arrays, follow
        self._seen: list[Any] = []

    def decode(self, fields: dict[str, Any]) -> Any:
        match fields.pop(_TYPE):
            case "tuple" | "set" | "frozenset" | "dict" as name:
                return {"tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}[name](
                    fields["items"]
                )
            case "range":
                return range(*fields["items"])
            case "slice":
                return slice(*fields["items"])
            case "scalar":
                return self._array(**fields)[()]
            case "same":
                return self._seen[fields["number"]]
            case "array":
                self._seen.append(self._array(**fields))
            case "link" if self._follow:
                self._seen.append(self._follow(fields["name"]))
            case name:
                self._seen.append(_filled_in(_own_class(name), fields))
        return self._seen[-1]

    def _array(self, dtype: Any, shape: list[int]) -> np.ndarray:
        # `frombuffer` refuses the dtype `object`, whose bytes would be addresses in memory.
        array = np.frombuffer(self._unread, np.lib.format.descr_to_dtype(dtype), math.prod(shape))
        self._unread = self._unread[array.nbytes :]
        return array.reshape(shape).copy()


def _filled_in(kind: Any, fields: dict[str, Any]) -> Any:
    if issubclass(kind, BaseModel):
        return kind.model_construct(**fields)
    if issubclass(kind, tuple):
        return kind(**fields)
    value = object.__new__(kind)
    vars(value).update({name: fields[name] for name in _field_names(kind)})
    return value


@functools.cache
def _own_class(name: str) -> type:
    module, _, class_name = name.partition(":")
    if not module.startswith("gridshard."):
        raise ImportError(module)
    kind: type = getattr(importlib.import_module(module), class_name)
    _field_names(kind)
    return kind


@functools.cache
def _field_names(kind: Any) -> tuple[str, ...]:
    if isinstance(kind, type) and kind.__module__.startswith("gridshard."):
        if dataclasses.is_dataclass(kind):
            return tuple(field.name for field in dataclasses.fields(kind))
        if issubclass(kind, BaseModel):
            return tuple(kind.model_fields)
        if issubclass(kind, tuple):
            return tuple(kind._fields)  # type: ignore[attr-defined]
    raise TypeError(f"{kind} is not one of gridshard's dataclasses, named tuples or models")
