"""Moving a finished dataset into place, and removing what it makes out of date."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from gridshard.errors import GridshardError
from gridshard.files import read_checked_json
from gridshard.layouts.manifest import MANIFEST, Manifest, read_manifest
from gridshard.ownership import DAMAGED, key_of, keyed_files
from gridshard.pipeline.jobs import JobId
from gridshard.pipeline.own_files import own_in_dataset, own_in_statistics
from gridshard.pipeline.paths import OUTDATED, OutputPaths
from gridshard.pipeline.products import Product
from gridshard.records.entries import file_entries
from gridshard.stats.stored import is_of_release_1_0


def find_products(paths: OutputPaths, products: Iterable[Product]) -> dict[Path, Path]:
    """Where each file is now, by the place at which it is published."""
    found = {}
    for product in products:
        target, place = paths.output / product.places[-1], product.find(paths)
        if place is None:
            raise GridshardError(f"{target} was removed or changed during the run. Run again.")
        found[target] = place
    return found


def replace_files(folder: Path, manifest: Manifest, found: Mapping[Path, Path]) -> None:
    """Removes the earlier dataset, and moves the new one into place, all but its manifest."""
    own, moves = own_in_dataset(folder), {target: place for target, place in found.items() if place != target}
    names = [MANIFEST, *(each.file for each in file_entries(manifest) if not each.file.startswith(".."))]
    own.check_free([MANIFEST, *(name for name in names if folder / name in moves)])
    own.add(names)
    (folder / MANIFEST).unlink(missing_ok=True)  # it must never describe files that are not there
    for target, place in moves.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(place, target)  # a rename, unless `work` is a link to another disk
    own.remove(keep=names)
    (folder / OUTDATED).unlink(missing_ok=True)


def remove_stale_statistics(paths: OutputPaths, fitted_on: Mapping[str, str]) -> None:
    """Statistics of other values would pass for those of the new dataset's input."""
    for source, current in fitted_on.items():
        path = paths.moments(source)
        own, moments, mark = (
            own_in_statistics(paths, source),
            read_checked_json(path),
            path.with_name(OUTDATED),
        )
        if (moments["fitted_on"] != current or mark.exists()) if moments else is_of_release_1_0(path):
            own.remove()
            mark.unlink(missing_ok=True)


def unused_blocks(paths: OutputPaths, planned: Iterable[JobId], new: Manifest | None = None) -> list[Path]:
    """Those of the memmap store that none of these jobs writes and no dataset reads, even one set aside.

    `new` is a manifest that is about to be written.
    """
    used = {job.key for job in planned} | {key_of(Path(each.file)) for each in file_entries(new)}
    for path in paths.output.glob(f"datasets/*/{MANIFEST}*"):
        try:
            stores = read_manifest(path.parent, path.name).stores
        except GridshardError:
            return []  # it is not known what that one reads
        used |= {key_of(Path(each.file)) for each in file_entries(stores)}
    return [
        path
        for path in keyed_files(paths.output, "sources/*/store/*.npy*")
        if key_of(path) not in used or (path.suffix == DAMAGED and path.with_suffix("").exists())
    ]
