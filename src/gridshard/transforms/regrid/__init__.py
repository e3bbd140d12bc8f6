"""`regrid`: the values on another grid, by weights that are worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from gridshard.config.transforms import Regrid
from gridshard.errors import GridshardError
from gridshard.grids.axes import at_resolution
from gridshard.grids.blocks import coarser_grid
from gridshard.grids.grid import Grid
from gridshard.quantities.averages import averaged
from gridshard.quantities.quantity import Quantity
from gridshard.sources.stamp import FileStamp, stamp
from gridshard.transforms import Context, Labelled
from gridshard.transforms.coarsen import as_pair
from gridshard.transforms.computed import Computed
from gridshard.transforms.fitted import Fit, Fitted, Learned
from gridshard.transforms.parts import Operation, Steps
from gridshard.transforms.regrid import methods, weight_files
from gridshard.transforms.regrid.weights import load_weights
from gridshard.transforms.rotate import rotated


@dataclass(frozen=True)
class WeightsFit(Fit):
    rule = "weights"
    suffix = ".npz"

    source: Grid
    target: Grid
    method: str | FileStamp  # or the user's file of weights

    @property
    def label(self) -> str:
        return " to ".join("{} x {}".format(*each.shape) for each in (self.source, self.target))

    @property
    def other_inputs(self) -> tuple[FileStamp, ...]:
        return (self.method,) if isinstance(self.method, FileStamp) else ()

    @property
    def file_bytes(self) -> int:
        if isinstance(self.method, FileStamp):
            return self.method.size
        if self.method != "nearest" and self.target.is_regular:
            return 24 * (sum(self.source.shape) + sum(self.target.shape))
        return 64 * self.target.shape[0] * self.target.shape[1]

    @property
    def memory_bytes(self) -> int:
        searched = 0 if self.source.is_regular else 150 * self.source.shape[0] * self.source.shape[1]
        return 6 * self.file_bytes + searched

    def write(self, path: Path, threads: int) -> None:
        if isinstance(self.method, FileStamp):
            weights = weight_files.read_weights(self.method, self.source, self.target)
        elif self.method == "nearest":
            weights = methods.nearest(self.source, self.target, threads)
        else:
            weights = getattr(methods, self.method)(self.source, self.target)
        weights.save(path)


@dataclass(frozen=True)
class Remap(Operation):
    weights: Fitted
    min_valid: float
    quantity: Quantity

    @property
    def fitted(self) -> Fitted:
        return self.weights

    @property
    def held_bytes(self) -> int:
        return 3 * self.weights.size

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        frames = inputs[0].reshape(-1, *inputs[0].shape[2:])
        weights = load_weights(self.weights.ready())
        if self.quantity.kind == "class" and weights.needs_all_cells:  # no class lies between two others
            remapped = weights.nearest.remap(frames, self.min_valid)
        else:
            remapped = averaged(self.quantity, partial(weights.remap, min_valid=self.min_valid), frames)
        return remapped.reshape(*inputs[0].shape[:2], *steps.grid.shape)


def apply(settings: Regrid, source: Labelled, context: Context) -> Labelled:
    learned = context.learned or _fit(settings, source.series.grid, context)
    assert learned.file is not None
    # Components along the old grid would mean nothing on the new one.
    series = rotated(source.series, "earth")
    remapped = Computed.averaging(series, partial(Remap, learned.file, settings.min_valid), learned.grid)
    return source.with_series(remapped, learned)


def _fit(settings: Regrid, grid: Grid, context: Context) -> Learned:
    target = _target_grid(settings, grid, context)
    method: str | FileStamp = settings.method or "conservative"
    if settings.weights:
        method = stamp(settings.weights)
        target = weight_files.target_of(settings.weights, grid, target)
    else:
        assert target is not None
        _check_method(str(method), grid, target)
    return Learned(target, context.fitter.add(WeightsFit(grid, target, method)))


def _target_grid(settings: Regrid, own: Grid, context: Context) -> Grid | None:
    if settings.resolution:
        return at_resolution(own, settings.resolution)
    if not settings.to and not settings.factor:
        return None
    grid = context.grid_of(settings.to) if settings.to else own
    return coarser_grid(grid, as_pair(settings.factor)) if settings.factor else grid


def _form(grid: Grid) -> str:
    return "made of points" if grid.points else "curvilinear"


def _check_method(method: str, source: Grid, target: Grid) -> None:
    source.coordinates("regridding")
    target.coordinates("the grid to regrid to")
    source.check_unbroken("regridding")
    if method == "conservative":
        target.check_unbroken("the grid to regrid to")
    if method != "nearest" and not source.is_regular:
        raise GridshardError(
            f"`{method}` starts from a latitude-longitude grid, and this one is {_form(source)}. "
            "Set `method: nearest`, or give `weights`, as from `cdo gencon`."
        )
    if method == "conservative" and not target.is_regular:
        raise GridshardError(
            f"`conservative` ends on a latitude-longitude grid, and that one is {_form(target)}. "
            "Set `method: bilinear`, or give `weights`, as from `cdo gencon`."
        )
    if (min(source.shape) < 2 and not source.points) or (method == "conservative" and min(target.shape) < 2):
        raise GridshardError("a grid of one row or one column has cells of unknown size. Widen it.")
    if not methods.overlap(source, target):
        raise GridshardError(f"the new grid ({target}) lies outside the source's ({source}). Check both.")
