"""Reading a preprocessor's new files, with their own keys and transforms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import xarray

from gridshard.config.chains import check_chains
from gridshard.config.load import validate
from gridshard.config.quantities import Vectors
from gridshard.config.source import Axes, Source
from gridshard.config.values import Date
from gridshard.errors import GridshardError
from gridshard.grids.locating import is_placed
from gridshard.sampling.sources import SourceBuilder
from gridshard.sources.conventions.coordinates import forget_shared_grids
from gridshard.sources.files.columns import respelled
from gridshard.sources.files.header import Header
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.scan import scan_source
from gridshard.sources.files.series import FileSeries
from gridshard.sources.files.stations import at_stations
from gridshard.sources.formats import xarray_data
from gridshard.sources.series import Channel, Series
from gridshard.sources.stamp import FileStamp
from gridshard.transforms.conform import lacking_error

# New files inherit these keys from training's source. `units` and the like come from the files themselves,
# unless they are bare arrays, which have no attributes.
_READING_KEYS = ("axes", "table", "stamps", "duplicates", "constant", "contiguous")
_BARE_KEYS = (
    "array",
    "variables",
    "start",
    "step",
    "calendar",
    "extent",
    "periodic",
    "scale",
    "offset",
    "units",
)
_NEW = ""  # the new files, among the sources whose grids their transforms may name


@dataclass(frozen=True)
class AsRead:
    """New files after their own transforms."""

    series: Series
    settings: Source
    last_time: int  # of the files themselves
    may_skip_time: bool  # their amounts may cover less than a step, as in a six-hourly download of ERA5


def read_new_files(
    given: Any, name: str, trained: Source, stand_ins: Mapping[str, FileSeries], wanted: Sequence[Channel]
) -> AsRead:
    """`given` is what the user gave for the source `name`: files, an xarray Dataset, or a source's keys."""
    keys = (
        dict(given)
        if isinstance(given, Mapping) and not isinstance(given, xarray.Dataset)
        else {"files": given}
    )
    is_in_memory = isinstance(keys.get("files"), xarray.Dataset)
    if is_in_memory:
        keys["files"] = xarray_data.path_of(keys["files"])
    if "transforms" in keys:
        listed = keys["transforms"] if isinstance(keys["transforms"], list | tuple) else [keys["transforms"]]
        keys["transforms"] = [_with_target_grid(transform, name) for transform in listed]
    settings = validate(Source, _inherited(keys, trained) | keys)
    if is_in_memory:
        forget_shared_grids()
        headers = [xarray_data.scan(FileStamp(settings.files[0], 0, 0), settings)]
    else:
        headers = scan_source(settings)
    if not settings.array:
        headers = _with_training_names(headers, wanted)
        headers = respelled(headers, settings, [channel.variable for channel in wanted])
    defaults = _defaults(settings, trained, headers, stand_ins[name], wanted)
    defaults = {key: value for key, value in defaults.items() if key not in keys}
    kinds = _kinds_of_training(settings, headers, wanted) | settings.treat_as
    settings = settings.model_copy(update=defaults | {"treat_as": kinds})
    # `missing` stays as in training, since that decided whether the model takes a mask.
    sources = {other: Source(files=[other]) for other in stand_ins} | {
        _NEW: settings.model_copy(update={"missing": None})
    }
    check_chains(sources)
    files = merge_headers(headers, settings, wanted)
    if not any(step.regrid for step in settings.transforms):
        files = at_stations(files, stand_ins[name].grid)
    # One analysis may have its date as a scalar, and no time axis.
    files = replace(files, constant=files.constant and (stand_ins[name].constant or not files.calendar))
    series = SourceBuilder(sources, {"train": 1.0}, {**stand_ins, _NEW: files}).build(_NEW).series
    may_skip_time = any(variable.may_skip_time for header in headers for variable in header.variables)
    return AsRead(series, settings, int(files.times[-1]), may_skip_time)


def _with_target_grid(transform: Any, name: str) -> Any:
    """A `regrid` that names no grid goes to that of training's files."""
    transform = {transform: None} if transform == "regrid" else transform
    if not isinstance(transform, Mapping) or list(transform) != ["regrid"]:
        return transform
    keys = transform["regrid"] or {}
    if isinstance(keys, Mapping) and not keys.keys() & {"to", "factor", "resolution", "weights"}:
        return {"regrid": {**keys, "to": name}}
    return transform


def _inherited(keys: Mapping[str, Any], trained: Source) -> dict[str, Any]:
    is_bare = keys.get("array", trained.array) is not None
    if is_bare != (trained.array is not None):
        return {}
    if is_bare and isinstance(trained.start, Date) and "start" not in keys:
        raise GridshardError(
            f"a bare array has no dates of its own, and `start: {trained.start}` was for the training files. "
            "Give the new files their own `start`: a date, or `from_name`."
        )
    return {key: getattr(trained, key) for key in _READING_KEYS + _BARE_KEYS * is_bare}


def _defaults(
    settings: Source,
    trained: Source,
    headers: Sequence[Header],
    stand_in: FileSeries,
    wanted: Sequence[Channel],
) -> dict[str, Any]:
    """The keys that depend on what the files hold. Levels and placed cells are chosen later, by `conform`."""
    variables = [variable for header in headers for variable in header.variables]
    found = {
        name
        for variable in variables
        for name in (variable.name, variable.path, variable.shared_name, *(variable.names or ()))
    }
    defaults: dict[str, Any] = {}
    if not is_placed(stand_in.grid) and any(
        variable.grid.shape != stand_in.grid.shape for variable in variables
    ):
        defaults["crop"] = trained.crop
    if isinstance(settings.axes, Axes):
        named = frozenset().union(*(header.axis_names for header in headers))
        defaults["axes"] = Axes(**{role: dim for role, dim in settings.axes if dim in named})
    names = list(dict.fromkeys(channel.variable for channel in wanted))
    if not (settings.transforms or settings.variables):
        found |= {name for header in headers for name in header.unusable}
        # GRIB's fields get their full names only once they are told apart.
        lacking = [channel for channel in wanted if channel.variable not in found]
        if lacking and not any(variable.traits for variable in variables):
            raise lacking_error(lacking, dict.fromkeys(variable.name for variable in variables))
        defaults["variables"] = names
    read = set(settings.variables or found) & set(names)
    defaults["fill_values"] = {name: fills for name, fills in trained.fill_values.items() if name in read}
    pairs = (
        [pair for pair in own if read.issuperset(pair)]
        for own in (trained.vectors.grid, trained.vectors.earth)
    )
    return defaults | {"vectors": Vectors(**dict(zip(("grid", "earth"), pairs, strict=True)))}


def _kinds_of_training(
    settings: Source, headers: Sequence[Header], wanted: Sequence[Channel]
) -> dict[str, Any]:
    """Training's directions and classes by the files' names, so that a `regrid` takes them for that too."""
    kinds: dict[str, Any] = {
        channel.variable: channel.quantity.kind for channel in wanted if not channel.quantity.averages_plainly
    }
    for renamed in reversed([transform.rename for transform in settings.transforms if transform.rename]):
        others = {name: kind for name, kind in kinds.items() if name not in renamed.values()}
        kinds = others | {theirs: kinds[ours] for theirs, ours in renamed.items() if ours in kinds}
    found = settings.variables or [variable.name for header in headers for variable in header.variables]
    return {name: kind for name, kind in kinds.items() if name in found}


def _with_training_names(headers: Sequence[Header], wanted: Sequence[Channel]) -> list[Header]:
    """Training named a variable by its path if its files had another of that name, which these may lack."""
    names = {channel.variable for channel in wanted}
    return [
        replace(
            header,
            variables=tuple(
                replace(variable, name=variable.path) if variable.path in names else variable
                for variable in header.variables
            ),
        )
        for header in headers
    ]
