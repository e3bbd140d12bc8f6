"""How far a grid's x axis is turned from east. Winds along the grid are turned by that angle."""

import numpy as np

from gridshard.errors import GridshardError
from gridshard.grids.areas import cell_sides
from gridshard.grids.grid import Grid

_NO_TURN = 1e-3  # radians, which moves a wind by 0.1% of its speed


def x_axis_angle(grid: Grid) -> np.ndarray:
    """Return the angle of each cell's x axis, in radians anticlockwise from east. The y axis is 90° further.

    It comes from the cells' own latitudes and longitudes, so it holds for any projection and for none.
    """
    latitude, longitude = map(np.radians, grid.coordinates("turning a vector"))
    if grid.is_regular or grid.points:
        return np.zeros((1, 1))
    if grid.shape[1] < 2:
        raise GridshardError(
            "a grid of one column does not show which way its x axis points. Widen `crop` to two columns or "
            "more."
        )
    runs_backwards = grid.columns_reversed if grid.x is None else grid.x[-1] < grid.x[0]
    x, y, z = np.moveaxis(cell_sides(grid, 1), -1, 0) * (-1 if runs_backwards else 1)
    eastward = y * np.cos(longitude) - x * np.sin(longitude)
    northward = z * np.cos(latitude) - (x * np.cos(longitude) + y * np.sin(longitude)) * np.sin(latitude)
    return np.arctan2(northward, eastward)


def is_turned(grid: Grid) -> bool:
    """Whether its x axis anywhere points another way than east."""
    return bool((np.abs(x_axis_angle(grid)) > _NO_TURN).any())
