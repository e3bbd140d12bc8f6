"""Which way a grid's rows and columns run, and how that differs between two grids of any size."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from gridshard.sources.grid import Grid, circles_the_globe, unit_vectors, wrap_degrees

_AGREEING = 0.95  # the share of neighbouring cells that must run one way for the grid to have a direction
_WIDEST_STEP = 120  # degrees; a wider one between two columns may as well go the other way round
_LINES = 16  # rows or columns that are looked at
# In cells of the coarser grid. A coarse cell's centre is up to half a cell from that of its first fine one.
_LEAST_ROLL = 0.75


@dataclass(frozen=True)
class Orientation:
    """None stands for what a grid does not say, such as the way north on one that holds a pole."""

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
            middle_row = grid.longitude[len(grid.longitude) // 2]
            first, step = round(float(middle_row[::east][0]), 4), 360 / grid.shape[1]
        return cls(
            {1: "northward", -1: "southward"}.get(north),
            {1: "eastward", -1: "westward"}.get(east),
            mirror > 0 if mirror else None,
            first,
            step,
        )

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    @classmethod
    def from_json(cls, content: Any) -> Self:
        """Leaves out whatever is absent, as all is in release 1.0's files, or has the wrong type."""
        types = {
            "rows": str,
            "columns": str,
            "mirrored": bool,
            "first_longitude": float,
            "longitude_step": float,
        }
        stated = content if isinstance(content, dict) else {}
        return cls(**{key: stated[key] for key, kind in types.items() if isinstance(stated.get(key), kind)})


def disagreement(grid: Grid, reference: Orientation, like: str | None = None) -> str | None:
    """Say how a grid lies against the reference and how to bring it into line, or None if they lie alike.

    `like` names the source that has the reference grid, if one has.
    """
    own, faults, fixes = Orientation.of(grid), [], []
    for axis, tool in ("rows", "invertlat"), ("columns", "invertlon"):
        ours, theirs = getattr(own, axis), getattr(reference, axis)
        if ours and theirs and ours != theirs:
            faults.append(f"its {axis} run {ours}, not {theirs}")
            fixes.append(f"reverse the {axis} in its files (`cdo {tool}`)")
    if not faults and {own.mirrored, reference.mirrored} == {True, False}:
        faults.append("it is the mirror image")
        fixes.append("reverse the rows or the columns in its files (`cdo invertlat` or `invertlon`)")
    if (
        own.first_longitude is not None
        and reference.first_longitude is not None
        and own.longitude_step
        and reference.longitude_step
        and abs((own.first_longitude - reference.first_longitude + 180) % 360 - 180)
        > _LEAST_ROLL * max(own.longitude_step, reference.longitude_step)
    ):
        faults.append(f"it starts at longitude {own.first_longitude:g}, not {reference.first_longitude:g}")
        west = round((reference.first_longitude - own.longitude_step / 2 + 180) % 360 - 180, 3)
        fixes.append(
            f"give the source `crop: {{longitude: [{west:g}, {west + 360:g}]}}`"
            if grid.is_regular
            else "roll the columns in its files (`cdo shiftx,N,cyclic,coord`)"
        )
    if faults and like:
        return f"{', and '.join(faults)}. Give it the transform `orient: {{like: {like}}}`."
    return f"{', and '.join(faults)}. To orient it alike, {' and '.join(fixes)}." if faults else None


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
