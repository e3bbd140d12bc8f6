"""URLs, and taking the secrets out of them. Only what is left names an object in any message or file."""

import hashlib
import re
from dataclasses import dataclass

SCHEMES = ("s3", "gs", "gcs", "http", "https")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+]+://")
# A password may hold @ or /, as typed. Digits and a slash after the colon are a port.
_LOGIN = r"(?:[^/?]*|[^/:@]+:(?!\d*/)[^@]*)@"
_PARTS = re.compile(rf"(?P<scheme>\w+)://(?P<login>{_LOGIN})?(?P<rest>.*)", re.DOTALL)
# The parameters that sign a request. Any others say which object is meant.
_SIGNING = re.compile(
    r"x-(amz|goog)-.*|.*(sig|token|key|credential|auth|passw|secret|expires|policy|accessid).*|s[eprstv]|s[kpr]\w+",
    re.IGNORECASE,
)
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
    rest, query = parts["rest"], ""
    if is_web(scheme):
        rest, _, query = rest.partition("#")[0].partition("?")
    if not rest.strip("/"):
        raise ValueError(f"a URL needs a bucket or a server after {scheme}://.")
    public = f"{scheme.replace('gcs', 'gs')}://{rest.rstrip('/')}"
    if _MARK.fullmatch(query):
        return SplitUrl(f"{public}?{query}", "", "")
    if naming := [
        each for each in query.split("&") if each and not _SIGNING.fullmatch(each.partition("=")[0])
    ]:
        public += f"?query-{hashlib.sha256('&'.join(naming).encode()).hexdigest()[:8]}"
    return SplitUrl(public, (parts["login"] or "")[:-1], query)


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
