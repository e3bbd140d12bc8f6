"""`gridshard verify`. It deletes nothing: what is damaged is set aside, and the next run makes it again."""

import functools
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from gridshard.commands.places import find_datasets
from gridshard.errors import GridshardError
from gridshard.layouts.manifest import (
    DAMAGED,
    MANIFEST,
    SET_ASIDE_MANIFEST,
    NewerFormat,
    read_manifest,
    set_aside,
    set_aside_if_broken,
)
from gridshard.layouts.verify import Measure, find_faults
from gridshard.pipeline.claim import locked
from gridshard.records.entries import file_entries, measure_file
from gridshard.report.text import dataset_size


def verify(path: Path | None) -> int:
    paths, folders = find_datasets(path)
    measure = functools.cache(measure_file)  # datasets share the store's blocks
    with ExitStack() as stack:
        if paths and os.access(paths.work, os.W_OK):
            stack.enter_context(locked(paths))
        sound = [_verify(folder, measure) for folder in folders]
        # A block of the store that was set aside may belong to other datasets too.
        for other in paths.output.glob("datasets/*") if paths and not all(sound) else ():
            with suppress(GridshardError, OSError):
                set_aside_if_broken(other)
    return int(not all(sound))


def _verify(folder: Path, measure: Measure) -> bool:
    name = MANIFEST if (folder / MANIFEST).exists() else SET_ASIDE_MANIFEST
    try:
        manifest = read_manifest(folder, name)
        faults = find_faults(folder, manifest, name, measure)
    except NewerFormat:
        raise
    except (ValueError, LookupError, TypeError):
        faults = {name: "is damaged, or has been edited"}
    if not faults:
        if name != MANIFEST:  # what was damaged has been restored
            (folder / name).rename(folder / MANIFEST)
        files = len(list(file_entries(manifest)))
        samples = sum(split.samples for split in manifest.splits.values())
        print(f"{folder}: sound. {files:,} files, {dataset_size(manifest)}, {samples:,} samples.")
        return True
    print(f"{folder}: DAMAGED.")
    for file, why in faults.items():
        print(f"  {os.path.normpath(folder / file)} {why}")
    print(_set_aside(folder, list(faults)))
    return False


def _set_aside(folder: Path, files: list[str]) -> str:
    try:
        for file in MANIFEST, *files:  # the manifest first, so that it never describes what is not there
            # An edited manifest must not move files that are not the dataset's.
            path = Path(os.path.normpath(folder.resolve() / file))
            in_store = path.parent.name == "store" and path.suffix == ".npy"
            ours = in_store or path.is_relative_to(folder.resolve())
            if ours and path.exists() and not file.endswith(DAMAGED):
                set_aside(path)
    except OSError as error:
        return f"  It cannot be marked for rebuilding ({error.strerror}). Do not train on it."
    return (
        f"  That and the manifest now end in {DAMAGED}, and the next run rebuilds just what is missing.\n"
        "  Or restore it from a copy, and verify again."
    )
