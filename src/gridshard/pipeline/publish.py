"""Publish: moving a finished result into place."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from gridshard.errors import GridshardError
from gridshard.ownership import ZARR_ROOT, OwnFiles, stays_inside


def publish(own: OwnFiles, files: Mapping[str, Path]) -> None:
    """Move `files` to their names in `own.folder`, and remove what gridshard published there before.

    The last file is the record that describes the others, such as a manifest. The earlier record is removed
    first and the new one arrives last, so a kill never leaves a record of files that are not there. Other
    programs open a Zarr store by the files at its root, so those leave and arrive with the record.
    """
    if outside := [name for name in files if not stays_inside(name)]:
        raise GridshardError(f"{outside[0]} would lie outside {own.folder}. Run again with --forceall.")
    moves = {name: path for name, path in files.items() if path != own.folder / name}
    own.check_free(moves)
    own.add(files)
    *others, record = files
    last = [*(name for name in ZARR_ROOT if name in files), record]
    for name in filter(moves.__contains__, reversed(last)):
        (own.folder / name).unlink(missing_ok=True)

    def move(name: str) -> None:
        if name in moves:
            (own.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(moves[name], own.folder / name)  # a rename, unless `work` is a link to another disk

    for name in (name for name in others if name not in last):
        move(name)
    own.remove(keep=files)
    for name in last:
        move(name)
