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

__version__ = "1.2.0"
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
    """Open one split of a finished dataset.

    Args:
        folder: The dataset's folder, such as `results/datasets/NAME`, or its URL.
        split: The name of the split.
        records: For a `columns` dataset: serve whole time steps, and not single columns.
        offsets: Serve only the first offsets of some fields. `{"y": 2}` gives the first two of `y`.
        redraw: Draw new random patches in each epoch. The dataset must have `format: memmap`.
        storage_options: For a URL: options for fsspec, such as `{"anon": True}`.

    Example:
        data = gridshard.open("results/datasets/weather", split="eval")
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

    Args:
        datasets: Datasets from `gridshard.open`, with the same features.
        weights: Each dataset's share of an epoch. By default, every sample comes once.
        check: Refuse datasets that differ in their units, orientation, offsets or `difference`.
        channels: With "union", the datasets may have different variables and levels. A sample then has 0 in
            the channels that it lacks, and a feature such as `x_channels` is 1 for those that it has.

    Example:
        parts = [gridshard.open("results/datasets/weather", split) for split in ("train", "eval")]
        mixed = gridshard.mix(parts, weights=[3, 1])
    """
    from gridshard.loading.mixture import Mixture
    from gridshard.loading.union import UnionMixture

    if channels not in ("same", "union"):
        raise GridshardError(f"`channels` is {channels!r}. Give 'same' or 'union'.")
    return (UnionMixture if channels == "union" else Mixture)(datasets, weights, check=check)


def load_preprocessor(path: str | os.PathLike[str]) -> Preprocessor:
    """Open a preprocessor, to run a trained model on new files.

    Args:
        path: A local file that a dataset's `save_preprocessor` wrote.

    Example:
        pre = gridshard.load_preprocessor("model.gridshard")
    """
    from gridshard.inference.preprocessor import Preprocessor

    return Preprocessor(path)


def snakefile() -> str:
    """Return the path of gridshard's workflow, for the `module` statement of your own Snakefile.

    Example:
        print(gridshard.snakefile())
    """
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
    """Open files exactly as a run would read them, as a lazy `xarray.DataArray`.

    Its axes are (time, member, channel, y, x). Values are in physical units, and NaN where missing.

    Args:
        files: A path, a glob, a URL, or a list of them.
        config: The path of a config. `keys` may then name its sources, and its splits apply. Without it, all
            steps count as train.
        **keys: Any other keys of a source, such as `variables`, `crop` and `transforms`.

    Example:
        view = gridshard.open_source("data/levels_*.nc", variables=["z"], levels=[500])
        era5 = gridshard.open_source(source="era5", config="gridshard.yaml")
    """
    from gridshard.loading.source import open_view

    return open_view({"files": files, **keys}, config)
