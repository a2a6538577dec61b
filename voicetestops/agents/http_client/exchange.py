"""The record of one request and its response."""

import re
from dataclasses import dataclass, field

from multidict import CIMultiDict
from yarl import URL

from voicetestops.core.errors import AgentError

MAX_REPLY_MEGABYTES = 10
MAX_REPLY_BYTES = MAX_REPLY_MEGABYTES * 2**20
_CHARSET = re.compile(r';\s*charset\s*=\s*"?([^;"]*)', re.IGNORECASE)


class ReplyTooLargeError(AgentError):
    """A response's body is over MAX_REPLY_BYTES."""

    def __init__(self) -> None:
        super().__init__(f"The reply is over {MAX_REPLY_MEGABYTES} MB.")


@dataclass(slots=True)
class Exchange:
    """What is known of one request and its response, also after it has failed. Times are `perf_counter`'s."""

    url: URL
    #: Whether a connection was established, so that the agent may have received the request.
    is_connected: bool = False
    #: The connection was reused, and nothing has been received on it for this request.
    may_be_stale: bool = False
    start_time: float = 0
    end_time: float = 0
    status: int = 0
    reason: str = ""
    headers: CIMultiDict[str] = field(default_factory=CIMultiDict)
    #: The decompressed body.
    content: bytes = b""
    #: For each chunk of `content`, its end offset and the time at which it was read.
    arrivals: list[tuple[int, float]] = field(default_factory=list)

    @property
    def charset(self) -> str | None:
        """The charset that Content-Type declares."""
        match = _CHARSET.search(self.headers.get("Content-Type", ""))
        return match[1] if match else None
