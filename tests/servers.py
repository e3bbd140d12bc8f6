"""Servers of the tests' own, on 127.0.0.1: for the web, and for Google Cloud Storage's JSON interface."""

import email.utils
import glob
import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit


class Web(BaseHTTPRequestHandler):
    """`server.fault(handler)` may return a status, or "cut" to break off the answer."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        time.sleep(self.server.delay)
        self.fault = self.server.fault(self)
        if isinstance(self.fault, int):
            self.answer(self.fault)
        else:
            self.serve(unquote(urlsplit(self.path).path))

    do_HEAD = do_GET

    def serve(self, name):
        path = self.server.root / name.lstrip("/")
        if path.is_dir() and self.server.lists:
            names = (quote(each.name) + "/" * each.is_dir() for each in path.iterdir())
            page = "".join(f'<a href="{each}">x</a>' for each in ["../", "?C=N", *names])
            return self.answer(200, page.encode(), {"Content-Type": "text/html"})
        if not path.is_file():
            return self.answer(404)
        status, size = path.stat(), path.stat().st_size
        headers = {
            "ETag": f'"{status.st_mtime_ns}"',
            "Last-Modified": email.utils.formatdate(status.st_mtime),
        }
        headers = headers if self.server.versions else {}
        wanted = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", "") * self.server.ranges)
        start, end = 0, size
        if wanted:
            start, end = (
                (int(wanted[1]), int(wanted[2] or size) + 1) if wanted[1] else (-int(wanted[2]), size)
            )
            start, end, _ = slice(start, end).indices(size)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        with path.open("rb") as file:
            file.seek(start)
            self.server.sent.append((name, end - start))
            self.answer(206 if wanted else 200, file.read(end - start), headers)

    def answer(self, status, content=b"", headers=None):
        self.send_response(status)
        for key, value in ({"Content-Length": len(content)} | (headers or {})).items():
            self.send_header(key, value)
        self.end_headers()
        self.close_connection = self.fault == "cut"
        if self.command == "GET":
            self.wfile.write(content[: len(content) // 2] if self.close_connection else content)


class GoogleStorage(Web):
    """One bucket, `weather`. It lists `server.page` names at a time."""

    def serve(self, name):
        query = {key: value[0] for key, value in parse_qs(urlsplit(self.path).query).items()}
        key = name.partition("/b/weather/o")[2].lstrip("/")
        if name.startswith("/download"):
            return super().serve(key) if (self.server.root / key).is_file() else self.answer(404)
        folder = self.server.root / (key or query.get("prefix", "")).rpartition("/")[0]
        start = glob.escape((key or query.get("prefix", "")).rpartition("/")[2])
        paths = (path for top in folder.glob(f"{start}*") for path in (top, *top.rglob("*")))
        files = {str(path.relative_to(self.server.root)): path for path in paths}
        items = {
            name: {"name": name, "size": str(each.stat().st_size), "md5Hash": str(each.stat().st_mtime_ns)}
            for name, each in sorted(files.items())
            if each.is_file()
        }
        if key:
            return self.answer(200, json.dumps(items[key]).encode()) if key in items else self.answer(404)
        prefix, first = query.get("prefix", ""), int(query.get("pageToken", 0))
        pattern = re.escape(prefix) + ("[^/]*/?" if "delimiter" in query else ".*")
        names = sorted({found[0] for each in items if (found := re.match(pattern, each))})
        own = names[first : (end := first + self.server.page)]
        page = {"kind": "storage#objects", "items": [items[each] for each in own if each in items]}
        page["prefixes"] = [each for each in own if each not in items]
        page |= {"nextPageToken": str(end)} if names[end:] else {}
        self.answer(200, json.dumps(page).encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """Clients hang up on answers that they need no more of."""


@contextmanager
def serving(root, handler=Web, delay=0):
    with Server(("127.0.0.1", 0), handler) as server:
        vars(server).update(root=Path(root).absolute(), delay=delay, ranges=True, lists=True, sent=[])
        server.page, server.versions = 2, True
        server.fault, server.url = lambda request: None, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
