"""An object or a folder on a server. A request that fails with a temporary error is repeated."""

from __future__ import annotations

import errno
import hashlib
import os
import pickle
import posixpath
import random
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.client import responses
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from gridshard.errors import GridshardError
from gridshard.remote.access import Access, access_to, granted
from gridshard.remote.server import CONNECTIONS, MOST_WHOLE_BYTES, ObjectInfo, Refusal, Server, ServerFailure
from gridshard.remote.urls import check_local, is_url, is_web, origin_of, without_mark
from gridshard.threads import ordered_map
from gridshard.units import size_text

Item = TypeVar("Item")
Result = TypeVar("Result")

FIRST_WAIT = 0.2  # seconds; it doubles with each attempt
_LONGEST_WAIT = 60
_ATTEMPTS_AT_FIRST = 3  # on a server that has never answered, whose name may be mistyped
_PASSING = (408, 425, 429, 500, 502, 503, 504)
_ADVICE = {
    401: "Check the login or the token.",
    403: "Check that the keys or the login may read and list there. A public bucket needs `anon: true`.",
    404: "Check the bucket's name.",
}
_AGAIN = "Try again later: finished work is kept."

# By process too: a forked one cannot use its parent's connections, and must not close them either.
_servers: dict[tuple[int, str, str], Server] = {}
_locks: dict[int, threading.Lock] = {}
_has_answered: set[str] = set()


@dataclass(frozen=True)
class RemotePath:
    """It has the few methods of a Path that reading needs. Its text is its URL, without any secret."""

    url: str
    access: Access = field(compare=False, repr=False)

    @classmethod
    def of(cls, url: str) -> RemotePath:
        """With the access that a config has granted."""
        return cls(url, granted(url))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> RemotePath:
        (address, mark), origin = without_mark(self.url), origin_of(self.url)
        below = f"/{address[len(origin) :]}/{quote(name) if is_web(address) else name}".lstrip("/")
        return RemotePath((origin + posixpath.normpath(f"/{below}")).rstrip("/") + mark, self.access)

    @property
    def parent(self) -> RemotePath:
        return self / ".."

    def resolve(self) -> RemotePath:
        return self

    def info(self) -> ObjectInfo:
        return self._request(lambda server, url: server.info(url, self.access.query))

    def identity(self, info: ObjectInfo | None = None) -> ObjectInfo:
        """Its `info`. Where the server gives no ETag or date, a digest of the content stands in for them."""
        if (info := info or self.info()).has_version or not info.size:
            return info
        if info.size > MOST_WHOLE_BYTES:
            raise GridshardError(
                f"the server gives no ETag or date for {self}, so gridshard would have to fetch the whole "
                "file to see whether it has changed. It does that only for files up to "
                f"{size_text(MOST_WHOLE_BYTES)}. Download the file first."
            )
        return replace(info, etag=hashlib.sha256(self.read_bytes()).hexdigest())

    def read_bytes(self, start: int | None = None, end: int | None = None) -> bytes:
        """It is short where the object ends first. A negative `start` counts from the end."""
        content = self._request(lambda server, url: server.read(url, self.access.query, start, end))
        if start is not None and len(content) > (
            end - start if end else -start if start < 0 else len(content)
        ):
            raise ServerFailure(
                f"the server sent more of {self} than the range that was asked for. Download it."
            )
        return content

    def children(self) -> dict[str, bool]:
        return self._request(lambda server, url: server.children(url, self.access.query))

    def listed(self, prefix: str) -> dict[str, ObjectInfo] | None:
        """The objects below it whose names start so, by those names. None on a web server."""
        return self._request(lambda server, url: server.listed(url, prefix))

    def _request(self, ask: Callable[[Server, str], Result]) -> Result:
        server, origin, attempt = self._server(), origin_of(self.url), 0
        while True:
            attempt, wait, status = attempt + 1, 0.0, None
            try:
                result = ask(server, without_mark(self.url)[0])
                _has_answered.add(origin)
                return result
            except Refusal as refusal:
                status, wait = refusal.status, refusal.wait
                attempts = server.attempts if status in _PASSING else 1
                answer = " ".join(filter(None, [str(status), responses.get(status), refusal.detail]))
                advice = (
                    _AGAIN if attempts > 1 else _ADVICE.get(status, "Check the URL and `storage_options`.")
                )
                text = f"the server answered {answer} for {self}. {advice}"
            except GridshardError:
                raise
            except Exception as error:  # the libraries raise errors of many kinds
                if isinstance(error, FileNotFoundError) and error.errno is None:  # and not a local file's
                    raise FileNotFoundError(errno.ENOENT, "not found", self.url) from None
                passing = server.attempts if origin in _has_answered else _ATTEMPTS_AT_FIRST
                attempts = passing if server.is_passing(error) else 1
                text = self._unreachable(error, attempts > 1)
            if attempt >= attempts:
                raise ServerFailure(text, status)
            time.sleep(
                min(max(wait, FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.7, 1.3)), _LONGEST_WAIT)
            )

    def _unreachable(self, error: Exception, is_passing: bool) -> str:
        advice = f"Check the address and the network. {_AGAIN}" if is_passing else "Check `storage_options`."
        if type(error).__name__ == "NoCredentialsError":
            advice = "Give keys, or for a public bucket `storage_options: {anon: true}`."
        detail = self.access.scrubbed(str(error)).partition("\n")[0][:200].rstrip(".")
        return f"{self} cannot be reached ({type(error).__name__}{': ' * bool(detail)}{detail}). {advice}"

    def _server(self) -> Server:
        scheme = self.url.partition(":")[0]
        key = os.getpid(), scheme, repr([self.access.options, self.access.login])
        with _locks.setdefault(os.getpid(), threading.Lock()):
            if key not in _servers:
                try:
                    _servers[key] = _connect(scheme, self.access)
                except ImportError as error:
                    raise needs_extra(scheme, error) from None
                except Exception as error:
                    raise ServerFailure(self._unreachable(error, False)) from None
            return _servers[key]


Location = Path | RemotePath


def located(folder: str | os.PathLike[str], storage_options: Mapping[str, Any]) -> Location:
    if not is_url(folder):
        check_local(folder, "a URL must be plain text that starts with its scheme, such as s3://.")
        return Path(folder).expanduser().resolve()
    try:
        url, access = access_to(str(folder), storage_options)
    except ValueError as error:
        raise GridshardError(str(error)) from None
    if access.has_secrets:  # now, since a pool of workers may start before the dataset is first pickled
        with suppress(pickle.PicklingError, TypeError, AttributeError):  # such options serve one process
            access.export()
    return RemotePath(url, access)


def _connect(scheme: str, access: Access) -> Server:
    if is_web(scheme):
        from gridshard.remote.web import Web

        return Web(access)
    from gridshard.remote.buckets import S3, GoogleStorage

    return S3(access) if scheme == "s3" else GoogleStorage(access)


def needs_extra(scheme: str, error: ImportError) -> GridshardError:
    package = {"s3": "s3fs", "gs": "gcsfs"}.get(scheme, "aiohttp")
    return GridshardError(
        f"{scheme}:// URLs need gridshard's `cloud` extra ({error}). "
        f"Install it with `pip install {package} h5netcdf`."
    )


def together(request: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Like `map`, with many requests under way at once."""
    items = list(items)
    return list(ordered_map(request, items, min(len(items), CONNECTIONS), CONNECTIONS))
