"""From new files to the predictions of a model that takes no steps, such as a downscaler."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray

from gridshard.errors import GridshardError
from gridshard.inference.candidates import Candidates
from gridshard.inference.inputs import Inputs
from gridshard.inference.models import Call
from gridshard.inference.run import Output, run
from gridshard.inference.tiles import Tiles
from gridshard.inference.times import WantedTimes
from gridshard.predictions.canvas import check_has_one_time, in_common_order
from gridshard.predictions.held_channels import held_channels
from gridshard.predictions.metadata import Metadata
from gridshard.predictions.mosaic import Mosaic, check_blend
from gridshard.records.example import Batch
from gridshard.sampling.nesting import Pair

_TILES_AT_ONCE = 16


def predict(
    metadata: Metadata,
    target: str,
    model: Call,
    files: Any,
    names: Sequence[str],
    wanted: WantedTimes,
    output: Output,
    *,
    tile: Pair | None,
    stride: Pair | None,
    blend: str,
    batch_size: int | None,
    check: bool,
) -> xarray.Dataset:
    """`names` are the model's inputs: array features, and any numbers of a record, such as `time`."""
    check_blend(blend)
    check_has_one_time(metadata, target)
    features = [name for name in names if name not in metadata.features or metadata.features[name].field]
    if not features:
        raise GridshardError(
            f"the model would get no field to predict '{target}' from. Name an input field in `fields`."
        )
    if "member" in metadata.features[target].axes:
        raise GridshardError(
            f"each sample of '{target}' holds a whole ensemble, which `predict` cannot write. Call the model "
            "on `inputs`, and pass its result to `to_xarray`."
        )
    if stride and not tile:
        raise GridshardError("`stride` is the distance between tiles. Add `tile`, or leave it out.")
    candidates = Candidates(metadata, files, features, wanted)
    tiles = Tiles(candidates, [*features, target], tile, stride) if tile else None
    predictor = _Predictor(metadata, target, model, batch_size)

    def produce(plan: np.ndarray, batch: Batch) -> Iterator[np.ndarray]:
        given = {
            name: array
            for name, array in batch.items()
            if name.removesuffix("_mask") in names or name in names
        }
        if tiles:
            values = np.array([predictor.by_tiles(given, n, tiles, blend) for n in range(len(plan))])
        else:
            values = (
                predictor.by_columns(given) if metadata.recipe.kind == "columns" else predictor.whole(given)
            )
        return iter(_within_bounds(metadata, target, values).swapaxes(0, 1))

    # With tiles or columns, `batch_size` counts those, and one start is read at a time.
    at_once = 1 if tiles or metadata.recipe.kind == "columns" else batch_size
    with closing(Inputs(candidates, candidates.recipe.fields, check, is_for_a_model=True)) as inputs:
        return run(
            inputs,
            produce,
            at_once,
            target,
            held_channels(metadata, target),
            metadata.leads(target, candidates.calendar),
            output,
        )


@dataclass(frozen=True)
class _Predictor:
    """Each method returns physical values, with the axes (offset, channel, y, x) for each sample."""

    metadata: Metadata
    target: str
    model: Call
    batch_size: int | None

    def whole(self, inputs: Batch) -> np.ndarray:
        return self._physical(self._called(inputs, self.metadata.grid(self.target)[0].shape))

    def by_tiles(self, inputs: Batch, sample: int, tiles: Tiles, blend: str) -> np.ndarray:
        mosaic, count = (
            Mosaic(self.metadata.grid(self.target)[0].shape, blend),
            self.batch_size or _TILES_AT_ONCE,
        )
        for corners in (tiles.corners[n : n + count] for n in range(0, len(tiles.corners), count)):
            batch = {
                name: tiles.cut(name, array[sample], corners)
                if array.ndim > 1
                else array[[sample] * len(corners)]
                for name, array in inputs.items()
            }
            batch |= {
                name: positions
                for name, positions in zip(("row", "col"), np.transpose(corners), strict=True)
                if name in batch
            }
            values = self._physical(self._called(batch, tiles.size_of(self.target)))
            for corner, tile in zip(corners, values, strict=True):
                mosaic.add(tile, *tiles.in_cells_of(self.target, corner))
        return mosaic.values()

    def by_columns(self, inputs: Batch) -> np.ndarray:
        """For one sample. The model gets (column, variable, level), as the dataset serves them."""
        shape = self.metadata.grid(self.target)[0].shape
        cells = np.arange(shape[0] * shape[1])
        columns = {
            name: np.moveaxis(array[0].reshape(*array.shape[1:3], -1), -1, 0)
            if array.ndim > 1
            else array[cells * 0]
            for name, array in inputs.items()
        }
        columns |= {
            name: positions
            for name, positions in zip(("row", "col"), np.divmod(cells, shape[1]), strict=True)
            if name in columns
        }
        count = self.batch_size or len(cells)
        parts = [
            self._called({name: array[n : n + count] for name, array in columns.items()}, None)
            for n in cells[::count]
        ]
        values = np.moveaxis(np.concatenate(parts), 0, -1)
        return self._physical(values.reshape(1, *values.shape[:2], *shape))

    def _called(self, inputs: Batch, size: Pair | None) -> np.ndarray:
        feature, prediction = self.metadata.features[self.target], self.model(inputs)
        lengths = dict(zip(feature.axes, feature.shape, strict=True)) | dict(
            zip("yx", size or (0, 0), strict=True)
        )
        axes = {axis: length for axis, length in lengths.items() if length}
        shape = len(next(iter(inputs.values()))), *axes.values()
        # A model may leave out the axis of offsets if there is only one.
        if prediction.shape != shape and (
            axes.get("offset") != 1 or prediction.shape != (shape[0], *shape[2:])
        ):
            raise GridshardError(
                f"'{self.target}' has the axes {('sample', *axes)} and here the shape {shape}, but the model "
                f"returned {prediction.shape}. For a model that takes one step at a time, use `forecast`."
            )
        return prediction.reshape(shape)

    def _physical(self, prediction: np.ndarray) -> np.ndarray:
        feature = self.metadata.features[self.target]
        return in_common_order(self.metadata.denormalize(self.target, prediction, [feature]), feature)[:, 0]


def _within_bounds(metadata: Metadata, target: str, values: np.ndarray) -> np.ndarray:
    """A change has no bounds, since those are of the values that it would be added to."""
    bounds, field = metadata.bounds(target), metadata.array(target)[1]
    for n, name in enumerate(metadata.features[target].channels):
        if name in bounds and name in field.values:
            values[:, :, n] = values[:, :, n].clip(*bounds[name])
    return values
