"""gridshard turns weather and climate archives into training sets, and predictions into forecast files."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from gridshard.errors import GridshardError, GridshardWarning

if TYPE_CHECKING:
    import xarray

    from gridshard.inference.preprocessor import Preprocessor
    from gridshard.loading.dataset import Dataset
    from gridshard.loading.mixture import Mixture

__version__ = "1.1.0"
__all__ = [
    "Dataset",
    "GridshardError",
    "GridshardWarning",
    "Mixture",
    "Preprocessor",
    "load_preprocessor",
    "mix",
    "open",
    "open_source",
    "snakefile",
]
_CLASSES = {
    "Dataset": "loading.dataset",
    "Mixture": "loading.mixture",
    "Preprocessor": "inference.preprocessor",
}


def __getattr__(name: str) -> Any:
    """These bring NumPy and pydantic, which the command line starts without."""
    if name not in _CLASSES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_CLASSES[name]}"), name)


def open(
    folder: str | os.PathLike[str],
    split: str = "train",
    *,
    records: bool = False,
    offsets: Mapping[str, int] | None = None,
    redraw: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Open one split of a finished dataset, such as `results/datasets/NAME`, or a URL with `storage_options`.

    A sample of a `columns` dataset is one column, or with `records` a whole step. `offsets={"y": 4}` serves
    only the first four offsets of that field. With `redraw`, each epoch draws its patches anew.
    """
    from gridshard.loading.dataset import Dataset

    return Dataset(
        folder, split, records=records, offsets=offsets, redraw=redraw, storage_options=storage_options
    )


def mix(
    datasets: Sequence[Dataset],
    weights: Sequence[float] | None = None,
    *,
    check: bool = True,
    channels: Literal["same", "union"] = "same",
) -> Mixture:
    """Serve several datasets as one. An epoch has as many samples as they have together.

    `weights` are their shares of it. By default, each sample comes once. Datasets that differ in their
    units, their way up or their offsets are refused, unless `check` is False.

    With `channels="union"` they may have other variables and levels. A sample has 0 in the channels that it
    lacks, and `FEATURE_channels` has 1 for those that it has.
    """
    from gridshard.loading.mixture import Mixture
    from gridshard.loading.union import UnionMixture

    if channels not in ("same", "union"):
        raise GridshardError(f"`channels` is {channels!r}. Give 'same' or 'union'.")
    return (UnionMixture if channels == "union" else Mixture)(datasets, weights, check=check)


def load_preprocessor(path: str | os.PathLike[str]) -> Preprocessor:
    """Open a file that a dataset's `save_preprocessor` wrote, to prepare new files as training's were."""
    from gridshard.inference.preprocessor import Preprocessor

    return Preprocessor(path)


def snakefile() -> str:
    """The path of gridshard's workflow, for the `module` statement of your own Snakefile."""
    package = os.path.dirname(os.path.abspath(__file__))
    shipped = os.path.join(package, "project")  # a wheel has the workflow there, and a clone at its root
    project = shipped if os.path.isdir(shipped) else os.path.dirname(os.path.dirname(package))
    return os.path.join(project, "workflow", "Snakefile")


def open_source(
    files: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    **keys: Any,
) -> xarray.DataArray:
    """Open files as the workflow reads them: a lazy (time, member, channel, y, x) array.

    `keys` are those of a source in a config, such as `variables`, `crop` and `transforms`. With the path of a
    `config`, they may name its sources, as in `source="era5"`, and its splits apply.
    """
    from gridshard.loading.source import open_view

    return open_view({"files": files, **keys}, config)
