"""A request, and its encoding."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from yarl import URL

from voicetestops import __version__
from voicetestops.core.errors import ConfigurationError

USER_AGENT = f"voice-agent-testops/{__version__}"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(slots=True)
class HttpRequest:
    """One request. Its `body` is JSON unless a header says otherwise, and `headers` override the client's."""

    url: URL
    body: bytes | None
    method: str = "POST"
    headers: Mapping[str, str] | None = None


def parse_url(url: str) -> URL:
    """Parses `url`, and keeps its percent-encoding as it is. Raises ValueError."""
    return URL(url, encoded=url.isascii() and " " not in url)


def encode_head(method: str, target: str, headers: Iterable[tuple[str, str]]) -> bytes:
    """Returns the request line and `headers`, without the blank line. Raises ConfigurationError."""
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in headers)]
    if _CONTROL_CHARACTER.search("".join(lines)):
        raise ConfigurationError("The URL or a header of the request has a control character.")
    return "".join(f"{line}\r\n" for line in lines).encode(errors="surrogateescape")
