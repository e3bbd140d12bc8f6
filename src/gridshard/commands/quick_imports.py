"""Importing Snakemake and the library without the work that a run does not need. It is a third of a start."""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

_REMOTE_CLIENTS = "azure", "boto3", "google", "paramiko", "requests"


@contextmanager
def collector_paused() -> Iterator[None]:
    """Imports make many objects that stay. The garbage collector would go through them again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def pandas_put_off() -> Iterator[None]:
    """Snakemake imports every plugin, and Slurm's imports pandas for a report that is seldom asked for.

    Whatever imports pandas in here gets a stand-in, which imports the real one when it is first used.
    """
    stand_in = ModuleType("pandas")

    def step_aside() -> None:
        if sys.modules.get("pandas") is stand_in:
            del sys.modules["pandas"]

    def real_attribute(name: str) -> Any:
        step_aside()
        return getattr(importlib.import_module("pandas"), name)

    vars(stand_in)["__getattr__"] = real_attribute
    sys.modules.setdefault("pandas", stand_in)
    try:
        yield
    finally:
        step_aside()


def hide_pandas() -> None:
    """If Snakemake finds pandas, it imports it to see whether a rule's `params` is a table. Ours are not."""
    sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]


def import_smart_open() -> None:
    """Snakemake reads Snakefiles through it. Ours are local, and its remote clients take half a second."""
    hidden = [name for name in _REMOTE_CLIENTS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("smart_open")
    finally:
        for name in hidden:
            del sys.modules[name]
