"""Which variables of its files a source reads."""

from collections.abc import Sequence
from dataclasses import replace

from gridshard.config.source import Axes, Source
from gridshard.errors import GridshardError, listing, unknown, warn
from gridshard.grids.grid import Grid
from gridshard.grids.matching import match_cells, without_repeat
from gridshard.sources.conventions.attribute_dates import date_by_attributes
from gridshard.sources.conventions.bare import with_stated_grid
from gridshard.sources.files.header import Header, Variable
from gridshard.sources.files.staggering import centred
from gridshard.sources.files.traits import tell_apart
from gridshard.sources.series import Channel


def choose_variables(
    headers: Sequence[Header], source: Source, trained: Sequence[Channel] = ()
) -> list[Variable]:
    """Return the variables to read, in the order of the files. `trained` is as in `merge_headers`."""
    if source.array:
        return date_by_attributes(with_stated_grid([header.variables[0] for header in headers]))
    _check_axes(headers, source)
    headers = _told_apart(_with_unique_names(headers), source)
    if not source.variables:
        return date_by_attributes(_default_variables(headers))
    chosen = _named_variables(headers, source.variables)
    if any(transform.to_levels and not transform.to_levels.along for transform in source.transforms):
        chosen = _named_variables(headers, [*source.variables, *_fields_of_levels(chosen, headers)])
    return date_by_attributes(centred(chosen, headers, trained))


def _fields_of_levels(chosen: Sequence[Variable], headers: Sequence[Header]) -> list[str]:
    """The variables that the formulas of model levels need, such as the surface pressure."""
    formulas = {
        variable.name: variable.levels.model[0]
        for variable in chosen
        if variable.levels and variable.levels.model
    }
    named = {variable.name: variable.quantity for variable in chosen}
    known = {variable.name: variable.quantity for header in headers for variable in header.variables}
    return [
        other
        for formula in formulas.values()
        for own, other in zip(formula.fields_among(named), formula.fields_among(known), strict=True)
        if other and not own
    ]


def _default_variables(headers: Sequence[Header]) -> list[Variable]:
    chosen, empty = [], []
    left_out: dict[str, str] = {}  # why each was left out
    for header in headers:
        usable = [variable for variable in header.variables if not variable.auxiliary]
        main = _on_main_grid(usable)
        chosen += main
        left_out |= {
            variable.name: "on another grid"
            for variable in usable
            if not any(variable is one for one in main)
        }
        left_out |= {name: reason.partition(". ")[0] for name, reason in header.unusable.items()}
        empty += (
            []
            if main or header.skipped or header.has_empty_totals
            else [f"{header.file.path}: {_why_empty(header)}"]
        )
    if not chosen and not empty:
        empty = [f"{headers[0].file.path}: it has only totals at lead 0, which `duplicates` leaves out."]
    if empty:
        raise GridshardError("\n  ".join(empty[:20] + ["..."] * (len(empty) > 20)))
    used = {name for variable in chosen for name in (variable.name, variable.stored.path)}
    for header in headers:  # if other files supply the variable, it would look missing here
        for name in (path for path in header.unusable if {path, path.rpartition("/")[2]} & used):
            raise GridshardError(f"{header.file.path}: '{name}': {header.unusable[name]}")
    for reason in dict.fromkeys(left_out.values()):
        names = listing(name for name, why in left_out.items() if why == reason)
        warn(f"left out {names}: {reason}. To choose what is read, set `variables`.")
    return chosen


def _check_axes(headers: Sequence[Header], source: Source) -> None:
    """Refuse a name in `axes` that no file has. A single file may well lack one, such as the level."""
    known = frozenset().union(*(header.axis_names for header in headers))
    for role, name in (
        source.axes.model_dump(exclude_none=True).items() if isinstance(source.axes, Axes) else ()
    ):
        if name not in known:
            raise unknown(f"name for `axes.{role}`,", name, sorted(known))


def _with_unique_names(headers: Sequence[Header]) -> Sequence[Header]:
    """If a name occurs in several groups or GRIB level types, replace it by its path in every file."""
    paths: dict[str, set[str]] = {}
    for variable in (listed for header in headers for listed in header.variables):
        paths.setdefault(variable.name, set()).add(variable.path)
    if all(len(own_paths) == 1 for own_paths in paths.values()):
        return headers

    def renamed(variable: Variable) -> Variable:
        return replace(variable, name=variable.path) if len(paths[variable.name]) > 1 else variable

    return [replace(header, variables=tuple(map(renamed, header.variables))) for header in headers]


def _told_apart(headers: Sequence[Header], source: Source) -> Sequence[Header]:
    variables = [variable for header in headers for variable in header.variables]
    if not any(variable.traits for variable in variables):
        return headers
    by_file: dict[str, list[Variable]] = {}
    for variable in tell_apart(variables, by_origin=source.duplicates == "error"):
        by_file.setdefault(variable.stored.file.path, []).append(variable)
    return [replace(header, variables=tuple(by_file.get(header.file.path, ()))) for header in headers]


def _why_empty(header: Header) -> str:
    for name, reason in header.unusable.items():
        return f"'{name}': {reason}"
    return (
        f"no variable lies on a grid with known y and x (it has {listing(header.others)}). "
        "Name the dimensions with `axes`, or describe a bare array with `array` and `axes`."
    )


def _on_main_grid(variables: list[Variable]) -> list[Variable]:
    groups: list[list[Variable]] = []
    for variable in variables:
        group = next(
            (candidate for candidate in groups if _same_grid(candidate[0].grid, variable.grid)), None
        )
        if group is None:
            groups.append([variable])
        else:
            group.append(variable)
    return max(groups, key=lambda group: len({member.name for member in group}), default=[])


def _same_grid(one: Grid, other: Grid) -> bool:
    try:
        return one is other or bool(match_cells(without_repeat(one), without_repeat(other)))
    except ValueError:
        return False


def _named_variables(headers: Sequence[Header], names: list[str]) -> list[Variable]:
    problems = [
        f"{header.file.path}: '{name}': {reason}"
        for header in headers
        for name, reason in header.unusable.items()
        if {name, f"/{name}", name.rpartition("/")[2]} & set(names)
    ]
    if problems:
        raise GridshardError("\n  ".join(problems[:20]))
    variables = [variable for header in headers for variable in header.variables]
    for name in names:
        if not any(variable.answers_to(name) for variable in variables):
            if header := next((candidate for candidate in headers if name in candidate.others), None):
                raise GridshardError(
                    f"{header.file.path}: '{name}' does not lie on a grid with known y and x. "
                    "Name the dimensions with `axes`, or describe a bare array with `array` and `axes`."
                )
            known = list(dict.fromkeys(variable.name for variable in variables))
            known += sorted({name for header in headers for name in header.skipped} - {name, *known})
            if alike := [path for path in known if path.endswith(f"/{name}")]:
                raise GridshardError(f"'{name}' could be {listing(alike)}. Write one of those.")
            raise unknown("variable", name, known)
    return [variable for variable in variables if any(map(variable.answers_to, names))]
