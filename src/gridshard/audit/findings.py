"""Applying the rules to a source, and saying what they found."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridshard.audit import blank, flipped, jump, outlier, repeated
from gridshard.audit.history import History, Stretch, runs_of
from gridshard.audit.table import TraceTable
from gridshard.errors import listing
from gridshard.sources.calendars import to_dates
from gridshard.sources.series import Series
from gridshard.transforms.computed import NO_FILE, input_period

KINDS = ("blank", "repeated", "outlier", "flipped", "jump")  # a step is reported as the first that fits
MOST_FINDINGS = 100_000  # audit.json lists no more than this
_MOST_STRETCHES = 100  # of one channel and member
_MOST_LINES = 50
_ADVICE = {
    "outlier": "If that marks missing cells, list it in `fill_values`. Otherwise fetch the file again",
    "flipped": "Correct the orientation of its values, or fetch the file again",
    "jump": "If the units differ, convert those files",
}


@dataclass(frozen=True)
class Damage:
    """Steps of a source, in one channel of one member, that have the same fault."""

    kind: str
    channel: int
    member: int
    steps: np.ndarray
    text: str
    spoiled: tuple[int, int]  # the first and the last step to leave out
    neighbours: tuple[int, ...]  # the sound steps before and after it, as far as there are any


def find_damage(series: Series, table: TraceTable) -> list[Damage]:
    found: list[Damage] = []
    for channel, member in np.ndindex(len(series.channels), series.present.shape[1]):
        steps = np.flatnonzero(table.traced & series.present[:, member])
        if len(steps) > 2:
            own = _in_channel(series, table.of(channel, member)[steps], steps, channel, member)
            found += itertools.islice(own, _MOST_STRETCHES)
    return sorted(
        found, key=lambda damage: (damage.steps[0], damage.channel, KINDS.index(damage.kind), damage.member)
    )


def _in_channel(
    series: Series, traces: np.ndarray, steps: np.ndarray, channel: int, member: int
) -> Iterator[Damage]:
    def file_at(n: int) -> str | None:
        return series.file_holding(int(steps[n]), member, channel)

    follows = series.follows[steps] & np.r_[False, np.diff(steps) == 1]
    history = History(traces, follows, lambda n: n > 0 and file_at(n) != file_at(n - 1))
    if file_at(0) == NO_FILE:
        return  # a forcing is computed, so it cannot be damaged
    for stretch in _stretches(history):
        first, end = stretch.spoiled or (stretch.first, stretch.end)
        around = [n for n in (stretch.first - 1, stretch.end) if 0 <= n < len(steps)]
        own, spoiled = steps[stretch.first : stretch.end], (int(steps[first]), int(steps[end - 1]))
        yield Damage(stretch.kind, channel, member, own, stretch.text, spoiled, tuple(steps[around].tolist()))


def _stretches(history: History) -> list[Stretch]:
    """Apply the rules in turn. A step that one rule reports is hidden from the rules after it."""
    found: list[Stretch] = []

    def keep(stretches: Sequence[Stretch]) -> None:
        for stretch in stretches:
            for first, end in runs_of(history.sound[stretch.first : stretch.end]):
                found.append(
                    Stretch(
                        stretch.kind,
                        stretch.first + first,
                        stretch.first + end,
                        stretch.text,
                        stretch.spoiled,
                    )
                )
            history.sound[stretch.first : stretch.end] = False

    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        keep(list(blank.find(history)))
        keep(list(repeated.find(history)))
        jumps = list(jump.find(history))
        keep(list(outlier.find(history, [stretch.first for stretch in jumps])))
        keep(list(flipped.find(history)))
    keep(jumps)
    return found


def time_of(series: Series, step: int) -> str:
    return _time_text(int(series.times[step]), series.calendar)


def _time_text(time: int, calendar: str | None) -> str:
    return to_dates(time, calendar).isoformat() if calendar else f"step {time}"


def as_findings(series: Series, damage: Sequence[Damage]) -> Iterator[dict[str, Any]]:
    """The entries of audit.json: one for each step and channel, however many members have the fault."""
    taken: set[tuple[int, int]] = set()
    for found in sorted(damage, key=lambda found: KINDS.index(found.kind)):
        name = series.channels[found.channel].name
        text = f"{name}{_of_members(series, [found])} {found.text}. {advice(series, found)}"
        for step in found.steps.tolist():
            if (step, found.channel) not in taken:
                taken.add((step, found.channel))
                file = series.file_holding(step, found.member, found.channel)
                yield {
                    "kind": found.kind,
                    "channel": name,
                    "time": time_of(series, step),
                    "file": file,
                    "text": text,
                }


def alike(damage: Sequence[Damage]) -> list[list[Damage]]:
    """Group the damage of one kind at the same steps, in whichever channels and members."""
    groups: dict[tuple[str, int, int], list[Damage]] = {}
    for found in damage:
        groups.setdefault((found.kind, int(found.steps[0]), int(found.steps[-1])), []).append(found)
    return list(groups.values())


def summary_lines(series: Series, damage: Sequence[Damage]) -> list[str]:
    groups = alike(damage)
    rest = [f"and {len(groups) - _MOST_LINES:,} more stretches of steps"] * (len(groups) > _MOST_LINES)
    return [*(summary_line(series, group) for group in groups[:_MOST_LINES]), *rest]


def summary_line(series: Series, group: Sequence[Damage]) -> str:
    first, *_ = group
    name, *others = dict.fromkeys(series.channels[damage.channel].name for damage in group)
    ends = dict.fromkeys(first.steps[[0, -1]].tolist())
    when = " to ".join(time_of(series, step) for step in ends)
    when += f" ({len(first.steps):,} steps)" if len(ends) > 1 else ""
    files = dict.fromkeys(
        series.file_holding(step, first.member, first.channel) or "no file" for step in ends
    )
    also = f" The same is found in {listing(others, 5)}." if others else ""
    subject = f"{name}{_of_members(series, group)}"
    return (
        f"{first.kind} at {when}, in {' to '.join(files)}: "
        f"{subject} {first.text}.{also} {advice(series, first)}"
    )


def _of_members(series: Series, group: Sequence[Damage]) -> str:
    members = sorted({damage.member for damage in group})
    return (
        f" of member{'s' * (len(members) > 1)} {listing(members, 5)}" if series.present.shape[1] > 1 else ""
    )


def advice(series: Series, damage: Damage) -> str:
    remedy = _ADVICE.get(damage.kind, "Fetch the file again")
    if series.calendar is None:
        return f"{remedy}."
    start, end = (
        _time_text(input_period(series, step, damage.channel)[n], series.calendar)
        for n, step in enumerate(damage.spoiled)
    )
    period = start if start == end else f"{{from: {start}, to: {end}}}"
    return f"{remedy}, or give its source `exclude: [{period}]`."
