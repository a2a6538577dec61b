"""Twilio's Media Streams."""

from collections.abc import Iterable
from functools import cached_property
from uuid import uuid4
from xml.etree.ElementTree import Element

from voicetestops.core.conversation import JsonObject
from voicetestops.core.messages import format_message
from voicetestops.transports.base import ProtocolViolation
from voicetestops.transports.codecs import MULAW_8K, decode_base64
from voicetestops.transports.media_stream.carrier import CallParties, read_parameter_elements
from voicetestops.transports.media_stream.provider import MediaStreamSerializer, Provider, StreamTarget
from voicetestops.transports.paced_connection import FRAME_MS
from voicetestops.transports.serializer import ClearAudio, Frame, PlayAudio, SendAfterPlayout, WireMessage
from voicetestops.transports.twilio.carrier import ACCOUNT_SID, TwilioCarrier, format_call_sid


class TwilioSerializer(MediaStreamSerializer):
    """Twilio's end of one media stream."""

    peer_name = "Twilio"
    bot_events = ("media", "mark", "clear")
    startup_failure_hint = format_message(
        "twilio.startup_failure_hint",
        "It had sent no audio. A Pipecat bot without Twilio credentials needs auto_hang_up=False.",
    )

    @cached_property
    def stream_sid(self) -> str:
        """The id that each of the bot's messages must carry."""
        return f"MZ{uuid4().hex}"

    def list_opening_messages(self) -> Iterable[WireMessage]:
        start_fields = {
            "streamSid": self.stream_sid,
            **self._get_call_fields(),
            "tracks": ["inbound"],
            "customParameters": self.target.parameters,
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": MULAW_8K.rate, "channels": 1},
        }
        connected = {"event": "connected", "protocol": "Call", "version": "1.0.0"}
        return [connected, self._build_event("start", start_fields)]

    def serialize_media(self, chunk_number: int, payload: str) -> WireMessage:
        # No field needs escaping, and a template takes a third of the time of an encoder.
        return (
            f'{{"event":"media","sequenceNumber":"{next(self.sequence_numbers)}",'
            f'"streamSid":"{self.stream_sid}","media":{{"track":"inbound","chunk":"{chunk_number}",'
            f'"timestamp":"{FRAME_MS * (chunk_number - 1)}","payload":"{payload}"}}}}'
        )

    def serialize_dtmf(self, digit: str) -> WireMessage:
        return self._build_event("dtmf", {"track": "inbound_track", "digit": digit})

    def list_closing_messages(self) -> Iterable[WireMessage]:
        return [self._build_event("stop", self._get_call_fields())]

    def deserialize_event(self, event_type: str, message: JsonObject) -> Iterable[Frame]:
        if message.get("streamSid") != self.stream_sid:
            cause = (
                f'The bot sent "{event_type}" without this stream\'s streamSid, which Twilio would ignore.'
            )
            return [ProtocolViolation(cause)]
        if event_type == "media":
            return [PlayAudio(decode_base64(message["media"]["payload"]), MULAW_8K)]
        if event_type == "mark":
            mark = {"name": message["mark"]["name"]}
            return [SendAfterPlayout(lambda: self._build_event("mark", mark))]
        return [ClearAudio({"event": "clear"})]

    def _get_call_fields(self) -> JsonObject:
        return {"accountSid": ACCOUNT_SID, "callSid": format_call_sid(self.parties)}

    def _build_event(self, event_type: str, fields: JsonObject) -> JsonObject:
        return {
            "event": event_type,
            "sequenceNumber": str(next(self.sequence_numbers)),
            "streamSid": self.stream_sid,
            event_type: fields,
        }


class TwilioProvider(TwilioCarrier[StreamTarget], Provider):
    """Twilio's formats."""

    kind = "twilio"
    serializer_class = TwilioSerializer

    def parse_stream_verb(self, verb: Element) -> StreamTarget | None:
        stream = verb.find("Stream") if verb.tag == "Connect" else None
        if stream is None:
            return None
        # Twilio drops the query string, so a bot that depends on one must fail here too.
        return StreamTarget(stream.get("url", "").strip().partition("?")[0], read_parameter_elements(stream))

    def describe_direct_stream(self, url: str, parties: CallParties) -> StreamTarget:
        # Twilio gives the numbers only to the webhook. These are Pipecat's names for them.
        return StreamTarget(url, {"from_number": parties.caller_number, "to_number": parties.called_number})
