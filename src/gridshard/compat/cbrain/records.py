"""CBRAIN's record files: one folder per day, one file per step, and one Example per file."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from gridshard.errors import GridshardError
from gridshard.files import read_json, write_bytes, write_json
from gridshard.layouts.samples import Samples
from gridshard.records.example import Batch, bytes_features, encode_examples
from gridshard.records.framing import frame_record, only_record
from gridshard.sampling.recipe import Feature

# This file lies inside the day's folder, since the original script takes every entry next to that folder for
# another day.
SIDECAR = "layout.json"
_FILL_THRESHOLD = 1e35  # SPCAM's fill value is 1e36, and netCDF's 1e37


@dataclass(frozen=True)
class DayContents:
    """What a day's records hold, which the records themselves do not say."""

    inputs: list[str]
    outputs: list[str]
    convert_units: bool
    shape: list[int]  # lev, lat, lon
    steps: list[int]
    filled: bool = False  # missing values were written as 0
    whole: bool = True  # false while the day is being written

    def content(self) -> str:
        return f"{','.join(self.inputs)} -> {','.join(self.outputs)}, convert_units={self.convert_units}"


def read_day_contents(folder: Path) -> DayContents | None:
    try:
        return DayContents(**read_json(folder / SIDECAR))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError):
        raise GridshardError(
            f"{folder / SIDECAR} is damaged. Delete {folder}, and make its records again with "
            "`makeTfRecords`."
        ) from None


def write_day_contents(folder: Path, contents: DayContents) -> None:
    write_json(folder / SIDECAR, asdict(contents))


def write_record(path: Path, features: Batch) -> None:
    batch = {name: values[None] for name, values in features.items()}
    write_bytes(
        path, frame_record(encode_examples(batch, dict.fromkeys(batch, "bytes"))[0], deflate=False).data
    )


class Records(Samples):
    """Serves record files as samples, with only the lowest `levels` levels and the surface first."""

    def __init__(self, paths: Sequence[str], shapes: dict[str, list[int]], levels: int) -> None:
        self._paths, self._shapes = paths, shapes
        self.features = {
            name: Feature("bytes", "float32", (shape[0], min(levels, shape[1]), *shape[2:]))
            for name, shape in shapes.items()
        }

    def __len__(self) -> int:
        return len(self._paths)

    def fill(self, positions: np.ndarray, batch: Batch) -> None:
        for n, path in enumerate(self._paths[position] for position in positions):
            try:
                stored = bytes_features(only_record(Path(path).read_bytes()))
                for name, values in batch.items():
                    values[n] = _field(stored[name], self._shapes[name])[:, ::-1][:, : values.shape[2]]
            except (OSError, ValueError, LookupError) as error:
                raise GridshardError(
                    f"{path} cannot be used: {error}. Make the records again with `makeTfRecords`."
                ) from None


def _field(content: memoryview, shape: list[int]) -> np.ndarray:
    """Decode one feature. The original script writes float64 under NumPy 2, and fill values where masked."""
    dtype = {4 * math.prod(shape): "<f4", 8 * math.prod(shape): "<f8"}.get(len(content))
    if dtype is None:
        raise ValueError(f"it has {len(content):,} bytes for {shape} values, so it holds other variables")
    values = np.frombuffer(content, dtype).reshape(shape)
    if not -_FILL_THRESHOLD < values.min() <= values.max() < _FILL_THRESHOLD:
        raise ValueError("it holds missing values")
    return values
