"""A dataset's files as its manifest lists them: by name, size and CRC-32."""

import io
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from isal import isal_zlib
from pydantic import BaseModel, ConfigDict

from gridshard.errors import GridshardError
from gridshard.files import replacing, write_bytes
from gridshard.remote.path import Location

# NumPy parses a header with `ast`, which some releases of Python 3.11 cannot do on two threads at once.
_HEADER_LOCK = threading.Lock()
os.register_at_fork(
    before=_HEADER_LOCK.acquire, after_in_parent=_HEADER_LOCK.release, after_in_child=_HEADER_LOCK.release
)


class ManifestModel(BaseModel):
    """A part of a manifest. Keys that a later release has added are ignored."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class FileEntry(ManifestModel):
    file: str  # relative to the dataset's folder
    bytes: int
    crc32: int


def file_entries(part: object) -> list[FileEntry]:
    """Every file that a manifest, or a part of one, lists. A file that is listed twice comes once."""
    return list({entry.file: entry for entry in _entries_within(part)}.values())


def _entries_within(part: object) -> Iterator[FileEntry]:
    if isinstance(part, FileEntry):
        yield part
    if isinstance(part, ManifestModel):
        part = vars(part)
    for item in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _entries_within(item)


def write_file(folder: Path, name: str, content: bytes) -> FileEntry:
    write_bytes(folder / name, content)
    return FileEntry(file=name, bytes=len(content), crc32=isal_zlib.crc32(content))


def write_array(folder: Path, name: str, array: np.ndarray) -> FileEntry:
    """It makes no copy of the array, since a plan can take gigabytes."""
    header, array = io.BytesIO(), np.ascontiguousarray(array)
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
    parts = header.getvalue(), array.reshape(-1).view(np.uint8).data
    with replacing(folder / name) as partial, partial.open("wb") as file:
        file.writelines(parts)
    checksum = isal_zlib.crc32(parts[1], isal_zlib.crc32(parts[0]))
    return FileEntry(file=name, bytes=sum(map(len, parts)), crc32=checksum)


def array_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def load_bytes(folder: Location, entry: FileEntry) -> bytes:
    path = folder / entry.file
    try:
        content = path.read_bytes()
    except OSError as error:
        raise damaged(path, error) from None
    if (len(content), isal_zlib.crc32(content)) != (entry.bytes, entry.crc32):
        raise damaged(path, "it fails its checksum")
    return content


def load_array(folder: Location, entry: FileEntry) -> np.ndarray:
    content = io.BytesIO(load_bytes(folder, entry))
    with _HEADER_LOCK:
        return np.load(content, allow_pickle=False)


def measure_file(path: Path) -> tuple[int, int]:
    """The size and the CRC-32 of a file."""
    size = checksum = 0
    with path.open("rb", buffering=0) as file:
        while data := file.read(2**20):
            size, checksum = size + len(data), isal_zlib.crc32(data, checksum)
    return size, checksum


def check_size(path: Location, entry: FileEntry) -> tuple[int, int]:
    """Check a file's size. Return its inode and mtime, by which a reader can tell if it changes later."""
    try:
        if isinstance(path, Path):
            size, identity = (status := path.stat()).st_size, (status.st_ino, status.st_mtime_ns)
        else:
            size, identity = path.info().size, (0, 0)
    except OSError as error:
        raise damaged(path, error) from None
    if size != entry.bytes:
        raise damaged(path, f"it has {size:,} bytes, and should have {entry.bytes:,}")
    return identity


def damaged(path: Location, why: str | OSError) -> GridshardError:
    if isinstance(why, FileNotFoundError):
        return GridshardError(f"{path.resolve()} is missing. Restore it, or run the workflow again.")
    if isinstance(why, OSError):
        return GridshardError(f"{path.resolve()} cannot be read ({why.strerror}). Check it and its disk.")
    return GridshardError(
        f"{path.resolve()} is damaged, or was rebuilt since the dataset was opened: {why}. "
        "Run `gridshard verify`, and then the workflow."
    )
