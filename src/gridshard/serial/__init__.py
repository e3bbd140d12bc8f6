"""Saving gridshard's own objects as plain data: a line of JSON, and then the bytes of their arrays.

An output folder may be a colleague's, and loading a pickle from it would run their code. Loading one of these
files only fills in the fields of gridshard's dataclasses, named tuples and pydantic models.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gridshard.errors import GridshardError
from gridshard.files import read_checked, write_checked
from gridshard.serial.decoder import Decoder
from gridshard.serial.encoder import Encoder


class Unreadable(Exception):
    """The file is missing or damaged, or names a class that this gridshard does not have."""


def save(path: Path, value: object, link: Callable[[Any], str | None] = lambda _: None) -> None:
    """Write the value with a checksum, unless the file holds just that already.

    `link` may return a name for a large dataclass that is saved elsewhere. The file then has only the name.
    """
    encoder = Encoder(link)
    line = json.dumps(encoder.encode(value), separators=(",", ":")).encode()
    content = b"".join([line, b"\n", *encoder.arrays])
    if read_checked(path) != content:
        write_checked(path, content)


def load(path: Path, follow: Callable[[str], Any] | None = None) -> Any:
    """Return what `save` wrote. `follow` returns the value for a name that `link` gave."""
    if (content := read_checked(path)) is None:
        raise Unreadable(path)
    try:
        end_of_line = content.index(b"\n")
        decoder = Decoder(memoryview(content)[end_of_line + 1 :], follow)
        return json.loads(content[:end_of_line], object_hook=decoder.decode)
    except GridshardError:  # from `follow`
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ImportError) as error:
        raise Unreadable(path) from error


def load_or_none(path: Path) -> Any:
    """For a file that only saves work, and can be made again."""
    try:
        return load(path)
    except Unreadable:
        return None
