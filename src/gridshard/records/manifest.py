"""The manifest, which exists only while all that it describes is whole."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gridshard.errors import GridshardError
from gridshard.files import read_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
Manifest = dict[str, Any]


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        manifest = read_json(path)
        version = int(manifest["format_version"])
    except (FileNotFoundError, NotADirectoryError):
        raise GridshardError(
            f"{folder} is not a finished dataset: it has no {MANIFEST}. Check the path, or run the workflow."
        ) from None
    except (ValueError, KeyError, TypeError):
        raise GridshardError(f"{path} is damaged. Run the workflow again.") from None
    if version > FORMAT_VERSION:
        raise GridshardError(
            f"{path} has format {version}, and this gridshard reads up to {FORMAT_VERSION}. "
            "Upgrade gridshard."
        )
    return manifest


def file_entries(part: object) -> Iterator[dict[str, Any]]:
    """Every file that a manifest, or a part of one, describes: its name, bytes and crc32."""
    if isinstance(part, dict):
        if isinstance(part.get("file"), str) and isinstance(part.get("crc32"), int):
            yield part
        part = list(part.values())
    for item in part if isinstance(part, list) else ():
        yield from file_entries(item)


def is_whole(folder: Path, manifest: Manifest) -> bool:
    """Whether every file is there at its size. Checksums are left to whoever reads them."""
    try:
        return all((folder / each["file"]).stat().st_size == each["bytes"] for each in file_entries(manifest))
    except OSError:
        return False
