"""The keys of `exports`."""

from typing import Literal

from gridshard.config.base import Model, Name

ExportFormat = Literal["zarr", "anemoi"]  # each has a module of that name in gridshard.exports


class Export(Model):
    """A source after its transforms, as a Zarr store for other tools."""

    source: Name | None = None
    """The source to write. Default: the only one."""
    format: ExportFormat = "zarr"
    """`zarr` follows CF, for xarray and the like. `anemoi` is a dataset for anemoi-datasets."""
