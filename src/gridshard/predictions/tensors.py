"""One set of helpers for the arrays of NumPy, torch, TensorFlow and JAX. No framework is imported here."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridshard.errors import GridshardError


@dataclass(frozen=True)
class _Framework:
    """Each function takes the framework's module first."""

    owns: Callable[[Any, Any], bool]
    math: Callable[[Any], Any]
    like: Callable[[Any, Any, Any], Any]
    concatenate: Callable[[Any], Callable[[list[Any], int], Any]]


_FRAMEWORKS = {
    "torch": _Framework(
        lambda torch, value: isinstance(value, torch.Tensor),
        lambda torch: torch,
        lambda torch, values, tensor: torch.as_tensor(values).to(tensor),
        lambda torch: torch.cat,
    ),
    "tensorflow": _Framework(
        lambda tf, value: tf.is_tensor(value),
        lambda tf: tf.math,
        lambda tf, values, tensor: tf.cast(values, tensor.dtype),
        lambda tf: tf.concat,
    ),
    "jax": _Framework(
        lambda jax, value: isinstance(value, jax.Array),
        lambda jax: jax.numpy,
        lambda jax, values, tensor: jax.numpy.asarray(values, tensor.dtype),
        lambda jax: jax.numpy.concatenate,
    ),
}
_NUMPY = _Framework(
    lambda numpy, value: True,
    lambda numpy: numpy,
    lambda numpy, values, tensor: to_numpy(values).astype(tensor.dtype),
    lambda numpy: numpy.concatenate,
)


def _belongs_to(name: str, value: Any) -> bool:
    return name in sys.modules and _FRAMEWORKS[name].owns(sys.modules[name], value)


def _framework_of(*values: Any) -> tuple[_Framework, Any]:
    """Return the framework and the module of the first value that is not a NumPy array, or else NumPy's."""
    names = (name for value in values for name in _FRAMEWORKS if _belongs_to(name, value))
    return next(((_FRAMEWORKS[name], sys.modules[name]) for name in names), (_NUMPY, np))


def is_jax(value: Any) -> bool:
    return _belongs_to("jax", value)


def is_traced(value: Any) -> bool:
    """Under JAX's `jit` or `grad`, an array has no values that NumPy could read."""
    return is_jax(value) and isinstance(value, sys.modules["jax"].core.Tracer)


def traceable(array: Any, *others: Any) -> Any:
    """A NumPy array becomes JAX's if any of the others is traced, so that it can be combined with them."""
    return sys.modules["jax"].numpy.asarray(array) if any(map(is_traced, others)) else array


def to_numpy(values: Any) -> np.ndarray:
    """Convert any array to NumPy, even one that has gradients, lies on a GPU, or is bfloat16."""
    if is_traced(values):
        raise GridshardError(
            "this method needs an array's values, which JAX hides while it traces a function. Call it "
            "outside `jax.jit` and `jax.grad`."
        )
    if _belongs_to("torch", values):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.itemsize < 4 else values
    if np.ma.isMaskedArray(values):  # as netCDF4 returns them
        return np.ma.filled(values.astype(np.result_type(values, np.float32)), np.nan)
    array = np.asarray(values)
    return array.astype(np.float32) if array.dtype.name.startswith(("bfloat", "float8")) else array


def to_numpy_or_jax(values: Any) -> Any:
    """JAX's arrays stay as they are, so that `jit` and `grad` can follow what is done with them."""
    return values if is_jax(values) else to_numpy(values)


def integers_of(batch: Mapping[str, Any], name: str) -> np.ndarray:
    """One of the numbers that every record has, such as `time`, for a batch or a single sample."""
    if name not in batch:
        raise GridshardError(f"the batch has no '{name}'. Pass it whole, as the loader gave it.")
    values = to_numpy(batch[name])
    # JAX turns int64 into int32 without a word, and a time after January 2038 then wraps around.
    if values.dtype.kind not in "iu" or (name == "time" and values.itemsize < 8):
        raise GridshardError(
            f"the batch's '{name}' has become {values.dtype}, which loses digits. "
            "Keep it int64, as the loader gave it."
        )
    return values.astype(np.int64)


def math_of(*tensors: Any) -> Any:
    """The module whose `sign`, `abs`, `floor`, `minimum`, `log1p` and so on keep these tensors' gradients."""
    framework, module = _framework_of(*tensors)
    return framework.math(module)


def like(values: Any, tensor: Any) -> Any:
    """`values` in a tensor's framework, with its type, and on its device."""
    framework, module = _framework_of(tensor)
    return framework.like(module, values, tensor)


def concatenate(tensors: Sequence[Any], axis: int) -> Any:
    framework, module = _framework_of(*tensors)
    return tensors[0] if len(tensors) == 1 else framework.concatenate(module)(list(tensors), axis)
