"""A preprocessor's file: a ZIP archive of its description and the files that this lists.

The archive's comment is the CRC-32 of all the bytes before it. docs/reference/format.md has the details.
"""

import json
import zipfile
from pathlib import Path

from isal import isal_zlib

import gridshard
from gridshard.errors import GridshardError, is_disk_full
from gridshard.files import json_bytes, replacing
from gridshard.layouts.manifest import NewerFormat
from gridshard.layouts.migration import migrated_preprocessor
from gridshard.layouts.preparation import FILE_NAMES, STATISTICS
from gridshard.predictions.consistency import check_consistency
from gridshard.predictions.metadata import Description, Metadata
from gridshard.records.entries import FileEntry, damaged, file_entries, load_bytes, measure_file

FORMAT_VERSION = 2
_DESCRIPTION = "preprocessor.json"
_CHECKSUM_BYTES = 8  # hexadecimal digits


def write_preprocessor(path: Path, metadata: Metadata) -> None:
    if path.is_dir():
        raise GridshardError(f"{path} is a folder. Name a file, such as {path / 'model.gridshard'}.")
    found = {name: metadata.source_statistics(name) for name in metadata.preparation.sources}
    statistics = json_bytes({name: measured for name, measured in found.items() if measured})
    entry = FileEntry(file=STATISTICS, bytes=len(statistics), crc32=isal_zlib.crc32(statistics))
    preparation = metadata.preparation.model_copy(update={"statistics": entry})
    description = metadata.description.model_copy(update={"preparation": preparation})
    versions = {"format_version": FORMAT_VERSION, "gridshard": gridshard.__version__}
    try:
        with replacing(path) as partial:
            with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
                archive.writestr(_DESCRIPTION, json_bytes(versions | description.model_dump(mode="json")))
                archive.writestr(STATISTICS, statistics)
                for listed in _listed(description) - {entry}:
                    if isinstance(metadata.folder, Path):  # a climatology may not fit in memory
                        _check(metadata.folder / listed.file, listed)
                        archive.write(metadata.folder / listed.file, listed.file)
                    else:
                        archive.writestr(listed.file, load_bytes(metadata.folder, listed))
                archive.comment = bytes(_CHECKSUM_BYTES)
            checksum = _checksum(partial)
            with partial.open("r+b") as file:
                file.seek(-_CHECKSUM_BYTES, 2)
                file.write(checksum)
    except OSError as error:
        fix = "Free some room, or name another disk" if is_disk_full(error) else "Name another path"
        raise GridshardError(f"{path} cannot be written ({error.strerror}). {fix}.") from None


def read_preprocessor(path: Path, folder: Path) -> Metadata:
    """Unpack the preprocessor at `path` into `folder`, and return its checked metadata."""
    try:
        metadata = Metadata(folder, _unpack(path, folder))
        check_consistency(metadata)
    except NewerFormat:
        raise
    except Exception as error:  # an edited file with a new checksum can make any of the parsers fail
        if isinstance(error, OSError) and is_disk_full(error):
            raise GridshardError(
                f"there is no room to unpack {path} in {folder.parent}. Free some, or set the environment "
                "variable TMPDIR to a folder on another disk."
            ) from None
        if isinstance(error, FileNotFoundError | IsADirectoryError | PermissionError):
            raise GridshardError(
                f"{path} cannot be opened ({error.strerror}). Name a file that `save_preprocessor` wrote."
            ) from None
        raise GridshardError(
            f"{path} is damaged, or is not a preprocessor. Copy it again, or write it again with "
            "`save_preprocessor`."
        ) from error
    return metadata


def _unpack(path: Path, folder: Path) -> Description:
    with zipfile.ZipFile(path) as archive:
        if archive.comment != _checksum(path):
            raise zipfile.BadZipFile("it fails its checksum")
        content = json.loads(archive.read(_DESCRIPTION))
        if content["format_version"] > FORMAT_VERSION:
            raise NewerFormat(
                f"{path} has format {content['format_version']}, and this gridshard reads up to "
                f"{FORMAT_VERSION}. Upgrade gridshard."
            )
        description = Description.model_validate(migrated_preprocessor(content))
        for listed in _listed(description):
            is_known = listed.file == "normalization.json" or FILE_NAMES.fullmatch(listed.file)
            stored = archive.getinfo(listed.file)
            if not is_known or (stored.file_size, stored.CRC) != (listed.bytes, listed.crc32):
                raise zipfile.BadZipFile(f"{listed.file} is not the file that the description lists")
            archive.extract(listed.file, folder)
    return description


def _listed(description: Description) -> set[FileEntry]:
    return set(file_entries(description))


def _check(path: Path, entry: FileEntry) -> None:
    try:
        if measure_file(path) != (entry.bytes, entry.crc32):
            raise damaged(path, "it fails its checksum")
    except OSError as error:
        raise damaged(path, error) from None


def _checksum(path: Path) -> bytes:
    left, checksum = path.stat().st_size - _CHECKSUM_BYTES, 0
    with path.open("rb") as file:
        while left > 0 and (data := file.read(min(left, 2**20))):
            left, checksum = left - len(data), isal_zlib.crc32(data, checksum)
    return b"%08x" % checksum
