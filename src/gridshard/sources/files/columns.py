"""Checking the columns of all a source's tables, and giving each column one spelling."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gridshard.config.source import Source
from gridshard.errors import Duplicates, GridshardError
from gridshard.sources.files.header import Header

# Begins the reason for leaving out a column of text. Such a column is not an error.
HOLDS_TEXT = "it holds text"


def is_table(header: Header) -> bool:
    return bool(header.variables and header.variables[0].stored.table_settings)


def with_checked_columns(headers: Sequence[Header], source: Source, trained: Iterable[str]) -> list[Header]:
    """Refuse a column of numbers with a stray word, or with two values for one station and time,
    unless `variables` leaves it out.
    """
    for header in filter(is_table, headers) if not source.variables else ():
        for name, reason in header.unusable.items():
            if not reason.startswith(HOLDS_TEXT):
                message = f"{header.file.path}: '{name}': {reason}"
                is_repeat = any(variable.name == name for variable in header.variables)
                raise Duplicates(message, {"duplicates": "first"}) if is_repeat else GridshardError(message)
    return respelled(headers, source, trained)


def respelled(headers: Sequence[Header], source: Source, trained: Iterable[str]) -> list[Header]:
    """Give each column the letter case that it has in the config, in training, or else in the first file."""
    by_variable = (
        source.units,
        source.scale,
        source.offset,
        source.fill_values,
        source.treat_as,
        source.missing,
    )
    renamed = [step.rename for step in source.transforms]
    stated = [name for key in (*by_variable, *renamed) if isinstance(key, dict) for name in key]
    found = [variable.name for header in headers for variable in header.variables]
    spellings = {
        name.casefold(): name for name in reversed([*(source.variables or ()), *stated, *trained, *found])
    }

    def respelled_header(header: Header) -> Header:
        names = [*(variable.name for variable in header.variables), *header.unusable]
        # A file may have both T and t, and those keep their names.
        counts = Counter(name.casefold() for name in names)
        new = {
            name: spellings.get(name.casefold(), name) if counts[name.casefold()] == 1 else name
            for name in names
        }
        return replace(
            header,
            variables=tuple(
                replace(own, name=new[own.name], full_name=new[own.name]) for own in header.variables
            ),
            unusable={new[name]: reason for name, reason in header.unusable.items()},
        )

    return [respelled_header(header) if is_table(header) else header for header in headers]
