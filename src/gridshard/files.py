"""Writing files so that a reader sees all of one or none of it."""

import json
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

PARTIAL = ".partial"


class Readable(Protocol):
    def read_bytes(self) -> bytes: ...


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the `with` statement succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield partial
        os.replace(partial, path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def is_partial(path: Path) -> bool:
    """Whether `replacing` gave it this name."""
    return bool(re.fullmatch(rf"\.[0-9a-f]{{32}}{re.escape(PARTIAL)}", path.name))


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_checked(path: Path, content: bytes) -> None:
    """Write `content` followed by its checksum, since a file with a damaged number would still load."""
    write_bytes(path, content + zlib.crc32(content).to_bytes(4, "little"))


def read_checked(path: Path) -> bytes | None:
    """Return the content that `write_checked` wrote, or None if the file is missing or damaged."""
    try:
        stored = path.read_bytes()
    except FileNotFoundError:
        return None
    content = stored[:-4]
    return content if content and zlib.crc32(content).to_bytes(4, "little") == stored[-4:] else None


def write_json(path: Path, content: object) -> None:
    write_bytes(path, json_bytes(content))


def write_checked_json(path: Path, content: dict[str, Any]) -> None:
    """Write JSON with an added key `checksum`, so that it is still plain JSON for any other reader."""
    write_json(path, content | {"checksum": _json_checksum(content)})


def passes_checksum(content: dict[str, Any]) -> bool:
    """Whether JSON from `write_checked_json` is as it was written."""
    return content.get("checksum") == _json_checksum(content)


def read_checked_json(path: Readable) -> dict[str, Any] | None:
    """Return the JSON that `write_checked_json` wrote, or None if the file is missing or damaged."""
    try:
        content = read_json(path)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None
    return content if isinstance(content, dict) and passes_checksum(content) else None


def _json_checksum(content: dict[str, Any]) -> int:
    rest = {key: value for key, value in content.items() if key != "checksum"}
    return zlib.crc32(json.dumps(rest, separators=(",", ":")).encode())


def json_bytes(content: object) -> bytes:
    return (json.dumps(content, indent=1, allow_nan=False) + "\n").encode()


def read_json(path: Readable) -> Any:
    return json.loads(path.read_bytes())
