"""Globs for a list of files, so that a config also finds the files that arrive later."""

import glob
import os
import re
from collections.abc import Iterator, Sequence

from gridshard.errors import GridshardError
from gridshard.remote.urls import is_url
from gridshard.sources.stamp import find_files

_DIGITS = re.compile(r"(\d+)")


def as_globs(files: Sequence[str], keeps_order: bool) -> list[str]:
    """Globs that match these very files today, or else the files themselves.

    The shell expands a user's glob before we see it, and a source may hold only some of its files.
    """
    if any(is_url(file) or not os.path.exists(file) for file in files):
        return list(files)
    for patterns in _by_dates(files), [_between_common_ends(files)] * (len(files) > 3):
        try:
            found = find_files(list(patterns)) if patterns else []
        except GridshardError:
            continue
        if found == list(files) or (sorted(found) == sorted(files) and not keeps_order):
            return list(patterns)
    return list(files)


def _by_dates(files: Sequence[str]) -> list[str]:
    """A glob for each family of names that differ only in their numbers, such as t_2000-01 and t_2000-02."""
    families: dict[str, list[str]] = {}
    for path in files:
        families.setdefault(_DIGITS.sub("0", path), []).append(path)
    return [
        "/".join(_with_star(*part) for part in _parts(family)) if len(family) > 1 else family[0]
        for family in families.values()
    ]


def _parts(family: Sequence[str]) -> Iterator[tuple[Sequence[str], bool]]:
    """The names at each depth of the paths, and whether those are the files' own."""
    by_depth = list(zip(*(path.split("/") for path in family), strict=True))
    return ((names, depth == len(by_depth) - 1) for depth, names in enumerate(by_depth))


def _with_star(names: Sequence[str], is_file: bool) -> str:
    """The star stands for the numbers that differ, and for a year among them, which will differ later."""
    pieces = list(zip(*map(_DIGITS.split, names), strict=True))
    differing = [n for n, own in enumerate(pieces) if len(set(own)) > 1]
    if not differing:
        return "*" if not is_file and re.fullmatch(r"(19|20)\d\d", names[0]) else glob.escape(names[0])
    years = [n for n, own in enumerate(pieces) if re.fullmatch(r"\d{4}(\d\d){0,3}", own[0])]
    first, last = min(differing + years), max(differing + years)
    start, end = ("".join(own[0] for own in part) for part in (pieces[:first], pieces[last + 1 :]))
    return f"{glob.escape(start)}*{glob.escape(end)}"


def _between_common_ends(files: Sequence[str]) -> str:
    start = os.path.commonprefix(list(files)).rstrip("0123456789")
    end = os.path.commonprefix([file[len(start) :][::-1] for file in files])[::-1].lstrip("0123456789")
    return f"{glob.escape(start)}*{glob.escape(end)}"
