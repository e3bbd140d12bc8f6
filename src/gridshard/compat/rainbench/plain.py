"""Reading a pickle of plain data. One that names anything else is refused, since it could run code."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.errors import GridshardError


class _NumberType:
    """Stands in for a NumPy dtype, since unpickling a real one would also accept non-numeric types."""

    def __init__(self, code: str, *_: object) -> None:
        self.code, self.order = code, "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = state[1]

    def __str__(self) -> str:
        return self.order + self.code


def _number(kind: _NumberType, content: bytes) -> Any:
    dtype = np.dtype(str(kind))
    if dtype.kind not in "biuf":
        raise pickle.UnpicklingError(f"it holds a NumPy {dtype}")
    return np.frombuffer(content, dtype)[0].item()


_ALLOWED_GLOBALS: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "numpy.dtype": _NumberType,
    "numpy.core.multiarray.scalar": _number,
    "numpy._core.multiarray.scalar": _number,
    "numpy.float32": "float32",
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # how protocol 2 writes bytes
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"it names {module}.{name}, and loading that could run code")
        return _ALLOWED_GLOBALS[f"{module}.{name}"]


def load_plain(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return _Unpickler(file).load()
        except Exception as error:  # a damaged pickle can raise anything
            raise GridshardError(
                f"{path} is not a pickle of plain data: {error}. Name the store's _info.json instead."
            ) from None
