"""`gridshard verify`. It deletes nothing: what is damaged is set aside, and the next run makes it again."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from gridshard.commands.places import find_datasets
from gridshard.errors import GridshardError
from gridshard.layouts import layout_named
from gridshard.layouts.manifest import (
    DAMAGED,
    MANIFEST,
    SET_ASIDE_MANIFEST,
    Manifest,
    NewerFormat,
    read_manifest,
    set_aside,
    set_aside_if_broken,
)
from gridshard.pipeline.claim import locked
from gridshard.records.entries import FileEntry, file_entries, measure_file
from gridshard.report.text import dataset_size
from gridshard.threads import ordered_map, usable_cores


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


def _verify(folder: Path, measure: Callable[[Path], tuple[int, int]]) -> bool:
    name = MANIFEST if (folder / MANIFEST).exists() else SET_ASIDE_MANIFEST
    try:
        manifest = read_manifest(folder, name)
        entries = list(file_entries(manifest))
        found = ordered_map(functools.partial(_fault, folder, measure), entries, min(usable_cores(), 8), 8)
        faults = {each.file: fault for each, fault in zip(entries, found, strict=True) if fault}
        if not faults and (miscount := next(_miscounts(folder, manifest), None)):
            faults[name] = miscount
        listed = {each.file for each in entries}
        strays = [path.name for path in folder.glob("*.?????-of-?????.tfrecords") if path.name not in listed]
        faults |= dict.fromkeys(strays, "is not in the manifest, and a glob would read it")
    except NewerFormat:
        raise
    except (ValueError, LookupError, TypeError):
        faults = {name: "is damaged, or has been edited"}
    if not faults:
        if name != MANIFEST:  # what was damaged has been restored
            (folder / name).rename(folder / MANIFEST)
        samples = sum(split.samples for split in manifest.splits.values())
        print(f"{folder}: sound. {len(entries):,} files, {dataset_size(manifest)}, {samples:,} samples.")
        return True
    print(f"{folder}: DAMAGED.")
    for file, why in faults.items():
        print(f"  {os.path.normpath(folder / file)} {why}")
    print(_set_aside(folder, list(faults)))
    return False


def _fault(folder: Path, measure: Callable[[Path], tuple[int, int]], entry: FileEntry) -> str | None:
    try:
        size, checksum = measure((folder / entry.file).resolve())
    except FileNotFoundError:
        return "is missing"
    except PermissionError as error:
        raise OSError(error.errno, error.strerror, str(folder / entry.file)) from None
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    if size != entry.bytes:
        return f"has {size:,} bytes, and should have {entry.bytes:,}"
    return None if checksum == entry.crc32 else "fails its checksum"


def _miscounts(folder: Path, manifest: Manifest) -> Iterator[str]:
    for name, split in manifest.splits.items():
        counts = list(layout_named(manifest.format).counts(folder, split))
        found = sum(each.found for each in counts)
        if found != split.samples or split.samples + sum(split.dropped.values()) != split.planned:
            yield f"miscounts '{name}', which has {found:,} samples"
        for each in counts:
            if each.listed != each.found:
                yield f"miscounts {each.file}, which has {each.found:,} records"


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
