"""Turning what the encoder made back into objects."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gridshard.serial.classes import TYPE, filled_in, own_class


class Decoder:
    """JSON's parser calls `decode` for inner objects first, which is the order in which they were encoded."""

    def __init__(self, arrays: memoryview, follow: Callable[[str], Any] | None) -> None:
        self._unread, self._follow = arrays, follow
        self._seen: list[Any] = []

    def decode(self, fields: dict[str, Any]) -> Any:
        match fields.pop(TYPE):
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
            case "repeated":
                return [fields["value"]] * fields["count"]
            case "picked":
                return [fields["items"][place] for place in fields["places"]]
            case "stacked":
                return list(self._array(**fields))
            case "columns":
                return _rows(**fields)
            case "array":
                self._seen.append(self._array(**fields))
            case "link" if self._follow:
                self._seen.append(self._follow(fields["name"]))
            case name:
                self._seen.append(filled_in(own_class(name), fields))
        return self._seen[-1]

    def _array(self, dtype: Any, shape: list[int]) -> np.ndarray:
        # `frombuffer` refuses the dtype `object`, whose bytes would be addresses in memory.
        array = np.frombuffer(self._unread, np.lib.format.descr_to_dtype(dtype), math.prod(shape))
        self._unread = self._unread[array.nbytes :]
        return array.reshape(shape).copy()


def _rows(of: str, count: int, keys: list[str], columns: list[list[Any]]) -> list[Any]:
    """The objects that were saved field by field. Equal ones that cannot change become one object."""
    if of == "dict":
        rows = zip(*columns, strict=True) if columns else [()] * count
        return [dict(zip(keys, row, strict=True)) for row in rows]
    kind: Any = tuple if of == "tuple" else own_class(of)
    is_frozen = kind is tuple or kind.__dataclass_params__.frozen
    is_constant = is_frozen and all(len(set(map(id, column))) == 1 for column in columns)
    rows = [tuple(column[0] for column in columns)] if is_constant else zip(*columns, strict=True)
    found = [row if kind is tuple else filled_in(kind, dict(zip(keys, row, strict=True))) for row in rows]
    return found * count if is_constant else found
