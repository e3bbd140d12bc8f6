"""Calling a model of torch, of Keras or of plain NumPy with a batch of arrays."""

import importlib
import itertools
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np

from gridshard.errors import GridshardError, listing, unknown
from gridshard.predictions.tensors import to_numpy

Call = Callable[[Mapping[str, np.ndarray]], np.ndarray]
FRAMEWORKS = ("numpy", "torch", "tensorflow", "jax")
_WANTS_TENSORS = re.compile(r"ndarray|Tensor|numpy")


@contextmanager
def calling(model: Any, framework: str | None, device: Any) -> Iterator[Call]:
    """Yield the model as a function of arrays. A model of torch or Keras needs no `framework` or `device`."""
    if not callable(model):
        raise GridshardError(
            f"the model is a {type(model).__name__}, which cannot be called. Pass the model first."
        )
    if framework not in (None, *FRAMEWORKS):
        raise unknown("`framework`,", str(framework), FRAMEWORKS)
    torch, keras = sys.modules.get("torch"), sys.modules.get("keras")
    with ExitStack() as stack:
        if keras and isinstance(model, keras.Layer):
            stack.enter_context(keras.device(device) if device else nullcontext())
            call = _of_keras(model, keras)
        elif framework == "torch" or (torch and isinstance(model, torch.nn.Module) and not framework):
            call = _of_torch(model, device, stack)
        elif framework == "tensorflow":
            call = _of_tensorflow(model, device)
        elif framework == "jax":
            call = _of_jax(model, device)
        elif device is not None:
            raise GridshardError("`device` needs `framework='torch'`, `'tensorflow'` or `'jax'`. Add that.")
        else:
            call = _of_arrays(model, is_stated=framework is not None)
        if "torch" in sys.modules:
            stack.enter_context(sys.modules["torch"].no_grad())
        yield call


def _as_array(result: Any) -> np.ndarray:
    """A copy, since a model may use one buffer for all its results."""
    if result is None or isinstance(result, tuple | Mapping):
        raise GridshardError(
            f"the model returned {'nothing' if result is None else 'several things'}, and not one array. "
            "Pass a function that returns only the prediction."
        )
    return np.array(to_numpy(result))


def _of_torch(model: Any, device: Any, stack: ExitStack) -> Call:
    torch, dtype = importlib.import_module("torch"), None
    if isinstance(model, torch.nn.Module):
        own = list(itertools.chain(model.parameters(), model.buffers()))
        device = device or next((weights.device for weights in own), None)
        if (
            len(
                dtypes := {
                    parameter.dtype for parameter in model.parameters() if parameter.is_floating_point()
                }
            )
            == 1
        ):
            dtype = dtypes.pop()
        if model.training:  # batch normalization would mix the samples, and learn from them
            for module in reversed(list(model.modules())):
                stack.callback(module.train, module.training)
            model.eval()

    def tensor(array: np.ndarray) -> Any:
        # A copy, since the same inputs serve the next member too.
        return torch.tensor(array, device=device, dtype=dtype if array.dtype.kind == "f" else None)

    return lambda inputs: _as_array(model({name: tensor(values) for name, values in inputs.items()}))


def _of_tensorflow(model: Any, device: Any) -> Call:
    tensorflow = importlib.import_module("tensorflow")

    def call(inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        with tensorflow.device(device):
            return _as_array(model({name: tensorflow.constant(values) for name, values in inputs.items()}))

    return call


def _of_jax(model: Any, device: Any) -> Call:
    """`time` stays NumPy's int64, as in `to_jax`."""
    put = importlib.import_module("jax").device_put
    return lambda inputs: _as_array(
        model({name: values if name == "time" else put(values, device) for name, values in inputs.items()})
    )


def _of_keras(model: Any, keras: Any) -> Call:
    """A model that declares its inputs gets just those, by name. A lone input gets the only field."""
    declared = getattr(model, "inputs", None)
    declared = getattr(model, "input", declared) if declared else None

    def picked(inputs: Mapping[str, np.ndarray]) -> Any:
        if declared is None:
            return inputs
        names = (
            list(declared)
            if isinstance(declared, Mapping)
            else [model_input.name for model_input in keras.tree.flatten(declared)]
        )
        fields = [name for name, values in inputs.items() if values.ndim > 1]
        names = fields if len(names) == len(fields) == 1 else names
        for name in (name for name in names if name not in inputs):
            raise GridshardError(
                f"the model has an input '{name}', and the fields are {listing(fields)}. Name its inputs "
                "after those, as in `keras.Input(shape, name='x')`, or pass a function that calls it."
            )
        arrays = [inputs[name] for name in names]
        if isinstance(declared, Mapping):
            return dict(zip(declared, arrays, strict=True))
        return arrays if len(arrays) > 1 else arrays[0]

    def call(inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        tensors = keras.tree.map_structure(keras.ops.convert_to_tensor, picked(inputs))
        result = keras.tree.map_structure(keras.ops.convert_to_numpy, model(tensors, training=False))
        return _as_array(tuple(result) if isinstance(result, list) else result).astype(np.float32)

    return call


def _of_arrays(model: Any, is_stated: bool) -> Call:
    def call(inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        try:
            return _as_array(model({name: values.copy() for name, values in inputs.items()}))
        except (TypeError, AttributeError) as error:
            has_framework = "torch" in sys.modules or "tensorflow" in sys.modules
            if is_stated or not has_framework or not _WANTS_TENSORS.search(str(error)):
                raise
            raise GridshardError(
                "the model was given NumPy arrays, and seems to want tensors. For a function around a model, "
                "pass `framework='torch'` or `'tensorflow'`, and its `device` unless that is the CPU."
            ) from error

    return call
