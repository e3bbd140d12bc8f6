"""A source as a Zarr store for other tools. Each `format` is a module with the methods of `Format`."""

import importlib
from pathlib import Path
from typing import Protocol

from gridshard.config.exports import ExportFormat
from gridshard.exports.chunks import StoreLayout
from gridshard.exports.measuring import Measured
from gridshard.sampling.splits import SplitSource


class Format(Protocol):
    def lay_out(self, source: SplitSource) -> StoreLayout:
        """Say which chunks each step becomes. Refuse a source that the format cannot hold."""

    def describe(self, folder: Path, source: SplitSource, measured: Measured | None) -> list[str]:
        """Write all of the store but the chunks of its steps. Returns what to warn the user of."""


def format_named(name: ExportFormat) -> Format:
    return importlib.import_module(f"{__name__}.{name}")
