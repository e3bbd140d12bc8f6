"""Writing a source's steps as the chunks of a Zarr store.

No chunk holds two steps or two members, so jobs on any nodes can each write some steps without a lock.
"""

import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from gridshard.exports.measuring import Measured, Meter, Summary, summaries_of
from gridshard.exports.zarr_files import compressed
from gridshard.sources.indexing import pick
from gridshard.sources.series import Series
from gridshard.sources.slabs import read_slabs, slabs
from gridshard.threads import ordered_map

Files = dict[str, tuple[int, int]]  # the size and the CRC-32 of each file, by its name in the store


@dataclass(frozen=True)
class Chunk:
    """One of the chunks that each member has at each step."""

    array: str
    index: str  # its file's name, such as "{row}.{member}.0.0"
    channels: np.ndarray  # the maps in it, in order; -1 is a map of NaN


@dataclass(frozen=True)
class StoreLayout:
    chunks: tuple[Chunk, ...]
    rows: np.ndarray  # each step's position along the store's time axis
    in_train: np.ndarray | None = None  # the steps that statistics are of, if the format has any


@dataclass(frozen=True)
class Block:
    """The steps that one job writes."""

    series: Series
    layout: StoreLayout  # of these steps alone
    first: int  # 1 if the series starts with the step before the block, which gives the first tendency


@dataclass(frozen=True)
class Written:
    files: Files
    measured: Measured | None


class _Frame(NamedTuple):
    step: int
    member: int
    values: np.ndarray  # (channel, y, x)
    before: np.ndarray | None  # the member's values one step earlier, if their change is to be measured


def chunk_shape(layers: Sequence[int], cells: int, most_bytes: int) -> tuple[int, ...]:
    """How many leads, levels or variables go into a chunk: all that fit, in parts of one size."""
    shape = list(layers)
    for axis, size in enumerate(layers):
        room = most_bytes // (4 * cells * math.prod(layers[axis + 1 :]))
        shape[axis] = max((n for n in range(1, min(size, room) + 1) if size % n == 0), default=1)
    return tuple(shape)


def chunks_of(
    array: str, channels: np.ndarray, shape: Sequence[int], before: Sequence[str], after: Sequence[str]
) -> Iterator[Chunk]:
    """Cut `channels`, which has the channel at each lead and level, into chunks of this `shape`.

    `before` and `after` are the parts of a chunk's index for the array's other axes.
    """
    counts = (range(size // length) for size, length in zip(channels.shape, shape, strict=True))
    for index in itertools.product(*counts):
        box = tuple(slice(n * length, (n + 1) * length) for n, length in zip(index, shape, strict=True))
        yield Chunk(array, ".".join([*before, *map(str, index), *after]), np.ravel(channels[box]))


def block_of(series: Series, layout: StoreLayout, steps: np.ndarray) -> Block:
    """Return the block of these consecutive steps. It depends on no later step, so appending keeps it."""
    first = int(_has_tendency(layout)[steps[0]])
    steps = np.arange(steps[0] - first, steps[-1] + 1)
    in_train = None if layout.in_train is None else layout.in_train[steps]
    return Block(series.select(steps), StoreLayout(layout.chunks, layout.rows[steps], in_train), first)


def write_block(block: Block, folder: Path, threads: int = 1) -> Written:
    """Write the block's chunks below `folder`, which must not hold them yet.

    A member that a step lacks gets no chunks, and Zarr reads those as NaN.
    """
    layout = block.layout
    for chunk in layout.chunks:
        (folder / chunk.array).mkdir(parents=True, exist_ok=True)

    def write(frame: _Frame) -> tuple[_Frame, Files, list[Summary]]:
        summaries = [] if layout.in_train is None else summaries_of(frame.values, frame.before)
        is_complete = summaries and summaries[0].count.sum() == frame.values.size
        values, files = frame.values if is_complete else _without_infinities(frame.values), {}
        for chunk in layout.chunks:
            name = f"{chunk.array}/{chunk.index.format(row=layout.rows[frame.step], member=frame.member)}"
            content = compressed(_maps(values, chunk.channels))
            with (folder / name).open("xb") as file:  # on some disks, `T` and `t` are one folder
                file.write(content)
            files[name] = len(content), isal_zlib.crc32(content)
        return frame, files, summaries

    files: Files = {}
    meter = Meter(len(block.series.channels))
    with closing(_frames(block, threads)) as frames:
        for frame, written, summaries in ordered_map(write, frames, threads):
            files |= written
            if layout.in_train is not None:
                meter.add(frame.values, summaries, bool(layout.in_train[frame.step]))
    return Written(files, None if layout.in_train is None else meter.result())


def _has_tendency(layout: StoreLayout) -> np.ndarray:
    """Whether each step and the one on the row before it both lie in train."""
    if layout.in_train is None:
        return np.zeros(len(layout.rows), bool)
    return np.r_[False, (np.diff(layout.rows) == 1) & layout.in_train[1:] & layout.in_train[:-1]]


def _frames(block: Block, threads: int) -> Generator[_Frame, None, None]:
    series, places = block.series, list(slabs(block.series))
    is_needed_again = np.r_[_has_tendency(block.layout)[1:], False]
    kept: dict[int, np.ndarray] = {}  # by member: its values at the step before
    with closing(read_slabs(series, places, threads)) as read:
        for slab, (steps, members) in zip(read, places, strict=True):
            for (i, step), (j, member) in itertools.product(enumerate(steps), enumerate(members)):
                before = kept.pop(member, None)
                if series.present[step, member]:
                    if is_needed_again[step]:
                        kept[member] = slab[i, j]
                    if step >= block.first:
                        yield _Frame(step, member, slab[i, j], before)


def _without_infinities(frame: np.ndarray) -> np.ndarray:
    """A Series may mark a missing cell with an infinity, and other tools know only NaN."""
    is_infinite = np.isinf(frame)
    return np.where(is_infinite, np.float32(np.nan), frame) if is_infinite.any() else frame


def _maps(frame: np.ndarray, channels: np.ndarray) -> np.ndarray:
    maps, is_lacking = pick(frame, 0, channels.clip(0)), channels[:, None, None] < 0
    return np.where(is_lacking, np.float32(np.nan), maps) if is_lacking.any() else maps
