"""URLs, and taking the secrets out of them. Only what is left names an object in any message or file."""

import hashlib
import re
from dataclasses import dataclass

from gridshard.errors import GridshardError

SCHEMES = ("s3", "gs", "gcs", "http", "https")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+]+://")
_PARTS = re.compile(r"(?P<scheme>\w+)://(?P<rest>.*)", re.DOTALL)
# A password may hold @ or /. A bucket's name has no colon, and on the web digits after one are a port.
_BUCKET_LOGIN = re.compile(r"[^/]*:.*@|[^/]*@")
_WEB_LOGIN = re.compile(r"(?![^/]*:\d+/)(?!\[)[^/?@:]*:[^?]*@|[^/?]*@")
# The parameters that sign a request, and those that only Azure's signatures have. Others name the object.
_SIGNING = re.compile(
    r"x-(amz|goog)-.*|sig(nature)?|expires|policy|key-pair-id"
    r"|.*(token|api.?key|access.?(key|id)|passw|secret).*",
    re.IGNORECASE,
)
_SIGNING_AT_AZURE = re.compile(r"s[eprstvi]|s[kpr][a-z]{1,3}")
_MARK = re.compile(r"query-[0-9a-f]{8}")


@dataclass(frozen=True)
class SplitUrl:
    public: str
    login: str  # user:password
    query: str


def is_url(path: object) -> bool:
    return isinstance(path, str) and "://" in path and bool(_URL.match(path))


def is_web(url: str) -> bool:
    return url.startswith("http")


def split_url(url: str) -> SplitUrl:
    """A query that tells objects apart leaves a digest behind. Splitting a public URL changes nothing."""
    parts = _PARTS.fullmatch(url.strip())
    if parts is None or (scheme := parts["scheme"].lower()) not in SCHEMES:
        raise ValueError(
            f"only s3://, gs://, http:// and https:// URLs are read, not {url.partition(':')[0]}://."
        )
    found = (_WEB_LOGIN if is_web(scheme) else _BUCKET_LOGIN).match(parts["rest"])
    login, query = found[0] if found else "", ""
    rest = parts["rest"].removeprefix(login)
    if is_web(scheme):
        rest, _, query = rest.partition("#")[0].partition("?")
        if "@" in rest and re.match(r"[^/]*@[^/]*:(?!\d+/)", parts["rest"]):
            raise ValueError(
                "it is not clear where a URL's login ends and its server's name begins. In the login, write "
                "@ as %40 and / as %2F."
            )
    elif re.search(r"\?[\w-]+=", rest):
        raise ValueError(
            f"{scheme}:// URLs take no query. Use `storage_options`, or the signed https:// URL."
        )
    if not rest.strip("/"):
        raise ValueError(f"a URL needs a bucket or a server after {scheme}://.")
    public = f"{scheme.replace('gcs', 'gs')}://{rest.rstrip('/')}"
    if _MARK.fullmatch(query):
        return SplitUrl(f"{public}?{query}", "", "")
    keys = {parameter: parameter.partition("=")[0] for parameter in query.split("&") if parameter}
    at_azure = "sig" in keys.values()
    signing = {
        parameter
        for parameter, key in keys.items()
        if _SIGNING.fullmatch(key) or (at_azure and _SIGNING_AT_AZURE.fullmatch(key))
    }
    if naming := "&".join(parameter for parameter in keys if parameter not in signing):
        public += f"?query-{hashlib.sha256(naming.encode()).hexdigest()[:8]}"
    return SplitUrl(public, login[:-1], query)


def check_local(path: object, message: str) -> None:
    """Also refuses a URL that was made a Path, which has lost a slash. The message must not show it."""
    if re.search(rf"(^\s*|::)({'|'.join(SCHEMES)}):/", str(path), re.IGNORECASE):
        raise GridshardError(message)


def without_mark(url: str) -> tuple[str, str]:
    """A public URL without the digest of its query, and that digest with its question mark."""
    address, mark, digest = url.partition("?") if is_web(url) else (url, "", "")
    return address, mark + digest


def origin_of(url: str) -> str:
    """The scheme with the bucket or the server."""
    return "/".join(without_mark(url)[0].split("/")[:3])


def split_at_glob(pattern: str) -> tuple[str, list[str]]:
    """The URL of the folder before the first wildcard, and the names from there on."""
    address, mark = without_mark(pattern)
    names = address.split("/")
    first = next((n for n, name in enumerate(names) if n > 2 and re.search(r"[*?[]", name)), len(names))
    return "/".join(names[:first]) + mark, names[first:]


def redacted(text: str) -> str:
    """Any text, such as a library's error, without the logins and the queries of the URLs in it."""
    return re.sub(r"(\w://[^\s?]*)\?[^\s'\"]*", r"\1", re.sub(r"(?<=://)\S*@", "", text))
