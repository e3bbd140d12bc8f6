"""Handing a message to ecCodes, from any thread."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import eccodes
from cfgrib import messages

from gridshard.sources.formats.grib.content import Bytes


def _is_thread_safe() -> bool:
    """Whether ecCodes was built with locks. Before 2.43, its JPEG 2000 decoder JasPer had none."""
    if tuple(map(int, eccodes.codes_get_api_version().split(".")[:2])) < (2, 43):
        return False
    return "ECCODES_THREADS" in eccodes.codes_get_features(eccodes.CODES_FEATURES_ENABLED).split()


_TURN: AbstractContextManager[Any] = nullcontext() if _is_thread_safe() else threading.RLock()


@contextmanager
def opened(message: Bytes | bytearray) -> Iterator[Any]:
    """The keys and the values of a message with one field, as cfgrib's `Message`."""
    with _TURN:
        yield messages.Message(eccodes.codes_new_from_message(memoryview(message)), errors="raise")
