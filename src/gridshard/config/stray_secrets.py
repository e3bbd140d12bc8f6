"""Secrets that stand in the wrong place of a config. They are removed before any model or message sees them.

A source's `files` and `storage_options` are the right places, and `Source` sets those apart itself.
"""

import re
from collections.abc import Mapping

from gridshard.config.text import KeyPath
from gridshard.errors import GridshardError
from gridshard.remote.urls import is_url, redacted

_OPTIONS = "storage_options"


def without_stray_secrets(value: object, lines: Mapping[KeyPath, int], place: KeyPath = ()) -> object:
    """Strip the login and the query from every other URL, and refuse a key that has run into its value."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            _check_key(str(key), item, lines, place)
        return {
            without_stray_secrets(key, lines, place): without_stray_secrets(item, lines, (*place, key))
            for key, item in value.items()
        }
    within_source = place[2:] if place[:1] == ("sources",) else place  # a Source may be validated alone
    if within_source[:1] in (("files",), (_OPTIONS,)):
        return value
    if isinstance(value, list | tuple):
        return [without_stray_secrets(item, lines, (*place, n)) for n, item in enumerate(value)]
    return redacted(value) if isinstance(value, str) else value


def _check_key(key: str, item: object, lines: Mapping[KeyPath, int], place: KeyPath) -> None:
    """YAML reads `{secret:KEY}` as the key 'secret:KEY' without a value, which any message would show."""
    if _OPTIONS in place:
        has_run_on = re.search(r"[:=\s]", key) and not is_url(key)  # `proxies` has URLs as keys
    else:
        has_run_on = re.match(r"[\w-]+:", key) and item is None
    if has_run_on:
        line = f"line {lines[*place, key]}: " if (*place, key) in lines else ""
        raise GridshardError(
            f"{line}a key has run into its value. "
            "Write a colon and a space between them, as in `{anon: true}`."
        )
