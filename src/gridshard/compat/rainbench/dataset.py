"""`Dataset`: samples by mode, section and variable."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch.utils.data

from gridshard.compat.rainbench.lookup import Lookup, Paths
from gridshard.compat.rainbench.partitions import find_partition
from gridshard.errors import GridshardError, unknown

_AGGREGATES = ("sum", "mean", "max", "min")


class Dataset(torch.utils.data.Dataset[Any]):
    """RainBench's dataset. `ds[i]` is a list of one sample, and `ds[[i, j]]` a list of two.

    A variable's name or a tuple as the index reads stored values, from `ds.dataset`.

    Args:
        datapath: One or several of: a `.dill` file, an `_info.json` file, or the folder of a gridshard memmap
            dataset.
        partition_conf: The partitions' times, in RainBench's form.
        partition_type: "range" or "repeat".
        sample_conf: For each mode, the sections and variables of a sample, in RainBench's form.
        partition_selected: The partition to serve.
        legacy_order: Number the samples as the original script does, where neighbouring `repeat` partitions
            share a frame.

    Example:
        ds = Dataset("results/datasets/rain", partition_conf, "range", sample_conf)
        (sample,) = ds[0]
    """

    def __init__(
        self,
        datapath: Paths,
        partition_conf: Mapping[str, Any],
        partition_type: str,
        sample_conf: Mapping[str, Any],
        partition_selected: str = "train",
        *,
        legacy_order: bool = False,
    ) -> None:
        self.datapath, self.sample_conf, self._legacy = datapath, sample_conf, legacy_order
        self.partition_conf, self.partition_type = partition_conf, partition_type
        self.sample_mode_order = sorted(sample_conf)
        self.get_ts_only_mode = False  # a sample then has only its timestamps
        self.debug_mode = False  # `ds[i]` then gives the ends of the sample's window, by mode
        self.dataset = Lookup(datapath)
        for mode in sample_conf:
            for entry in self._entries(mode):
                how = entry.get("agg_mode")
                if not (how is None or callable(how) or how in _AGGREGATES):
                    raise unknown("`agg_mode`,", str(how), _AGGREGATES)
        self.select_partition(partition_selected)

    def select_partition(self, partition_selected: str) -> None:
        """Serve another partition from now on.

        Args:
            partition_selected: The partition's name.

        Example:
            ds.select_partition("test")
        """
        partition = find_partition(self.partition_conf, self.partition_type, partition_selected)
        partition = replace(partition, closed=partition.closed or self._legacy)
        windows, counts = {}, {}
        for mode in self.sample_conf:
            offsets = [_offsets(entry, partition.start, [0]) for entry in self._entries(mode) if "t" in entry]
            every = np.concatenate([[0], *offsets])
            windows[mode] = low, high = float(every.min()), float(every.max())
            counts[mode] = partition.samples_per_segment(high - low) * partition.segments
            if not counts[mode]:
                raise GridshardError(
                    f"a sample of the mode '{mode}' spans {high - low:g} s, and does not fit into the "
                    f"{partition.length:g} s of the partition '{partition_selected}'. Shorten `t` in "
                    "`sample_conf`, or lengthen the partition in `partition_conf`."
                )
        self.partition_selected, self._partition, self._windows = partition_selected, partition, windows
        self.selected_partition_increment_s = partition.increment
        self.n_samples, self.n_all_samples = counts, sum(counts.values())
        self._ends = np.cumsum([counts[mode] for mode in self.sample_mode_order])

    def get_partition_ts_segments(self, partition_selected: str) -> list[tuple[float, float]]:
        """Return the start and end of each of a partition's segments, in seconds since 1970.

        Args:
            partition_selected: The partition's name.

        Example:
            start, end = ds.get_partition_ts_segments("train")[0]
        """
        own = find_partition(self.partition_conf, self.partition_type, partition_selected)
        starts = (own.start + n * own.period for n in range(own.segments))
        return [(start, start + own.length) for start in starts]

    def get_file_indices_from_ts_range(
        self, ts_range: tuple[float, float], vbl_type: str, tfreq: float | None = None, expand: bool = True
    ) -> np.ndarray | slice:
        """Return the positions of a variable's steps in a range of times. Times between steps are masked.

        Args:
            ts_range: The start and the end, in seconds since 1970. The end is excluded.
            vbl_type: The variable's name.
            tfreq: The seconds between the wanted times. Default: the variable's own step.
            expand: Always return an array. With False, evenly spaced steps are returned as a slice.

        Example:
            steps = ds.get_file_indices_from_ts_range((start, end), "era5/t2m")
        """
        steps, found = self.dataset.steps(vbl_type, (*ts_range, tfreq))
        if not found.all():
            return np.ma.array(steps, mask=~found)
        strides = np.unique(np.diff(steps)).tolist() or [1]
        if expand or len(strides) > 1 or not len(steps):
            return steps
        return slice(int(steps[0]), int(steps[-1]) + 1, strides[0])

    def get_sample_at(
        self, sample_mode_id: str | int, sample_ts: float, sample_idx: Any = None
    ) -> dict[str, Any]:
        """Return the sample at any time, as a dict of sections.

        Args:
            sample_mode_id: The name of a mode, or its position among the sorted names.
            sample_ts: The time, in seconds since 1970.
            sample_idx: It is passed on to each `t` that is a function.

        Example:
            sample = ds.get_sample_at(0, start + 86400)
        """
        mode = sample_mode_id if isinstance(sample_mode_id, str) else self.sample_mode_order[sample_mode_id]
        if mode not in self.sample_conf:
            raise unknown("sample mode", mode, self.sample_conf)
        return {
            section: {
                key: value
                for name, entry in entries.items()
                for key, value in self._values(name, entry, sample_ts, sample_idx).items()
            }
            for section, entries in self.sample_conf[mode].items()
        }

    def __len__(self) -> int:
        return self.n_all_samples

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str | tuple):
            return self.dataset[index]
        if isinstance(index, slice):
            index = range(len(self))[index]
        indices = [operator.index(number) for number in (index if np.ndim(index) else [index])]
        places = [self._place(number) for number in indices]
        if self.debug_mode:
            return {mode: tuple(time + end for end in self._windows[mode]) for mode, _, time in places}
        return [self._sample(*place, number) for place, number in zip(places, indices, strict=True)]

    def _place(self, index: int) -> tuple[str, int, float]:
        """A sample's mode, segment and time."""
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no sample {index}: '{self.partition_selected}' has {len(self)}.")
        number = int(np.searchsorted(self._ends, index % len(self), side="right"))
        mode, partition = self.sample_mode_order[number], self._partition
        within = index % len(self) - int(self._ends[number]) + self.n_samples[mode]
        # `legacy_order` shifts by one as the original script does, but its last sample wraps to the first
        # instead of lying past the partition's end.
        within = (within + self._legacy) % self.n_samples[mode]
        segment, nth = divmod(within, self.n_samples[mode] // partition.segments)
        start = partition.start + segment * partition.period
        return mode, segment, start + nth * partition.increment - self._windows[mode][0]

    def _sample(self, mode: str, segment: int, time: float, index: int) -> dict[str, Any]:
        sample = self.get_sample_at(mode, time, [index])
        for section, entries in self.sample_conf[mode].items():
            for name in (name for name, entry in entries.items() if callable(entry.get("t"))):
                times = sample[section].get(f"{name}__ts")
                if times is not None and not self._partition.holds(segment, times.min(), times.max()):
                    raise GridshardError(
                        f"the function `t` of '{name}' gives a time outside the partition "
                        f"'{self.partition_selected}' for sample {index}. To keep samples away from the "
                        "partition's ends, add an entry with `'vbl': '__dummy__'` to `sample_conf`, whose "
                        "`t` lists the least and the greatest offset that the function can give."
                    )
        return sample | {"__sample_modes__": mode, "__sample_ts__": [time]}

    def _values(self, name: str, entry: Mapping[str, Any], time: float, index: Any) -> dict[str, Any]:
        if name.startswith("__const__"):
            return {name: entry["val"]}
        if entry["vbl"] == "__dummy__":
            return {}
        times = _offsets(entry, time, index) + time if "t" in entry else None
        stamps = {} if times is None else {f"{name}__ts": times}
        if self.get_ts_only_mode:
            return stamps
        values = self.dataset.read(entry["vbl"], times, entry.get("interpolate"))
        if how := entry.get("agg_mode"):
            values = how(values) if callable(how) else getattr(np, how)(values, axis=0, keepdims=True)
        elif not values.flags.writeable:
            values = values.copy()
        return {name: values, **stamps}

    def _entries(self, mode: str) -> Iterator[Mapping[str, Any]]:
        return (entry for entries in self.sample_conf[mode].values() for entry in entries.values())


def _offsets(entry: Mapping[str, Any], time: float, index: Any) -> np.ndarray:
    return np.atleast_1d(
        np.asarray(entry["t"](time, index) if callable(entry["t"]) else entry["t"], np.float64)
    )
