"""Recognizing values that lie on no single grid of rows and columns, so that they are not read as one."""

import re
from collections.abc import Sequence

from gridshard.sources.conventions.roles import geographic
from gridshard.sources.files.header import Array

_POINT_DIMENSION = re.compile(r"n?_?(cells?|cols?|nodes?|nod2|elem|stations?)|rgrid|values|nmesh.*", re.I)
_REGRID = "Regrid it first, as with `cdo remapnn`."


def why_on_a_mesh(array: Array, degrees: Sequence[Array]) -> str:
    """Why an array without rows and columns cannot be read, or "" if it is on no mesh either.

    `degrees` are the file's latitudes and longitudes.
    """
    along = {(geographic(each), each.dims[0]) for each in degrees if len(each.dims) == 1}
    points = [dim for dim in array.dims if {("latitude", dim), ("longitude", dim)} <= along]
    points += filter(_POINT_DIMENSION.fullmatch, array.dims)
    if not points and not (array.text("mesh") and array.text("location")):
        return ""
    where = f" along '{points[0]}'" if points else ""
    return f"it lies on a mesh or at points{where}, not on rows and columns. {_REGRID}"


def several_faces(dim: str, size: int) -> str:
    return f"it lies on {size} faces along '{dim}', as on a cubed sphere, not on one grid. {_REGRID}"
