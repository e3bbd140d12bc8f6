"""Tables of stations, as CSV or Parquet. Each numeric column is a variable on (time, station)."""

import functools
import json

import numpy as np

from gridshard.config.source import Source, Table
from gridshard.sources.conventions.quantities import cf_quantity
from gridshard.sources.conventions.tables.rows import CALENDAR, StationRows, station_rows
from gridshard.sources.files.header import Array, Header, Listing, StoredVariable, Times, Variable
from gridshard.sources.files.packing import Packing
from gridshard.sources.formats import Box, detect
from gridshard.sources.formats.table.parquet import read_parquet
from gridshard.sources.formats.table.text import read_csv
from gridshard.sources.stamp import FileStamp, change_mark


def scan(file: FileStamp, source: Source) -> Header:
    settings = source.model_dump_json(include={"table", "duplicates"})
    rows, format = _parsed(file, change_mark(file.path), settings), detect(file.path)
    times, shape = Times(rows.times, CALENDAR), rows.shape
    has_values = {name: bool(np.isfinite(values).any()) for name, values in rows.values.items()}
    variables = []
    for name, values in rows.values.items():
        units = rows.units.get(name, "")
        array = Array(name, ("time", "station"), shape, values.dtype, {"units": units}, values.__getitem__)
        quantity, _ = cf_quantity(array, Listing([], {}))
        packing = Packing(values.dtype.str[1:])
        stored = StoredVariable(
            file, format, name, ("time", "x"), shape, shape, packing, table_settings=settings
        )
        # An empty column may be meant for remarks, so it is read only if it is named.
        is_empty = any(has_values.values()) and not has_values[name]
        variables.append(Variable(name, stored, rows.grid, quantity, times, auxiliary=is_empty))
    return Header(file, tuple(variables), rows.unusable)


@functools.lru_cache(maxsize=1)
def _parsed(file: FileStamp, mark: int, settings: str) -> StationRows:
    """Parse a table. The last one is cached, since its columns are read one after another.

    `mark` changes with any write to the file, and so invalidates the cache.
    """
    source = Source.model_validate(json.loads(settings) | {"files": ["a table"]})
    table = source.table or Table()
    read = read_parquet if detect(file.path) == "parquet" else read_csv
    return station_rows(read(file.path, table), table, source.duplicates)


class _File:
    def __init__(self, path: str) -> None:
        self._path = path

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        rows = _parsed(stored.file, change_mark(self._path), stored.table_settings)
        return rows.by_time_and_station(stored.path)[box]

    def close(self) -> None:
        """Nothing stays open between reads."""


open_file = _File
