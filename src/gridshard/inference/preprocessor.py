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
    """Prepares new files as a dataset's input was prepared, and runs a trained model on them.

    `gridshard.load_preprocessor` makes one. A pickle of it holds only its path.

    Example:
        pre = gridshard.load_preprocessor("model.gridshard")
    """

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
        """Prepare new files for the model, and return them as one batch of whole maps.

        Args:
            files: For each source that the fields need: a path, a glob, a list of them, an `xarray.Dataset`,
                or the keys of a source. Give several as `{"era5": ..., "sea": ...}`.
            fields: The fields to make. Default: all. Forcings and constants need no files.
            time: "latest", "all", a date, a list of dates, or a slice of two dates. Default: "all".
            every: Keep only the times at multiples of this duration, such as "12h".
            check: Refuse values that lie far from all of training's, as degrees Celsius labelled K do.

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
        """Step a model forward from new files, and return its states as a CF `xarray.Dataset`.

        Args:
            model: Takes a dict of normalized fields, and returns one step of the target.
            files: For each source that the fields need: a path, a glob, a list of them, an `xarray.Dataset`,
                or the keys of a source. Give several as `{"era5": ..., "sea": ...}`.
            steps: How many steps to take. Default: one for each offset of the target.
            time: When to start: "latest", "all", a date, a list of dates, or a slice of two dates.
            every: Keep only the times at multiples of this duration, such as "12h".
            members: How many times to run the model from each start, if it draws noise.
            fields: The fields that the model takes. Default: all but the target.
            hold: Fields that keep their last known value, such as the sea surface temperature.
            state: The field that the model steps forward.
            target: The field that the model predicts.
            batch_size: The samples in one call of the model. Default: one start, with all the files' members.
            to: A NetCDF file to write as the results come, or a Zarr store if it ends in `.zarr`.
            valid_times: Put start plus lead on one axis, `time`, as cdo expects. That needs one start, or one
                lead.
            framework: "torch", "tensorflow" or "jax", if the model is a plain function that wants such
                arrays.
            device: The device for those arrays.
            check: Refuse values that lie far from all of training's, as degrees Celsius labelled K do.

        Example:
            forecast = pre.forecast(model, "new/*.nc", steps=8, fields=["x", "sun"])
        """
        advance = Advance(self._metadata, state, target)
        # The model always gets a record's numbers, such as `time`.
        numbers = [name for name, feature in self._metadata.features.items() if not feature.field]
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
        """Run a model once for each time in new files, and return its output as a CF `xarray.Dataset`.

        Use it for a model that needs no rollout, such as a downscaler.

        Args:
            model: Takes a dict of normalized fields, and returns the target at all its offsets.
            files: For each source that the fields need: a path, a glob, a list of them, an `xarray.Dataset`,
                or the keys of a source. Give several as `{"era5": ..., "sea": ...}`.
            target: The field that the model predicts.
            time: "latest", "all", a date, a list of dates, or a slice of two dates.
            every: Keep only the times at multiples of this duration, such as "12h".
            members: How many times to run the model for each time, if it draws noise.
            fields: The fields that the model takes. Default: all but the target.
            tile: Call the model on tiles of this height and width, in cells of the first field.
            stride: The distance between tiles. Default: half a tile, or the dataset's `stride` if `tile`
                equals its `patch`.
            blend: Where tiles overlap, "mean" averages them, and "hann" gives most weight to their middles.
            batch_size: The samples, tiles or columns in one call of the model.
            to: A NetCDF file to write as the results come, or a Zarr store if it ends in `.zarr`.
            valid_times: Put start plus lead on one axis, `time`, as cdo expects. That needs one start, or one
                lead.
            framework: "torch", "tensorflow" or "jax", if the model is a plain function that wants such
                arrays.
            device: The device for those arrays.
            check: Refuse values that lie far from all of training's, as degrees Celsius labelled K do.

        Example:
            def all_leads(inputs):
                return pre.rollout(model, inputs)


            changes = pre.predict(all_leads, "new/*.nc", fields=["x", "sun"], framework="torch")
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
