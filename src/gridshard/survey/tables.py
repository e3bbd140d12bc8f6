"""Guessing the key `table` for a table whose columns have no customary names."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from gridshard.config.source import Table
from gridshard.sources.conventions.tables.keys import find_keys
from gridshard.sources.formats import detect
from gridshard.sources.formats.table import parquet, text

_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|(19|20)\d\d[01]\d[0-3]\d")
_NUMBER = re.compile(r"[-+]?([1-9]\d*|0)?([.,]\d*)?([eE][-+]?\d+)?")  # 007 is a name


def guess_table(path: str) -> dict[str, Any]:
    """The time is the first date in a row. The station has a customary name, or is the first text."""
    for names, cells in _rows_and_next(path):
        row = dict(zip(names, cells, strict=False))
        time = next((name for name, cell in row.items() if name and _DATE.match(cell)), None)
        if time and len(row) > 2 and not any(map(_DATE.match, names)):
            keys = find_keys(names, Table(time=[time]))
            texts = (
                name for name, cell in row.items() if name and name != time and not _NUMBER.fullmatch(cell)
            )
            station = (keys and keys.station) or next(texts, None)
            return {"time": time} | ({"station": station} if station else {})
    return {}


def _rows_and_next(path: str) -> Iterator[tuple[list[str], list[str]]]:
    if (format := detect(path)) == "parquet":
        yield parquet.names_and_first_row(path)
    for _, rows in text.first_rows(path) if format == "csv" else ():
        yield from itertools.pairwise(cells for _, cells in rows)
