"""NumPy arrays, and torch and TensorFlow tensors. No framework is imported here."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gridshard.errors import GridshardError


def _is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_tensorflow(value: Any) -> bool:
    return "tensorflow" in sys.modules and sys.modules["tensorflow"].is_tensor(value)


def to_numpy(values: Any) -> np.ndarray:
    """A torch tensor may be part of a graph, on a GPU, or of a type that NumPy lacks."""
    if _is_torch(values):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.itemsize < 4 else values
    if np.ma.isMaskedArray(values):  # as netCDF4 returns them
        return np.ma.filled(values.astype(np.result_type(values, np.float32)), np.nan)
    return np.asarray(values)


def integers_of(batch: Mapping[str, Any], name: str) -> np.ndarray:
    """One of the numbers that every record has, such as `time`, for a batch or a single sample."""
    if name not in batch:
        raise GridshardError(f"the batch has no '{name}'. Pass it whole, as the loader gave it.")
    values = to_numpy(batch[name])
    if values.dtype.kind not in "iu":
        raise GridshardError(
            f"the batch's '{name}' has become {values.dtype}, which loses digits. Keep it int64."
        )
    return values.astype(np.int64)


def math_of(tensor: Any) -> Any:
    """The module whose `sign`, `abs`, `floor`, `minimum`, `log1p` and so on keep a tensor's gradient."""
    if _is_torch(tensor):
        return sys.modules["torch"]
    return sys.modules["tensorflow"].math if _is_tensorflow(tensor) else np


def like(values: Any, tensor: Any) -> Any:
    """`values` in a tensor's framework, with its type, and on its device."""
    if _is_torch(tensor):
        return sys.modules["torch"].as_tensor(values).to(tensor)
    if _is_tensorflow(tensor):
        return sys.modules["tensorflow"].cast(values, tensor.dtype)
    return to_numpy(values).astype(tensor.dtype)


def concatenate(tensors: Sequence[Any], axis: int) -> Any:
    if len(tensors) == 1:
        return tensors[0]
    if _is_torch(tensors[0]):
        return sys.modules["torch"].cat(list(tensors), axis)
    if _is_tensorflow(tensors[0]):
        return sys.modules["tensorflow"].concat(list(tensors), axis)
    return np.concatenate(tensors, axis)
