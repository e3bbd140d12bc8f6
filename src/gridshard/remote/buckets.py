"""S3 and Google Cloud Storage."""

import logging
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import aiohttp

from gridshard.remote.access import Access
from gridshard.remote.server import CONNECTIONS, ObjectInfo, Refusal, Server

# fsspec would otherwise answer from listings that it made earlier, which hides a change.
_UNCACHED = {"skip_instance_cache": True, "use_listings_cache": False}


class _Bucket(Server):
    _files: Any

    def info(self, url: str, query: str) -> ObjectInfo:
        with self._statuses():
            return _info(self._files.info(url))

    def read(self, url: str, query: str, start: int | None, end: int | None) -> bytes:
        with self._statuses():
            return self._files.cat_file(url, start=start, end=end)

    def children(self, url: str, query: str) -> dict[str, bool]:
        own = url.partition("://")[2] + "/"
        with self._statuses():
            entries = self._files.ls(url, detail=True)
        # A folder's marker, and an object that has the folder's name, are listed too.
        below = (entry for entry in entries if entry["name"].rstrip("/").startswith(own))
        return {entry["name"][len(own) :].rstrip("/"): entry["type"] == "directory" for entry in below}

    def listed(self, url: str, prefix: str) -> dict[str, ObjectInfo] | None:
        own, (folder, slash, start) = url.partition("://")[2] + "/", prefix.rpartition("/")
        with self._statuses():
            entries = self._files.find(url + slash + folder, prefix=start, detail=True)
        return {name.removeprefix(own): _info(entry) for name, entry in entries.items()}

    def is_passing(self, error: Exception) -> bool:
        return isinstance(error, aiohttp.ClientError | TimeoutError | ConnectionError)

    @abstractmethod
    def _refusal(self, error: Exception) -> Refusal | None: ...

    @contextmanager
    def _statuses(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if refusal := self._refusal(error):
                raise refusal from None
            raise


def _info(entry: dict[str, Any]) -> ObjectInfo:
    """Google's `generation` is the time of writing. Its `updated` also moves with the storage class."""
    etag = entry.get("ETag") or entry.get("md5Hash") or ""
    date = entry.get("LastModified") or entry.get("generation") or entry.get("updated") or ""
    return ObjectInfo(int(entry["size"]), str(etag), str(date), entry["type"] == "directory")


class S3(_Bucket):
    attempts = 7

    def __init__(self, access: Access) -> None:
        import s3fs

        key, _, secret = map(unquote, access.login.partition(":"))
        options = {**({"key": key, "secret": secret} if key else {}), **access.options}
        # botocore and s3fs would each repeat a request too, which multiplies the waits.
        tuned = {"max_pool_connections": 2 * CONNECTIONS, "retries": {"total_max_attempts": 1}}
        options["config_kwargs"] = tuned | options.get("config_kwargs", {})
        self._files = s3fs.S3FileSystem(**options | _UNCACHED)
        self._files.retries = 1
        self._files.max_concurrency = 1  # or it asks for each object's size before it fetches it

    def is_passing(self, error: Exception) -> bool:
        from botocore import exceptions

        broken = exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError
        return super().is_passing(error) or isinstance(error, broken)

    def _refusal(self, error: Exception) -> Refusal | None:
        """s3fs raises FileNotFoundError for an absent bucket too, and keeps the answer as the cause."""
        if not isinstance(answer := getattr(error.__cause__ or error, "response", None), dict):
            return None
        status, code = answer["ResponseMetadata"]["HTTPStatusCode"], answer.get("Error", {}).get("Code", "")
        if status == 404 and code in ("404", "NoSuchKey") and isinstance(error, FileNotFoundError):
            return None
        return Refusal(408 if code == "RequestTimeout" else status, "" if code.isdigit() else code)


class GoogleStorage(_Bucket):
    attempts = 2  # gcsfs itself makes six for each, over half a minute

    def __init__(self, access: Access) -> None:
        # The package's default class also opens gRPC channels, which do not survive a fork.
        from gcsfs.core import GCSFileSystem

        logging.getLogger("gcsfs").addHandler(logging.NullHandler())  # or it prints a traceback
        options = dict(access.options)
        if options.pop("anon", False):
            options["token"] = "anon"
        self._files = GCSFileSystem(**options | _UNCACHED)

    def _refusal(self, error: Exception) -> Refusal | None:
        """gcsfs keeps the status of most answers, and only words that of the others."""
        words = {"Forbidden": 403, "Bad Request": 400, "Bucket is requester pays": 400}
        worded = (status for start, status in words.items() if str(error).startswith(start))
        status = (
            502
            if type(error).__name__ == "ProxyError"
            else getattr(error, "code", None) or next(worded, None)
        )
        return Refusal(status) if isinstance(status, int) else None
