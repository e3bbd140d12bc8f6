"""Reading the messages that a scan has placed."""

import os
import threading
from typing import Any

import eccodes
import numpy as np
from cfgrib import messages

from gridshard.sources.files.header import StoredVariable
from gridshard.sources.formats import Box
from gridshard.sources.formats.grib.grids import as_rows

Place = tuple[int, int]  # a message's offset, and the field within the message
LOCK = threading.Lock()  # cfgrib changes a global setting of eccodes for each message


def message_at(stream: Any, place: Place) -> Any:
    return stream[place if place[1] else place[0]]


def values_of(message: Any) -> np.ndarray:
    """A message's values as (row, column), with NaN where its bitmap has none."""
    # The default marker of missing values, 9999, could be a real height.
    message["missingValue"] = absent = float(np.finfo(np.float32).max)
    values = eccodes.codes_get_array(message.codes_id, "values")
    values[values == absent] = np.nan
    return as_rows(message, values)


class GribFile:
    def __init__(self, path: str) -> None:
        self._stream = messages.FileStream(os.fspath(path), errors="raise")

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        assert stored.messages is not None
        places = stored.messages[box[:4]]
        values = np.empty([each.stop - each.start for each in box])
        for at in np.ndindex(places.shape[:4]):
            with LOCK:
                values[at] = values_of(message_at(self._stream, tuple(places[at].tolist())))[box[4:]]
        # Decimal scaling leaves a marker such as -999 a rounding away from its number.
        if stored.packing.fills:
            values[np.isin(values.astype(np.float32), stored.packing.fills)] = np.nan
        return values

    def close(self) -> None:
        """Nothing stays open: cfgrib opens the file for each message."""
