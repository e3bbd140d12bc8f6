"""The variables of a RainBench store, or of a gridshard memmap dataset, in one form."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from gridshard.compat.rainbench.plain import load_plain
from gridshard.errors import GridshardError
from gridshard.layouts.manifest import Manifest, read_manifest
from gridshard.layouts.memmap.store import StoreReader
from gridshard.quantities.units import same_units
from gridshard.records.entries import load_array
from gridshard.sources.indexing import as_index

# RainBench's timestamps are Unix times, which would fall on other dates in any other calendar.
_REAL_CALENDARS = ("standard", "proleptic_gregorian")


class Frames(Protocol):
    times: np.ndarray | None  # of each step; None for constants
    step: float  # seconds

    def read(self, steps: np.ndarray, channels: np.ndarray, view: bool) -> np.ndarray:
        """Read (step, channel, y, x). With `view`, the result may be a read-only view of the file."""


@dataclass(frozen=True)
class Variable:
    frames: Frames
    channels: np.ndarray  # one per level
    pressures: Mapping[int, float]  # hPa, by level
    first: float = -np.inf  # outside these times, its frames hold no data
    last: float = np.inf


@dataclass(frozen=True)
class OpenedStore:
    variables: dict[str, Variable]
    config: dict[str, dict[str, Any]]  # as a .dill file has it, but with the folder added to each path


def open_store(path: Path) -> OpenedStore:
    if path.is_dir():
        return _open_dataset(path)
    try:
        return _open_rainbench(
            path, json.loads(path.read_bytes()) if path.suffix == ".json" else load_plain(path)
        )
    except GridshardError:
        raise
    except OSError as error:
        raise GridshardError(
            f"{error.filename} cannot be read ({error.strerror}). Check `datapath`."
        ) from None
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise GridshardError(
            f"{path} does not describe a RainBench store ({error!r}). Check `datapath`."
        ) from None


def _open_rainbench(path: Path, content: Mapping[str, Any]) -> OpenedStore:
    files = {str(path.parent / name): file for name, file in content["memmap"].items()}
    frames = {name: _RawFrames(Path(name), file) for name, file in files.items()}
    described = {
        name: entry | {"mmap_name": str(path.parent / entry["mmap_name"])}
        for name, entry in content["variables"].items()
    }
    variables = {}
    for name, entry in described.items():
        own, levels = frames[entry["mmap_name"]], 1 if entry["levels"] is None else len(entry["levels"])
        if not 0 <= entry["offset"] <= own.shape[-3] - levels:
            raise ValueError(f"{name} lies outside its file's channels")
        pressures = {int(index): value for index, value in (entry.get("index2pressure") or {}).items()}
        period = {key: entry[f"{key}_ts"] for key in ("first", "last") if entry.get(f"{key}_ts") is not None}
        variables[name] = Variable(own, entry["offset"] + np.arange(levels), pressures, **period)
    return OpenedStore(variables, {"variables": described, "memmap": files})


class _RawFrames:
    """A headerless file, mapped when it is first read."""

    def __init__(self, path: Path, described: Mapping[str, Any]) -> None:
        self._path, self.shape = path.absolute(), tuple(described["dims"])
        # Some converters write the dtype as the repr of its class.
        name = str(described.get("dtype") or "float32").removeprefix("<class 'numpy.").removesuffix("'>")
        self._dtype = np.dtype(name)
        if self._dtype.kind not in "biuf":
            raise ValueError(f"{path.name} holds {name}")
        self.times, self.step = None, described.get("tfreq_s") or 0
        if described["daterange"] is not None:
            first, last = described["daterange"]
            self.times = first + self.step * np.arange(min(self.shape[0], (last - first) // self.step + 1))
        self._values: np.ndarray | None = None

    def read(self, steps: np.ndarray, channels: np.ndarray, view: bool) -> np.ndarray:
        if self._values is None:
            self._values = self._mapped()
        values = self._values[:, as_index(channels)]
        strides = np.unique(np.diff(steps)).tolist() if view else []
        return (
            values[steps[0] : steps[-1] + 1 : strides[0]]
            if len(strides) == 1 and strides[0] > 0
            else values[steps]
        )

    def _mapped(self) -> np.ndarray:
        size = self._dtype.itemsize * int(np.prod(self.shape))
        found = os.path.getsize(self._path) if self._path.exists() else 0
        if found != size:
            raise GridshardError(
                f"{self._path} has {found:,} bytes, but an array of the shape {self.shape} and the type "
                f"{self._dtype} takes {size:,}. The file is missing, unfinished or from another store. Copy "
                "it again, or convert it again."
            )
        return (
            np.memmap(self._path, self._dtype, "r", shape=self.shape)
            .view(np.ndarray)
            .reshape(-1, *self.shape[-3:])
        )


def _open_dataset(folder: Path) -> OpenedStore:
    """Open a gridshard memmap dataset.

    Its variables are named `source/variable`, and single levels `source/channel` or `source/t_500hPa`.
    """
    manifest = read_manifest(folder)
    if not manifest.stores:
        raise GridshardError(f"{folder} is made of TFRecords. Build it with `format: memmap`.")
    opened = OpenedStore({}, {"variables": {}, "memmap": {}})
    for source, store in manifest.stores.items():
        frames, file = _StoreFrames(folder.absolute(), manifest, source), str(folder / source)
        period = None if frames.times is None else (float(frames.times[0]), float(frames.times[-1]))
        grid = manifest.sources[source].grid
        dims = (*(() if frames.times is None else frames.times.shape), len(store.channels), *grid)
        opened.config["memmap"][file] = {
            "dims": dims,
            "dtype": "float32",
            "daterange": period,
            "tfreq_s": frames.step,
        }
        levels = list(map(_level, store.channels, store.variables))
        hectopascals = [
            _hectopascals(*level_and_units) for level_and_units in zip(levels, store.level_units, strict=True)
        ]
        groups: dict[str, list[int]] = {}
        for n, (variable, channel) in enumerate(zip(store.variables, store.channels, strict=True)):
            for name in dict.fromkeys(
                [variable, channel, f"{variable}_{hectopascals[n]:g}hPa" if hectopascals[n] else channel]
            ):
                groups.setdefault(name, []).append(n)
        for name, channels in groups.items():
            pressures = {
                n: hectopascals[channel] for n, channel in enumerate(channels) if hectopascals[channel]
            }
            opened.variables[f"{source}/{name}"] = Variable(frames, np.array(channels), pressures)
            opened.config["variables"][f"{source}/{name}"] = {
                "name": name,
                "mmap_name": file,
                "type": "temp" if period else "const",
                "dims": grid,
                "offset": channels[0],
                "first_ts": period and period[0],
                "last_ts": period and period[1],
                "tfreq_s": frames.step,
                "levels": [levels[n] for n in channels] if period else None,
                "index2pressure": pressures,
            }
    return opened


def _level(channel: str, variable: str) -> float | None:
    try:
        return float(channel.removeprefix(variable).removeprefix("_"))
    except ValueError:
        return None


def _hectopascals(level: float | None, units: str) -> float:
    """Return a pressure level in hPa, or 0 for any other level.

    A level without units is taken to be in hPa, as in WeatherBench.
    """
    per_hectopascal = 100 if same_units(units, "Pa") else 1 if not units or same_units(units, "hPa") else 0
    return level / per_hectopascal if level and per_hectopascal else 0


class _StoreFrames:
    def __init__(self, folder: Path, manifest: Manifest, source: str) -> None:
        described, store = manifest.sources[source], manifest.stores[source]
        if store.members > 1 or not (store.constant or described.calendar in _REAL_CALENDARS):
            raise GridshardError(
                f"the source '{source}' of {folder} has ensemble members, or no Gregorian dates, and "
                "RainBench's interface has no place for either. Read the dataset with `gridshard.open`."
            )
        self._store, self._grid = StoreReader(folder, manifest, source), described.grid
        self.times = None if store.constant else load_array(folder, store.times).astype(np.float64)
        self.step: float = described.step_seconds or 1

    def read(self, steps: np.ndarray, channels: np.ndarray, view: bool) -> np.ndarray:
        return np.asarray(self._store.cut(np.pad(steps[:, None], ((0, 0), (0, 3))), channels, self._grid))
