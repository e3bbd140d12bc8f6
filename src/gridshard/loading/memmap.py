"""Any sample of a split, cut from the store as a job would have cut it from the source."""

import bisect
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.errors import GridshardError
from gridshard.loading.checked import load_array
from gridshard.sampling.finish import Finisher
from gridshard.sampling.patches import cut_patch
from gridshard.sampling.plan import row_of
from gridshard.sampling.recipe import Recipe


class Store:
    def __init__(
        self,
        folder: Path,
        split: Mapping[str, Any],
        stores: Mapping[str, Any],
        recipe: Recipe,
        finisher: Finisher,
    ) -> None:
        self._folder, self._split, self._stores = folder, split, stores
        self._fields, self._finisher = recipe.fields, finisher
        self._channels = {
            field.name: [stores[field.source]["channels"].index(name) for name in field.channels]
            for field in recipe.fields
        }

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_tables"}

    @functools.cached_property
    def _tables(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        frames = {name: load_array(self._folder, entry) for name, entry in self._split["frames"].items()}
        return load_array(self._folder, self._split["plan"]), frames

    def sample(self, position: int) -> dict[str, Any]:
        plan, frames = self._tables
        row, anchor = row_of(plan[position]), plan[position]["anchor"]
        raw = {}
        for field in self._fields:
            slots = []
            for step, member in frames[field.name][anchor].tolist():
                block = self._step(field.source, step + field.lagged * row.lag)
                frame = block[row.member if member < 0 else member]
                slots.append(cut_patch(frame, row.row, row.col, field.size)[self._channels[field.name]])
            raw[field.name] = np.stack(slots)
        return {name: _typed(value) for name, value in self._finisher.features(row, raw).items()}

    def _step(self, source: str, step: int) -> np.ndarray:
        blocks = self._stores[source]["blocks"]
        block = blocks[bisect.bisect_right(blocks, step, key=lambda each: each["first"]) - 1]
        path = os.path.normpath(self._folder / block["file"])
        try:
            status = os.stat(path)
            if status.st_size != block["bytes"]:
                raise ValueError("its size is not the manifest's")
            return _mapped(path, status.st_ino, status.st_mtime_ns)[step - block["first"]]
        except (OSError, ValueError) as error:
            raise GridshardError(
                f"{path} is damaged or missing ({error}). A memmap dataset needs the `sources` folder beside "
                "`datasets`: restore it, or run the workflow again."
            ) from None


@functools.lru_cache(maxsize=256)  # each map holds a file open
def _mapped(path: str, *identity: int) -> np.ndarray:
    return np.load(path, mmap_mode="r").view(np.ndarray)


def _typed(value: Any) -> Any:
    if isinstance(value, int | float):
        return np.int64(value) if isinstance(value, int) else np.float32(value)
    return np.ascontiguousarray(value)
