"""The samples that `gridshard.open` serves: the stored ones, wrapped as its arguments ask."""

from collections.abc import Mapping

from gridshard.config.datasets import Patched
from gridshard.errors import GridshardError, unknown, whole_number
from gridshard.layouts import layout_named
from gridshard.layouts.memmap.redrawn import Redrawn
from gridshard.layouts.memmap.samples import MemmapSamples
from gridshard.layouts.samples import Samples
from gridshard.loading.columns import Columns
from gridshard.loading.metadata import DatasetMetadata
from gridshard.loading.with_calendar import WithCalendar
from gridshard.predictions.batch_calendar import MODEL_CALENDARS
from gridshard.sampling.patches import Placement, find_corners


def open_samples(
    metadata: DatasetMetadata, records: bool, offsets: Mapping[str, int], redraw: bool
) -> Samples:
    manifest = metadata.manifest
    counts = {name: _count_of_offsets(metadata, name, count) for name, count in offsets.items()}
    samples = layout_named(manifest.format).open(metadata.folder, manifest, metadata.split, counts)
    if redraw:
        samples = _redrawn(samples, metadata)
    if manifest.kind == "columns" and not records:
        samples = Columns(samples)
    return WithCalendar(samples, metadata.calendar) if metadata.calendar in MODEL_CALENDARS else samples


def _count_of_offsets(metadata: DatasetMetadata, name: str, count: int) -> int:
    if metadata.manifest.kind != "windows":
        raise GridshardError(
            f"`offsets` is for `windows` datasets, and this one has `kind: {metadata.manifest.kind}`. Leave "
            "out `offsets`."
        )
    if name not in (fields := [field.name for field in metadata.recipe.fields]):
        raise unknown("field in `offsets`,", str(name), fields)
    if whole_number(f"offsets['{name}']", count, 1) > (stored := metadata.features[name].shape[0] or 0):
        raise GridshardError(
            f"`offsets` asks for {count} offsets of '{name}', and the dataset has {stored}. Ask for fewer, "
            "or give the field more `offsets` in the config and build it again."
        )
    return int(count)


def _redrawn(samples: Samples, metadata: DatasetMetadata) -> Samples:
    if not isinstance(samples, MemmapSamples):
        raise GridshardError(
            "`redraw` cuts new patches from whole frames. Build the dataset with `format: memmap`."
        )
    recipe, config = metadata.recipe, metadata.dataset_config
    if not isinstance(config, Patched):
        raise GridshardError(
            f"`redraw` draws new patches, and a dataset with `kind: {recipe.kind}` has no patches. Leave out "
            "`redraw`."
        )
    obstacles = {
        "`stride`, whose tiles are fixed": config.stride,
        "`keep`, which a new patch might fail": recipe.keep,
        "`importance`, whose weights are those of the stored patches": recipe.importance,
        "`missing: skip`, which a new patch might fail": any(
            field.channels_where("skip") for field in recipe.fields
        ),
    }
    for text in (text for text, is_set in obstacles.items() if is_set):
        raise GridshardError(
            f"`redraw` cannot be used on a dataset with {text}. Leave out `redraw`, or build the dataset "
            "without that key."
        )
    corners = find_corners(metadata.source_grid(recipe.fields[0].source), Placement.of(config, recipe))
    return Redrawn(samples, corners, recipe.max_lag)
