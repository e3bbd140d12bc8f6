"""Calling the kernel of patches.c. It reads by address, so this checks all that it is given."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gridshard import native

PLANE = np.dtype([("address", "i8"), ("col", "i8"), ("low", "f8"), ("step", "f8")])


@dataclass(frozen=True)
class UncutPatches:
    """Patches of (..., channel, y, x) that still lie in their frames. Only the compiled kernels read them."""

    planes: np.ndarray  # (..., channel) of PLANE
    size: tuple[int, int]
    row_length: int
    item_bytes: int  # 4 for float32, and 2 for the codes of a 16-bit store
    frames: object  # whatever keeps the addresses valid

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        values = np.require(values, np.float32, ["C_CONTIGUOUS", "ALIGNED"])
        *outer, height, width = values.shape
        planes = np.zeros(math.prod(outer), PLANE)
        planes["address"] = values.ctypes.data + np.arange(len(planes)) * (4 * height * width)
        return cls(planes.reshape(outer), (height, width), width, 4, values)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.planes.shape, *self.size)

    def reshape(self, *shape: int) -> Self:
        """Only the axes before the channel may change."""
        assert shape[-3:] == self.shape[-3:]
        return replace(self, planes=self.planes.reshape(shape[:-2]))

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        """Cuts them as they are."""
        out = np.empty(self.shape, np.float32)
        self.write(np.zeros((self.shape[-3], 6), np.float32), out, None)
        return out

    def write(self, scalings: np.ndarray, out: np.ndarray, mask: np.ndarray | None) -> bool:
        """Normalizes them into `out`, and returns whether a value overflowed.

        `out` and `mask` have this shape, and lie in memory either so or with the channel last.
        """
        channels, last = self.shape[-3], not out.flags.c_contiguous
        assert native.kernels and scalings.shape == (channels, 6) and out.shape == self.shape
        assert mask is None or mask.shape == self.shape
        if last:
            out, mask = np.moveaxis(out, -3, -1), None if mask is None else np.moveaxis(mask, -3, -1)
        counts = self.planes.size // channels, channels, *self.size, self.row_length, self.item_bytes
        return bool(
            native.kernels.make_patches(self.planes.view(np.uint8), *counts, scalings, last, out, mask)
        )
