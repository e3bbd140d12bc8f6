"""From samples' cells to their records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid
from gridshard.records.example import encode_examples
from gridshard.records.float16 import LARGEST, to_float16
from gridshard.records.framing import FramedRecord, frame_record
from gridshard.sampling.features import Cells, FeatureBuilder
from gridshard.sampling.recipe import Feature, Recipe
from gridshard.stats.normalization import Normalization

_BATCH_BYTES = 1_000_000  # a larger batch leaves the CPU cache; a smaller has threads waiting for the GIL
_FEW_SAMPLES, _MOST_BATCH_BYTES = 8, 4_000_000  # large samples still share the cost of NumPy's calls
THREADED_BYTES = 8_000  # for smaller samples, threads lose more to the GIL than they gain
_QUEUE_BYTES = 64_000_000


@dataclass(frozen=True)
class Encoding:
    encode: Callable[[np.ndarray, Cells], list[bytes]]  # from lines of a plan and their cells, to records
    deflate: bool

    def framed(self, plan: np.ndarray, raw: dict[str, np.ndarray]) -> list[FramedRecord]:
        """It empties `raw`, so that few copies of a large record are held."""
        records = self.encode(plan, raw)
        raw.clear()
        return [frame_record(records.pop(0), self.deflate) for _ in range(len(plan))]


def batching(sample_bytes: int, threads: int) -> tuple[int, int, int]:
    """Return how many samples to encode at once, on how many threads, and how many batches may wait."""
    few = min(_FEW_SAMPLES, _MOST_BATCH_BYTES // sample_bytes)
    length = min(max(1, few, _BATCH_BYTES // sample_bytes), 256)
    return (
        length,
        threads if sample_bytes >= THREADED_BYTES else 1,
        min(4 * threads, _QUEUE_BYTES // (length * sample_bytes)),
    )


def record_encoder(
    recipe: Recipe, grid: Grid, features: Mapping[str, Feature], normalization: Normalization
) -> Callable[[np.ndarray, Cells], list[bytes]]:
    """`grid` is that of the first field."""
    coordinates = {"lat": grid.latitude, "lon": grid.longitude}
    known = {name: values for name, values in coordinates.items() if values is not None}
    builder = FeatureBuilder(recipe, features, normalization, known)
    encodings = {name: feature.stored_encoding for name, feature in features.items()}
    halved = [name for name, feature in features.items() if feature.stored_dtype]

    def encode(plan: np.ndarray, raw: Cells) -> list[bytes]:
        batch = builder.features(plan, raw)
        batch |= {name: _in_float16(name, features[name], batch[name]) for name in halved}
        return encode_examples(batch, encodings)

    return encode


def _in_float16(name: str, feature: Feature, values: np.ndarray) -> np.ndarray:
    if (halves := to_float16(values)) is not None:
        return halves
    at = np.unravel_index(np.abs(values).argmax(), values.shape)[1:]
    axes = [n for n, axis in enumerate(feature.axes) if axis in ("channel", "variable", "level")]
    channel = np.ravel_multi_index([at[n] for n in axes], [values.shape[1 + n] for n in axes])
    raise GridshardError(
        f"'{feature.channels[channel]}' reaches {np.abs(values).max():g} in '{name}', "
        f"and `precision: 16` holds values up to {LARGEST:,}. Normalize it, or set `precision: 32`."
    )
