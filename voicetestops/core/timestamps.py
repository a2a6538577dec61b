"""The form of a timestamp in requests and reports."""

import time
from datetime import UTC, datetime
from functools import lru_cache


def format_timestamp(timestamp: datetime) -> str:
    """Returns `timestamp` in ISO 8601, in UTC, with millisecond precision."""
    return timestamp.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def format_current_timestamp() -> str:
    """Returns `format_timestamp` of the current time, cheaply enough for each message of a run."""
    seconds, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
    return f"{_format_seconds(seconds)}{milliseconds:03}Z"


@lru_cache(maxsize=1)
def _format_seconds(unix_time: int) -> str:
    return format_timestamp(datetime.fromtimestamp(unix_time, UTC)).removesuffix("000Z")
