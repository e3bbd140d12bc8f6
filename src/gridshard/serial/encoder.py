"""Turning an object into plain JSON values, and a list of the bytes of its arrays."""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from gridshard.serial.classes import TYPE, field_names

_SCALARS = {type(None), bool, int, float, str}
_LEAST_IN_A_COLUMN = 16
_MOST_STACKED_BYTES = 1000  # of each array. Larger ones are saved as they lie, without a copy


class Encoder:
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
            return self._column(value)
        if kind in (tuple, set, frozenset):
            return {TYPE: kind.__name__, "items": self._column(list(value))}
        if kind is dict:
            return {TYPE: "dict", "items": [list(map(self.encode, pair)) for pair in value.items()]}
        if kind in (range, slice):
            return {TYPE: kind.__name__, "items": self.encode([value.start, value.stop, value.step])}
        if isinstance(value, np.generic):
            return {TYPE: "scalar", **self._array(np.asarray(value))}
        if id(value) in self._numbers:
            return {TYPE: "same", "number": self._numbers[id(value)]}
        encoded = {TYPE: "array", **self._array(value)} if kind is np.ndarray else self._object(value)
        self._numbers[id(value)] = len(self._numbers)
        return encoded

    def _column(self, values: Sequence[Any]) -> Any:
        """Encode a list. Many objects of one shape, such as an archive's headers, are saved field by field.

        That is ten times as fast, and a field in which they all agree is saved once.
        """
        if len(values) < _LEAST_IN_A_COLUMN:
            return [self.encode(value) for value in values]
        kinds, first = set(map(type, values)), values[0]
        if kinds <= _SCALARS:
            # Floats are compared as text, since -0.0 equals 0.0.
            is_constant = len(kinds) == 1 and len(set(map(repr, values) if float in kinds else values)) == 1
            return {TYPE: "repeated", "value": first, "count": len(values)} if is_constant else list(values)
        distinct = dict(zip(map(id, values), values, strict=True))
        if len(distinct) == 1:
            return {TYPE: "repeated", "value": self.encode(first), "count": len(values)}
        if len(distinct) < len(values):
            place = {key: n for n, key in enumerate(distinct)}
            items = self._column(list(distinct.values()))
            return {TYPE: "picked", "items": items, "places": [place[id(value)] for value in values]}
        return (len(kinds) == 1 and self._by_field(values)) or [self.encode(value) for value in values]

    def _by_field(self, values: Sequence[Any]) -> dict[str, Any] | None:
        """The values are of one type. Returns None unless they also have one shape."""
        first, kind = values[0], type(values[0])
        if kind is np.ndarray:
            is_alike = len({(array.dtype, array.shape) for array in values}) == 1
            is_small = first.ndim and first.nbytes <= _MOST_STACKED_BYTES
            stack = np.array(values, first.dtype) if is_alike and is_small else None
            return None if stack is None else {TYPE: "stacked", **self._array(stack)}
        columns: list[Sequence[Any]]
        if kind is tuple and len(set(map(len, values))) == 1:
            name, keys, columns = "tuple", [], list(zip(*values, strict=True))
        elif kind is dict and len(set(map(tuple, values))) == 1 and set(map(type, first)) <= {str}:
            name, keys, columns = "dict", list(first), [[own[key] for own in values] for key in first]
        elif dataclasses.is_dataclass(kind) and not self._link(first):
            name, keys = f"{kind.__module__}:{kind.__name__}", list(field_names(kind))
            columns = [list(map(operator.attrgetter(key), values)) for key in keys]
        else:
            return None
        encoded = [self._column(column) for column in columns]
        return {TYPE: "columns", "of": name, "count": len(values), "keys": keys, "columns": encoded}

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        self.arrays.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return {"dtype": self.encode(np.lib.format.dtype_to_descr(array.dtype)), "shape": array.shape}

    def _object(self, value: Any) -> dict[str, Any]:
        if name := self._link(value):
            return {TYPE: "link", "name": name}
        kind: Any = type(value)
        names = field_names(kind)
        if isinstance(value, BaseModel):  # a manifest has only the keys that were set
            names = tuple(name for name in names if name in value.model_fields_set)
        fields = {name: self.encode(getattr(value, name)) for name in names}
        return {TYPE: f"{kind.__module__}:{kind.__name__}", **fields}
