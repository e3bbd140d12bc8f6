"""The compiled loops of kernels.c. `kernels` is None where they were not built, and NumPy does the work.

They are plain C behind ctypes, so one build serves any Python, and a call lets go of the GIL.
"""

import ctypes
import zlib
from pathlib import Path
from typing import Any

import numpy as np

_FOLDER = Path(__file__).parent


class _Array:
    """An argument type that refuses an array which C would misread. None is a null pointer."""

    def __init__(self, dtype: str) -> None:
        self._dtype = np.dtype(dtype)

    def from_param(self, array: np.ndarray | None) -> ctypes.c_void_p:
        if array is not None and not (
            array.dtype == self._dtype and array.flags.c_contiguous and array.flags.aligned
        ):
            raise TypeError(f"expected a contiguous array of {self._dtype}")
        return ctypes.c_void_p(None if array is None else array.ctypes.data)


def _load() -> ctypes.CDLL | None:
    # Named after its source, so that a clone never runs the build of another commit.
    path = _FOLDER / f"kernels-{zlib.crc32((_FOLDER / 'kernels.c').read_bytes()):08x}.so"
    try:
        library = ctypes.CDLL(str(path))
    except OSError:
        return None
    size = ctypes.c_size_t
    signatures: dict[str, list[Any]] = {
        "row_moments": [_Array("f4"), _Array("f4"), size, size, _Array("f8"), size, _Array("f8")],
        "mark_keys": [_Array("u4"), size, _Array("?")],
        "tally": [_Array("u4"), size, _Array("i4"), size, ctypes.c_uint64, _Array("i8")],
        "unshuffle": [_Array("u1"), _Array("u1"), size, size],
    }
    for name, arguments in signatures.items():
        function = getattr(library, name)
        function.argtypes, function.restype = arguments, None
    return library


kernels = _load()
