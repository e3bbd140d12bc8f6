"""`regrid`: the values on another grid, by weights that are worked out once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from gridshard.config.transforms import Regrid
from gridshard.errors import GridshardError, unknown
from gridshard.grids.axes import at_resolution
from gridshard.grids.blocks import coarser_grid
from gridshard.grids.grid import Grid
from gridshard.grids.lattice import check_is_one_piece
from gridshard.grids.outlines import check_has_outlines
from gridshard.quantities.averages import averaged
from gridshard.quantities.quantity import Quantity
from gridshard.sources.series import Series
from gridshard.sources.stamp import FileStamp, stamp
from gridshard.transforms import Context, Labelled
from gridshard.transforms.coarsen import as_pair
from gridshard.transforms.computed import Computed
from gridshard.transforms.fitted import Fit, Fitted, Learned
from gridshard.transforms.parts import Formula, Operation, Steps
from gridshard.transforms.regrid import methods, weight_files
from gridshard.transforms.regrid.weights import load_weights
from gridshard.transforms.rotate import rotated

# Bytes for each cell of both grids, unless both are latitude-longitude ones.
_OVERLAP_BYTES = 36  # a cell has up to three conservative weights
_SEARCH_BYTES = 150  # to find neighbours among a grid's centres


@dataclass(frozen=True)
class WeightsFit(Fit):
    rule = "weights"
    suffix = ".npz"

    source: Grid
    target: Grid
    method: str | FileStamp  # or the user's file of weights
    # Those of both grids, if the method uses them. A job gets grids without their corners.
    corners: tuple[np.ndarray | None, np.ndarray | None] = (None, None)

    @property
    def label(self) -> str:
        return " to ".join("{} x {}".format(*grid.shape) for grid in (self.source, self.target))

    @property
    def other_inputs(self) -> tuple[FileStamp, ...]:
        return (self.method,) if isinstance(self.method, FileStamp) else ()

    @property
    def file_bytes(self) -> int:
        if isinstance(self.method, FileStamp):
            return self.method.size
        if self.method != "nearest" and self.source.is_regular and self.target.is_regular:
            return 24 * (sum(self.source.shape) + sum(self.target.shape))
        if self.method == "conservative":
            return _OVERLAP_BYTES * (math.prod(self.source.shape) + math.prod(self.target.shape))
        return 64 * math.prod(self.target.shape)

    @property
    def memory_bytes(self) -> int:
        grids = [self.source, self.target] if self.method == "conservative" else [self.source]
        searched = sum(_SEARCH_BYTES * math.prod(grid.shape) for grid in grids if not grid.is_regular)
        # The spec's corners are held twice while it is loaded.
        corners = sum(2 * corners.nbytes for corners in self.corners if corners is not None)
        return 6 * self.file_bytes + searched + corners

    def write(self, path: Path, threads: int) -> None:
        if isinstance(self.method, FileStamp):
            weights = weight_files.read_weights(self.method, self.source, self.target)
        else:
            source = replace(self.source, corners=self.corners[0])
            target = replace(self.target, corners=self.corners[1])
            weights = getattr(methods, self.method)(source, target, threads)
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
    learned = context.learned or _fit(settings, source.series, context)
    # Components along the old grid would mean nothing on the new one.
    series = rotated(source.series, "earth")

    @cache
    def remap(method: str, quantity: Quantity) -> Remap:
        weights = learned.exceptions.get(method, learned.file)
        assert weights is not None
        return Remap(weights, settings.min_valid, quantity)

    made = []
    for channel in series.channels:
        operation = remap(channel.setting(settings.variables, ""), channel.quantity.for_averaging)
        made.append((channel, Formula(operation, (channel.name,))))
    return source.with_series(Computed.over(series, made, grid=learned.grid), learned)


def _fit(settings: Regrid, series: Series, context: Context) -> Learned:
    grid, target = series.grid, _target_grid(settings, series.grid, context)
    if settings.weights:
        file = stamp(settings.weights)
        target = weight_files.target_of(settings.weights, grid, target)
        return Learned(target, context.fitter.add(WeightsFit(grid, target, file)))
    assert target is not None
    names = dict.fromkeys(name for channel in series.channels for name in (channel.variable, channel.name))
    for name in settings.variables:
        if name not in names:
            raise unknown("variable", name, names)
    usual = settings.method or "conservative"
    files: dict[str, Fitted] = {}
    for method in dict.fromkeys(channel.setting(settings.variables, usual) for channel in series.channels):
        _check_method(method, grid, target)
        corners = (grid.corners, target.corners) if method == "conservative" else (None, None)
        files[method] = context.fitter.add(WeightsFit(grid, target, method, corners))
    return Learned(target, files.pop(usual, None), exceptions=files)


def _target_grid(settings: Regrid, own: Grid, context: Context) -> Grid | None:
    if settings.resolution:
        return at_resolution(own, settings.resolution)
    if not settings.to and not settings.factor:
        return None
    grid = context.grid_of(settings.to) if settings.to else own
    return coarser_grid(grid, as_pair(settings.factor)) if settings.factor else grid


def _check_method(method: str, source: Grid, target: Grid) -> None:
    source.coordinates("regridding")
    target.coordinates("the grid to regrid to")
    if method == "bilinear" and source.points:
        raise GridshardError(
            f"`bilinear` needs rows and columns, and the source has {source.shape[1]} points. "
            "Set `method: conservative`, or `nearest`."
        )
    with_cells = {"the source": source} | (
        {"the grid to regrid to": target} if method == "conservative" else {}
    )
    for name, grid in with_cells.items():
        grid.check_unbroken("regridding" if grid is source else name)
        if min(grid.shape) < 2 and not grid.points:
            raise GridshardError("a grid of one row or one column has cells of unknown size. Widen it.")
        if method == "conservative":
            check_has_outlines(grid, name)
        if method == "bilinear" or (method == "conservative" and grid.corners is None):
            check_is_one_piece(grid, name)
    if not methods.overlap(source, target):
        raise GridshardError(f"the new grid ({target}) lies outside the source's ({source}). Check both.")
