"""A block's samples: gathered, checked and, for TFRecords, encoded."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gridshard.errors import GridshardError
from gridshard.records.example import FloatList, encode_example
from gridshard.records.framing import Piece, make_piece
from gridshard.sampling.finish import Finisher, MissingValue, reason_to_drop
from gridshard.sampling.plan import Block, row_of
from gridshard.sampling.recipe import Feature
from gridshard.sampling.stream import Cutter, Gathered
from gridshard.stats.normalization import Normalization
from gridshard.threads import ordered_map

_BATCH_BYTES = 2_000_000
_QUEUE_BYTES = 64_000_000


@dataclass(frozen=True)
class Encoding:
    features: Mapping[str, Feature]
    normalization: Normalization
    deflate: bool


class Sampler:
    """Without an encoding, it only finds out which samples are kept."""

    def __init__(self, block: Block, plan: np.ndarray, encoding: Encoding | None) -> None:
        self._block, self._plan, self._encoding = block, plan, encoding
        self._cutter = Cutter(block, plan)
        self.dropped: Counter[str] = Counter()
        if encoding:
            grid = block.series[block.recipe.fields[0].source].grid
            coordinates = {"lat": grid.latitude, "lon": grid.longitude}
            known = {name: values for name, values in coordinates.items() if values is not None}
            self._finisher = Finisher(block.recipe, encoding.features, encoding.normalization, known)

    def run(self, threads: int) -> Iterator[tuple[int, Piece]]:
        """Each kept sample's line in the plan, and its record."""
        size = sum(field.slots * field.nbytes for field in self._block.recipe.fields)
        batches = _batched(self._cutter.gather(), min(max(1, _BATCH_BYTES // size), 256))
        queued = min(threads + 1, _QUEUE_BYTES // size)  # keeps the threads busy while a frame is decoded
        for results in ordered_map(lambda batch: list(map(self._finish, batch)), batches, threads, queued):
            for line, result in results:
                if isinstance(result, str):
                    self.dropped[result] += 1
                else:
                    yield line, result
            results.clear()

    def _finish(self, sample: Gathered) -> tuple[int, Piece | str]:
        raw = self._cutter.arrays(sample)
        sample.parts.clear()
        try:
            reason = reason_to_drop(self._block.recipe, raw)
        except MissingValue as found:
            raise self._refusal(sample.line, found) from None
        if reason or self._encoding is None:
            return sample.line, reason or Piece(b"", 0)
        return sample.line, make_piece(self._record(sample.line, raw, self._encoding), self._encoding.deflate)

    def _record(self, line: int, raw: dict[str, np.ndarray], encoding: Encoding) -> bytes:
        features = self._finisher.features(row_of(self._plan[line]), raw)
        raw.clear()
        for name, value in features.items():
            if isinstance(value, np.ndarray) and encoding.features[name].encoding == "float_list":
                features[name] = FloatList(value)
        return encode_example(features)

    def _refusal(self, line: int, found: MissingValue) -> GridshardError:
        field = found.field
        series, name = self._block.series[field.source], field.channels[found.channel]
        step, member = (int(each[0, found.slot]) for each in self._cutter.frames_of(field, np.array([line])))
        file = series.file_holding(step, member, series.channels_named([name])[0])
        when = series.when(step)
        when += f", member {member}" if series.present.shape[1] > 1 else ""
        cause = f"{file}: '{name}' has a missing or infinite value" if file else f"no file holds '{name}'"
        return GridshardError(
            f"{cause} at {when}, inside a sample. "
            f"In source '{field.source}', set `missing: skip` to drop such "
            "samples, or `missing: fill` to write 0 there and add a mask."
        )


def _batched(samples: Iterable[Gathered], size: int) -> Iterator[list[Gathered]]:
    batch = []
    for sample in samples:
        batch.append(sample)
        if len(batch) == size:
            yield batch
            batch = []
    yield batch
