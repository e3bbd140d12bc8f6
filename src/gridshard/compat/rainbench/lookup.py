"""Reading variables by name and time, across stores."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.compat.rainbench.stores import Variable, open_store
from gridshard.errors import GridshardError, listing, unknown

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_INTERPOLATIONS = ("nan", "nearest_past", "nearest_future")


class Lookup:
    """`lookup[name]`, or `lookup[times, names, settings]`. One name gives an array, and several a dict.

    `times` is None for all, a list or an array of timestamps, or a tuple (start, end, step) without its end.
    """

    def __init__(self, datapath: Paths) -> None:
        self.datapaths = [datapath] if isinstance(datapath, str | os.PathLike) else list(datapath)
        self._paths = [Path(path).absolute() for path in self.datapaths]
        self.dataset_config: dict[str, dict[str, Any]] = {"variables": {}, "memmap": {}}
        self._variables: dict[str, Variable] = {}
        for opened in map(open_store, map(Path, self.datapaths)):
            self._variables |= opened.variables
            for key, described in opened.config.items():
                self.dataset_config[key] |= described

    def __reduce__(self) -> tuple[Any, ...]:
        return Lookup, (self._paths,)

    def __getitem__(self, index: Any) -> Any:
        times, names, settings = (None, [index], None) if isinstance(index, str) else index
        how = (settings or {}).get("interpolate")
        found = {name: self.read(name, times, how) for name in ([names] if isinstance(names, str) else names)}
        return next(iter(found.values())) if len(found) == 1 else found

    def variable(self, name: str) -> Variable:
        """Find a variable by name.

        `set/var` is all its levels, `set/var:2` one by position, and `set/var:500hPa` one by pressure.
        """
        whole, _, level = name.partition(":")
        if whole not in self._variables:
            raise unknown("variable", whole, self._variables)
        variable = self._variables[whole]
        if not level:
            return variable
        levels = {str(n): n for n in range(len(variable.channels))}
        levels |= {f"{float(pressure):g}hPa": n for n, pressure in variable.pressures.items()}
        if level not in levels:
            raise GridshardError(f"{whole} has no level '{level}'. Choose from: {listing(levels, 24)}.")
        return replace(variable, channels=variable.channels[[levels[level]]])

    def read(self, name: str, times: Any, interpolate: str | None = None) -> np.ndarray:
        """Read a variable as (time, level, y, x), or as (level, y, x) if it is a constant."""
        variable = self.variable(name)
        frames = variable.frames
        if frames.times is None:
            return frames.read(np.zeros(1, int), variable.channels, view=False)[0]
        if times is None:
            return frames.read(np.arange(len(frames.times)), variable.channels, view=True)
        steps, found = self.steps(name, times, interpolate)
        values = frames.read(steps, variable.channels, view=isinstance(times, tuple))
        return values if found.all() else np.where(found[:, None, None, None], values, np.float32(np.nan))

    def steps(self, name: str, times: Any, interpolate: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The step for each time, and whether there is one."""
        how = str(interpolate or "nan").lower()
        if how not in _INTERPOLATIONS:
            raise unknown("`interpolate`,", how, _INTERPOLATIONS)
        variable = self.variable(name)
        stored, step = variable.frames.times, variable.frames.step
        if stored is None:
            raise GridshardError(
                f"{name} is a constant, and has no steps. Read it without times, as in `ds['{name}']`."
            )
        wanted = (
            _between(times, step)
            if isinstance(times, tuple)
            else np.atleast_1d(np.asarray(times, np.float64))
        )
        first, last = max(stored[0], variable.first), min(stored[-1], variable.last)
        if not ((first <= wanted) & (wanted <= last)).all():
            raise GridshardError(
                f"{name} has data from {_date(first)} to {_date(last)} UTC, and {_date(wanted.min())} to "
                f"{_date(wanted.max())} is asked for. Change the times, and mind their time zone."
            )
        before, after = stored.searchsorted(wanted, side="right") - 1, stored.searchsorted(wanted)
        if how == "nan":
            return before, before == after
        # Only a gridshard store has gaps, and nothing is carried across one.
        return before if how == "nearest_past" else after, stored[after] - stored[before] <= 1.5 * step


def _between(bounds: tuple[Any, ...], usual: float) -> np.ndarray:
    step = bounds[2] if len(bounds) == 3 and bounds[2] is not None else usual
    if len(bounds) not in (2, 3) or step <= 0:
        raise GridshardError(
            f"a tuple of times must be (start, end, step) with a step above 0, and this is {bounds}. To read "
            "single times, give them as a list."
        )
    return np.arange(bounds[0], bounds[1], step, dtype=np.float64)


def _date(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s")) if abs(seconds) < 2**62 else str(seconds)
