"""What it takes to reach some URLs: storage options, a login and a signature.

Jobs get these through their environment, so that they stand in no file and on no command line.
"""

import base64
import functools
import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gridshard.remote.urls import is_url, redacted, split_at_glob, split_url, without_mark

_VARIABLE = "GRIDSHARD_ACCESS_"  # and a number, since Linux limits each variable to 128 kB
_VARIABLE_LENGTH = 100_000
_NUMERIC_OPTION = re.compile(r"timeout|size|max_|retries|connections")
_SHORTEST_SECRET = 6  # shorter texts are words that any message may hold

_granted: dict[str, "Access"] = {}  # by the URL of an object, or of a folder that holds them


@dataclass(frozen=True, repr=False)
class Access:
    options: Mapping[str, Any] = field(default_factory=dict)
    login: str = ""
    query: str = ""

    @property
    def public_options(self) -> dict[str, str]:
        """The server says which data is meant. All other options may be secret."""
        inner = self.options.get("client_kwargs")
        server = self.options.get("endpoint_url") or (
            isinstance(inner, Mapping) and inner.get("endpoint_url")
        )
        return {"endpoint_url": split_url(server).public} if is_url(server) and server else {}

    def scrubbed(self, text: str) -> str:
        for secret in sorted({self.query, *self.login.split(":", 1), *_texts(self.options)}, key=len)[::-1]:
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "...")
        return redacted(text)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for each in value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ():
        yield from _texts(each)


def access_to(url: str, options: Mapping[str, Any]) -> tuple[str, Access]:
    """Take a URL apart into its public form and all that is secret."""
    parts = split_url(url)
    return parts.public, Access(typed(options), parts.login, parts.query)


def typed(value: Any, key: str = "") -> Any:
    """A config's values come as text, and fsspec would take "false" for true."""
    if isinstance(value, Mapping):
        return {name: each if name == "headers" else typed(each, name) for name, each in value.items()}
    if isinstance(value, str) and value.lower() in ("true", "false", "yes", "no"):
        return value.lower() in ("true", "yes")
    if isinstance(value, str) and _NUMERIC_OPTION.search(key) and re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value) if "." in value else int(value)
    return value


def grant(by_pattern: Mapping[str, Access]) -> None:
    """Let this process, and those that it forks, reach what these URLs and globs name."""
    new = {split_at_glob(pattern)[0]: access for pattern, access in by_pattern.items()}
    # A job's settings have lost their secrets, and must not take the place of those in its environment.
    for key, whole in _inherited().items():
        if new.get(key) == Access(whole.public_options):
            new[key] = whole
    _granted.update(new)
    for key in [
        key for key in list(_granted) if key not in new and not new.keys().isdisjoint(_folders_of(key))
    ]:
        _granted.pop(key, None)


def granted(url: str) -> Access:
    known = (each[key] for each in (_granted, _inherited()) for key in _folders_of(url) if key in each)
    return next(known, Access())


def pass_on_to_jobs() -> None:
    if content := {key: vars(each) for key, each in _granted.items() if each != Access()}:
        text = base64.b64encode(zlib.compress(json.dumps(content).encode())).decode()
        pieces = [text[n : n + _VARIABLE_LENGTH] for n in range(0, len(text), _VARIABLE_LENGTH)]
        os.environ.update({f"{_VARIABLE}{n}": piece for n, piece in enumerate([*pieces, ""])})


def _inherited() -> dict[str, Access]:
    pieces: list[str] = []
    while piece := os.environ.get(f"{_VARIABLE}{len(pieces)}"):
        pieces.append(piece)
    return _decoded("".join(pieces)) if pieces else {}


@functools.lru_cache(maxsize=1)
def _decoded(text: str) -> dict[str, Access]:
    return {key: Access(**each) for key, each in json.loads(zlib.decompress(base64.b64decode(text))).items()}


def _folders_of(url: str) -> list[str]:
    """The URL itself, and then each folder above it."""
    address, mark = without_mark(url)
    names = address.split("/")
    return ["/".join(names[:end]) + mark for end in range(len(names), 2, -1)]
