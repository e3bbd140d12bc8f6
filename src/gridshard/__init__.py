"""gridshard turns archives of gridded weather and climate data into training sets."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gridshard.errors import GridshardError, GridshardWarning

if TYPE_CHECKING:
    import xarray

    from gridshard.loading.dataset import Dataset

__version__ = "1.0.0"
__all__ = ["Dataset", "GridshardError", "GridshardWarning", "open", "open_source", "snakefile"]


def __getattr__(name: str) -> Any:
    """`Dataset` brings NumPy and pydantic, which the command line starts without."""
    if name != "Dataset":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gridshard.loading.dataset import Dataset

    return Dataset


def open(folder: str | os.PathLike[str], split: str = "train", *, records: bool = False) -> Dataset:
    """Open one split of a finished dataset, such as `results/datasets/NAME`.

    A sample of a `columns` dataset is one column, or with `records` a whole step.
    """
    from gridshard.loading.dataset import Dataset

    return Dataset(folder, split, records=records)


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
