"""The paced connection of every protocol that has a `Serializer`."""

import asyncio
import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from pydantic_core import to_json

from voicetestops.audio.buffer import SPEECH_SAMPLE_RATE, Samples
from voicetestops.core.conversation import JsonObject
from voicetestops.core.errors import ConfigurationError, SetupError
from voicetestops.core.messages import join_messages
from voicetestops.transports.base import CallNote, ConnectionEvent, ProtocolViolation
from voicetestops.transports.codecs import AudioFormat
from voicetestops.transports.paced_connection import PacedConnection
from voicetestops.transports.resampling import ChunkResampler
from voicetestops.transports.serializer import (
    Answer,
    ClearAudio,
    EncodedMessage,
    Frame,
    HangUp,
    PlayAudio,
    SendAfterPlayout,
    SendMessage,
    Serializer,
    WireMessage,
)

MAX_EXCERPT_LENGTH = 200
_MAX_QUEUED_S = 600


class SerializedConnection(PacedConnection):
    """A call over a message socket. Its owner passes messages in and out, and reports the socket's end."""

    queues_early_audio = True

    def __init__(self, serializer: Serializer) -> None:
        super().__init__(min(serializer.send_rate, SPEECH_SAMPLE_RATE))
        self.serializer = serializer
        self.agent_log = serializer.agent_log
        #: Set after the last message, when the owner is to close the socket.
        self.closing = asyncio.Event()
        self._write_messages: Callable[[Sequence[EncodedMessage]], None] = lambda messages: None
        self._error: SetupError | None = None
        self._decoder: _StreamDecoder | None = None

    def start(self, write_messages: Callable[[Sequence[EncodedMessage]], None]) -> None:
        """Sends the opening messages. `write_messages` must neither block nor raise."""
        self._write_messages = write_messages
        self._send_messages(self.serializer.list_opening_messages())
        if self.serializer.is_answered_on_open:
            self._answer()

    def handle_message(self, message: str | bytes) -> None:
        """Applies one message from the remote party."""
        try:
            for frame in self.serializer.deserialize(message):
                self._apply_frame(frame)
        except ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError:
            excerpt = message[:MAX_EXCERPT_LENGTH]
            cause = f"The bot sent a message that {self.serializer.peer_name} could not parse: {excerpt!r}"
            self.report_event(ProtocolViolation(cause))

    def handle_closure(self, failure: str | None) -> None:
        """Ends the call because its socket closed. `failure` is None if that was a hang-up."""
        if not self.is_active:
            cause = failure or "The socket was closed."
            self.mark_ended(
                ConfigurationError(f"The call was refused. {cause} Check --agent-id and --api-key.")
            )
        elif failure:
            hint = "" if self._decoder else self.serializer.startup_failure_hint
            self.report_event(ProtocolViolation(join_messages([failure, hint]) if hint else failure))
        self.mark_ended()

    def end_remotely(self, event: ConnectionEvent | None = None) -> None:
        """Ends the call at the remote party's request, which did not come over the socket."""
        if not self.has_ended:
            if event:
                self.report_event(event)
            self.mark_ended()
            self._send_messages(self.serializer.list_closing_messages())

    def fail(self, error: SetupError) -> None:
        """Makes the next poll raise `error`."""
        self._error = error

    def poll_events(self) -> list[ConnectionEvent]:
        if error := self._error:
            self._error = None
            raise error
        return super().poll_events()

    def send_frames(self, frames: Sequence[Samples]) -> None:
        messages: list[EncodedMessage] = []
        for frame in frames:
            message = self.serializer.serialize_audio(self._send_resampler.resample(frame))
            if message is not None:
                # Several times as fast as json.dumps, but unable to encode all text from a remote party.
                messages.append(_encode_message(message, to_json))
        if messages:
            self._write_messages(messages)

    async def send_dtmf(self, digit: str) -> None:
        self._send_message(self.serializer.serialize_dtmf(digit))

    async def hang_up(self) -> None:
        if not self.has_ended:
            self.mark_ended(is_local=True)  # First, so that pending marks precede the closing messages.
            self._send_messages(self.serializer.list_closing_messages())
        self.closing.set()

    def _send_messages(self, messages: Iterable[WireMessage]) -> None:
        for message in messages:
            self._send_message(message)

    def _send_message(self, message: WireMessage) -> None:
        if not self.closing.is_set():
            self._write_messages([_encode_message(message, lambda fields: json.dumps(fields).encode())])

    def _answer(self) -> None:
        if not (self.is_active or self.has_ended):
            self._send_resampler = ChunkResampler(self.rate, self.serializer.send_rate)
            self.mark_answered()

    def _apply_frame(self, frame: Frame) -> None:
        match frame:
            case PlayAudio():
                self._play_audio(frame)
            case Answer():
                self._answer()
            case ClearAudio(control):
                self.report_event(CallNote(control))
                self.discard_queued_audio()
            case SendMessage(message):
                self._send_message(message)
            case SendAfterPlayout():
                self.call_after_playout(partial(self._send_after_playout, frame))
            case HangUp(rejection):
                self.mark_ended(rejection)
            case _:
                self.report_event(frame)

    def _send_after_playout(self, frame: SendAfterPlayout, was_discarded: bool) -> None:
        if not (was_discarded and frame.is_dropped_by_clear):
            self._send_message(frame.build_message())

    def _play_audio(self, frame: PlayAudio) -> None:
        if self.queued_s > _MAX_QUEUED_S:
            cause = f"The bot has sent over {_MAX_QUEUED_S} s of audio ahead of its playback."
            self.report_event(ProtocolViolation(cause))
            return
        if self._decoder is None or self._decoder.audio_format != frame.audio_format:
            self._decoder = _StreamDecoder(frame.audio_format, self.rate)
        self.receive_audio(self._decoder.decode(frame.content))


def _encode_message(message: WireMessage, encode_json: Callable[[JsonObject], bytes]) -> EncodedMessage:
    if isinstance(message, str):
        return True, message.encode()
    return (False, message) if isinstance(message, bytes) else (True, encode_json(message))


class _StreamDecoder:
    """Decodes and resamples consecutive chunks, which may split a sample."""

    def __init__(self, audio_format: AudioFormat, output_rate: int) -> None:
        self.audio_format = audio_format
        self._resampler = ChunkResampler(audio_format.rate, output_rate)
        self._frame_size = audio_format.frame_size
        self._remainder = b""

    def decode(self, chunk: bytes) -> Samples:
        content = self._remainder + chunk
        end = len(content) - len(content) % self._frame_size
        self._remainder = content[end:]
        return self._resampler.resample(self.audio_format.decode(content[:end]))
