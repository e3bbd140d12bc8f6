"""Which way a grid's rows and columns run, and how that differs between two grids of any size."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from gridshard.grids.grid import Grid, circles_the_globe, unit_vectors, wrap_degrees
from gridshard.grids.matching import RowsAndCols

_AGREEING = 0.95  # the share of neighbouring cells that must run one way for the grid to have a direction
_WIDEST_STEP = 120  # degrees; a wider one between two columns may as well go the other way round
_LINES = 16  # rows or columns that are looked at
# The least shift in longitude that counts as a roll, in cells of the coarser grid. A coarse cell's centre is
# up to half a cell from that of its first fine cell.
_LEAST_ROLL = 0.75


@dataclass(frozen=True)
class Orientation:
    """Which way a grid runs. None means unknown, such as the direction of the rows on a polar grid."""

    rows: str | None = None  # northward or southward
    columns: str | None = None  # eastward or westward
    mirrored: bool | None = None  # drawn with row 0 on top, it is a map's mirror image
    first_longitude: float | None = None  # of the westernmost column, if the grid circles the globe
    longitude_step: float | None = None

    @classmethod
    def of(cls, grid: Grid) -> Self:
        if grid.points:
            return cls()
        if grid.latitude is None or grid.longitude is None:
            north, east = (0 if axis is None else _direction(np.diff(axis)) for axis in (grid.y, grid.x))
            mirror = north * east
        else:
            lat, lon = np.broadcast_arrays(grid.latitude, grid.longitude)
            north = _direction(np.diff(lat[:, _spread(grid.shape[1])], axis=0))
            steps = wrap_degrees(np.diff(lon[_spread(grid.shape[0])], axis=1))
            east = _direction(steps[np.abs(steps) <= _WIDEST_STEP])
            mirror = north * east or _mirror(lat, lon)
        first = step = None
        if east and grid.longitude is not None and circles_the_globe(grid):
            firsts = grid.longitude[:, ::east][:, 0]
            placed = np.flatnonzero(np.isfinite(firsts))  # an ocean model gives its land no coordinates
            middle = placed[np.abs(placed - len(firsts) // 2).argmin()]
            first, step = round(float(firsts[middle]), 4), 360 / grid.shape[1]
        return cls(
            {1: "northward", -1: "southward"}.get(north),
            {1: "eastward", -1: "westward"}.get(east),
            mirror > 0 if mirror else None,
            first,
            step,
        )

    def completed_by(self, other: Self) -> Self:
        """Take from `other` whatever this one does not say."""
        return type(self)(**other.to_json() | self.to_json())

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    @classmethod
    def from_json(cls, content: Any) -> Self:
        """Leaves out whatever is absent or has the wrong type, since users also write such files."""
        types = {
            "rows": str,
            "columns": str,
            "mirrored": bool,
            "first_longitude": float,
            "longitude_step": float,
        }
        stated = content if isinstance(content, dict) else {}
        return cls(**{key: stated[key] for key, kind in types.items() if isinstance(stated.get(key), kind)})


def differences(grid: Grid, reference: Orientation) -> list[str]:
    """The ways in which a grid does not run as the reference does."""
    own, found = Orientation.of(grid), []
    for axis in "rows", "columns":
        ours, theirs = getattr(own, axis), getattr(reference, axis)
        if ours and theirs and ours != theirs:
            found.append(f"its {axis} run {ours}, not {theirs}")
    if not found and {own.mirrored, reference.mirrored} == {True, False}:
        found.append("it is the mirror image")
    if _is_rolled(own, reference):
        found.append(f"it starts at longitude {own.first_longitude:g}, not {reference.first_longitude:g}")
    return found


def turned_like(grid: Grid, reference: Orientation, first_longitude: float | None) -> RowsAndCols:
    """The rows and columns that run as the reference's. A globe starts nearest to `first_longitude`."""
    own = Orientation.of(grid)
    flip_rows, flip_cols = (
        None if None in pair else pair[0] != pair[1]
        for pair in ((own.rows, reference.rows), (own.columns, reference.columns))
    )
    # A grid around a pole has no north, but can still be the other's mirror image.
    mirror = {own.mirrored, reference.mirrored} == {True, False}
    if flip_rows is None:
        flip_rows = mirror != bool(flip_cols)
    elif flip_cols is None:
        flip_cols = mirror != flip_rows
    rows, cols = (
        np.arange(size)[:: -1 if flip else 1]
        for size, flip in zip(grid.shape, (flip_rows, flip_cols), strict=True)
    )
    if grid.longitude is not None and first_longitude is not None and circles_the_globe(grid):
        middle_row = grid.longitude[len(grid.longitude) // 2, cols]
        cols = np.roll(cols, -int(np.nanargmin(np.abs(wrap_degrees(middle_row - first_longitude)))))
    return rows, cols


def longitude_to_start_at(grid: Grid, reference: Orientation) -> float | None:
    """The first longitude that lines a global grid up with the reference. None if it need not roll."""
    own = Orientation.of(grid)
    if not _is_rolled(own, reference):
        return None
    assert reference.first_longitude is not None and reference.longitude_step and own.longitude_step
    first = reference.first_longitude
    if first % 180:  # the reference has an edge at a round meridian, and not a centre, so align edges
        first += (own.longitude_step - reference.longitude_step) / 2
    return first - own.longitude_step * (reference.columns == "westward")


def _is_rolled(own: Orientation, reference: Orientation) -> bool:
    if own.first_longitude is None or reference.first_longitude is None:
        return False
    apart = abs((own.first_longitude - reference.first_longitude + 180) % 360 - 180)
    return apart > _LEAST_ROLL * max(own.longitude_step or 360, reference.longitude_step or 360)


def _spread(size: int) -> np.ndarray:
    return np.unique(np.linspace(0, size - 1, _LINES).astype(np.intp))


def _direction(changes: np.ndarray) -> int:
    """Return the sign that nearly all the changes have, or else 0."""
    signs = np.sign(changes[np.isfinite(changes)])
    return next((sign for sign in (1, -1) if signs.size and np.mean(signs == sign) >= _AGREEING), 0)


def _mirror(latitude: np.ndarray, longitude: np.ndarray) -> int:
    """Return 1 if, looking along a row from above, the next row lies to the left; -1 if to the right."""
    if min(latitude.shape) < 2:
        return 0
    rows, cols = np.ix_(*(_spread(size - 1) for size in latitude.shape))
    here, below, beside = (
        unit_vectors(latitude[rows + down, cols + across], longitude[rows + down, cols + across])
        for down, across in ((0, 0), (1, 0), (0, 1))
    )
    return _direction((np.cross(beside - here, below - here) * here).sum(-1))
