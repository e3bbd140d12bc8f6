"""Loads the compiled C loops as `kernels`. It is None if they were not built, and callers then use NumPy.

They are plain C behind ctypes, so one build serves any Python, and a call releases the GIL.
"""

import ctypes
import zlib
from pathlib import Path
from typing import Any

import numpy as np

_FOLDER = Path(__file__).parent


class _ArrayArgument:
    """A ctypes argument type that refuses an array which C would misread. None becomes a null pointer."""

    def __init__(self, dtype: str) -> None:
        self._dtype = np.dtype(dtype)

    def from_param(self, array: np.ndarray | None) -> ctypes.c_void_p:
        if array is not None and not (
            array.dtype == self._dtype and array.flags.c_contiguous and array.flags.aligned
        ):
            raise TypeError(f"expected a contiguous array of {self._dtype}")
        return ctypes.c_void_p(None if array is None else array.ctypes.data)


def is_plain_float32(array: object) -> bool:
    """Whether a kernel can take it as it is."""
    return (
        isinstance(array, np.ndarray)
        and array.dtype == "f4"
        and array.flags.c_contiguous
        and array.flags.aligned
    )


def _load() -> ctypes.CDLL | None:
    # The library is named after a checksum of its sources, as in hatch_build.py, so that a clone never runs
    # the build of another commit.
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in sorted(_FOLDER.glob("*.[ch]"))))
    try:
        library = ctypes.CDLL(str(_FOLDER / f"kernels-{checksum:08x}.so"))
    except OSError:
        return None
    size, number = ctypes.c_size_t, ctypes.c_int64
    f4, f8, i4, i8, u1, u2, u4, flags = map(_ArrayArgument, ("f4", "f8", "i4", "i8", "u1", "u2", "u4", "?"))
    bins = i8, i4, size, ctypes.c_uint64
    signatures: dict[str, tuple[Any, ...]] = {  # the return type, then the argument types
        "row_moments": (None, f4, f4, size, size, f8, size, f8, f8, *bins),
        "cell_sums": (None, f4, f4, size, size, f8, size, ctypes.c_double, f8),
        "mark_keys": (None, u4, size, flags),
        "tally": (None, f4, size, *bins),
        "unshuffle": (None, u1, u1, size, size),
        "unpack_codes": (None, u1, size, size, *[ctypes.c_double] * 3, f4),
        "accumulate": (None, f8, size, i8, size, size),
        "hypotenuse": (None, f4, f4, f4, size),
        "at_model_level": (None, i8, f4, f4, size, f4, size, ctypes.c_float, f4),
        "ensemble_maps": (None, i8, size, f4, size, f4, f4, f4),
        "make_patches": (number, u1, size, size, size, size, size, size, f4, size, f4, u1),
        "to_float16": (number, f4, size, u2),
        "finite_ranges": (None, f4, size, size, f4, i8),
        "quantize": (None, f4, size, ctypes.c_double, ctypes.c_double, u2),
        "read_pieces": (number, i4, u1, size, u1),
        "unpack_records": (number, u1, i8, i8, i8, size, i8, size),
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


kernels = _load()
