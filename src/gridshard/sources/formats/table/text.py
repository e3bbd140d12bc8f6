"""The cells of a CSV file, whichever program saved it."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow
import pyarrow.csv

from gridshard.config.source import Table
from gridshard.errors import GridshardError
from gridshard.sources.conventions.tables.cells import BLANKS, Cells, distinct_texts
from gridshard.sources.conventions.tables.keys import (
    Keys,
    check_names,
    find_keys,
    is_row_number,
    no_keys_error,
)

_SEPARATORS = ",;\t|"
_MOST_LINES_ABOVE = 200  # of titles and notes, before the header


@dataclass(frozen=True)
class TextFile:
    path: str
    encoding: str
    separator: str

    def records(self, after_line: int = 0) -> Iterator[tuple[int, list[str]]]:
        """Yield each row that is not empty, with the number of its last line.

        This is slow. Use it where line numbers are needed.
        """
        with open(self.path, encoding=self.encoding, errors="replace", newline="") as text:
            reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
            line = 0
            try:
                for record in reader:
                    line, cells = reader.line_num, [cell.strip(BLANKS) for cell in record]
                    if line > after_line and any(cells):
                        yield line, cells
            except csv.Error:
                raise GridshardError(
                    f"line {line + 1} opens a quote that it does not close. Correct it."
                ) from None


def first_rows(path: str) -> Iterator[tuple[TextFile, Iterator[tuple[int, list[str]]]]]:
    """The start of a file, as each separator would divide it."""
    encoding = _encoding(path)
    for separator in _SEPARATORS:
        file = TextFile(path, encoding, separator)
        yield file, itertools.islice(file.records(), _MOST_LINES_ABOVE)


def read_csv(path: str, settings: Table) -> Cells:
    file, last_line, names, keys = _find_header(path, settings)
    check_names(names)
    units: dict[str, str] = {}
    for line, cells in itertools.islice(file.records(last_line), 1):
        if _are_units(below := dict(zip(names, cells, strict=False)), keys):
            last_line, units = line, {name: _as_units(text) for name, text in below.items()}

    def where(row: int) -> str:
        return f"line {next(itertools.islice(file.records(last_line), row, None))[0]}"

    if not any(file.records(last_line)):
        raise GridshardError("it has no rows below its header. Narrow `files`, or fetch it again.")
    try:
        with open(path, "rb") as content:
            table = _parse(content, file.encoding, file.separator, last_line, names, keys)
        is_tidy = all(column.null_count == len(table) for column in table.columns[_named_width(names) :])
        is_tidy = is_tidy and not any(map(_has_line_break, table.columns))
    except (pyarrow.ArrowInvalid, UnicodeDecodeError):
        is_tidy = False
    if not is_tidy:
        table = _parse(_tidied(file, last_line, names), "utf8", ",", 0, names, keys)
    table = _without_empty_rows(table, names.index(keys.time[0]))
    columns = {
        name: column for name, column in zip(names, table.columns, strict=True) if not is_row_number(name)
    }
    return Cells(columns, keys, units, where, may_have_decimal_commas=file.separator == ";")


def _encoding(path: str) -> str:
    """Return the Unicode encoding that the first bytes show, or cp1252 if the file is not valid in it.

    Spreadsheets write cp1252 in western Europe and America.
    """
    with open(path, "rb") as content:
        encoding = json.detect_encoding(content.read(4))
    try:
        with open(path, encoding=encoding, newline="") as text:
            while text.read(2**20):
                pass
    except UnicodeDecodeError:
        return "cp1252"
    return encoding


def _find_header(path: str, settings: Table) -> tuple[TextFile, int, list[str], Keys]:
    """The header is the first row that names the time, and the station or its place."""
    widest: list[str] = []
    for file, rows in first_rows(path):
        for line, cells in rows:
            names = [cells[0].removeprefix("#").strip(BLANKS), *cells[1:]]
            if keys := find_keys(names, settings):
                return file, line, names, keys
            widest = max(widest, list(filter(None, names)), key=len)
    raise no_keys_error(widest, settings)


def _are_units(row: dict[str, str], keys: Keys) -> bool:
    """Whether a row holds the columns' units: it has no date, and no number but the unit 1."""
    has_date = any(row.get(name, "")[:1].isdigit() for name in keys.time)
    return not has_date and not any(
        re.fullmatch(r"[-+]?[.,]?\d[\d.,]*", text) and text != "1" for text in row.values()
    )


def _as_units(text: str) -> str:
    bracketed = re.fullmatch(r"\[(.*)]|\(([^()]*)\)", text)
    return (bracketed[bracketed.lastindex or 0] if bracketed else text).strip().removeprefix("-")


def _parse(
    content: BinaryIO, encoding: str, separator: str, skipped: int, names: list[str], keys: Keys
) -> Any:
    """An Arrow table of text. The columns of times and places repeat, so each distinct text is kept once."""
    numbers = [str(n) for n in range(len(names))]
    repeating = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())
    types = [repeating if name in keys.all else pyarrow.string() for name in names]
    return pyarrow.csv.read_csv(
        content,
        pyarrow.csv.ReadOptions(
            use_threads=False, skip_rows=skipped, column_names=numbers, encoding=encoding
        ),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(numbers, types, strict=True)), null_values=[""], strings_can_be_null=True
        ),
    )


def _without_empty_rows(table: Any, time_column: int) -> Any:
    def is_blank(column: Any) -> np.ndarray:
        texts, codes = distinct_texts(column)
        return (texts.to_numpy(zero_copy_only=False) == "")[codes]

    if not (is_empty := is_blank(table.column(time_column))).any():
        return table
    is_empty[is_empty.copy()] = np.all([is_blank(column) for column in table.filter(is_empty).columns], 0)
    return table.filter(~is_empty)


def _has_line_break(column: Any) -> bool:
    """Whether a cell has a line break, as when a stray quote joins all the rows up to the next quote."""
    texts = (getattr(chunk, "dictionary", chunk) for chunk in column.chunks)
    return any(b"\n" in bytes(own.buffers()[-1] or b"") for own in texts)


def _named_width(names: list[str]) -> int:
    return max(n for n, name in enumerate(names, 1) if name)


def _tidied(file: TextFile, last_line: int, names: list[str]) -> BinaryIO:
    """Rewrite the rows so that all have equally many cells.

    Spreadsheets vary the empty cells at a row's end.
    """
    needed = _named_width(names)
    text = io.TextIOWrapper(io.BytesIO(), "utf8", newline="")
    writer = csv.writer(text)
    for line, cells in file.records(last_line):
        if any("\n" in cell and cell.count(file.separator) >= needed - 1 for cell in cells):
            line -= sum(cell.count("\n") for cell in cells)
            raise GridshardError(f"line {line} opens a quote that it does not close. Correct it.")
        if len(cells) < needed or any(cells[needed:]):
            raise GridshardError(
                f"line {line} has {len(cells)} cells, and the header names {needed}. Correct or delete it. "
                f"A cell that holds a '{file.separator}' needs quotes."
            )
        writer.writerow(cells[:needed] + [""] * (len(names) - needed))
    content = text.detach()
    content.seek(0)
    return content
