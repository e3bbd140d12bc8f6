"""Checking every checksum and count of a dataset."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gridshard.layouts import layout_named
from gridshard.layouts.manifest import Manifest
from gridshard.records.entries import FileEntry, file_entries
from gridshard.threads import ordered_map, usable_cores

Measure = Callable[[Path], tuple[int, int]]  # gives a file's size and CRC-32


def find_faults(folder: Path, manifest: Manifest, manifest_name: str, measure: Measure) -> dict[str, str]:
    """What is wrong with each file that is not sound, by its name."""
    faults = faults_of(folder, file_entries(manifest), measure)
    if not faults and (miscount := next(_miscounts(folder, manifest), None)):
        faults[manifest_name] = miscount
    return faults


def faults_of(folder: Path, entries: Sequence[FileEntry], measure: Measure) -> dict[str, str]:
    found = ordered_map(functools.partial(_fault, folder, measure), entries, min(usable_cores(), 8), 8)
    return {entry.file: fault for entry, fault in zip(entries, found, strict=True) if fault}


def stray_shards(folder: Path, manifest: Manifest) -> list[str]:
    listed = {entry.file for entry in file_entries(manifest)}
    return sorted(path.name for path in folder.glob("*.?????-of-?????.tfrecords") if path.name not in listed)


def _fault(folder: Path, measure: Measure, entry: FileEntry) -> str | None:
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
        found = sum(count.found for count in counts)
        if found != split.samples or split.samples + sum(split.dropped.values()) != split.planned:
            yield f"miscounts '{name}', which has {found:,} samples"
        for count in counts:
            if count.listed != count.found:
                yield f"miscounts {count.file}, which has {count.found:,} records"
