"""The cells of a Parquet file."""

import pyarrow
import pyarrow.parquet

from gridshard.config.source import Table
from gridshard.errors import GridshardError
from gridshard.sources.conventions.tables.cells import Cells
from gridshard.sources.conventions.tables.keys import check_names, find_keys, is_row_number, no_keys_error


def read_parquet(path: str, settings: Table) -> Cells:
    try:
        with open(path, "rb") as content:
            table = pyarrow.parquet.ParquetFile(content).read(use_threads=False)
    except (pyarrow.ArrowInvalid, OSError) as error:
        raise GridshardError(f"it cannot be read, and may be truncated ({error}). Fetch it again.") from None
    names = [name.strip() for name in table.column_names]
    check_names(names)
    if (keys := find_keys(names, settings)) is None:
        raise no_keys_error(names, settings)
    columns, units = {}, {}
    for name, field, column in zip(names, table.schema, table.columns, strict=True):
        if not is_row_number(name) and not pyarrow.types.is_nested(field.type):
            columns[name] = column
            units[name] = (field.metadata or {}).get(b"units", b"").decode(errors="replace")
    return Cells(columns, keys, units, lambda row: f"row {row + 1}")


def names_and_first_row(path: str) -> tuple[list[str], list[str]]:
    with open(path, "rb") as content:
        batches = pyarrow.parquet.ParquetFile(content).iter_batches(batch_size=1)
        row: dict[str, object] = next((batch.to_pylist()[0] for batch in batches), {})
    return list(row), list(map(str, row.values()))
