"""Any record of a split, straight from its shard."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.errors import GridshardError
from gridshard.loading.checked import load_array
from gridshard.records.example import decode_example
from gridshard.records.framing import open_piece
from gridshard.records.spool import read_at
from gridshard.sampling.recipe import Feature


class Shards:
    def __init__(
        self, folder: Path, shards: list[dict[str, Any]], features: Mapping[str, Feature], deflated: bool
    ) -> None:
        self._folder, self._shards, self._features, self._deflated = folder, shards, features, deflated
        self._ends = np.cumsum([shard["records"] for shard in shards])
        self._offsets: dict[int, np.ndarray] = {}

    def sample(self, position: int) -> dict[str, Any]:
        number = int(np.searchsorted(self._ends, position, side="right"))
        shard = self._shards[number]
        if number not in self._offsets:
            self._offsets[number] = load_array(self._folder, shard["index"])
        within = position - self._ends[number] + shard["records"]
        start, end = self._offsets[number][within : within + 2].tolist()
        path = self._folder / shard["file"]
        try:
            with path.open("rb", buffering=0) as file:
                if os.fstat(file.fileno()).st_size != shard["bytes"]:
                    raise ValueError("its size is not the manifest's")
                record = open_piece(read_at(file.fileno(), start, end - start), self._deflated)
        except (OSError, ValueError) as error:
            raise GridshardError(
                f"{path} is damaged or missing ({error}). Delete it and run the workflow again."
            ) from None
        return {name: _shaped(value, self._features[name]) for name, value in decode_example(record).items()}


def _shaped(value: memoryview | int, feature: Feature) -> Any:
    if isinstance(value, int):
        return np.int64(value)
    array = np.frombuffer(value, np.dtype(feature.dtype).newbyteorder("<")).astype(feature.dtype)
    return array.reshape([-1 if n is None else n for n in feature.shape])[()]
