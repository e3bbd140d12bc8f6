"""Merging the headers of a source's files into one FileSeries."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridshard import limits
from gridshard.config.source import Source
from gridshard.errors import Duplicates, GridshardError, listing, warn
from gridshard.grids.crop import choose_cells
from gridshard.grids.grid import Grid
from gridshard.grids.matching import RowsAndCols, match_cells, without_repeat
from gridshard.grids.projection import with_degrees
from gridshard.sources.conventions.bare import chain_file_times
from gridshard.sources.exclusion import remaining_steps, with_steps
from gridshard.sources.files.channels import ChannelChoice, choose_channels
from gridshard.sources.files.choose import choose_variables
from gridshard.sources.files.columns import with_checked_columns
from gridshard.sources.files.fill_values import with_fill_values
from gridshard.sources.files.header import Header, Variable
from gridshard.sources.files.meaning import with_meaning
from gridshard.sources.files.mesh_file import on_mesh
from gridshard.sources.files.periods import step_span
from gridshard.sources.files.series import FileSeries, FileSlice
from gridshard.sources.files.shared_arrays import united
from gridshard.sources.files.stations import united_stations
from gridshard.sources.files.timeline import AxisPlacement, Timeline, merge_members, merge_times
from gridshard.sources.series import Channel
from gridshard.units import size_text

_FIRST_POSITION = np.zeros(1, np.intp)


def merge_headers(headers: Sequence[Header], source: Source, trained: Sequence[Channel] = ()) -> FileSeries:
    """Merge the headers into one series.

    For a preprocessor's new files, `trained` has training's channels.
    """
    headers = with_checked_columns(headers, source, [channel.variable for channel in trained])
    listed = chain_file_times(choose_variables(headers, source, trained), source)
    source = _with_own_names(source, listed)
    channels, choices = choose_channels(_earliest_first(listed), source)
    position = {id(variable): n for n, variable in enumerate(listed)}
    choices.sort(key=lambda choice: position[id(choice.variable)])
    variables = [choice.variable for choice in choices]
    variables = on_mesh(variables, source.grid) if source.grid else variables
    _warn_of_notes(variables, source)
    grid, cells, stations = _grid_or_stations(variables, source)
    timeline = merge_times(variables, source)
    members, member_placements = merge_members(variables)
    _check_frames(len(timeline.times), len(members))
    time_placements = _place_timeless_variables(variables, timeline)
    if gaps := {header.file.path: header.gaps for header in headers if header.gaps}:
        time_placements = [
            _without_gaps(placement, timeline, gaps.get(variable.stored.file.path, ()))
            for variable, placement in zip(variables, time_placements, strict=True)
        ]
    slices = [
        _file_slice(
            choice, time, member, cells[id(variable.grid)], stations.get(id(variable.grid)), channels, source
        )
        for choice, variable, time, member in zip(
            choices, variables, time_placements, member_placements, strict=True
        )
        if time is None or len(time[0])
    ]
    slices = united(with_fill_values(slices, channels, source.fill_values))
    slices = [part for part in slices if len(part.take["x"])]  # `crop` may leave none of a file's stations
    constant = _is_constant(variables, len(timeline.times), source)
    series = FileSeries(
        channels=tuple(channels),
        grid=grid,
        times=timeline.times,
        follows=timeline.follows,
        present=_present(slices, len(timeline.times), len(members) or 1),
        slices=tuple(reversed(slices) if source.duplicates == "first" else slices),
        calendar=timeline.calendar,
        step=timeline.step,
        constant=constant,
        members=members,
        why_undated=timeline.why_undated,
        span=step_span(variables, timeline.times),
        refuses_conflicts=bool(stations) and source.duplicates == "error",
    )
    if series.frame_bytes > limits.FRAME_BYTES:
        raise GridshardError(
            f"one step is {size_text(series.frame_bytes)}, and the limit is {size_text(limits.FRAME_BYTES)}. "
            "Choose fewer `variables` or `levels`, or `crop`."
        )
    if gaps:
        series = with_steps(series, _steps_with_values(series))
    if source.exclude:
        series = with_steps(series, remaining_steps(series, source.exclude))
    _check_coverage(series, source.duplicates == "error" and not stations)
    return with_meaning(series, choices, headers, source, trained)


def _without_gaps(
    placement: AxisPlacement | None, timeline: Timeline, gaps: Sequence[int]
) -> AxisPlacement | None:
    """Drop the times that a file lists as missing from its placement. Another file may hold them."""
    if placement is None:
        return None
    is_held = ~np.isin(timeline.times[placement[1]], gaps)
    return placement[0][is_held], placement[1][is_held]


def _steps_with_values(series: FileSeries) -> np.ndarray:
    if not (held := [part.steps for part in series.slices if part.steps is not None]):
        raise GridshardError("its files list all their dates as missing. Name other `files`.")
    return np.unique(np.concatenate(held))


def _with_own_names(source: Source, variables: Sequence[Variable]) -> Source:
    """Copy a setting such as `scale: {tp: 1000}` to each field that shared the name, such as `tp_over1h`."""
    shared = {variable.name: variable.shared_name for variable in variables if variable.shared_name}
    settings = {}
    for key in ("scale", "offset", "units", "fill_values", "treat_as") if shared else ():
        given = getattr(source, key)
        own = {name: value for name, value in given.items() if name not in shared.values()}
        settings[key] = {
            name: given[shared_name] for name, shared_name in shared.items() if shared_name in given
        } | own
    return source.model_copy(update=settings)


def _check_frames(steps: int, members: int) -> None:
    if steps * members > limits.FRAMES:
        raise GridshardError(
            f"it has {steps:,} steps of {members:,} members, and the limit is {limits.FRAMES:,} in all. "
            "Narrow `files`."
        )


def _earliest_first(variables: Sequence[Variable]) -> list[Variable]:
    """Sort variables by the first time in their file, so that each file's variables keep their order."""
    starts: dict[str, float] = {}
    for variable in variables:
        start = variable.time.values.min() if variable.time else np.inf
        starts[variable.stored.file.path] = min(start, starts.get(variable.stored.file.path, np.inf))
    return sorted(variables, key=lambda variable: starts[variable.stored.file.path])


def _warn_of_notes(variables: Sequence[Variable], source: Source) -> None:
    about: dict[str, list[Variable]] = {}
    for variable in variables:
        for note in variable.notes:
            heeded = "`fill_values`" in note and not source.fill_values.keys().isdisjoint(
                variable.names or [variable.name]
            )
            if not heeded:
                about.setdefault(note, []).append(variable)
    for note, concerned in about.items():
        warn(
            f"{concerned[0].stored.file.path}: "
            f"{listing(dict.fromkeys(variable.name for variable in concerned), 4)}: {note}"
        )


def _grid_or_stations(
    variables: Sequence[Variable], source: Source
) -> tuple[Grid, dict[int, RowsAndCols], dict[int, np.ndarray]]:
    """As `_common_grid`. If the grid is a union of stations, also return where each file's go in it."""
    if not any(variable.stored.table_settings for variable in variables):
        try:
            return *_common_grid(variables, source), {}
        except GridshardError:
            if any(variable.grid.labels is None for variable in variables):
                raise
    return united_stations(_earliest_first(variables), source.crop)


def _common_grid(variables: Sequence[Variable], source: Source) -> tuple[Grid, dict[int, RowsAndCols]]:
    """Return the earliest file's grid after `crop`, and the matching cells of every grid, keyed by `id`."""
    first = _earliest_first(variables)[0]
    reference = without_repeat(with_degrees(first.grid))
    periodic = True if first.grid.periodic and source.periodic is None else source.periodic
    grid, (rows, cols) = choose_cells(reference, source.crop, periodic)
    cells = {id(first.grid): (rows, cols)}
    problems: dict[str, str] = {}
    for variable in variables:
        if id(variable.grid) not in cells and variable.stored.file.path not in problems:
            try:
                their_rows, their_cols = match_cells(reference, without_repeat(with_degrees(variable.grid)))
                cells[id(variable.grid)] = their_rows[rows], their_cols[cols]
            except ValueError as error:
                problems[variable.stored.file.path] = (
                    f"'{variable.name}' in {variable.stored.file.path}: {error}"
                )
    if problems:
        heading = f"the grid of '{first.name}' in {first.stored.file.path} differs from that of"
        fix = "Name the mesh's file with `grid`" if reference.points else "Regrid"
        ending = f"{fix}, narrow `files` or `variables`, or make a source of each grid."
        raise GridshardError("\n  ".join([heading, *list(problems.values())[:12], ending]))
    return replace(grid, moving=any(variable.grid.moving for variable in variables)), cells


def _place_timeless_variables(
    variables: Sequence[Variable], timeline: Timeline
) -> list[AxisPlacement | None]:
    """Return the timeline's placements, with each variable that has no time placed at its file's steps.

    If that file has no steps, the placement stays None, which means every step.
    """
    steps = {
        variable.stored.file.path: placement[1]
        for variable, placement in zip(variables, timeline.placements, strict=True)
        if placement is not None
    }
    placements, name_counts = list(timeline.placements), Counter(variable.name for variable in variables)
    for n, variable in enumerate(variables):
        own = steps.get(variable.stored.file.path)
        # A variable that is in only one file, such as the orography in a run's first, applies to every step.
        if placements[n] is None and own is not None and name_counts[variable.name] > 1:
            placements[n] = np.zeros(len(own), np.intp), own
    return placements


def _file_slice(
    choice: ChannelChoice,
    time: AxisPlacement | None,
    member: AxisPlacement | None,
    cells: RowsAndCols,
    stations: np.ndarray | None,
    channels: list[Channel],
    source: Source,
) -> FileSlice:
    take = {
        "time": _FIRST_POSITION if time is None else time[0],
        "member": _FIRST_POSITION if member is None else member[0],
    }
    take |= {"level": choice.levels, "lead": choice.leads, "y": cells[0], "x": cells[1]}
    own = [channels[n] for n in choice.channels.ravel()] if source.scale or source.offset else []
    scale = tuple(channel.setting(source.scale, 1.0) for channel in own)
    offset = tuple(channel.setting(source.offset, 0.0) for channel in own)
    if set(scale) <= {1} and set(offset) <= {0}:
        scale = offset = ()
    steps, members = (None if placement is None else placement[1] for placement in (time, member))
    return FileSlice(choice.variable.stored, take, steps, members, choice.channels, scale, offset, stations)


def _is_constant(variables: Sequence[Variable], steps: int, source: Source) -> bool:
    if source.constant and steps > 1:
        raise GridshardError(
            f"`constant` is for a source of one time step, and this has {steps}. Remove `constant`."
        )
    return source.constant or (
        steps == 1 and not any("time" in variable.stored.roles for variable in variables)
    )


def _present(slices: Sequence[FileSlice], steps: int, members: int) -> np.ndarray:
    """Return (time, member): the members that the files name at each step, or all if they name none."""
    present = np.zeros((steps, members), bool)
    for file_slice in slices if members > 1 else ():
        if file_slice.members is not None and file_slice.steps is not None:
            present[np.ix_(file_slice.steps, file_slice.members)] = True
    present[~present.any(1)] = True
    return present


def _check_coverage(series: FileSeries, refuse_duplicates: bool) -> None:
    """Refuse values that two files both hold, if asked to, and warn of values that no file holds."""
    holders: dict[int, list[int]] = {}
    for n, file_slice in enumerate(series.slices):
        for channel in file_slice.channels.ravel().tolist():
            holders.setdefault(channel, []).append(n)
    incomplete = {}
    for held_by, channel in {tuple(slices): channel for channel, slices in holders.items()}.items():
        owners = np.full(series.present.shape, -1, np.int32)
        for n in held_by:
            file_slice = series.slices[n]
            steps = np.arange(len(series)) if file_slice.steps is None else file_slice.steps
            where = (steps,) if file_slice.members is None else np.ix_(steps, file_slice.members)
            if refuse_duplicates and len(taken := np.argwhere(owners[where] >= 0)):
                other = series.slices[owners[where][tuple(taken[0])]]
                raise _duplicate(series, channel, other, file_slice, steps[np.unique(taken[:, 0])])
            owners[where] = n
        if len(absent := np.flatnonzero(((owners < 0) & series.present).any(1))):
            incomplete[series.channels[channel].name] = absent
    for name, absent in list(incomplete.items())[:5]:
        warn(
            f"no file holds '{name}' at {len(absent)} of {len(series)} steps, the first being "
            f"{series.when(absent[0])}. It counts as missing there."
        )


def _duplicate(
    series: FileSeries, channel: int, one: FileSlice, other: FileSlice, steps: np.ndarray
) -> GridshardError:
    when = f" at {series.when(steps[0])}"
    when += f" and {len(steps) - 1} more steps" if len(steps) > 1 else ""
    other_fix = ""
    fix: dict[str, object] | None = {"duplicates": "first"}
    if one.steps is None:
        when, other_fix = "", " If each file is a step, give them a time coordinate."
    elif series.calendar is None:
        fix, other_fix = (
            {"contiguous": True},
            " If each file continues the one before, set `contiguous: true`.",
        )
    elif "time" not in one.stored.roles:
        fix = None  # dropping these would lose most of the data
        other_fix = (
            " If they are forecasts, name their start and lead, as in `axes: {time: time, lead: step}`."
        )
    return Duplicates(
        f"{one.stored.file.path} and {other.stored.file.path} both hold "
        f"'{series.channels[channel].name}'{when}. "
        f"Set `duplicates: first` or `last`, or narrow `files`.{other_fix}",
        fix,
    )
