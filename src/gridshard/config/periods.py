"""Periods typed as text, such as `1979-1998`, turned into the keys `from` and `to`."""

import re
from datetime import date
from typing import Any

from gridshard.config.values import Date

_BETWEEN = re.compile(r"\s*(?:\.{2,3}|\bto\b|[-/\N{EN DASH}\N{EM DASH}])\s*")
_OPEN_END = ".."


def spell_out_years(splits: Any) -> Any:
    """Make a lone year a period if another split is one. Without that, `2000` could be a number of steps."""
    if not isinstance(splits, dict) or not any(map(_is_period, splits.values())):
        return splits
    return {name: [split] if _is_year(split) else split for name, split in splits.items()}


def spell_out_periods(split: Any) -> Any:
    """Rewrite a split's periods as mappings. Fractions and the other forms are returned as they are."""
    if isinstance(split, list):
        if len(split) == 2 and all(map(_is_date, split)) and not _are_consecutive_years(*split):
            first, last = split
            raise ValueError(
                f"[{first}, {last}] could be one period or two. Write {first}..{last} for one, or "
                f"[{first}..{first}, {last}..{last}] for two."
            )
        return [
            {"from": period, "to": period} if _is_year(period) else _spelled_out(period) for period in split
        ]
    if _is_year(split):
        raise ValueError(
            f"{split} is not a fraction between 0 and 1. For that year, write {{from: {split}, to: {split}}}."
        )
    holds_a_year = re.search(r"\d{4}", str(split)) and not _is_number(split)
    return _spelled_out(split) if holds_a_year else split


def spell_out_period(period: Any) -> Any:
    """Rewrite one period as `from` and `to`. A lone date, such as `2000-01`, is a period too."""
    is_lone = not isinstance(period, dict) and (_is_date(period) or not _ends(str(period)))
    return (
        {"from": period, "to": period}
        if is_lone and isinstance(period, str | int | date)
        else _spelled_out(period)
    )


def _spelled_out(period: Any) -> Any:
    if not isinstance(period, str):
        return period
    if ends := _ends(period):
        return {key: end for key, end in zip(("from", "to"), ends, strict=True) if end}
    raise ValueError(
        f"'{period[:60]}' is not a period, or is ambiguous. Give both ends in full, as in 1979..1998 or "
        "{from: 1979-01, to: 1998-06}."
    )


def _ends(text: str) -> tuple[str, str] | None:
    """Return the first and the last date. Only `..` may leave one out."""
    for mark in _BETWEEN.finditer(text):
        ends = text[: mark.start()].strip(), text[mark.end() :].strip()
        stated = [end for end in ends if end or mark[0].strip() != _OPEN_END]
        if stated and all(map(_is_date, stated)):
            return ends
    return None


def _is_period(split: Any) -> bool:
    if isinstance(split, dict):
        return "from" in split or "to" in split
    return isinstance(split, list) or (isinstance(split, str) and _ends(split) is not None)


def _is_year(value: Any) -> bool:
    return re.fullmatch(r"\d{4}", str(value)) is not None


def _are_consecutive_years(first: Any, last: Any) -> bool:
    return _is_year(first) and _is_year(last) and int(last) == int(first) + 1


def _is_date(value: Any) -> bool:
    """The year must have four digits here, or `2000-01` would run from the year 2000 to the year 1."""
    try:
        Date.parse(value)
    except ValueError:
        return False
    return _is_year(str(value)[:4])


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True
