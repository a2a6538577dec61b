"""Telnyx's TeXML webhook and media streaming."""

from collections.abc import Iterable
from datetime import UTC, datetime
from uuid import UUID
from xml.etree.ElementTree import Element

from voicetestops.core.conversation import JsonObject
from voicetestops.core.errors import ConfigurationError
from voicetestops.core.timestamps import format_timestamp
from voicetestops.settings.transports import MediaStreamOptions
from voicetestops.transports.codecs import MULAW_8K, AudioFormat, decode_base64
from voicetestops.transports.media_stream.carrier import CallParties, read_parameter_elements
from voicetestops.transports.media_stream.provider import MediaStreamSerializer, Provider, StreamTarget
from voicetestops.transports.media_stream.transport import MediaStreamTransport
from voicetestops.transports.paced_connection import FRAME_MS
from voicetestops.transports.serializer import ClearAudio, Frame, PlayAudio, SendAfterPlayout, WireMessage

_USER_ID = str(UUID(int=0))
_FORMATS_BY_CODEC = {"PCMU": MULAW_8K, "PCMA": AudioFormat("ALAW", 8000)}


class TelnyxSerializer(MediaStreamSerializer):
    """Telnyx's end of one bidirectional stream in RTP mode. The bot's messages carry no stream id."""

    peer_name = "Telnyx"
    bot_events = ("media", "mark", "clear")

    def list_opening_messages(self) -> Iterable[WireMessage]:
        codec = "PCMU" if self.target.audio_format == MULAW_8K else "PCMA"
        start_fields = {
            **self._get_call_fields(),
            "call_session_id": str(UUID(self.parties.call_id)),
            "from": self.parties.caller_number,
            "to": self.parties.called_number,
            "custom_parameters": self.target.parameters,
            "media_format": {"encoding": codec, "sample_rate": self.send_rate, "channels": 1},
        }
        return [{"event": "connected", "version": "1.0.0"}, self._build_event("start", start_fields)]

    def serialize_media(self, chunk_number: int, payload: str) -> WireMessage:
        timestamp = str(FRAME_MS * (chunk_number - 1))
        fields = {"track": "inbound", "chunk": str(chunk_number), "timestamp": timestamp, "payload": payload}
        return self._build_event("media", fields)

    def serialize_dtmf(self, digit: str) -> WireMessage:
        return self._build_event("dtmf", {"digit": digit}) | {
            "occurred_at": format_timestamp(datetime.now(UTC))
        }

    def list_closing_messages(self) -> Iterable[WireMessage]:
        return [self._build_event("stop", self._get_call_fields())]

    def deserialize_event(self, event_type: str, message: JsonObject) -> Iterable[Frame]:
        if event_type == "media":
            return [PlayAudio(decode_base64(message["media"]["payload"]), self.target.audio_format)]
        if event_type == "mark":
            mark = {"name": message["mark"]["name"]}
            return [SendAfterPlayout(lambda: self._build_event("mark", mark))]
        return [ClearAudio({"event": "clear"})]

    def _get_call_fields(self) -> JsonObject:
        return {"user_id": _USER_ID, "call_control_id": _format_call_control_id(self.parties)}

    def _build_event(self, event_type: str, fields: JsonObject) -> JsonObject:
        return {
            "event": event_type,
            "sequence_number": str(next(self.sequence_numbers)),
            "stream_id": str(UUID(self.parties.call_id)).upper(),
            event_type: fields,
        }


class TelnyxProvider(Provider):
    """Telnyx's formats. Its signatures need its private key, so no request is signed."""

    kind = "telnyx"
    name = "Telnyx"
    markup_name = "TeXML"
    credential_hint = "Only Telnyx can sign its requests, so disable that validation, or send a --header."
    serializer_class = TelnyxSerializer

    def build_webhook_form(self, parties: CallParties) -> dict[str, str]:
        return {
            "CallSid": _format_call_control_id(parties),
            "AccountSid": _USER_ID,
            "From": parties.caller_number,
            "CallerId": parties.caller_number,
            "To": parties.called_number,
            "CallStatus": "ringing",
            "Direction": "inbound",
        }

    def parse_stream_verb(self, verb: Element) -> StreamTarget | None:
        stream = verb.find("Stream") if verb.tag in ("Connect", "Start") else None
        if stream is None or (verb.tag == "Start" and "bidirectionalMode" not in stream.attrib):
            return None
        codec = stream.get("bidirectionalCodec", "PCMU")
        if stream.get("bidirectionalMode") != "rtp" or codec not in _FORMATS_BY_CODEC:
            raise ConfigurationError(
                'The TeXML\'s <Stream> needs bidirectionalMode="rtp", with the codec PCMU or PCMA. '
                "Without it Telnyx expects MP3 files, which are not supported here."
            )
        return StreamTarget(
            stream.get("url", "").strip(), read_parameter_elements(stream), _FORMATS_BY_CODEC[codec]
        )


def _format_call_control_id(parties: CallParties) -> str:
    return f"v3:{parties.call_id}"


def create_telnyx_transport(options: MediaStreamOptions) -> MediaStreamTransport:
    """Returns the transport of --agent telnyx."""
    return MediaStreamTransport(TelnyxProvider(), options)
