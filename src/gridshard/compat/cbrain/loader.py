"""`DataLoader`: finding the days, making their records, and serving them as batches of columns."""

import glob
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from gridshard.compat.cbrain.history import open_history
from gridshard.compat.cbrain.records import (
    DayContents,
    Records,
    read_day_contents,
    write_day_contents,
    write_record,
)
from gridshard.config.source import Missing
from gridshard.errors import GridshardError, listing, unknown, warn, whole_number
from gridshard.loading.columns import Columns
from gridshard.loading.order import Epoch
from gridshard.loading.prefetch import Prefetch

_MISSING_POLICIES = get_args(Missing)


class DataLoader:
    """CBRAIN's loader, which turns history files into records, and records into batches of columns.

    If a module `folderDefs` can be imported, it supplies the default `records`. A `folderPath` that equals
    its `trainingDataDir` is then replaced by its `trainingDataDirRaw`.

    Args:
        folderPath: The folder of the history files.
        config: An object with the attributes of CBRAIN's config, such as `input_names` and `batch_size`.
        rawFileBase: It has no effect, and is only kept as an attribute.
        records: The folder of the records.
        missing: What to do about a missing value: "error", "skip" its step, or "fill" it with 0.

    Example:
        loader = DataLoader("history/", config, records="records/")
        loader.makeTfRecords()
        batches = loader.get_inputs()
    """

    def __init__(
        self,
        folderPath: str | os.PathLike[str],
        config: Any,
        rawFileBase: str = "",
        *,
        records: str | os.PathLike[str] | None = None,
        missing: str = "error",
    ) -> None:
        if missing not in _MISSING_POLICIES:
            raise unknown("`missing`,", missing, _MISSING_POLICIES)
        self.config, self.rawFileBase, self._missing = config, rawFileBase, missing
        self.inputNames = [name.strip() for name in config.input_names.split(",")]
        self.outputNames = [name.strip() for name in config.output_names.split(",")]
        self.varAllList, self.varNameSplit = self.inputNames + self.outputNames, -len(self.outputNames)
        self._raw, self._records = _prefixes(os.fspath(folderPath or ""), records)
        if leaking := {"TAP", "QAP"} & set(self.inputNames):
            warn(
                f"`input_names` has {listing(sorted(leaking))}. TAP and QAP are the state after the physics, "
                "so they already contain the tendencies that a model is to predict. Use TBP and QBP, the "
                "state before it."
            )
        self.reload()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """No file stays open."""

    def reload(self) -> None:
        """Look for history files and records again, and update the shapes and counts.

        Example:
            loader.reload()
            print(loader.NumBatch)
        """
        self.rawFiles = _by_date(sorted(glob.glob(glob.escape(self._raw) + "*.nc")))
        self.rawDates = list(self.rawFiles)
        folders = sorted(filter(os.path.isdir, glob.glob(glob.escape(self._records) + "*")))
        days = sorted(self.rawDates) or [folder.removeprefix(self._records) for folder in folders]
        if not days:
            raise GridshardError(
                f"no file matches {self._raw}*.nc. Set `folderPath` to the folder of the history files."
            )
        if unused := [folder for folder in folders if folder.removeprefix(self._records) not in days]:
            warn(
                f"the records in {listing(unused, 2)} are not used, since no history file of their day "
                f"matches {self._raw}*.nc. To use them, add those history files."
            )
        self._days = {date: self._day_contents(date) for date in days}
        shapes = {tuple(day.shape): date for date, day in self._days.items()}
        if len(shapes) > 1:
            found = (f"{shape} on {date}" for shape, date in shapes.items())
            raise GridshardError(
                f"the days have different grids. As (lev, lat, lon), they are {listing(found)}. Keep the "
                "files of only one model run in the folder."
            )
        levels, self.n_lat, self.n_lon = shape = next(iter(shapes))
        self.n_lev = whole_number("nlevs_imposed", self.config.nlevs_imposed, 0) or levels
        if 1 < levels < self.n_lev:
            raise GridshardError(
                f"`nlevs_imposed` is {self.n_lev}, and the files have {levels} levels. Lower it."
            )
        self.n_tim = len(self._days[days[-1]].steps)
        self.Xshape, self.Yshape = [len(self.inputNames), *shape], [len(self.outputNames), *shape]
        self.tfRecordsFiles = self._files(getattr(self.config, "is_train", True))
        self.Nsamples = len(self.tfRecordsFiles) * self.n_lat * self.n_lon
        self.NumBatch = self.Nsamples // whole_number("batch_size", self.config.batch_size, 1)

    def convertUnits(self, varname: str, arr: np.ndarray) -> np.ndarray:
        """Convert moistening to heating. It takes two float32 steps, since one gives other last digits.

        Args:
            varname: The variable's name. Only SPDQ and PHQ are converted.
            arr: Its values.

        Example:
            heating = loader.convertUnits("SPDQ", moistening)
        """
        return arr * np.float32(2.5e6) / np.float32(1000) if varname in ("SPDQ", "PHQ") else arr

    def recordFileName(self, filename: str) -> str:
        """Return the name of a record's file.

        Args:
            filename: The path without its ending.

        Example:
            assert loader.recordFileName("t00") == "t00_c.tfrecords"
        """
        return f"{filename}_c.tfrecords"

    def makeTfRecords(self, n_threads: int = 4) -> None:
        """Write every day's records.

        Args:
            n_threads: Ignored, since the disk and netCDF's lock limit the speed.

        Example:
            loader.makeTfRecords()
        """
        if not self.rawDates:
            raise GridshardError(
                f"no file matches {self._raw}*.nc. Set `folderPath` to the folder of the history files."
            )
        for date in self.rawDates:
            self.makeTfRecordsDate(date)
        self.reload()

    def makeTfRecordsDate(self, date: str) -> None:
        """Write one day's records.

        Args:
            date: One of `rawDates`.

        Example:
            loader.makeTfRecordsDate(loader.rawDates[0])
        """
        if date not in self.rawFiles:
            raise unknown("date", date, self.rawFiles)
        folder, written = Path(self._records + date), []
        contents = self._day_contents(date)
        convert: Callable[[str, np.ndarray], np.ndarray] = (
            self.convertUnits if contents.convert_units else lambda _, values: values
        )
        write_day_contents(folder, replace(contents, whole=False))
        with open_history(self.rawFiles[date], self.varAllList) as history:
            for step in range(history.steps):
                if features := self._features(history.fields(step, convert), step):
                    write_record(Path(self._record(date, step)), features)
                    written.append(step)
        current = {Path(self._record(date, step)) for step in written}
        for stale in set(folder.glob("t*_c.tfrecords")) - current:
            stale.unlink()
        self._days[date] = replace(
            contents, shape=list(history.shape), steps=written, filled=self._missing == "fill", whole=True
        )
        write_day_contents(folder, self._days[date])

    def get_inputs(self) -> Any:
        """Call `get_record_inputs` with the config's `is_train`, `batch_size` and `epoch`.

        Example:
            for X, Y in loader.get_inputs():
                print(X.shape)
        """
        return self.get_record_inputs(self.config.is_train, self.config.batch_size, self.config.epoch)

    def get_record_inputs(self, train: bool, batch_size: int, num_epochs: int | None) -> Any:
        """Return a `tf.data.Dataset` of (X, Y), each (batch, variable, level, 1), with the surface first.

        In TensorFlow 1's graph mode, return the two tensors of its iterator.

        Args:
            train: Serve the training days, and not the validation days.
            batch_size: The columns in a batch.
            num_epochs: How many epochs to serve. With None, it never ends.

        Example:
            validation = loader.get_record_inputs(False, 256, 1)
        """
        import tensorflow as tf

        from gridshard.loading.tensorflow import to_tensorflow

        paths = self._files(train)
        if not paths:
            raise GridshardError(
                f"there are {len(self._days)} day(s), and a `frac_train` of {self.config.frac_train} leaves "
                f"none for {'training' if train else 'validation'}. Change `frac_train`, or add history "
                "files."
            )
        unfinished = [self._records + date for date, day in self._days.items() if not day.whole]
        if absent := unfinished or [path for path in paths if not os.path.exists(path)]:
            raise GridshardError(f"{listing(absent, 2)} is missing or unfinished. Call `makeTfRecords`.")
        if self._missing != "fill" and any(day.filled for day in self._days.values()):
            raise GridshardError(
                f"the records in {self._records}* were made with missing='fill', so they have 0 for missing "
                "values. Pass missing='fill' to use them, or make them again with `makeTfRecords`."
            )
        columns = Columns(Records(paths, {"X": self.Xshape, "Y": self.Yshape}, self.n_lev))
        seed = getattr(self.config, "random_seed", 0)
        epoch = Epoch(columns.order, batch_size, bool(self.config.randomize), seed, remainder="drop")
        batches = to_tensorflow(columns, epoch, Prefetch.of(columns, batch_size, None), num_epochs or None)
        pairs = batches.map(lambda batch: (batch["X"][..., None], batch["Y"][..., None]))
        if tf.executing_eagerly():
            return pairs
        iterator = tf.compat.v1.data.make_one_shot_iterator(pairs)
        return iterator.get_next()

    def _features(self, fields: np.ndarray, step: int) -> dict[str, np.ndarray]:
        valid, count = np.isfinite(fields), len(self.inputNames)
        if self._missing == "fill":
            fields[~valid] = 0
            return {
                "X": fields[:count],
                "Y": fields[count:],
                "X_mask": valid[:count],
                "Y_mask": valid[count:],
            }
        if valid.all():
            return {"X": fields[:count], "Y": fields[count:]}
        if self._missing == "skip":
            return {}
        raise GridshardError(
            f"'{self.varAllList[valid.all((1, 2, 3)).argmin()]}' has a missing value at step {step}. "
            "Pass missing='skip' to leave such steps out, or missing='fill' to write 0."
        )

    def _day_contents(self, date: str) -> DayContents:
        folder = Path(self._records + date)
        wanted = DayContents(self.inputNames, self.outputNames, bool(self.config.convert_units), [], [])
        if found := read_day_contents(folder):
            if found.content() != wanted.content():
                raise GridshardError(
                    f"the records in {folder} hold {found.content()}, and the config asks for "
                    f"{wanted.content()}. Pass another folder as `records`, or delete these records."
                )
            return found
        if date not in self.rawFiles:
            raise GridshardError(
                f"{folder} does not say what shape its records have, and no history file of that day matches "
                f"{self._raw}*.nc. Set `folderPath` to the folder of the history files."
            )
        with open_history(self.rawFiles[date], self.varAllList) as history:
            return replace(wanted, shape=list(history.shape), steps=list(range(history.steps)))

    def _record(self, date: str, step: int) -> str:
        return self.recordFileName(f"{self._records}{date}/t{step:02d}")

    def _files(self, train: bool) -> list[str]:
        days = list(self._days)
        boundary = int(len(days) * self.config.frac_train + 0.5)
        return [
            self._record(date, step)
            for date in (days[:boundary] if train else days[boundary:])
            for step in self._days[date].steps
        ]


def _prefixes(folder: str, records: str | os.PathLike[str] | None) -> tuple[str, str]:
    """Return the path prefixes of the history files and of the days' folders.

    Those from `folderDefs` are used as plain text, without adding a separator.
    """
    present = "folderDefs" in sys.modules or importlib.util.find_spec("folderDefs")
    defined = vars(importlib.import_module("folderDefs")) if present else {}
    raw = os.path.join(folder, "") if os.path.isdir(folder) else folder
    if "trainingDataDirRaw" in defined and folder in ("", defined.get("trainingDataDir")):
        raw = defined["trainingDataDirRaw"]
    if records is None:
        return raw, defined.get("trainingDataDirTFRecords", "./data/tfRecords/")
    return raw, os.path.join(records, "")


def _by_date(paths: list[str]) -> dict[str, str]:
    """Key the files by date, which is the last dotted part of a name before `.nc`."""
    found: dict[str, str] = {}
    for path in paths:
        date = os.path.basename(path).split(".")[-2]
        if found.setdefault(date, path) != path:
            raise GridshardError(
                f"{found[date]} and {path} are both for the day {date}. Keep only one history file per day "
                "in the folder, such as those of the h1 stream."
            )
    return found
