"""What every kind of server offers, and how it fails."""

from dataclasses import dataclass
from typing import Protocol

from gridshard.errors import GridshardError

CONNECTIONS = 32  # requests that are worth having under way at once
MOST_WHOLE_BYTES = 256_000_000  # of a file that has to be fetched whole


class ServerFailure(GridshardError):
    """A server refused a request or failed. An absent object raises FileNotFoundError instead."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Refusal(Exception):
    """One answer with a status other than success or "not found"."""

    def __init__(self, status: int, detail: str = "", wait: float = 0) -> None:
        self.status, self.detail, self.wait = status, detail, wait


@dataclass(frozen=True)
class ObjectInfo:
    size: int
    etag: str = ""
    modified: str = ""
    is_folder: bool = False  # or on the web, a page, which may list one

    @property
    def has_version(self) -> bool:
        return bool(self.etag or self.modified)


class Server(Protocol):
    """Each method makes one attempt. It raises FileNotFoundError, Refusal, or its library's own errors."""

    attempts: int  # how often a request is worth making

    def info(self, url: str, query: str) -> ObjectInfo: ...

    def read(self, url: str, query: str, start: int | None, end: int | None) -> bytes:
        """A negative `start` counts from the end."""

    def children(self, url: str, query: str) -> dict[str, bool]:
        """The names in a folder, and whether each is a folder."""

    def listed(self, url: str, prefix: str) -> dict[str, ObjectInfo] | None:
        """The objects at any depth below a folder whose names there start so. None if it cannot tell."""

    def is_passing(self, error: Exception) -> bool:
        """Whether an error of the server's library is a failed connection, which is worth another attempt."""
