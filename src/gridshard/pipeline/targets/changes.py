"""Putting into words what has changed since a dataset was built."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from gridshard.errors import listing
from gridshard.sources.stamp import FileStamp

_SHOWN = 60  # characters of a value


def changed_settings(before: Any, after: Any, keys: tuple[str, ...] = ()) -> Iterator[str]:
    """Lines such as "`per_step` was 3 and is 5"."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from changed_settings(before.get(key), after.get(key), (*keys, key))
        if before == after and list(before) != list(after):
            yield f"the order of `{'.'.join(keys)}` has changed"
    elif before != after:
        old, new = _around_first_difference(
            *("unset" if value is None else str(value) for value in (before, after))
        )
        yield f"`{'.'.join(keys[2:] if keys[0] == 'datasets' else keys)}` was {old} and is {new}"


def changed_files(before: Iterable[FileStamp], after: Iterable[FileStamp]) -> list[str]:
    old, new = ({file.path: file for file in files} for files in (before, after))
    changes = {
        "new input": [path for path in new if path not in old],
        "changed input": [path for path in new if path in old and old[path] != new[path]],
        "input gone": [path for path in old if path not in new],
    }
    return [f"{how}: {listing(paths, 3)}" for how, paths in changes.items() if paths]


def _around_first_difference(before: str, after: str) -> Iterator[str]:
    shared = os.path.commonprefix([before, after])
    start = max(0, len(shared) - _SHOWN // 2) if max(len(before), len(after)) > _SHOWN else 0
    for text in before, after:
        yield "..." * (start > 0) + text[start : start + _SHOWN] + "..." * (len(text) > start + _SHOWN)
