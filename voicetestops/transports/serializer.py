"""The interface of a message protocol: it converts messages to frames and back, and does no I/O."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from voicetestops.audio.buffer import Samples
from voicetestops.core.conversation import JsonObject
from voicetestops.transports.agent_log import AgentLog
from voicetestops.transports.base import ConnectionEvent
from voicetestops.transports.codecs import AudioFormat

#: An object is sent as JSON text.
type WireMessage = JsonObject | str | bytes
#: Whether a message is text, and its bytes.
type EncodedMessage = tuple[bool, bytes]


@dataclass(frozen=True)
class Answer:
    """The remote party is ready for audio."""


@dataclass(slots=True)  # A frozen one takes three times as long to construct.
class PlayAudio:
    """Audio to play after the audio that is already queued. It may end within a sample."""

    content: bytes
    audio_format: AudioFormat


@dataclass(frozen=True)
class ClearAudio:
    """The remote party stops speaking, so its queued audio is dropped."""

    #: Listed in the report, under the call's `controls`.
    control: JsonObject


@dataclass(frozen=True)
class SendMessage:
    """A message to send at once, such as a pong."""

    message: WireMessage


@dataclass(frozen=True)
class SendAfterPlayout:
    """A message to build and send once the audio before it has been played or dropped."""

    build_message: Callable[[], WireMessage]
    #: Whether nothing is sent if that audio is dropped.
    is_dropped_by_clear: bool = False


@dataclass(frozen=True)
class HangUp:
    """The remote party has ended the call."""

    #: Why the call was not answered: an AgentError or a SetupError.
    rejection: Exception | None = None


type Frame = Answer | PlayAudio | ClearAudio | SendMessage | SendAfterPlayout | HangUp | ConnectionEvent


class Serializer:
    """One call's side of a protocol. `SerializedConnection` does the pacing, resampling and playout."""

    #: Completes "The bot sent a message that ... could not parse".
    peer_name: str
    #: The rate of the samples that `serialize_audio` receives. It may change until the call is answered.
    send_rate: int
    #: False if `deserialize` gives an `Answer`. Otherwise the call is answered when its socket opens.
    is_answered_on_open = True
    #: Appended to the failure of a socket that broke before any audio came.
    startup_failure_hint = ""
    #: Set if the protocol reports tool calls or transcripts.
    agent_log: AgentLog | None = None

    def list_opening_messages(self) -> Iterable[WireMessage]:
        """Returns the messages that start the call."""
        return ()

    def serialize_audio(self, samples: Samples) -> WireMessage | None:
        """Returns the message for 20 ms of audio, or None to send nothing."""
        raise NotImplementedError

    def serialize_dtmf(self, digit: str) -> WireMessage:
        """Returns the message for one DTMF digit. Needed only if the transport declares `Capability.DTMF`."""
        raise NotImplementedError

    def list_closing_messages(self) -> Iterable[WireMessage]:
        """Returns the messages of a local hang-up, after which the socket is closed."""
        return ()

    def deserialize(self, message: str | bytes) -> Iterable[Frame]:
        """Returns the frames in one received message.

        ValueError, LookupError, TypeError and AttributeError mean that it is malformed, which fails the call.
        """
        raise NotImplementedError
