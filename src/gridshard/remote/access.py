"""What it takes to reach some URLs: storage options, a login and a signature.

Other processes get these through their environment, so that no file, pickle or command line holds them.
"""

import base64
import functools
import json
import os
import pickle
import re
import secrets
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from multiprocessing.context import get_spawning_popen
from typing import Any

from gridshard.errors import GridshardError
from gridshard.remote.urls import is_url, redacted, split_at_glob, split_url, without_mark

_FOR_JOBS = "GRIDSHARD_ACCESS"  # the name in the environment of all that a config has granted
_VARIABLE_LENGTH = 100_000  # Linux limits each variable to 128 kB, so a long value takes several
_PLAIN_OPTIONS = ("anon", "profile")  # they say which keys to use, and are none themselves
_NUMERIC_OPTION = re.compile(r"timeout|size|max_|retries|connections")
_SHORTEST_SECRET = 6  # shorter texts are words that any message may hold

_granted: dict[str, "Access"] = {}  # by the URL of an object, or of a folder that holds them
_exported_names: dict[bytes, str] = {}  # by an Access's pickled fields: its name in the environment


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

    @property
    def has_secrets(self) -> bool:
        others = {key: value for key, value in self.options.items() if key not in _PLAIN_OPTIONS}
        return bool(self.login or self.query) or others != self.public_options

    def scrubbed(self, text: str) -> str:
        for secret in sorted({self.query, *self.login.split(":", 1), *_texts(self.options)}, key=len)[::-1]:
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "...")
        return redacted(text)

    def export(self) -> str:
        """Put it in the environment, for processes that start from now on. Returns its name there.

        The name is random, so it gives no secret away, and two sets of keys for one bucket stay apart.
        """
        content = pickle.dumps((self.options, self.login, self.query))
        name = _exported_names.setdefault(content, f"GRIDSHARD_KEYS_{secrets.token_hex(8)}")
        _set_in_environment(name, content)
        return name

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle may be saved, as in a checkpoint, so it holds only a name in the environment.

        A worker that is being started reads its arguments from a pipe, and gets the secrets there: under
        `forkserver`, it has the environment of a server that may be older than they are.
        """
        if self.has_secrets and get_spawning_popen() is None:
            return _imported, (self.export(),)
        return Access, (self.options, self.login, self.query)

    def __deepcopy__(self, memo: object) -> "Access":
        return self


def _imported(name: str) -> Access:
    if not (text := _in_environment(name)):
        raise GridshardError(
            "a pickle holds no keys, login or signature, and this process did not inherit them from the one "
            "that made it. Open the dataset or the source again here."
        )
    return Access(*pickle.loads(_decoded(text)))


def _texts(value: Any) -> Iterator[str]:
    """Every text among some options. A key without a value may be part of a secret that held a comma."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _texts([key if item is None else item for key, item in value.items()])
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)


def access_to(url: str, options: Mapping[str, Any]) -> tuple[str, Access]:
    """Take a URL apart into its public form and all that is secret."""
    parts = split_url(url)
    return parts.public, Access(typed(options), parts.login, parts.query)


def typed(value: Any, key: str = "") -> Any:
    """A config's values come as text, and fsspec would take "false" for true."""
    if isinstance(value, Mapping):
        return {name: item if name == "headers" else typed(item, name) for name, item in value.items()}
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
    known = (table[key] for table in (_granted, _inherited()) for key in _folders_of(url) if key in table)
    return next(known, Access())


def pass_on_to_jobs() -> None:
    if content := {key: vars(access) for key, access in _granted.items() if access != Access()}:
        _set_in_environment(_FOR_JOBS, json.dumps(content).encode())


def _inherited() -> dict[str, Access]:
    return _grants_in(text) if (text := _in_environment(_FOR_JOBS)) else {}


@functools.lru_cache(maxsize=1)
def _grants_in(text: str) -> dict[str, Access]:
    return {key: Access(**fields) for key, fields in json.loads(_decoded(text)).items()}


def _set_in_environment(name: str, content: bytes) -> None:
    """It is compressed, and cut into NAME_0, NAME_1 and so on, of which the last is empty."""
    text = base64.b64encode(zlib.compress(content)).decode()
    pieces = [text[n : n + _VARIABLE_LENGTH] for n in range(0, len(text), _VARIABLE_LENGTH)]
    os.environ.update({f"{name}_{n}": piece for n, piece in enumerate([*pieces, ""])})


def _in_environment(name: str) -> str:
    pieces: list[str] = []
    while piece := os.environ.get(f"{name}_{len(pieces)}"):
        pieces.append(piece)
    return "".join(pieces)


def _decoded(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def _folders_of(url: str) -> list[str]:
    """The URL itself, and then each folder above it."""
    address, mark = without_mark(url)
    names = address.split("/")
    return ["/".join(names[:end]) + mark for end in range(len(names), 2, -1)]
