"""Web servers.

fsspec gives the session. Its own `info` calls every failure "not found", its `cat_file` takes a whole file
for the range that it asked for, and its `ls` drops a signature. So the requests are written here.
"""

import base64
import re
from collections.abc import Awaitable, Callable
from html.parser import HTMLParser
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urljoin

import aiohttp
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem
from yarl import URL

from gridshard.errors import GridshardError
from gridshard.remote.access import Access
from gridshard.remote.server import MOST_WHOLE_BYTES, ObjectInfo, Refusal, Server
from gridshard.units import size_text

Result = TypeVar("Result")
_CONTENT_RANGE = re.compile(r"bytes (?:(\d+)-\d+|\*)/(\d+)")


class _Request(aiohttp.ClientRequest):
    """Encodes what a redirect has left bare, such as a space, and nothing else."""

    def __init__(self, method: str, url: URL, **options: Any) -> None:
        super().__init__(method, URL(_encoded(str(url).partition("#")[0]), encoded=True), **options)


class Web(Server):
    attempts = 7

    def __init__(self, access: Access) -> None:
        options = dict(access.options)
        headers = {"Accept-Encoding": "identity", **options.pop("headers", {})}  # ranges count stored bytes
        if access.login:
            login = unquote(access.login if ":" in access.login else f"{access.login}:")
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=60)
        session = {
            "timeout": timeout,
            "trust_env": True,
            "read_bufsize": 2**22,
            "requote_redirect_url": False,  # a signature covers the very spelling of its URL
            "request_class": _Request,
            **options.pop("client_kwargs", {}),
        }
        options |= {"encoded": True, "skip_instance_cache": True}
        self._files = HTTPFileSystem(client_kwargs=session, headers=headers, **options)
        self._whole: tuple[str, bytes] = "", b""  # the last file that came in place of a range

    def info(self, url: str, query: str) -> ObjectInfo:
        """A signed URL may be for GET alone, so this asks for one byte."""

        async def described(answer: Any) -> ObjectInfo:
            headers = answer.headers
            stated = _CONTENT_RANGE.fullmatch(headers.get("Content-Range", ""))
            size = int(stated[2]) if stated else answer.content_length
            if stated or size is None:  # reading the answer also keeps the connection open
                length = len(await answer.read())
                size = length if size is None else size
            is_page = answer.content_type == "text/html"
            return ObjectInfo(size, headers.get("ETag", ""), headers.get("Last-Modified", ""), is_page)

        try:
            return self._get(url, query, "0-0", described)
        except Refusal as refusal:
            if refusal.status != 416:  # an empty file has no first byte
                raise
            return ObjectInfo(0)

    def read(self, url: str, query: str, start: int | None, end: int | None) -> bytes:
        async def content(answer: Any) -> bytes:
            if answer.status == 206:
                stated = _CONTENT_RANGE.fullmatch(answer.headers.get("Content-Range", ""))
                if not stated or int(stated[1] or -1) != slice(start, end).indices(int(stated[2]))[0]:
                    raise Refusal(206, "with another range than was asked for")
            if answer.status == 206 or start is None:
                return await answer.read()
            if (answer.content_length or 0) > MOST_WHOLE_BYTES:
                raise GridshardError(
                    f"the server does not support range requests for {url}, and only files up to "
                    f"{size_text(MOST_WHOLE_BYTES)} are fetched whole. Download the file first."
                )
            version = [url, query, *map(answer.headers.get, ("ETag", "Last-Modified", "Content-Length"))]
            known, whole = self._whole
            if known != repr(version) or not any(version[2:4]):
                self._whole = known, whole = repr(version), await answer.read()
            return whole[start:end]

        wanted = (
            "" if start is None else f"{start}" if start < 0 else f"{start}-{'' if end is None else end - 1}"
        )
        return self._get(url, query, wanted, content)

    def children(self, url: str, query: str) -> dict[str, bool]:
        own = _encoded(url) + "/"
        parser, links = HTMLParser(), []
        parser.handle_starttag = lambda tag, attrs: links.append(dict(attrs).get("href") or "")  # type: ignore[method-assign]
        parser.feed(self.read(own, query, None, None).decode(errors="replace"))
        addresses = (unquote(urljoin(own, link).partition("?")[0].partition("#")[0]) for link in links)
        names = (
            address.removeprefix(unquote(own)) for address in addresses if address.startswith(unquote(own))
        )
        return {name.rstrip("/"): name.endswith("/") for name in names if re.fullmatch(r"[^/]+/?", name)}

    def listed(self, url: str, prefix: str) -> dict[str, ObjectInfo] | None:
        return None  # an index page has no ETags

    def is_passing(self, error: Exception) -> bool:
        broken = aiohttp.ClientConnectionError | aiohttp.ClientPayloadError | TimeoutError | ConnectionError
        return isinstance(error, broken) and not isinstance(error, aiohttp.ClientSSLError)

    def _get(self, url: str, query: str, wanted: str, use: Callable[[Any], Awaitable[Result]]) -> Result:
        options = dict(self._files.kwargs)
        options["headers"] = options["headers"] | ({"Range": f"bytes={wanted}"} if wanted else {})
        address = self._files.encode_url(_encoded(url) + (f"?{_encoded(query)}" if query else ""))

        async def request() -> Result:
            async with (await self._files.set_session()).get(address, **options) as answer:
                if answer.status == 404:
                    raise FileNotFoundError(url)
                if answer.status not in (200, 206):
                    wait = answer.headers.get("Retry-After", "")
                    raise Refusal(answer.status, wait=float(wait) if wait.isdigit() else 0)
                return await use(answer)

        return sync(self._files.loop, request)


def _encoded(text: str) -> str:
    """What is encoded already stays as it is, since a signature covers its very spelling."""
    return quote(text, safe="%/:@!$&'()*+,;=[]?")
