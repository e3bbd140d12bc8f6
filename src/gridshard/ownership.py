"""Telling gridshard's files from the user's. It removes and overwrites only its own.

A file is gridshard's if its path has a key or the word gridshard in it, which no user would choose. Files
with plain names, such as report.html, are gridshard's only if the hidden list in their folder names them.
"""

import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from gridshard.errors import GridshardError, listing
from gridshard.files import read_checked_json, write_bytes, write_checked_json

KEY = "[0-9a-f]{20}"  # the pattern of a digest, such as a job's key
DAMAGED = ".damaged"  # ends the name of a file that has been set aside
ZARR_ROOT = ".zgroup", ".zmetadata"  # without these, no program opens a folder as a Zarr store
_LIST = ".gridshard-files.json"
_KEYED = re.compile(rf"{KEY}(\.((bands\.|ranges\.)?npy|log))?({re.escape(DAMAGED)})?")


def has_key(name: str) -> bool:
    return bool(_KEYED.fullmatch(name))


def keyed_files(folder: Path, pattern: str = "*") -> Iterator[Path]:
    return (path for path in folder.glob(pattern) if has_key(path.name) and path.is_file())


def key_of(path: Path) -> str:
    return path.name.partition(".")[0]


def stays_inside(name: str) -> bool:
    """Whether a relative name lies inside its folder. A name that was read from a file may not."""
    return not os.path.isabs(name) and os.pardir not in Path(name).parts


def set_aside(path: Path) -> None:
    path.replace(path.with_name(path.name + DAMAGED))


class OwnFiles:
    """The files with plain names that gridshard made in one folder. Names are relative to that folder.

    A name is listed before its file is written, so after a kill no file is mistaken for the user's.
    """

    def __init__(
        self, folder: Path, vouched_for: Iterable[str] = (), advice: str = "set another `output`"
    ) -> None:
        """`vouched_for` names files that are gridshard's even if the list lacks them, as a manifest does."""
        self.folder, self._advice = folder, advice
        self._saved: dict[str, list[int]] = (read_checked_json(folder / _LIST) or {}).get("files", {})
        # Per name, the checksums that the file may have. Without any, a change to the file counts as damage.
        files: dict[str, list[int]] = {name: [] for name in vouched_for} | self._saved
        self._files = {name: checksums for name, checksums in files.items() if stays_inside(name)}

    def __bool__(self) -> bool:
        return bool(self._files)

    def __contains__(self, name: str) -> bool:
        checksums, path = self._files.get(name.removesuffix(DAMAGED)), self.folder / name
        if checksums is None or not path.is_file():
            return False
        # A crash of the machine can leave a file empty.
        return not checksums or not path.stat().st_size or zlib.crc32(path.read_bytes()) in checksums

    def check_free(self, names: Iterable[str]) -> None:
        """Refuses if a file of the user's has one of these names."""
        taken = [self.folder / name for name in names if name not in self]
        if taken := [path for path in taken if os.path.lexists(path)]:
            raise GridshardError(
                f"{listing(taken, 3)}: this is in the way of a file that gridshard must write. It is not "
                "overwritten, since gridshard did not write it, or it has been edited. Move it, or "
                f"{self._advice}."
            )

    def add(self, names: Iterable[str] = ()) -> None:
        """List files that are about to be written. A later run may replace them whatever they hold."""
        self._files |= {name: [] for name in names}
        self._save()

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Write files such as report.html, each of which becomes the user's once it is edited.

        It writes all or none. A user's file with the same content is not in the way.
        """
        present = {name: path.read_bytes() for name in contents if (path := self.folder / name).is_file()}
        self.check_free(name for name in contents if present.get(name) != contents[name])
        for name, content in contents.items():  # after a kill, a file may still hold what it holds now
            self._files[name] = sorted({zlib.crc32(content), zlib.crc32(present.get(name, content))})
        self._save()
        for name, content in contents.items():
            write_bytes(self.folder / name, content)

    def remove(self, keep: Iterable[str] = ()) -> None:
        """Removes the files that are not in `keep`, and all that were set aside."""
        kept = set(keep)
        names = [*(self._files.keys() - kept), *(name + DAMAGED for name in self._files)]
        removed = [self.folder / name for name in names if name in self]
        for path in removed:
            path.unlink(missing_ok=True)
        for folder in {path.parent for path in removed} - {self.folder}:
            with suppress(OSError):  # it is not empty
                folder.rmdir()
        self._files = {name: checksums for name, checksums in self._files.items() if name in kept}
        self._save()

    def _save(self) -> None:
        if not self._files:
            (self.folder / _LIST).unlink(missing_ok=True)
        elif self._files != self._saved:
            write_checked_json(self.folder / _LIST, {"files": dict(sorted(self._files.items()))})
        self._saved = dict(self._files)
