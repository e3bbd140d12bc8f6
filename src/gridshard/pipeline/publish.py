"""Moving a finished dataset into place, and removing what it makes out of date."""

import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from gridshard.errors import GridshardError
from gridshard.files import read_json
from gridshard.layouts.manifest import DAMAGED, MANIFEST, Manifest, read_manifest
from gridshard.pipeline.catalog import latest_catalogs
from gridshard.pipeline.jobs import KEY
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.products import Product
from gridshard.records.entries import file_entries

_OUR_NAMES = re.compile(r".+\.\d{5}-of-\d{5}\.tfrecords|(index|grids)/.+\.npy|(manifest|normalization)\.json")


def find_products(paths: OutputPaths, products: Iterable[Product]) -> dict[Path, Path]:
    """Where each file is now, by the place at which it is published."""
    found = {}
    for product in products:
        target, place = paths.output / product.places[-1], product.find(paths)
        if place is None:
            raise GridshardError(f"{target} was removed or changed during the run. Run again.")
        found[target] = place
    return found


def move_into_place(found: Mapping[Path, Path]) -> None:
    for target, place in found.items():
        if place != target:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(place, target)  # a rename, unless `work` is a link to another disk


def remove_stale_files(folder: Path, manifest: Manifest) -> None:
    """Only files named as ours are: whatever else a user keeps there stays."""
    listed = {each.file for each in file_entries(manifest)}
    for path in [*folder.glob("*"), *folder.glob("*/*")]:
        name = path.relative_to(folder).as_posix()
        if name not in listed and _OUR_NAMES.fullmatch(name.removesuffix(DAMAGED)):
            path.unlink()


def remove_stale_statistics(paths: OutputPaths, fitted_on: Mapping[str, str]) -> None:
    """Statistics of other values would pass for those of the new dataset's input."""
    for source, current in fitted_on.items():
        try:
            stale = read_json(paths.moments(source)).get("fitted_on") != current
        except (OSError, ValueError):
            continue
        for path in (paths.moments(source), paths.time_mean(source)) if stale else ():
            path.unlink(missing_ok=True)


def remove_unused_blocks(paths: OutputPaths) -> None:
    """Those of the memmap store that no dataset reads, even one that is set aside or still being built."""
    used = {job.key for catalog in latest_catalogs(paths).values() for job in catalog.jobs(paths) or ()}
    for path in paths.output.glob(f"datasets/*/{MANIFEST}*"):
        try:
            stores = read_manifest(path.parent, path.name).stores
        except GridshardError:
            return  # it is not known what that one reads
        used |= {_block_key(Path(each.file)) for each in file_entries(stores)}
    for path in paths.output.glob("sources/*/store/*"):
        mended = path.suffix == DAMAGED and path.with_suffix("").exists()
        if (mended or _block_key(path) not in used) and re.fullmatch(KEY, _block_key(path)):
            path.unlink(missing_ok=True)


def _block_key(path: Path) -> str:
    return path.name.partition(".")[0]
