"""`gridshard pack`: a copy of a dataset that needs nothing beside it."""

import os
import shutil
from pathlib import Path
from typing import Any

from gridshard.errors import GridshardError
from gridshard.files import json_bytes, replacing, write_checked_json
from gridshard.layouts.manifest import MANIFEST, manifest_from, read_manifest, read_manifest_json
from gridshard.loading.metadata import statistics_beside
from gridshard.records.entries import FileEntry, check_size, damaged, file_entries, measure_file, write_file
from gridshard.threads import ordered_map
from gridshard.units import size_text

_COPIES_AT_ONCE = 4


def pack(dataset: Path, folder: Path) -> int:
    dataset = dataset.parent if dataset.name == MANIFEST else dataset
    read_manifest(dataset)  # refuses what is no dataset, with the reason
    stored = read_manifest_json(dataset)  # it stays in its release's format, like the files that it lists
    manifest = manifest_from(stored)
    entries = file_entries(manifest)
    for entry in entries:
        check_size(dataset / entry.file, entry)
    size = sum(entry.bytes for entry in entries)
    _check_room(folder, size)
    with replacing(folder.resolve()) as partial:
        for _ in ordered_map(lambda entry: _copy(dataset, entry, partial), entries, _COPIES_AT_ONCE):
            pass
        packed = _with_paths_inside(stored)
        for source in sorted(manifest.preparation.sources.keys() - manifest.packed_statistics.keys()):
            if measured := statistics_beside(dataset.resolve(), manifest, source):
                entry = write_file(partial, f"sources/{source}/statistics.json", json_bytes(measured))
                packed.setdefault("packed_statistics", {})[source] = entry.model_dump()
        write_checked_json(partial / MANIFEST, packed)
    print(f"{folder} has all of {manifest.name}: {size_text(size)}. Open it as you would {dataset}.")
    return 0


def _check_room(folder: Path, size: int) -> None:
    """The copy is made beside the folder, and then takes its place. That fails if the folder has a file."""
    real = folder.resolve()
    if os.path.lexists(folder) and (not real.is_dir() or any(real.iterdir())):
        raise GridshardError(f"{folder} exists, and nothing is overwritten. Name a new or an empty folder.")
    if real == Path.cwd() or real.is_mount():
        raise GridshardError(f"{folder} is in use, and cannot be replaced. Name a new folder inside it.")
    if size > (free := shutil.disk_usage(next(filter(Path.exists, real.parents))).free):
        raise GridshardError(
            f"the copy takes {size_text(size)}, and {folder} has room for {size_text(free)}."
        )


def _copy(dataset: Path, entry: FileEntry, folder: Path) -> None:
    """The copy itself is checked, so neither damage nor a rebuild meanwhile can get into it."""
    (path := folder / _inside(entry.file)).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(dataset / entry.file, path)
    if measure_file(path) != (entry.bytes, entry.crc32):
        raise damaged(dataset / entry.file, "it fails its checksum")


def _inside(name: str) -> str:
    """`../../sources/era5/store/...` becomes `sources/era5/store/...`."""
    return "/".join(part for part in name.split("/") if part not in ("", os.pardir))


def _with_paths_inside(part: Any) -> Any:
    if isinstance(part, list):
        return list(map(_with_paths_inside, part))
    if not isinstance(part, dict):
        return part
    moved = {"file": _inside(part["file"])} if part.keys() >= FileEntry.model_fields.keys() else {}
    return {key: _with_paths_inside(value) for key, value in part.items()} | moved
