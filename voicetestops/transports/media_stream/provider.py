"""The interface through which a carrier describes its media stream."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

from pydantic_core import from_json

from voicetestops.audio.buffer import Samples
from voicetestops.core.conversation import JsonObject
from voicetestops.transports.base import CallNote
from voicetestops.transports.codecs import MULAW_8K, AudioFormat
from voicetestops.transports.media_stream.carrier import CallParties, Carrier, SocketTarget
from voicetestops.transports.serialized_connection import MAX_EXCERPT_LENGTH
from voicetestops.transports.serializer import Frame, Serializer, WireMessage


@dataclass(frozen=True)
class StreamTarget(SocketTarget):
    """The media stream that a call is connected to."""

    audio_format: AudioFormat = MULAW_8K


class MediaStreamSerializer(Serializer):
    """A carrier's end of a stream, on which every message is a JSON object with an `event`."""

    #: The events that the bot may send.
    bot_events: tuple[str, ...]

    def __init__(self, parties: CallParties, target: StreamTarget) -> None:
        self.parties = parties
        self.target = target
        self.send_rate = target.audio_format.rate
        self.sequence_numbers = count(1)
        self._chunk_numbers = count(1)
        self._encoded_samples: Samples | None = None
        self._payload = ""

    def serialize_media(self, chunk_number: int, payload: str) -> WireMessage:
        """Returns the message for one chunk of audio. The first has the number 1."""
        raise NotImplementedError

    def deserialize_event(self, event_type: str, message: JsonObject) -> Iterable[Frame]:
        """Returns the frames in a message whose `event_type` is one of `bot_events`."""
        raise NotImplementedError

    def serialize_audio(self, samples: Samples) -> WireMessage:
        if samples is not self._encoded_samples:  # Every silent frame is the same array.
            self._encoded_samples, self._payload = samples, self.target.audio_format.encode_base64(samples)
        return self.serialize_media(next(self._chunk_numbers), self._payload)

    def deserialize(self, message: str | bytes) -> Iterable[Frame]:
        if not isinstance(message, str):
            raise TypeError("a media stream has no binary frames")
        try:
            fields = from_json(message)
        except ValueError:  # The slower parser also accepts a lone surrogate.
            fields = json.loads(message)
        if fields.get("event") not in self.bot_events:
            excerpt = message[:MAX_EXCERPT_LENGTH]
            return [CallNote(f"The bot sent a message that {self.peer_name} would ignore: {excerpt!r}")]
        return self.deserialize_event(fields["event"], fields)


class Provider(Carrier[StreamTarget]):
    """One carrier's media stream."""

    serializer_class: type[MediaStreamSerializer]

    def describe_direct_stream(self, url: str, parties: CallParties) -> StreamTarget:
        return StreamTarget(url)
