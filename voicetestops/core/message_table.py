"""The `messages` of a JSON report, by which its texts can be translated after it is read again."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from voicetestops.core.messages import Message, deserialize_message, serialize_message

_MAX_MESSAGE_DEPTH = 10


def build_message_table(texts: Iterable[str]) -> list[Any]:
    """Returns the id and parameters of each distinct one of `texts` that can be translated."""
    messages = dict.fromkeys(text for text in texts if isinstance(text, Message) and not _is_verbatim(text))
    return [serialize_message(message) for message in messages]


def _is_verbatim(message: Message) -> bool:
    """Returns whether `message` is only a plain string parameter, and so has nothing to translate."""
    values = list(message.parameters.values())
    return values == [message] and not isinstance(values[0], Message)


def parse_message_table(entries: object) -> dict[str, Message]:
    """Maps each text to its message. A malformed entry is ignored, which leaves its text in English."""
    messages: dict[str, Message] = {}
    for entry in entries if isinstance(entries, list) else ():
        with suppress(ValueError, RecursionError):
            message = deserialize_message(entry)
            if isinstance(message, Message) and _get_nesting_depth(message) <= _MAX_MESSAGE_DEPTH:
                messages[message] = message
    return messages


def _get_nesting_depth(message: Message) -> int:
    nested = (value for value in message.parameters.values() if isinstance(value, Message))
    return 1 + max(map(_get_nesting_depth, nested), default=0)
