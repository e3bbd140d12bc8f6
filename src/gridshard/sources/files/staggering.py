"""Staggered grids. WRF and ROMS store winds and currents on the faces of their cells.

If a source mixes them with other variables, they are averaged to the cells' centres.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gridshard.errors import GridshardError
from gridshard.sources.files.header import Header, Variable
from gridshard.sources.series import Channel

# The dimensions along faces, each with how many more positions it has than there are cells.
_FACES = {"west_east_stag": 1, "south_north_stag": 1, "bottom_top_stag": 1, "s_w": 1}
_FACES |= dict.fromkeys(["xi_u", "eta_v", "xi_psi", "eta_psi"], -1)  # ROMS has none at the grid's edges


def faces_of(dims: Sequence[str], roles: Sequence[str | None]) -> tuple[tuple[str, int], ...]:
    """Return the staggered axes among these dimensions, in the form of `Variable.faces`."""
    return tuple((role, _FACES[dim]) for dim, role in zip(dims, roles, strict=True) if role and dim in _FACES)


def centred(
    chosen: Sequence[Variable], headers: Sequence[Header], trained: Sequence[Channel]
) -> list[Variable]:
    """Move staggered variables to the cells' centres, unless all variables lie on the same faces.

    For a preprocessor's new files, `trained` has training's channels, and variables are moved as they were
    then.
    """
    is_mixed = len({tuple(_sideways(variable).items()) for variable in chosen}) > 1
    is_mixed |= any(channel.is_centred for channel in trained)
    has_mass_levels = any(map(_has_mass_levels, chosen))
    had_mass_levels = {
        channel.variable: bool(channel.model_level and not channel.model_level.is_half) for channel in trained
    }
    by_file = {header.file.path: header.variables for header in headers}
    found = []
    for variable in chosen:
        faces = _sideways(variable) if is_mixed else {}
        if "level" in dict(variable.faces) and had_mass_levels.get(variable.name, has_mass_levels):
            faces["level"] = 1
        # Look for the centres in the variable's own file first, since a WRF nest may move.
        others = by_file[variable.stored.file.path], itertools.chain.from_iterable(by_file.values())
        found.append(_on_centres(variable, faces, itertools.chain(*others)) if faces else variable)
    return found


def _on_centres(variable: Variable, faces: dict[str, int], others: Iterable[Variable]) -> Variable:
    size = {role: variable.stored.size(role) - faces.get(role, 0) for role in ("level", "y", "x")}
    grid = None if faces.keys() & {"y", "x"} else variable.grid
    levels, needs_levels = variable.levels, "level" in faces
    for other in others:
        if grid is None and not _sideways(other) and other.grid.shape == (size["y"], size["x"]):
            grid = other.grid
        if needs_levels and _has_mass_levels(other) and other.stored.size("level") == size["level"]:
            levels, needs_levels = other.levels, False
        if grid is not None and not needs_levels:
            stored = replace(variable.stored, centred=tuple(faces.items()))
            return replace(variable, stored=stored, grid=grid, levels=levels)
    raise GridshardError(
        f"{variable.stored.file.path}: '{variable.name}' is staggered: it lies on the faces of cells, and no "
        "variable gives the cells' centres to average it to. Add one that lies at the centres, such as XLAT "
        f"or T, or put '{variable.name}' into a source of its own."
    )


def _sideways(variable: Variable) -> dict[str, int]:
    return {role: extra for role, extra in variable.faces if role != "level"}


def _has_mass_levels(variable: Variable) -> bool:
    return bool(variable.levels and variable.levels.model and not variable.levels.model[0].is_half)
