"""Products: files that a job writes beside its result, and that may be moved into a dataset later.

Snakemake cannot know their names in advance. So the result is a receipt that lists them, and `catalog`
deletes a receipt whose products are gone, which makes Snakemake run that job again.
"""

import os
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gridshard.files import read_checked
from gridshard.layouts.layout import Entry
from gridshard.pipeline.intermediates import load_result, save_result
from gridshard.pipeline.paths import OutputPaths
from gridshard.records.entries import file_entries

STAGES_WITH_PRODUCTS = ("store", "weights", "climatology", "shard", "describe")


@dataclass(frozen=True)
class Product:
    places: tuple[str, ...]  # below the output folder: where it was written, and where it is published
    size: int
    modified: int

    @classmethod
    def at(cls, paths: OutputPaths, *places: Path) -> Self:
        status = next((place for place in places if place.exists()), places[0]).stat()
        relative = tuple(os.path.relpath(place, paths.output) for place in places)
        return cls(relative, status.st_size, status.st_mtime_ns)

    def find(self, paths: OutputPaths) -> Path | None:
        for n, place in enumerate(self.places):
            try:
                status = (paths.output / place).stat()
            except OSError:
                continue
            # The first place is named by the job's key. The other may by now hold another job's file.
            if status.st_size == self.size and (n == 0 or status.st_mtime_ns == self.modified):
                return paths.output / place
        return None


@dataclass(frozen=True)
class Receipt:
    value: Any
    products: list[Product]


def products_in(paths: OutputPaths, folders: Sequence[Path], listed: object) -> list[Product]:
    """The files that a part of a manifest lists, each of which lies in one of these folders."""
    return [Product.at(paths, *(folder / each.file for folder in folders)) for each in file_entries(listed)]


def products_are_there(paths: OutputPaths, receipt: Path) -> bool:
    content = read_checked(receipt)
    return bool(content and all(each.find(paths) for each in pickle.loads(content).products))


@dataclass
class ShardStaging:
    """Gives each shard a receipt of its own, so that a job that runs again writes only the lost ones."""

    paths: OutputPaths
    folder: Path
    dataset: Path

    def products(self, listed: object) -> list[Product]:
        return products_in(self.paths, [self.folder, self.dataset], listed)

    def write_once(self, name: str, content: str, write: Callable[[], Entry]) -> Entry:
        receipt = self.folder / f"{name}.{content}.pickle"
        if not products_are_there(self.paths, receipt):
            for earlier in self.folder.glob(f"{name}.*.pickle"):
                earlier.unlink()
            entry = write()
            save_result(receipt, Receipt(entry, self.products(entry)))
        return load_result(receipt).value
