"""A complete HTTP response, and the events in one that was streamed."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

from pydantic_core import from_json

from voicetestops.agents.http_client.exchange import Exchange
from voicetestops.agents.reply import truncate_body
from voicetestops.agents.reply_decoding import decode_reply
from voicetestops.core.errors import AgentError
from voicetestops.core.messages import format_message

#: The data of the event that ends a stream of OpenAI's API, and of many that imitate it.
DONE_MARKER = "[DONE]"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
#: The format is read from the content, since many servers stream under the wrong Content-Type.
_EVENT_STREAM_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:data|event|id|retry|):")
#: The second and third are those of the AG-UI protocol and of OpenAI's Responses API.
_ERROR_LABELS = ("error", "RUN_ERROR", "response.failed")
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*(?:"|$)')


class Event(NamedTuple):
    """A server-sent event, a line of newline-delimited JSON, or the whole of any other body."""

    #: The decoded JSON, or else the text.
    data: Any
    #: The offset in the body at which the data was complete.
    end_offset: int
    #: The `event` field of a server-sent event.
    name: str | None = None

    def find_error(self) -> str | None:
        """Returns the event as text if it reports an error, in any of the common conventions."""
        fields = self.data if isinstance(self.data, dict) else {}
        labels = [label for label in (self.name, fields.get("event"), fields.get("type")) if label]
        # In an event of another type, such as a tool's result, an error is a part of the conversation.
        has_error_field = fields.get("error") and labels in ([], ["message"])
        if not (has_error_field or any(label in _ERROR_LABELS for label in (*labels, fields.get("object")))):
            return None
        text = self.data if isinstance(self.data, str) else json.dumps(self.data, ensure_ascii=False)
        return truncate_body(repair_surrogates(text))


class Body(NamedTuple):
    """The events of a response."""

    events: list[Event]
    is_stream: bool
    has_done_marker: bool = False


class HttpResponse:
    """A response that has been read to its end."""

    def __init__(self, exchange: Exchange, stall_ms: int) -> None:
        self.status = exchange.status
        self.headers: Mapping[str, str] = exchange.headers
        self.latency_ms = round(1000 * (exchange.end_time - exchange.start_time))
        #: The event-loop lag that `latency_ms` may include.
        self.stall_ms = stall_ms
        self.exchange = exchange

    @property
    def status_line(self) -> str:
        """Such as "HTTP 404 Not Found"."""
        return f"HTTP {self.status} {self.exchange.reason}".strip()

    def decode_text(self) -> str:
        """Returns the body. Raises AgentError."""
        return decode_reply(self.exchange.content, self.exchange.charset)

    def quote_body(self) -> str:
        """Returns the start of the body, for a message."""
        try:
            return truncate_body(self.decode_text())
        except AgentError:
            return truncate_body(self.exchange.content.decode(errors="replace"))

    def get_arrival_ms(self, event: Event) -> int:
        """Returns the time from the request until `event` was read."""
        arrivals = self.exchange.arrivals
        if not arrivals:
            return self.latency_ms
        index = bisect_left(arrivals, event.end_offset, hi=len(arrivals) - 1, key=itemgetter(0))
        return round(1000 * (arrivals[index][1] - self.exchange.start_time))

    def parse_body(self) -> Body:
        """Splits the body into events. Raises AgentError if it is malformed, or a stream reports an error."""
        content = self.exchange.content
        if _EVENT_STREAM_START.match(content):
            events = list(iter_server_sent_events(content, self.exchange.charset))
            data_events = [event for event in events if event.data != DONE_MARKER]
            body = Body(data_events, is_stream=True, has_done_marker=len(data_events) < len(events))
        else:
            body = self._parse_document()
        if body.is_stream and (error := next(filter(None, map(Event.find_error, body.events)), None)):
            raise AgentError(
                format_message("agent.stream_error", "The stream reported an error: {error}", error=error)
            )
        return body

    def _parse_document(self) -> Body:
        content = self.exchange.content
        text = self.decode_text()
        try:
            events = [Event(_parse_data(text), len(content))] if text.strip() else []
            content_type = self.headers.get("Content-Type", "")
            return Body(events, is_stream="ndjson" in content_type or "jsonl" in content_type)
        except AgentError:
            events = []
            for line, end_offset in _iter_lines(content):
                if line.strip():
                    events.append(Event(_parse_data(_decode(line, self.exchange.charset)), end_offset))
            return Body(events, is_stream=True)


def iter_server_sent_events(content: bytes, charset: str | None = None) -> Iterator[Event]:
    """Parses a text/event-stream. Unlike a browser, it keeps a last event that no blank line follows."""
    name = None
    data_lines: list[bytes] = []
    data_end_offset = 0
    for line, end_offset in (*_iter_lines(content), (b"", 0)):
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            data_lines.append(value)
            data_end_offset = end_offset
        elif field == b"event":
            name = value.decode(errors="replace")
        elif field == b"error":  # Older versions of llama.cpp report an error in this field.
            yield Event(value.decode(errors="replace"), end_offset, "error")
        elif not line:
            if data_lines:
                yield Event(_parse_data(_decode(b"\n".join(data_lines), charset)), data_end_offset, name)
            name, data_lines = None, []


def repair_surrogates(text: str) -> str:
    """Joins the halves of each surrogate pair, which a JavaScript server may send in separate events."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _iter_lines(content: bytes) -> Iterator[tuple[bytes, int]]:
    """Yields each line without its line break, and the offset of its end."""
    offset = len(_BYTE_ORDER_MARK) if content.startswith(_BYTE_ORDER_MARK) else 0
    for line in content[offset:].splitlines(keepends=True):
        text = line.rstrip(b"\r\n")
        yield text, offset + len(text)
        offset += len(line)


def _decode(content: bytes, charset: str | None) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        return decode_reply(content, charset)


def _parse_data(text: str) -> Any:
    """Returns the JSON object, list or string in `text`, or else `text`. Raises AgentError if it is cut."""
    if text.lstrip().startswith(("{", "[", '"')):
        try:
            return from_json(text)
        except ValueError as error:
            if "surrogate" in str(error) or "hex escape" in str(error):
                with suppress(ValueError, RecursionError):
                    return json.loads(text)
    # Dropping a malformed event would hide its words from the negative assertions.
    if _JSON_START.match(text) and text.strip() != "{":
        raise AgentError(
            format_message("agent.reply_not_json", "The reply is not JSON: {body}", body=truncate_body(text))
        )
    return text
