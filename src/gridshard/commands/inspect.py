"""`gridshard inspect`: what gridshard sees in some files."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from gridshard.errors import listing
from gridshard.quantities.levels import level_measure
from gridshard.quantities.periods import MONTH, YEAR, common_length
from gridshard.quantities.units import same_dimension
from gridshard.sources.files.header import StoredVariable
from gridshard.sources.files.series import FileSeries
from gridshard.sources.formats import FORMATS
from gridshard.sources.series import Channel
from gridshard.survey.ranges import ChannelRanges, missing_values_note
from gridshard.survey.sources import Survey, survey
from gridshard.units import duration_text, size_text


def inspect(files: Sequence[str], storage_options: Sequence[str] = ()) -> int:
    sources = survey(files, storage_options)
    for n, found in enumerate(sources, 1):
        heading = [f"Source    {n} of {len(sources)}: {listing(found.keys['files'], 3)}"] * (len(sources) > 1)
        for line in [""] * (n > 1) + heading + list(_lines(found)):
            print(
                "".join(char if char.isprintable() else "?" for char in line)
            )  # a file's text may hold escapes
    problems = [problem for found in sources for problem in found.problems]
    for problem in problems:
        print(f"Error: {problem}", file=sys.stderr)
    return int(bool(problems))


def _lines(found: Survey) -> Iterator[str]:
    if not found.headers:
        return
    stored = (header.variables[0].stored for header in found.headers if header.variables)
    formats = Counter(FORMATS[variable.format].title for variable in stored)
    size = sum(header.file.size for header in found.headers)  # unknown for a store on a server
    yield ", ".join([f"Files     {len(found.headers):,}", *[size_text(size)] * bool(size), *formats])
    notes = list(found.notes)
    if isinstance(axes := found.keys.get("axes"), dict):
        notes.append(f"read with `axes: {{{', '.join(map(': '.join, axes.items()))}}}`, which `init` writes.")
    if any(
        variable.time and variable.time.valid for header in found.headers for variable in header.variables
    ):
        notes.append(
            "its time axis is longer. Only the steps from `valid_time_start` to "
            "`valid_time_stop`, or to `valid_time_stop_era5t`, are read."
        )
    if found.series is None or found.values is None:
        yield from _each_file(found)
    else:
        notes += missing_values_note(found.series, found.values)
        yield from _axes(found.series)
        yield from _variables(found.series, found.values)
    if notes:
        yield from ["", "Worth a look:", *(f"  - {note}" for note in notes)]


def _each_file(found: Survey) -> Iterator[str]:
    """Lists the files one by one, when they cannot be merged into a series."""
    for header in found.headers[:20]:
        yield f"  {header.file.path}"
        for variable in header.variables[:20]:
            steps = f", {len(variable.time.values)} steps" if variable.time else ""
            yield f"    {variable.name} [{variable.units}]: {variable.grid}{steps}"


def _axes(series: FileSeries) -> Iterator[str]:
    grid = series.grid
    form = "regular" if grid.is_regular else "curvilinear"
    if grid.moving or grid.latitude is None:
        form = "moving" if grid.moving else "no coordinates"
    form = "projected" if grid.projection or grid.degrees_from_mapping else form
    form += f", {'wraps' if grid.periodic else 'does not wrap'} in x"
    if grid.points:
        form = "no areas" if grid.areas is None else "with areas"
        form = "no coordinates: name the mesh's file with `grid`" if grid.latitude is None else form
    yield f"Grid      {grid}; {form}"

    when = series.when
    steps = f"{len(series):,} step{'s' * (len(series) > 1)}"
    if series.calendar is None:
        yield "Time      " + (
            "none: a constant" if series.constant else f"{steps}, undated: {series.why_undated}"
        )
    else:
        usual = common_length(np.diff(series.times)[series.follows[1:]])
        uneven = "month" if usual == MONTH else "year" if usual == YEAR else None
        every = f", every {uneven or duration_text(series.step)}" if series.step else ""
        yield f"Time      {steps}, {when(0)} to {when(-1)}{every}, {series.calendar} calendar"
    gaps = np.flatnonzero(~series.follows)[1:].tolist()
    yield f"Gaps      {len(gaps) or 'none'}" + (
        ": " + listing((f"{when(n - 1)} to {when(n)}" for n in gaps), 3) if gaps else ""
    )
    if series.present.shape[1] > 1:
        yield f"Members   {' or '.join(map(str, np.unique(series.present.sum(1))))}"
    yield f"Channels  {len(series.channels)}; {size_text(len(series) * series.step_bytes)} as float32"


def _variables(series: FileSeries, values: ChannelRanges) -> Iterator[str]:
    read = "" if values.steps == len(series) else f" (ranges are of {values.steps} steps)"
    yield from ["", f"Variables{read}:"]
    stored = {
        int(channel): file_slice.stored
        for file_slice in reversed(series.slices)
        for channel in file_slice.channels.ravel()
    }
    for variable in dict.fromkeys(channel.variable for channel in series.channels):
        own = [n for n, channel in enumerate(series.channels) if channel.variable == variable]
        channels = [series.channels[n] for n in own]
        low, high, missing = values.low[own].min(), values.high[own].max(), values.missing[own].mean()
        extent = f"{low:.6g} to {high:.6g}" if missing < 1 else "no values"
        units = channels[0].units or "no units"
        yield f"  {variable} [{units}]: {extent}" + (f", {100 * missing:.3g}% missing" if missing else "")
        yield f"    taken for: {_taken_for(channels)}"
        if levels := dict.fromkeys(channel.level for channel in channels if channel.level is not None):
            yield f"    levels: {listing(levels, 40)} ({_kind_of_levels(channels[0])})"
        if leads := dict.fromkeys(
            channel.name.rpartition("_")[2] for channel in channels if channel.lead is not None
        ):
            yield f"    leads: {listing(leads, 40)}"
        yield f"    stored: {_layout(stored[own[0]])}"


def _kind_of_levels(channel: Channel) -> str:
    model, units = channel.model_level, level_measure(channel.level_units)
    if model and model.terms:
        fields = "the surface pressure" if model.form == "pressure" else " and ".join(model.fields)
        return f"{model.kind} levels, which `to_levels` places by {fields}"
    if model:
        return "model levels without a formula, so `to_levels` needs `along`"
    for example, kind in (
        ("Pa", "pressures"),
        ("m", "depths" if channel.level_positive == "down" else "heights"),
    ):
        if same_dimension(units, example):
            return f"{kind}, in {units}"
    return f"in {units}" if units else "without units"


def _taken_for(channels: Sequence[Channel]) -> str:
    component = channels[0].quantity.component
    text = listing(dict.fromkeys(str(channel.quantity) for channel in channels), 3)
    text += f"; its partner is {component.partner}" if component and component.partner else ""
    return text + "; its `flag_values` mark missing cells" * channels[0].flags_are_missing


def _layout(stored: StoredVariable) -> str:
    axes = ", ".join(f"{role} {size}" for role, size in zip(stored.roles, stored.shape, strict=True) if role)
    chunks = f"chunks of {' x '.join(map(str, stored.chunks))}" if stored.chunks else "not chunked"
    packed = ", packed" if (stored.packing.scale, stored.packing.offset) != (1, 0) else ""
    depth = stored.chunk_length("time")
    return f"({axes}), {chunks}{packed}" + (f"; {depth} steps are decoded together" if depth > 1 else "")
