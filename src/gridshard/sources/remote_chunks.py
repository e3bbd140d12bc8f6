"""The chunks of a Zarr array on a server: their names, and the version that the server has of each.

A public store has millions of chunks and is updated daily. So a target depends only on those that it reads.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gridshard.digest import digest, number_digest
from gridshard.remote.path import RemotePath, together
from gridshard.remote.server import ObjectInfo, ServerFailure

ABSENT = -1  # in place of a chunk's size
_MOST_PER_LISTING = 2000  # objects; a bucket lists a thousand in one answer
_AXIS = re.compile(r"\[([\d:,]*) of (\d+)]")
_PATTERN = re.compile(rf"(?P<prefix>.*?){_AXIS.pattern}(?:(?P<separator>[./]){_AXIS.pattern})*")


def object_shape(node: Mapping[str, Any]) -> list[int]:
    """How many values one object holds along each axis. In a sharded array, an object is a shard."""
    return node["chunks"] if node["zarr_format"] == 2 else node["chunk_grid"]["configuration"]["chunk_shape"]


@dataclass(frozen=True)
class Chunks:
    """Some chunks of an array: every combination of some positions along each axis.

    As text, `t/[48:72 of 120].[0 of 1]` stands for the chunks `t/48.0` to `t/71.0` of the array t.
    """

    prefix: str  # what their names in the store start with
    separator: str
    counts: tuple[int, ...]  # of all the array's chunks along each axis
    positions: tuple[np.ndarray, ...]  # ascending

    @classmethod
    def holding(
        cls, path: str, node: Mapping[str, Any], indices: Sequence[np.ndarray | None] | None = None
    ) -> Self:
        """The chunks with the values at these indices along each axis. None stands for all."""
        encoding = node.get("chunk_key_encoding", {"name": "v2"})
        encoding = {"name": encoding} if isinstance(encoding, str) else encoding
        is_new = encoding["name"] == "default"
        stated = node.get("dimension_separator") or encoding.get("configuration", {}).get("separator")
        separator = stated or ("/" if is_new else ".")
        sides = [max(1, side) for side in object_shape(node)]
        counts = tuple(-(-size // side) for size, side in zip(node["shape"], sides, strict=True))
        positions = tuple(
            np.arange(count) if wanted is None else np.unique(wanted // side)
            for count, side, wanted in zip(counts, sides, indices or [None] * len(sides), strict=True)
        )
        start = ("c" + separator if counts else "c") if is_new else ("" if counts else "0")
        return cls(f"{path}/{start}".lstrip("/"), separator, counts, positions)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        if not (found := _PATTERN.fullmatch(text)):
            return None
        axes = _AXIS.findall(text[len(found["prefix"]) :])
        positions = tuple(_numbers(runs) for runs, _ in axes)
        return cls(found["prefix"], found["separator"] or "/", tuple(int(n) for _, n in axes), positions)

    def __str__(self) -> str:
        axes = zip(self.positions, self.counts, strict=True)
        return self.prefix + self.separator.join(f"[{_runs(own)} of {count}]" for own, count in axes)

    def names(self) -> Iterator[str]:
        numbers = (map(str, own.tolist()) for own in self.positions)
        return (self.prefix + self.separator.join(chunk) for chunk in itertools.product(*numbers))

    def look_up(self, store: RemotePath) -> ChunkVersions:
        """A bucket is asked for listings. A web server, or a bucket that refuses, is asked for each chunk."""
        names = list(self.names())
        listed = self._listed(store)
        found = (
            together(lambda name: _identity(store / name), names)
            if listed is None
            else [listed.get(name) for name in names]
        )
        sizes = np.array([info.size if info else ABSENT for info in found], np.int64)
        versions = np.array([number_digest(repr(info)) for info in found], np.int64)
        shape = [len(own) for own in self.positions]
        return ChunkVersions(self, sizes.reshape(shape), versions.reshape(shape))

    def _listed(self, store: RemotePath) -> dict[str, ObjectInfo] | None:
        try:
            listings = together(store.listed, self._prefixes_to_list())
        except FileNotFoundError:
            return None
        except ServerFailure as failure:
            if failure.status not in (400, 401, 403, 404, 405, 501):  # the ways in which a server declines
                raise
            return None
        if None in listings:
            return None
        listed = {name: info for listing in listings for name, info in (listing or {}).items()}
        # Some gateways answer with an empty listing, and serve the objects all the same.
        first = None if listed else next(self.names(), None)
        return None if first and _identity(store / first) else listed

    def _prefixes_to_list(self) -> Iterable[str]:
        """Few beginnings of names that cover these chunks, and not too many others with them."""
        others = int(np.prod(self.counts[1:]))

        @functools.cache
        def is_short_enough(digits: str) -> bool:
            return others * _how_many_start_with(digits, self.counts[0]) <= _MOST_PER_LISTING

        def beginning(number: str) -> str:
            beginnings = (number[:length] for length in range(len(number) + 1))
            return next(filter(is_short_enough, beginnings), number + self.separator * (len(self.counts) > 1))

        return dict.fromkeys(self.prefix + beginning(str(number)) for number in self.positions[0].tolist())


@dataclass(frozen=True)
class ChunkVersions:
    """What the server had of some chunks when their jobs were planned. Both arrays have the chunks' axes."""

    chunks: Chunks
    sizes: np.ndarray
    versions: np.ndarray

    @property
    def fingerprint(self) -> str:
        """The counts are left out, so that appending to an array changes nothing for its earlier chunks."""
        return digest([self.chunks.positions, self.versions])

    def only(self, axis: int, positions: np.ndarray) -> Self:
        """Keep those of these ascending positions along an axis that it has."""
        known = self.chunks.positions[axis]
        places = np.searchsorted(known, positions).clip(max=len(known) - 1)
        places = places[known[places] == positions] if len(known) else places[:0]
        kept = (*self.chunks.positions[:axis], known[places], *self.chunks.positions[axis + 1 :])
        return replace(
            self,
            chunks=replace(self.chunks, positions=kept),
            sizes=self.sizes.take(places, axis),
            versions=self.versions.take(places, axis),
        )

    def sizes_by_name(self) -> dict[str, int]:
        return dict(zip(self.chunks.names(), self.sizes.ravel().tolist(), strict=True))


def _identity(chunk: RemotePath) -> ObjectInfo | None:
    try:
        return chunk.identity()
    except FileNotFoundError:
        return None


def _how_many_start_with(digits: str, count: int) -> int:
    """Among the numbers below `count`."""
    if not digits or digits == "0":
        return 1 if digits else count
    scales = (10**power for power in range(len(str(count))))
    return sum(min(max(count - int(digits) * scale, 0), scale) for scale in scales)


def _runs(numbers: np.ndarray) -> str:
    """Ascending numbers as Python's slices, such as `3,10:20,30:90:6`."""
    runs: list[range] = []
    for number in numbers.tolist():
        last = runs[-1] if runs else range(0)
        if len(last) == 1 or (last and number == last[-1] + last.step):
            runs[-1] = range(last.start, number + 1, number - last[-1])
        else:
            runs.append(range(number, number + 1))
    return ",".join(
        f"{run.start}" + f":{run.stop}" * (len(run) > 1) + f":{run.step}" * (run.step > 1) for run in runs
    )


def _numbers(runs: str) -> np.ndarray:
    ends = ([int(end) for end in run.split(":")] for run in runs.split(",") if run)
    return np.array([n for run in ends for n in (range(*run) if len(run) > 1 else run)], np.int64)
