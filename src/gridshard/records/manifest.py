"""The manifest, which exists only while all that it describes is whole."""

import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gridshard.errors import GridshardError
from gridshard.files import read_json, write_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
DAMAGED = ".damaged"  # ends the name of a file that has been set aside
SET_ASIDE_MANIFEST = MANIFEST + DAMAGED
Manifest = dict[str, Any]


class NewerFormat(GridshardError):
    """A later release wrote this dataset."""


def read_manifest(folder: Path, name: str = MANIFEST) -> Manifest:
    path = folder / name
    try:
        manifest = read_json(path)
        version = int(manifest["format_version"])
    except (FileNotFoundError, NotADirectoryError):
        raise _absent(folder) from None
    except (ValueError, KeyError, TypeError):
        raise GridshardError(f"{path} is damaged. Run the workflow again.") from None
    if version > FORMAT_VERSION:
        raise NewerFormat(
            f"{path} has format {version}, and this gridshard reads up to {FORMAT_VERSION}. "
            "Upgrade gridshard."
        )
    if manifest.get("checksum") != _checksum(manifest):
        raise GridshardError(f"{path} is damaged, or has been edited. Run the workflow again.")
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder / MANIFEST, manifest | {"checksum": _checksum(manifest)})


def _checksum(manifest: Manifest) -> int:
    rest = {key: value for key, value in manifest.items() if key != "checksum"}
    return zlib.crc32(json.dumps(rest, separators=(",", ":")).encode())


def _absent(folder: Path) -> GridshardError:
    if (folder / SET_ASIDE_MANIFEST).exists():
        return GridshardError(
            f"{folder} is damaged. `gridshard verify` says how; run the workflow to rebuild it."
        )
    return GridshardError(
        f"{folder} is not a finished dataset: it has no {MANIFEST}. Check the path, or run the workflow."
    )


def file_entries(part: object) -> Iterator[dict[str, Any]]:
    """Every file that a manifest, or a part of one, describes: its name, bytes and crc32."""
    if isinstance(part, dict):
        if isinstance(part.get("file"), str) and isinstance(part.get("crc32"), int):
            yield part
        part = list(part.values())
    for item in part if isinstance(part, list) else ():
        yield from file_entries(item)


def unsound_files(folder: Path, manifest: Manifest) -> list[str]:
    """Those that are not there at their size. Checksums are left to whoever reads them."""

    def is_there(entry: dict[str, Any]) -> bool:
        try:
            return (folder / entry["file"]).stat().st_size == entry["bytes"]
        except OSError:
            return False

    return [each["file"] for each in file_entries(manifest) if not is_there(each)]


def set_aside(path: Path) -> None:
    path.replace(path.with_name(path.name + DAMAGED))
