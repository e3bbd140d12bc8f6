"""`gridshard.load_preprocessor`."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray

from gridshard.errors import GridshardError, whole_number
from gridshard.inference.candidates import Candidates
from gridshard.inference.forecast import forecast
from gridshard.inference.inputs import whole_batch
from gridshard.inference.models import calling
from gridshard.inference.predict import predict
from gridshard.inference.run import Output
from gridshard.inference.tiles import rows_and_columns
from gridshard.inference.times import WantedTimes
from gridshard.predictions.advance import Advance
from gridshard.predictions.methods import FeatureMethods
from gridshard.predictions.preprocessor_file import read_preprocessor
from gridshard.records.example import Batch
from gridshard.remote.urls import check_local

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | xarray.Dataset
NewFiles = Paths | Mapping[str, Any]
Model = Callable[[dict[str, Any]], Any]


class Preprocessor(FeatureMethods):
    """Prepares new files as a dataset's were, and turns predictions into maps. A pickle of it is its path."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        check_local(path, "a preprocessor must be a local file, and not a URL. Download it first.")
        self._path, folder = Path(path).expanduser().absolute(), Path(tempfile.mkdtemp(prefix="gridshard-"))
        weakref.finalize(self, _remove, folder, os.getpid())
        self._metadata = read_preprocessor(self._path, folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return Preprocessor, (self._path,)

    def __repr__(self) -> str:
        return f"<gridshard preprocessor {self._path}, of the dataset '{self._metadata.description.name}'>"

    def inputs(
        self,
        files: NewFiles,
        fields: Sequence[str] | None = None,
        time: Any = None,
        *,
        every: str | None = None,
        check: bool = True,
    ) -> Batch:
        """Prepare new files as training's were, and return one batch of whole frames.

        Args:
            files: For each source that the fields need: a path, a glob, a list of them, an `xarray.Dataset`,
                or the keys of a source, such as `{"files": "*.nc", "transforms": [...]}`.
            fields: The features to make. Default: all. Forcings and constants need no file.
            time: "latest", "all", a date, a list of dates, or a slice of two. Default: "all".
            every: Keeps the anchors on the multiples of a duration, such as "12h".
            check: Refuses values that lie far from all of training's, as degrees Celsius labelled K do.

        Example:
            batch = pre.inputs({"era5": "new/*.nc"}, fields=["x", "sun"], time="latest")
        """
        wanted = WantedTimes.parse(time, every)
        return whole_batch(Candidates(self._metadata, files, self._features(fields), wanted), check)

    def forecast(
        self,
        model: Model,
        files: NewFiles,
        steps: int | None = None,
        *,
        time: Any = "latest",
        every: str | None = None,
        members: int | None = None,
        fields: Sequence[str] | None = None,
        hold: Sequence[str] = (),
        state: str = "x",
        target: str = "y",
        batch_size: int | None = None,
        to: str | os.PathLike[str] | None = None,
        valid_times: bool = False,
        framework: str | None = None,
        device: Any = None,
        check: bool = True,
    ) -> xarray.Dataset:
        """Roll a model out from new files, and return its states in physical units.

        `files`, `time`, `every` and `check` are as for `inputs`.

        Args:
            model: Takes a dict of normalized fields, and returns one step of `target`.
            steps: How many steps to take. Default: the offsets of `target`.
            members: How many times to run the model from each start.
            fields: The model's inputs. Default: all but the target.
            hold: Dated fields that keep their last value, such as the sea's temperature.
            batch_size: The samples in one call of the model. Default: one start, with all the files' members.
            to: A NetCDF file, or a Zarr store if it ends in `.zarr`, to write as the results come.
            valid_times: Puts start plus lead on one axis, `time`, as cdo needs it.
            framework: "torch", "tensorflow" or "jax", for a function that wants such tensors, on `device`.

        Example:
            pre.forecast(model, "era5/*.nc", steps=40, time=slice("2020", "2021"), every="12h", to="f.zarr")
        """
        advance = Advance(self._metadata, state, target)
        numbers = [name for name, each in self._metadata.features.items() if not each.field]  # always given
        names = dict.fromkeys([state, *self._features(fields)])
        features = [name for name in names if name != target and name not in numbers]
        with calling(model, framework, device) as call:
            return forecast(
                self._metadata,
                advance,
                call,
                files,
                features,
                WantedTimes.parse(time, every),
                Output.parse(to, members, valid_times),
                steps=len(advance.leads.values) if steps is None else whole_number("steps", steps, 1),
                hold=[hold] if isinstance(hold, str) else hold,
                batch_size=None if batch_size is None else whole_number("batch_size", batch_size, 1),
                check=check,
            )

    def predict(
        self,
        model: Model,
        files: NewFiles,
        target: str = "y",
        *,
        time: Any = "all",
        every: str | None = None,
        members: int | None = None,
        fields: Sequence[str] | None = None,
        tile: int | Sequence[int] | None = None,
        stride: int | Sequence[int] | None = None,
        blend: str = "mean",
        batch_size: int | None = None,
        to: str | os.PathLike[str] | None = None,
        valid_times: bool = False,
        framework: str | None = None,
        device: Any = None,
        check: bool = True,
    ) -> xarray.Dataset:
        """Run a model that takes no steps on new files, and return its predictions in physical units.

        The other arguments are as for `forecast`.

        Args:
            model: Takes a dict of the other fields, normalized, and returns `target` at all its offsets.
            tile: Calls the model on tiles of so many rows and columns, counted as `patch` is.
            stride: The tiles' distance. Default: the dataset's if `tile` is its patch, or half a tile.
            blend: How tiles are joined where they overlap: "mean", or "hann" to weigh their middles most.
            batch_size: The samples, tiles or columns in one call of the model.

        Example:
            pre.predict(downscaler, {"coarse": "cmip/*.nc"}, target="hr", tile=[256, 256], to="fine.nc")
        """
        with calling(model, framework, device) as call:
            return predict(
                self._metadata,
                target,
                call,
                files,
                [name for name in self._features(fields) if name != target],
                WantedTimes.parse(time, every),
                Output.parse(to, members, valid_times),
                tile=None if tile is None else rows_and_columns("tile", tile),
                stride=None if stride is None else rows_and_columns("stride", stride),
                blend=blend,
                batch_size=None if batch_size is None else whole_number("batch_size", batch_size, 1),
                check=check,
            )

    def _features(self, fields: Sequence[str] | None) -> list[str]:
        if fields is None:
            return list(self._metadata.normalization)
        if not fields:
            raise GridshardError("`fields` is empty. Name the model's inputs, or leave it out for all.")
        if isinstance(fields, str):
            return [fields]
        known = self._metadata.normalization
        return [name if name in known else name.removesuffix("_mask") for name in fields]


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked worker that ends
        shutil.rmtree(folder, ignore_errors=True)
