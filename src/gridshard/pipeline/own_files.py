"""gridshard's own files in each folder of the output, and the checks that keep it off the user's.

Snakemake deletes a rule's outputs before the rule runs. So a target's folder is checked by its `catalog`,
and the report's files while the DAG is built.
"""

import re
from contextlib import suppress
from pathlib import Path

from gridshard.errors import GridshardError
from gridshard.files import is_partial, read_checked_json
from gridshard.layouts.manifest import MANIFEST, SET_ASIDE_MANIFEST, read_manifest
from gridshard.layouts.preparation import FILE_NAMES
from gridshard.ownership import DAMAGED, KEY, OwnFiles
from gridshard.pipeline.paths import OutputPaths
from gridshard.records.entries import file_entries
from gridshard.stats.stored import AUDIT, OVERVIEW

_DATASET_NAMES = re.compile(
    r"(manifest|normalization)\.json|[^/]+\.\d{5}-of-\d{5}\.tfrecords"
    r"|index/[^/]+\.(\d{5}-of-\d{5}|coverage|runs|plan|frames-\d+)\.npy|grids/[^/]+\.(latitude|longitude|time)\.npy"
    f"|{FILE_NAMES.pattern}"
)
# How these files begin. That tells them where there is no list, as in a folder of release 1.0.
_MANIFEST_START = r'\{\n "format_version": \d+,\n "name": ".*",\n "kind": '
_MOMENTS_START = r'\{\n "source": ".*",\n "split": "train",\n "steps": '
REPORT_START = f'<!doctype html>\n<html lang="en" data-build="{KEY}">'
_PROBE_START = r'\{\n "host": ".*",\n "device": ".*",\n "datasets": '
# Snakemake deletes the whole folder of the figures, whatever else is in it.
_FIGURE_NAMES = re.compile(r"[^/]+/[^/]+\.svg|\.snakemake_timestamp")


def own_in_dataset(folder: Path) -> OwnFiles:
    names: list[str] = []
    for name in MANIFEST, SET_ASIDE_MANIFEST:
        if starts_with(folder / name, _MANIFEST_START):
            try:
                names += [MANIFEST, *(each.file for each in file_entries(read_manifest(folder, name)))]
            except GridshardError:  # it is damaged, so only their names tell what it listed
                names += [] if OwnFiles(folder) else _named_as_a_datasets(folder)
    return OwnFiles(folder, filter(_DATASET_NAMES.fullmatch, names))


def own_in_statistics(paths: OutputPaths, source: str) -> OwnFiles:
    moments, names = paths.moments(source), []
    if starts_with(moments, _MOMENTS_START):
        has_time_mean = starts_with(moments, r'(?s).*\n "time_mean": true')
        names = [moments.name, *[paths.time_mean(source).name] * has_time_mean]
        names += [AUDIT, OVERVIEW] if "audit_file" in (read_checked_json(moments) or {}) else []
    return OwnFiles(moments.parent, names)


def own_in_output(paths: OutputPaths) -> OwnFiles:
    starts = {paths.report: REPORT_START, paths.probe: _PROBE_START}
    return OwnFiles(paths.output, (path.name for path, start in starts.items() if starts_with(path, start)))


def reserve_dataset(folder: Path) -> None:
    """Even a shard that would not be overwritten is refused, since a glob would read it with the others."""
    own = own_in_dataset(folder)
    own.check_free(_named_as_a_datasets(folder))
    own.add()  # the manifest may be all that lists them, and Snakemake is about to delete it


def reserve_statistics(paths: OutputPaths, source: str, time_mean: bool) -> None:
    own = own_in_statistics(paths, source)
    own.check_free([paths.moments(source).name, AUDIT, OVERVIEW, *[paths.time_mean(source).name] * time_mean])
    own.add()


def check_report_is_free(paths: OutputPaths) -> None:
    own_in_output(paths).check_free([paths.report.name])
    files = (path for path in paths.figures.rglob("*") if not path.is_dir() and not is_partial(path))
    names = (path.relative_to(paths.figures).as_posix() for path in files)
    OwnFiles(paths.figures).check_free(name for name in names if not _FIGURE_NAMES.fullmatch(name))


def _named_as_a_datasets(folder: Path) -> list[str]:
    paths = (
        path for pattern in ("*", "index/*", "grids/*", "preparation/*") for path in folder.glob(pattern)
    )
    names = (path.relative_to(folder).as_posix() for path in paths)
    return sorted(name for name in names if _DATASET_NAMES.fullmatch(name.removesuffix(DAMAGED)))


def starts_with(path: Path, pattern: str) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(re.match(pattern, file.read(1000).decode(errors="replace")))
    return False
