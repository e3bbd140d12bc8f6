"""The numbers of a table's columns. One that could be read in two ways, as 1,234 can, is refused."""

import contextlib
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute

from gridshard.config.source import Table
from gridshard.sources.conventions.tables.cells import Cells, distinct_texts, first_row
from gridshard.sources.files.columns import HOLDS_TEXT

_MISSING = (
    *(
        "",
        "-",
        "--",
        "---",
        "\u2013",
        "\u2014",
        ".",
        "?",
        "m",
        "missing",
        "na",
        "n/a",
        "n.a.",
        "<na>",
        "#n/a",
    ),
    *("#na", "#nv", "nan", "-nan", "nil", "none", "null", "\\n", "inf", "-inf", "+inf"),
)
_OTHER_MARK = {".": ",", ",": "."}


def read_numbers(
    cells: Cells, names: Sequence[str], settings: Table
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The values of each numeric column, with NaN where they are missing, and why each other one has none."""
    columns = {name: cells.columns[name] for name in names}
    values = {name: _floats(column) for name, column in columns.items() if _is_numeric(column.type)}
    written = {name: column for name, column in columns.items() if name not in values}
    expects_commas = settings.decimal == "," or (cells.may_have_decimal_commas and not settings.decimal)
    plain = {} if expects_commas or settings.missing_words else _plain_columns(written)
    texts = {name: _Texts(column, settings) for name, column in written.items() if name not in plain}
    if any("," in own.marks for own in texts.values()):  # 1.013 may then be a thousand and thirteen
        texts |= {name: _Texts(written[name], settings) for name in plain}
    values |= plain
    marks = {mark for own in texts.values() for mark in own.marks} or (set() if expects_commas else {"."})
    faults = {}
    for name, own in texts.items():
        if fault := own.fault(marks, cells):
            faults[name] = fault
        else:
            values[name] = own.values(marks)
    return {name: values[name] for name in names if name not in faults}, faults


def _is_numeric(kind: Any) -> bool:
    return pyarrow.types.is_integer(kind) or pyarrow.types.is_floating(kind) or pyarrow.types.is_decimal(kind)


def _floats(column: Any) -> np.ndarray:
    """Convert a column to floats.

    float32 stays float32, so that `fill_values` can match a marker like -999.9.
    """
    return column.cast(
        column.type if column.type == pyarrow.float32() else pyarrow.float64(), safe=False
    ).to_numpy()


def _plain_columns(columns: dict[str, Any]) -> dict[str, np.ndarray]:
    """Parse the columns that hold only plain numbers, such as 12.5 or 1e-3. They need no further checks."""
    plain: dict[str, np.ndarray] = {}
    for name, column in columns.items():
        with contextlib.suppress(pyarrow.ArrowInvalid):
            plain |= {name: _floats(column)} if pyarrow.types.is_string(column.type) else {}
    return plain


class _Texts:
    """The distinct texts of one column, and which of them are numbers by each decimal mark."""

    def __init__(self, column: Any, settings: Table) -> None:
        self._stated = settings.decimal
        self._written, self._codes = distinct_texts(column)
        texts = pyarrow.compute.replace_substring(pyarrow.compute.utf8_lower(self._written), "\u2212", "-")
        words = pyarrow.array([*_MISSING, *(word.strip().lower() for word in settings.missing_words)])
        self._is_missing = pyarrow.compute.is_in(texts, words).to_numpy(zero_copy_only=False)
        # A space or an apostrophe before three digits only ever groups thousands.
        self._texts = pyarrow.compute.replace_substring_regex(
            texts, "(\\d)[ \xa0\u202f'\u2019](\\d{3})\\b", r"\1\2"
        )
        self._is_bare, self._is_grouped = {}, {}
        for mark, other in ((re.escape(one), re.escape(two)) for one, two in _OTHER_MARK.items()):
            self._is_bare[mark[-1]] = self._matches(rf"[-+]?(\d+{mark}?\d*|{mark}\d+)(e[-+]?\d+)?")
            self._is_grouped[mark[-1]] = self._matches(rf"[-+]?[1-9]\d{{0,2}}({other}\d{{3}})+({mark}\d*)?")
        self._fits = {
            mark: (self._is_bare[mark] | self._is_grouped[mark]) & ~self._is_missing for mark in _OTHER_MARK
        }

    @cached_property
    def _is_text(self) -> bool:
        """Whether most of its cells are words."""
        is_number = self._fits["."] | self._fits[","]
        return self._count(~is_number & ~self._is_missing) > self._count(is_number)

    @cached_property
    def marks(self) -> dict[str, int]:
        """For each decimal mark, how many of its numbers can only have that one."""
        counts = {
            mark: self._count(self._fits[mark] & ~self._fits[other]) for mark, other in _OTHER_MARK.items()
        }
        return {mark: count for mark, count in counts.items() if count and not self._is_text}

    def fault(self, marks_in_file: set[str], cells: Cells) -> str:
        """Return why this is not a column of numbers, or "" if it is one."""

        def example(chosen: np.ndarray) -> str:
            row = first_row(chosen, self._codes)
            return f"{cells.where(row)} has '{self._written[self._codes[row]].as_py()[:40]}'"

        mark = self._mark(marks_in_file)
        is_word = ~self._fits["."] & ~self._fits[","] & ~self._is_missing
        if self._is_text:
            return f"{HOLDS_TEXT}. It cannot be a variable, since {example(is_word)}."
        if is_word.any():
            return (
                f"{example(is_word)}, which is not a number. Correct it, or leave the column out with "
                "`variables`. If it marks a missing value, list it, as in `table: {missing_words: [broken]}`."
            )
        if mark and (has_other := ~self._fits[mark] & ~self._is_missing).any():
            return f"{example(has_other)}, but the column's decimal mark is '{mark}'. Correct it."
        # 1,234 is over a thousand only if the config says so, or a number such as 1,234.5 shows it.
        is_open = self._fits["."] & self._fits[","] & (self._is_grouped["."] | self._is_grouped[","])
        if mark:
            shows_groups = self._stated or (self._is_grouped[mark] & ~is_open).any()
            is_open &= self._is_grouped[mark] & (not shows_groups)
        if is_open.any():
            return (
                f"{example(is_open)}, in which the '.' or ',' could be a decimal mark or a thousands "
                "separator. Name the decimal mark, with `table: {decimal: '.'}` or `table: {decimal: ','}`."
            )
        return ""

    def values(self, marks_in_file: set[str]) -> np.ndarray:
        mark = self._mark(marks_in_file) or "."
        texts = pyarrow.compute.if_else(self._is_missing, "nan", self._texts)
        texts = pyarrow.compute.replace_substring(texts, _OTHER_MARK[mark], "")
        return _floats(pyarrow.compute.replace_substring(texts, mark, "."))[self._codes]

    def _mark(self, marks_in_file: set[str]) -> str | None:
        """Return the decimal mark: the config's, or else this column's commonest, or else the file's."""
        shown = max(self.marks, key=self.marks.__getitem__, default=None)
        return self._stated or shown or (min(marks_in_file) if len(marks_in_file) == 1 else None)

    def _matches(self, pattern: str) -> np.ndarray:
        return pyarrow.compute.match_substring_regex(self._texts, f"^{pattern}$").to_numpy(
            zero_copy_only=False
        )

    def _count(self, chosen: np.ndarray) -> int:
        return int(np.count_nonzero(chosen[self._codes])) if chosen.any() else 0
