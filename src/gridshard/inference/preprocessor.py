"""`gridshard.load_preprocessor`."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridshard.errors import GridshardError, whole_number
from gridshard.inference.inputs import new_inputs
from gridshard.predictions.advance import Advance
from gridshard.predictions.methods import FeatureMethods
from gridshard.predictions.preprocessor_file import read_preprocessor
from gridshard.records.example import Batch
from gridshard.remote.urls import check_local

if TYPE_CHECKING:
    import xarray

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
NewFiles = Paths | Mapping[str, Paths | Mapping[str, Any]]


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

    def inputs(self, files: NewFiles, fields: Sequence[str] | None = None, time: Any = None) -> Batch:
        """One batch of whole frames, with a sample for each anchor at which the `fields` fit.

        `files` has a path, a glob or a list for each source that they need, or its `files` and
        `storage_options`. `time` is "latest", or the date of one anchor.
        Forcings and constants need no file.
        """
        return new_inputs(self._metadata, files, self._features(fields), time, {})

    def forecast(
        self,
        model: Callable[[dict[str, Any]], Any],
        files: NewFiles,
        steps: int | None = None,
        *,
        time: Any = "latest",
        fields: Sequence[str] | None = None,
        state: str = "x",
        target: str = "y",
        valid_times: bool = False,
    ) -> xarray.Dataset:
        """Roll a model out from new files for any number of steps. Return its states as `to_xarray` would.

        Predicted differences are added up. By default, `fields` are all but the target.
        """
        from gridshard.inference.forecast import forecast  # imported late: xarray is slow to load

        advance = Advance(self._metadata, state, target)
        steps = len(advance.leads.values) if steps is None else whole_number("steps", steps, 1)
        features = [name for name in dict.fromkeys([state, *self._features(fields)]) if name != target]
        return forecast(self._metadata, advance, model, files, features, time, steps, valid_times)

    def _features(self, fields: Sequence[str] | None) -> list[str]:
        if fields is None:
            return list(self._metadata.normalization)
        if not fields:
            raise GridshardError("`fields` is empty. Name the model's inputs, or leave it out for all.")
        return (
            [fields]
            if isinstance(fields, str)
            else [
                name.removesuffix("_mask") if name not in self._metadata.normalization else name
                for name in fields
            ]
        )


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked worker that ends
        shutil.rmtree(folder, ignore_errors=True)
