"""What new files give of one source, on a timeline that reaches beyond them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from gridshard.inference.presence import held_by_files
from gridshard.sampling.join import ABSENT
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import Series


class NewSource:
    """A step is a position in `timeline`. `in_files` gives the position of that time in `from_files`.

    `computed` has the forcings, climatologies and constants, at every step of the timeline. `from_files` has
    the other channels that are needed, only at the times that the files have.
    """

    def __init__(self, timeline: SplitSource, from_files: Series | None, unchanging: Collection[str]) -> None:
        self.computed, self.from_files = timeline.series, from_files
        self.unchanging = set(unchanging)  # channels such as a land mask, of which any step will do
        self._numbers = (
            {channel.name: n for n, channel in enumerate(from_files.channels)} if from_files else {}
        )
        # By channels. Every batch asks, and the timeline may have decades of steps.
        self._holds: dict[tuple[str, ...], np.ndarray] = {}
        self._held_steps: dict[tuple[str, ...], np.ndarray] = {}
        if from_files:
            times = timeline.series.times
            self._in_files = np.searchsorted(from_files.times, times).clip(max=len(from_files) - 1)
            self._held = held_by_files(from_files)[self._in_files]
            self._held &= (from_files.times[self._in_files] == times)[:, None]
            if len(from_files.members) >= max(1, timeline.series.present.shape[1]):
                members = {"present": from_files.present[self._in_files], "members": from_files.members}
                timeline = replace(timeline, series=replace(timeline.series, **members))  # type: ignore[type-var]
        self.timeline = timeline

    def is_from_files(self, channel: str) -> bool:
        return channel in self._numbers

    def dated(self, channels: Sequence[str]) -> list[str]:
        """Return those of the channels that change with time and come from the files, not from forcings."""
        return [
            channel for channel in channels if channel in self._numbers and channel not in self.unchanging
        ]

    def holds(self, channels: Sequence[str]) -> np.ndarray:
        """(step,): whether the files hold all these channels. One more at the end is False, for ABSENT."""
        if (key := tuple(channels)) not in self._holds:
            numbers = [self._numbers[channel] for channel in channels]
            held = self._held[:, numbers].all(1) if numbers else np.ones(len(self.computed), bool)
            self._holds[key] = np.append(held, False)
        return self._holds[key]

    def latest_held(self, channels: Sequence[str], steps: np.ndarray) -> np.ndarray:
        """The last step up to each of these that holds the channels, or ABSENT."""
        if (key := tuple(channels)) not in self._held_steps:
            self._held_steps[key] = np.append(np.flatnonzero(self.holds(channels)), ABSENT)
        held = self._held_steps[key]
        found = np.searchsorted(held[:-1], steps, "right") - 1  # -1 if there is none, which gives ABSENT
        if self.unchanging.issuperset(channels):
            found = found.clip(0)
        return held[found]

    def in_files(self, steps: np.ndarray) -> np.ndarray:
        return self._in_files[steps]
