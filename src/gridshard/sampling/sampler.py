"""A block's samples: gathered, checked and, for TFRecords, encoded."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from gridshard.errors import GridshardError
from gridshard.records.example import Batch
from gridshard.records.framing import FramedRecord
from gridshard.sampling.cuts import frames_of
from gridshard.sampling.cutter import GatheredSample, PatchCutter
from gridshard.sampling.encoder import Encoding, batching
from gridshard.sampling.features import FeatureBuilder
from gridshard.sampling.plan import Block
from gridshard.sampling.recipe import WEIGHT
from gridshard.sampling.selection import MissingValue, select_samples
from gridshard.threads import ordered_map, usable_cores


class Sampler:
    """Cuts and encodes a block's samples. Without an encoding, it only finds out which are kept.

    It writes each sample's weight into the plan.
    """

    def __init__(self, block: Block, plan: np.ndarray, encoding: Encoding | None, advice: str = "") -> None:
        """`advice` replaces the usual advice in the error for a missing value, for users with no config."""
        self._block, self._plan, self._encoding, self._advice = block, plan, encoding, advice
        self._cutter = PatchCutter(block, plan)
        self.kept = np.zeros(len(plan), bool)  # per line of the plan; `run` fills in this and `dropped`
        self.dropped: Counter[str] = Counter()

    def run(self, threads: int) -> Iterator[tuple[int, FramedRecord]]:
        """Yield each kept sample's line in the plan, and its record."""
        size = sum(field.slots * field.nbytes for field in self._block.recipe.fields)
        length, workers, queued = batching(size, threads)  # the queue lasts while a frame is decoded
        batches = _batched(self._cutter.gather(threads), length)
        for reasons, records in ordered_map(self._finish, batches, workers, queued):
            self.dropped.update(reasons)
            self.kept[[line for line, _ in records]] = True
            yield from records
            records.clear()

    def batches(self, builder: FeatureBuilder) -> Iterator[Batch]:
        """Yield the features of each kept sample, in place of a record."""
        for sample in self._cutter.gather(usable_cores()):
            lines, raw, reasons = self._select([sample])
            self.dropped.update(reasons)
            if len(lines):
                yield builder.features(self._plan[lines], raw)

    def _select(self, samples: list[GatheredSample]) -> tuple[np.ndarray, dict[str, np.ndarray], list[str]]:
        """Return the lines and the cells of the samples that stay, and the reason for each of the others."""
        lines, raw = np.array([sample.line for sample in samples]), self._cutter.cells(samples)
        try:
            reasons, chances = select_samples(self._block.recipe, self._plan[lines], raw)
        except MissingValue as found:
            raise self._missing_value_error(lines[found.sample], found) from None
        if self._block.weighted:
            self._plan[WEIGHT][lines] = 1 / chances
        if not (kept := reasons == "").all():
            lines, raw = lines[kept], {name: values[kept] for name, values in raw.items()}
        return lines, raw, reasons[~kept].tolist()

    def _finish(self, samples: list[GatheredSample]) -> tuple[list[str], list[tuple[int, FramedRecord]]]:
        """Return the reason for each dropped sample, and the line and record of each kept one."""
        lines, raw, reasons = self._select(samples)
        framed = [FramedRecord(b"", 0)] * len(lines)
        if self._encoding and len(lines):
            framed = self._encoding.framed(self._plan[lines], raw)
        return reasons, list(zip(lines.tolist(), framed, strict=True))

    def _missing_value_error(self, line: int, found: MissingValue) -> GridshardError:
        field = found.field
        series, name = self._block.series[field.source], field.channels[found.channel]
        step, member = (
            int(positions[0, found.slot]) for positions in frames_of(self._block, field, self._plan[[line]])
        )
        number = series.channels_named([name])[0]
        file, variable = series.file_holding(step, member, number), series.channels[number].variable
        when = series.when(step)
        when += f", member {member}" if series.present.shape[1] > 1 else ""
        cause = f"{file}: '{name}' has a missing or infinite value" if file else f"no file holds '{name}'"
        advice = self._advice or (
            f"In source '{field.source}', set `missing: {{{variable}: skip}}` to drop such samples, "
            f"or `missing: {{{variable}: fill}}` to write 0 there and add a mask."
        )
        return GridshardError(f"{cause} at {when}, inside a sample. {advice}")


def _batched(samples: Iterable[GatheredSample], size: int) -> Iterator[list[GatheredSample]]:
    batch = []
    for sample in samples:
        batch.append(sample)
        if len(batch) == size:
            yield batch
            batch = []
    if batch:
        yield batch
