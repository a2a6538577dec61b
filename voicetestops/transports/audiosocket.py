"""Asterisk's side of AudioSocket: packets of a type, a length and a payload, over TCP."""

import asyncio
import struct
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from urllib.parse import urlsplit
from uuid import UUID, uuid4

from voicetestops.audio.buffer import Samples
from voicetestops.core.errors import AgentError, ConfigurationError
from voicetestops.core.messages import format_message
from voicetestops.core.results import AgentIdentity
from voicetestops.settings.text_agents import EndpointOptions
from voicetestops.transports.base import Connection, DialRequest, ProtocolViolation, Transport, get_loop_time
from voicetestops.transports.codecs import AudioFormat
from voicetestops.transports.serialized_connection import SerializedConnection
from voicetestops.transports.serializer import (
    EncodedMessage,
    Frame,
    HangUp,
    PlayAudio,
    Serializer,
    WireMessage,
)
from voicetestops.utils.connection_errors import find_network_setup_error
from voicetestops.utils.urls import get_container_hint, strip_credentials

_HEADER = struct.Struct(">BH")
_HANG_UP, _UUID, _DTMF, _AUDIO_8K, _ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF
_RATES_BY_TYPE = dict(
    enumerate((8000, 12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000), _AUDIO_8K)
)
_SENT_FORMAT = AudioFormat("PCM_16", 8000)
_CONNECT_TIMEOUT_S = 10
_CLOSE_TIMEOUT_S = 2


class AudioSocketSerializer(Serializer):
    """Asterisk's end of one call. Each message is a whole packet. It hangs up only by closing the socket."""

    peer_name = "Asterisk"
    send_rate = _SENT_FORMAT.rate

    def __init__(self, call_id: UUID) -> None:
        self._call_id = call_id

    def list_opening_messages(self) -> Iterable[WireMessage]:
        return [_build_packet(_UUID, self._call_id.bytes)]

    def serialize_audio(self, samples: Samples) -> WireMessage:
        return _build_packet(_AUDIO_8K, _SENT_FORMAT.encode(samples))

    def serialize_dtmf(self, digit: str) -> WireMessage:
        return _build_packet(_DTMF, digit.encode())

    def deserialize(self, message: str | bytes) -> Iterable[Frame]:
        assert isinstance(message, bytes)
        packet_type, payload = message[0], message[_HEADER.size :]
        if packet_type == _HANG_UP:
            return [HangUp()]
        if packet_type == _ERROR:
            return [ProtocolViolation(f"The bot sent an error packet: 0x{payload[:8].hex()}.")]
        return [PlayAudio(payload, AudioFormat("PCM_16", _RATES_BY_TYPE[packet_type]))]


class AudioSocketTransport(Transport):
    """Connects to the bot at --endpoint, as Asterisk's AudioSocket application does."""

    def __init__(self, options: EndpointOptions) -> None:
        self._url = options.endpoint or ""
        address = urlsplit(self._url)
        if address.scheme != "tcp" or not address.port:
            raise ConfigurationError("--agent audiosocket needs an --endpoint such as tcp://127.0.0.1:9092.")
        self._address = address.hostname, address.port
        self.identity = AgentIdentity(kind="audiosocket", target=strip_credentials(self._url))

    @asynccontextmanager
    async def dial(self, request: DialRequest) -> AsyncIterator[Connection]:
        """Opens the socket, which answers the call. The call's UUID is the `sessionId`."""
        dial_time = get_loop_time()
        reader, writer = await self._open_socket()
        connection = SerializedConnection(AudioSocketSerializer(_parse_call_id(request.session_id)))
        connection.opened_at = dial_time
        read_task = asyncio.create_task(_read_packets(connection, reader))
        close_task = asyncio.create_task(_close_after_hang_up(connection, writer))
        try:
            connection.start(partial(_write_packets, writer))
            yield connection
        finally:
            await connection.hang_up()
            try:
                await asyncio.wait([close_task], timeout=_CLOSE_TIMEOUT_S)
            finally:
                read_task.cancel()
                close_task.cancel()
                writer.transport.abort()

    async def _open_socket(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                return await asyncio.open_connection(*self._address)
        except OSError as error:
            if setup_error := find_network_setup_error(error, self._url):
                raise setup_error from None
            raise AgentError(
                f"Cannot connect to {self.identity.target}: {type(error).__name__}."
                + get_container_hint(self._url)
            ) from None


def _build_packet(packet_type: int, payload: bytes) -> bytes:
    return _HEADER.pack(packet_type, len(payload)) + payload


def _parse_call_id(session_id: str) -> UUID:
    try:
        return UUID(session_id)
    except ValueError:  # A scenario's second call has a derived id.
        return uuid4()


async def _read_packets(connection: SerializedConnection, reader: asyncio.StreamReader) -> None:
    # The protocol allows a hang-up by closing the socket, so only a packet that is cut short is a failure.
    failure = None
    with suppress(OSError, asyncio.IncompleteReadError):
        while header := await reader.readexactly(_HEADER.size):
            failure = format_message("audiosocket.cut_packet", "The bot's socket closed within a packet.")
            connection.handle_message(header + await reader.readexactly(_HEADER.unpack(header)[1]))
            failure = None
    connection.handle_closure(failure)


def _write_packets(writer: asyncio.StreamWriter, packets: Sequence[EncodedMessage]) -> None:
    if not writer.is_closing():
        writer.write(b"".join(content for _, content in packets))


async def _close_after_hang_up(connection: SerializedConnection, writer: asyncio.StreamWriter) -> None:
    await connection.closing.wait()
    with suppress(OSError):
        writer.close()
        await writer.wait_closed()
