"""Reads and writes the messages of a WebSocket without a task switch, which would cost as much as each."""

import os
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from websockets.asyncio.client import ClientConnection
from websockets.asyncio.connection import Connection as WebSocket
from websockets.frames import BINARY, CONT, TEXT, Frame, apply_mask  # type: ignore[attr-defined]
from websockets.protocol import CLIENT, OPEN, Event

if TYPE_CHECKING:  # Text sockets use this module without numpy.
    from voicetestops.transports.serializer import EncodedMessage

type MessageHandler = Callable[[str | bytes], None]

#: The first byte of an unfragmented message.
_TEXT_START, _BINARY_START = 0x80 | TEXT, 0x80 | BINARY
_MASK_BIT = 0x80
_MASK_BYTES = 4
#: A length from 126 on takes 16 more bits, after the code 126.
_EXTENDED_LENGTHS = range(126, 2**16)
_EXTENDED_HEADER = struct.Struct("!BBH")
_MASKS_PER_READ = 1024

_unused_masks: list[bytes] = []


class DirectClientConnection(ClientConnection):
    """Passes each whole message to `on_message` as it is read, unless an earlier one is queued for `recv`."""

    on_message: MessageHandler | None = None
    #: The messages that `recv` has to return before the next can bypass it.
    queued_count = 0

    def process_event(self, event: Event) -> None:
        if isinstance(event, Frame) and event.fin and event.opcode in (TEXT, BINARY, CONT):
            if self.on_message and not self.queued_count and (message := _decode_message(event)) is not None:
                self.on_message(message)
                return
            self.queued_count += 1
        super().process_event(event)


def _decode_message(frame: Frame) -> str | bytes | None:
    """Returns None for a fragment or invalid text, which are left to the library."""
    try:
        if frame.opcode is TEXT:
            return str(frame.data, "utf-8")
    except UnicodeDecodeError:
        return None
    return bytes(frame.data) if frame.opcode is BINARY else None


async def dispatch_messages(socket: WebSocket, on_message: MessageHandler) -> None:
    """Passes every message to `on_message` in order, and then raises ConnectionClosed."""
    if isinstance(socket, DirectClientConnection):
        socket.on_message = on_message
    while True:
        on_message(await socket.recv())
        if isinstance(socket, DirectClientConnection):
            socket.queued_count -= 1


def _take_mask() -> bytes:
    """Returns an unpredictable mask, without a system call for each."""
    while True:
        try:
            return _unused_masks.pop()
        except IndexError:
            entropy = os.urandom(_MASKS_PER_READ * _MASK_BYTES)
            offsets = range(0, len(entropy), _MASK_BYTES)
            _unused_masks.extend([entropy[offset : offset + _MASK_BYTES] for offset in offsets])


def write_messages(socket: WebSocket, messages: Sequence[EncodedMessage]) -> None:
    """Writes at once. With `send`, a frame would leave a loop iteration after its timestamp.

    `socket` must have no extension, such as compression.
    """
    protocol = socket.protocol
    if protocol.state is not OPEN or socket.transport.is_closing():
        return
    is_masked = protocol.side is CLIENT
    parts: list[bytes] = []
    for is_text, content in messages:
        if is_masked and len(content) in _EXTENDED_LENGTHS:  # Audio, for which `Frame` takes thrice the time.
            mask = _take_mask()
            start = _TEXT_START if is_text else _BINARY_START
            header = _EXTENDED_HEADER.pack(start, _MASK_BIT | _EXTENDED_LENGTHS.start, len(content))
            parts += (header, mask, apply_mask(content, mask))
        else:
            parts.append(Frame(TEXT if is_text else BINARY, content).serialize(mask=is_masked))
    socket.transport.write(b"".join(parts))
