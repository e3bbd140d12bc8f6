"""A source's `grid`: a separate file that has the coordinates of its mesh."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridshard.errors import GridshardError, about, listing
from gridshard.grids.grid import Grid
from gridshard.grids.points import match_points
from gridshard.sources.conventions.coordinates import Coordinates, forget_shared_grids
from gridshard.sources.conventions.meshes import MESH_ID, Meshes
from gridshard.sources.files.header import Variable
from gridshard.sources.formats import open_listing


def on_mesh(variables: Sequence[Variable], path: str) -> list[Variable]:
    """Give each variable coordinates from the mesh file at `path`.

    A variable with N points gets the mesh's cells, nodes or edges, whichever there are N of.
    """
    grids = {id(variable.grid): variable for variable in variables}
    forget_shared_grids()
    with about(f"`grid` {path}"), open_listing(path) as contents:
        meshes = Meshes(contents, Coordinates(contents, "stored"))
        placed = {key: _placed(variable, meshes) for key, variable in grids.items()}
    return [replace(variable, grid=placed[id(variable.grid)]) for variable in variables]


def _placed(variable: Variable, meshes: Meshes) -> Grid:
    own, subject = variable.grid, f"'{variable.name}' in {variable.stored.file.path}"
    if not own.points:
        raise GridshardError(
            f"`grid` is only for values at points, such as an unstructured mesh, and {subject} has {own}. "
            "Remove `grid`."
        )
    mesh = max(meshes.of_size(own.shape[1]), key=_detail, default=None)
    if mesh is None:
        raise GridshardError(
            f"{subject} has {own.shape[1]} points, and this file has latitudes and longitudes for these "
            f"numbers of points: {listing(meshes.sizes())}. Name the mesh that the values were made on."
        )
    ours, theirs = (dict(grid.place).get(MESH_ID) for grid in (own, mesh))
    try:
        if ours and theirs and ours != theirs:
            raise ValueError(f"its {MESH_ID} is {theirs}, not {ours}")
        if own.latitude is not None or (own.labels is not None and mesh.labels is not None):
            mesh = replace(mesh.take(np.arange(1), match_points(own, mesh)), x=own.x)
    except ValueError as error:
        raise GridshardError(
            f"it is not the mesh of {subject}: {error}. Name the mesh that the values were made on."
        ) from None
    areas = own.areas if mesh.areas is None else mesh.areas
    corners = own.corners if mesh.corners is None else mesh.corners
    return replace(mesh, areas=areas, corners=corners, labels=own.labels)


def _detail(mesh: Grid) -> tuple[bool, bool]:
    return mesh.areas is not None, mesh.corners is not None
