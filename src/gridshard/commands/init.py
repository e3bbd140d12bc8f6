"""`gridshard init`: a short config that runs as it is."""

import math
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import yaml

from gridshard.errors import GridshardError, listing, warn
from gridshard.files import write_bytes
from gridshard.sampling.splits import split_source
from gridshard.sources.files.series import FileSeries
from gridshard.survey.globs import as_globs
from gridshard.survey.ranges import ChannelRanges, markers_text
from gridshard.survey.sources import Survey, survey

_LARGE_FRAME = 32_000_000


def init(files: Sequence[str], output: str, force: bool, storage_options: Sequence[str] = ()) -> int:
    path = Path(output)
    if output != "-" and not force and path.exists() and path.stat().st_size:
        raise GridshardError(f"{path} exists. Choose another name with -o, or replace it with --force.")
    sources = survey(files, storage_options)
    if problems := [problem for found in sources for problem in found.problems]:
        raise GridshardError("\n  ".join(problems))
    text = "\n".join(_lines(_named(sources))) + "\n"
    print(text, end="", flush=True)
    for note in (note for found in sources for note in found.notes):
        warn(note)
    if output != "-":
        write_bytes(path, text.encode())
        print(f"Wrote {path}. Build it with: gridshard run {shlex.quote(output)}", file=sys.stderr)
    return 0


def _yaml(value: object) -> str:
    """On one line, and quoted where YAML needs that."""
    return yaml.safe_dump(
        [value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf
    )[1:-2]


def _files(files: list[str], keeps_order: bool) -> str:
    patterns = as_globs(files, keeps_order)
    return _yaml(patterns[0] if len(patterns) == 1 else patterns)


def _mapping(items: Mapping[str, str]) -> str:
    return f"{{{', '.join(f'{_yaml(name)}: {text}' for name, text in items.items())}}}"


def _named(sources: list[Survey]) -> dict[str, Survey]:
    named: dict[str, Survey] = {}
    for found in sources:
        name = "static" if found.keys.get("constant") and named else "input"
        named[name if name not in named else f"{name}{len(named) + 1}"] = found
    return named


def _lines(sources: dict[str, Survey]) -> Iterator[str]:
    yield from ["# Written by `gridshard init`. `gridshard schema --markdown` lists every key.", "sources:"]
    for name, found in sources.items():
        assert found.series is not None and found.values is not None
        yield from [f"  {name}:", *(f"    {line}" for line in _source(found, found.series, found.values))]
    yield ""

    series = sources["input"].series
    assert series is not None
    splits: dict[str, float] = {"train": 0.8, "eval": 0.2} if len(series) >= 10 else {"train": 1.0}
    if len(splits) > 1:
        yield "# In time order." + (
            " Or by date: {train: {to: 2015}, eval: {from: 2016}}" if series.calendar else ""
        )
        yield from ["splits: {train: 0.8, eval: 0.2}", ""]

    divided = split_source("input", series, splits)
    yield from [
        "datasets:",
        "  samples:",
        "    kind: windows  # or pairs, superres, columns, ensemble",
        "    fields:",
    ]
    own = "source: input, " * (len(sources) > 1)
    yield f"      x: {{{own}offsets: [0]}}  # in steps, or durations such as -6h"
    if all(divided.longest_run(split) > 1 for split in splits):
        yield f"      y: {{{own}offsets: [1]}}  # one step later"
    yield from (f"      {name}: {{source: {name}}}" for name in sources if name != "input")
    patch = f"patch: [{min(128, series.grid.shape[0])}, {min(128, series.grid.shape[1])}]"
    if series.frame_bytes > _LARGE_FRAME and not series.grid.points:
        yield from [f"    {patch}  # without it, whole frames", "    per_step: 4"]
    elif not series.grid.points:
        yield f"    # {patch}  # without it, whole frames"
    yield "    normalize: {method: zscore}  # fitted on train; or log1p, minmax, log_positive, none"


def _source(found: Survey, series: FileSeries, values: ChannelRanges) -> Iterator[str]:
    keys = found.keys
    yield f"files: {_files(keys['files'], keeps_order=series.calendar is None or 'duplicates' in keys)}"
    if options := keys.get("storage_options"):
        yield f"storage_options: {_yaml(options)}"
    by_variable: dict[str, list[int]] = {}
    for n, channel in enumerate(series.channels):
        by_variable.setdefault(channel.variable, []).append(n)
    if "array" in keys:
        yield f"array: {_yaml(keys['array'])}"
        yield (
            f"axes: {_yaml(keys['axes'])}  # a guess from the shape {series.slices[0].stored.shape}: check it"
        )
        yield f"variables: {_yaml(list(by_variable))}  # a name for each channel"
        yield "# start: from_name  # with `step: 6h`, dates the steps"
        is_globe = series.grid.periodic
        yield f"# periodic: {'false  # unless' if is_globe else 'true  # if'} the grid is global"
        kept = list(by_variable)
    else:
        empty = [name for name, own in by_variable.items() if (values.missing[own] == 1).any()]
        kept = [name for name in by_variable if name not in empty] or list(by_variable)
        yield f"variables: {_yaml(kept)}" + (
            f"  # left out, for a channel with no values: {_yaml(empty)}" if empty else ""
        )
        if levels := dict.fromkeys(channel.level for channel in series.channels if channel.level is not None):
            yield f"# levels: [{listing(list(levels)[:3])}]  # default: all"
    if isinstance(keys.get("axes"), dict):
        yield f"axes: {_yaml(keys['axes'])}"
    if "table" in keys:
        yield f"table: {_yaml(keys['table'])}  # a guess from the first row: check it"
    if series.grid.points and series.grid.latitude is None and series.grid.labels is None:
        yield "# grid: mesh.nc  # the file that places these points"
    elif series.grid.points and series.grid.latitude is not None:
        yield "# transforms: [regrid: {resolution: 1, method: nearest}]  # from points to rows and columns"
    if "constant" in keys:
        yield "constant: true  # its one date holds at every step"
    if "duplicates" in keys:
        yield "duplicates: first  # some values are given twice; or last"
    if "contiguous" in keys:
        yield "contiguous: true  # the files have no dates, and are taken to follow on"
    yield from _about_values({name: by_variable[name] for name in kept}, series, values)


def _about_values(
    by_variable: Mapping[str, list[int]], series: FileSeries, values: ChannelRanges
) -> Iterator[str]:
    if markers := {name: markers_text(own) for name, own in values.markers.items() if name in by_variable}:
        yield f"fill_values: {_mapping(markers)}  # far from all other values; [] if they are real"
    if holed := {
        name: "fill" for name, own in by_variable.items() if name in markers or values.missing[own].any()
    }:
        yield f"missing: {_yaml(holed)}  # write 0 and add a mask; or skip such samples"
    else:
        yield "# missing: error  # or skip, fill"
    quantities = {name: series.channels[own[-1]].quantity for name, own in by_variable.items()}
    if unknown := {
        name: {"amount": "1h"}
        for name, quantity in quantities.items()
        if quantity.kind == "amount" and not quantity.period
    }:
        yield f"# treat_as: {_yaml(unknown)}  # a sum needs the period, which the files do not state"
    if running := [name for name, quantity in quantities.items() if quantity.is_running]:
        yield f"# transforms: [deaccumulate: {{variables: {_yaml(running)}}}]  # for each step's own amount"
