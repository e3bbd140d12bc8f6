"""How a dataset lies on disk: one module or package per `format`, listed in config/datasets.py.

Each has a `LAYOUT` that follows layout.py.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gridshard.layouts.layout import Layout


def layout_named(format: str) -> Layout:
    return importlib.import_module(f"{__name__}.{format}").LAYOUT
