"""A table as its format reads it, before any cell is given a meaning."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute

from gridshard.sources.conventions.tables.keys import Keys

BLANKS = ' \t\r\n\xa0\u202f\ufeff\x1a"'  # what may stand around a cell's text


@dataclass(frozen=True)
class Cells:
    columns: Mapping[str, Any]  # Arrow's chunked arrays
    keys: Keys
    units: Mapping[str, str]
    where: Callable[[int], str]  # from a row's position to "line 12". It is slow, and only for messages.
    may_have_decimal_commas: bool = False


def distinct_texts(column: Any) -> tuple[Any, np.ndarray]:
    """An Arrow array of the column's distinct texts, trimmed, and the position of each row's in it.

    Most columns repeat a few texts, so it pays to interpret each only once. An empty cell's text is "".
    """
    encoded = column.dictionary_encode().combine_chunks()
    texts = pyarrow.compute.utf8_trim(encoded.dictionary.cast(pyarrow.string()), BLANKS)
    if not encoded.null_count:
        return texts, encoded.indices.to_numpy()
    codes = encoded.indices.cast(pyarrow.int32()).fill_null(len(texts)).to_numpy()
    return pyarrow.concat_arrays([texts, pyarrow.array([""])]), codes


def first_row(is_chosen: np.ndarray, codes: np.ndarray) -> int:
    """The first row that has one of the chosen distinct texts."""
    return int(is_chosen[codes].argmax())
