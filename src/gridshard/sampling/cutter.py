"""Reading a block once, in time order, and handing on each sample as soon as its cells are all there."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np

from gridshard.sampling.cuts import list_cuts
from gridshard.sampling.patches import cut_patch
from gridshard.sampling.plan import Block
from gridshard.sources.indexing import as_index
from gridshard.sources.series import Series
from gridshard.sources.slabs import read_slabs, slab_at


@dataclass
class GatheredSample:
    """A sample whose cells are being collected.

    `parts` has a dict per field, from slot to (array, is_cut). The array is the patch, or else the whole
    frame.
    """

    line: int
    parts: list[dict[int, tuple[np.ndarray, bool]]]
    slots_left: int


class PatchCutter:
    def __init__(self, block: Block, plan: np.ndarray) -> None:
        self._block, self._plan = block, plan
        self._fields = block.recipe.fields
        by_grid = {
            field.coarsening: block.recipe.corners(field, plan["row"], plan["col"]) for field in self._fields
        }
        listed = {
            key: list(zip(rows.tolist(), cols.tolist(), strict=True)) for key, (rows, cols) in by_grid.items()
        }
        self._corners = [listed[field.coarsening] for field in self._fields]
        self._channels = []
        for field in self._fields:
            names = {channel.name: n for n, channel in enumerate(block.series[field.source].channels)}
            self._channels.append(as_index(np.array([names[name] for name in field.channels])))

    def cells(self, samples: list[GatheredSample]) -> dict[str, np.ndarray]:
        """Return each field as (sample, slot, channel, y, x), in physical units. Any thread may call this."""
        arrays = {}
        for n, field in enumerate(self._fields):
            slots = [
                part if is_cut else self._cut(part, sample.line, n)
                for sample in samples
                for _, (part, is_cut) in sorted(sample.parts[n].items())
            ]
            stacked = slots[0][None] if len(slots) == 1 else np.array(slots)
            arrays[field.name] = stacked.reshape(len(samples), -1, *stacked.shape[1:])
        for sample in samples:
            sample.parts.clear()
        return arrays

    def gather(self, threads: int) -> Iterator[GatheredSample]:
        cuts = self._cuts()
        cuts_per_sample = len(cuts) // len(self._plan)
        patch_bytes = np.array([field.nbytes for field in self._fields])
        new_frame = (
            np.flatnonzero(np.diff(cuts["source"]) | np.diff(cuts["step"]) | np.diff(cuts["member"])) + 1
        )
        firsts = cuts[np.r_[0, new_frame]]
        waiting: dict[int, GatheredSample] = {}
        with ExitStack() as stack:
            sources = [
                stack.enter_context(closing(_Frames(series, firsts[firsts["source"] == n], threads)))
                for n, series in enumerate(self._block.series.values())
            ]
            for group in np.split(cuts, new_frame):
                source = sources[group[0]["source"]]
                frame = source.frame(int(group[0]["step"]), int(group[0]["member"]))
                # While the samples wait, keep whichever is smaller: their patches, or the shared frame.
                cut_now = 2 * patch_bytes[group["field"]].sum() < frame.nbytes
                for line, n, slot in group[["line", "field", "slot"]].tolist():
                    sample = waiting.get(line) or GatheredSample(
                        line, [{} for _ in self._fields], cuts_per_sample
                    )
                    sample.parts[n][slot] = (
                        (self._cut(frame, line, n).copy(), True) if cut_now else (frame, False)
                    )
                    sample.slots_left -= 1
                    if sample.slots_left:
                        waiting[line] = sample
                    else:
                        waiting.pop(line, None)
                        yield sample
                del frame

    def _cut(self, frame: np.ndarray, line: int, n: int) -> np.ndarray:
        return cut_patch(frame, *self._corners[n][line], self._fields[n].size)[self._channels[n]]

    def _cuts(self) -> np.ndarray:
        """Return a table with one row per patch of each sample, in the order of reading."""
        cuts = list_cuts(self._block, self._plan).ravel()
        # A constant is cut at the time of the sample's anchor, or all samples would be waiting at once.
        times = self._plan["time"][cuts["line"]]
        for n, series in enumerate(self._block.series.values()):
            if not series.constant:
                own = cuts["source"] == n
                times[own] = series.times[cuts["step"][own]]
        return cuts[np.lexsort([cuts["line"], cuts["member"], cuts["source"], times])]


class _Frames:
    """One source's frames, in the order in which they are wanted, read a slab at a time."""

    def __init__(self, series: Series, wanted: np.ndarray, threads: int) -> None:
        frames = wanted[["step", "member"]].tolist()
        self._slabs = [slab for slab, _ in itertools.groupby(slab_at(series, *frame) for frame in frames)]
        self._read = read_slabs(series, self._slabs, threads)
        self._number, self._values = -1, np.empty(0)

    def frame(self, step: int, member: int) -> np.ndarray:
        steps, members = self._slabs[self._number]
        if self._number < 0 or step not in steps or member not in members:
            self._values = np.empty(0)  # free it before its successor is allocated
            self._number, self._values = self._number + 1, next(self._read)
            steps, members = self._slabs[self._number]
        return self._values[step - steps.start, member - members.start]

    def close(self) -> None:
        self._read.close()
