"""The stretches of time that make up a partition, and where samples lie in them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gridshard.errors import GridshardError, unknown


@dataclass(frozen=True)
class Partition:
    """`segments` stretches of `length` seconds, one every `period` from `start` on."""

    start: float
    length: float
    increment: float
    segments: int = 1
    period: float = 0
    closed: bool = True  # a stretch includes its end

    def samples_per_segment(self, spread: float) -> int:
        room = (self.length - spread) / self.increment
        return max(0, math.floor(room) + 1 if self.closed else math.ceil(room))

    def holds(self, segment: int, first: float, last: float) -> bool:
        start = self.start + segment * self.period
        return start <= first and (last <= start + self.length if self.closed else last < start + self.length)


def find_partition(conf: Mapping[str, Any], kind: str, name: str) -> Partition:
    if kind not in ("range", "repeat"):
        raise unknown("partition type", kind, ["range", "repeat"])
    parts = conf if kind == "range" else {part["name"]: part for part in conf["partitions"]}
    if name not in parts:
        raise unknown("partition", name, parts)
    increment = parts[name]["increment_s"]
    if increment <= 0:
        raise GridshardError(f"`increment_s` of '{name}' is {increment}. Give a positive number of seconds.")
    if kind == "range":
        start, end = parts[name]["timerange"]
        return Partition(start, end - start, increment)
    start, end = conf["timerange"]
    lengths = [part["len_s"] for part in conf["partitions"]]
    position, period = [part["name"] for part in conf["partitions"]].index(name), sum(lengths)
    if end - start < period:
        raise GridshardError(
            f"`timerange` is shorter than one cycle of the partitions, {period} s. Widen it."
        )
    # Half-open, or neighbours would share the frame between them.
    segments = int((end - start) // period)
    return Partition(start + sum(lengths[:position]), lengths[position], increment, segments, period, False)
