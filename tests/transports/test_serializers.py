"""The serializers, their codecs and the resampler, on valid and corrupted messages."""

import asyncio
import json
from urllib.parse import urlsplit
from uuid import uuid4
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plivo.utils.signature_v3 import validate_v3_signature
from plivo_stream import types as plivo_types

from tests.strategies import corrupt_json
from voicetestops.core.errors import ConfigurationError
from voicetestops.transports.audiosocket import AudioSocketSerializer
from voicetestops.transports.base import AudioFrame, CallNote, ProtocolViolation
from voicetestops.transports.codecs import AudioFormat
from voicetestops.transports.exotel import ExotelProvider, ExotelSerializer
from voicetestops.transports.media_stream.carrier import CallParties
from voicetestops.transports.media_stream.provider import StreamTarget
from voicetestops.transports.pipecat.protobuf import ProtobufSerializer, _serialize_rtvi
from voicetestops.transports.plivo import PlivoProvider, PlivoSerializer
from voicetestops.transports.resampling import ChunkResampler
from voicetestops.transports.serialized_connection import SerializedConnection
from voicetestops.transports.telnyx import TelnyxProvider, TelnyxSerializer

PARTIES = CallParties("0123456789abcdef" * 2, "+12025550143", "+12025550100")
TARGET = StreamTarget("ws://127.0.0.1/", {"sessionId": "a b"})
MEDIA = {"payload": "AAAA", "contentType": "audio/x-mulaw", "sampleRate": 8000}
BOT_FIELDS = {"media": MEDIA, "mark": {"name": "a"}, "name": "a"}
RTVI_DATA = {
    "tool_call_id": "1",
    "function_name": "book",
    "arguments": {},
    "text": "a",
    "final": True,
    "error": "e",
}


def exchange(serializer, messages, *, digit=None):
    """Returns the events and the sent messages of a call that receives `messages`, and is then hung up."""

    async def run_call():
        connection = SerializedConnection(serializer)
        sent_messages = []

        def write_messages(encoded_messages):
            sent_messages.extend(data.decode() if is_text else data for is_text, data in encoded_messages)

        connection.start(write_messages)
        for message in messages:
            connection.handle_message(message)
        if digit:
            await connection.send_dtmf(digit)
        await connection.hang_up()
        return connection.poll_events(), sent_messages

    return asyncio.run(run_call())


@settings(max_examples=40)
@given(st.sampled_from([8000, 12_000, 22_050, 24_000, 44_100, 48_000]), st.randoms(use_true_random=False))
def test_chunks_are_resampled_without_delay_or_distortion(rate, random):
    def make_tone(rate):
        return 10_000 * np.sin(2 * np.pi * 440 * np.arange(rate // 2) / rate)

    samples = make_tone(rate).astype(np.int16)
    boundaries = sorted(random.sample(range(len(samples)), 20))
    resampler = ChunkResampler(rate, 16_000)
    output = np.concatenate([resampler.resample(chunk) for chunk in np.split(samples, boundaries)])

    assert len(output) == 8000
    assert np.std(output - make_tone(16_000)) < 50


def test_chunk_that_ends_within_a_sample_loses_nothing():
    content = AudioFormat("PCM_16", 8000).encode(np.arange(1, 101, dtype=np.int16))
    packets = [b"\x10" + len(part).to_bytes(2) + part for part in (content[:3], content[3:])]

    async def receive_samples():
        connection = SerializedConnection(AudioSocketSerializer(uuid4()))
        connection.start(lambda message: None)
        for packet in packets:
            connection.handle_message(packet)
        await asyncio.sleep(0.02)
        frames = [event for event in connection.poll_events() if isinstance(event, AudioFrame)]
        return [sample for frame in frames if frame.direction == "in" for sample in frame.samples]

    assert asyncio.run(receive_samples()) == list(range(1, 101))


def check_reportable(events):
    for event in events:
        if isinstance(event, ProtocolViolation | CallNote):
            assert json.dumps(vars(event), ensure_ascii=False).encode()


@pytest.mark.parametrize("serializer_class", [TelnyxSerializer, PlivoSerializer, ExotelSerializer])
@settings(max_examples=60)
@given(data=st.data())
def test_corrupted_stream_message_gives_only_reportable_events(serializer_class, data):
    event_type = data.draw(st.sampled_from(serializer_class.bot_events))
    message = data.draw(corrupt_json(BOT_FIELDS | {"event": event_type}) | st.binary())
    check_reportable(exchange(serializer_class(PARTIES, TARGET), [message])[0])


@settings(max_examples=100)
@given(st.data())
def test_corrupted_pipecat_message_gives_only_reportable_events(data):
    message_type = data.draw(
        st.sampled_from(["error", "user-transcription", "llm-function-call-in-progress"])
    )
    rtvi_messages = (
        corrupt_json({"type": message_type, "data": RTVI_DATA}).map(json.loads).map(_serialize_rtvi)
    )
    check_reportable(exchange(ProtobufSerializer(), [data.draw(rtvi_messages | st.binary() | st.text())])[0])


@pytest.mark.parametrize(("is_fatal", "expected_type"), [(True, ProtocolViolation), (False, CallNote)])
def test_only_a_fatal_rtvi_error_fails_the_call(is_fatal, expected_type):
    message = _serialize_rtvi({"type": "error", "data": {"error": "TTS is down", "fatal": is_fatal}})
    events, _ = exchange(ProtobufSerializer(), [message])
    assert [type(event) for event in events if "TTS is down" in str(event)] == [expected_type]


def test_plivos_library_accepts_every_message_and_a_cleared_checkpoint_is_not_played():
    serializer = PlivoSerializer(PARTIES, TARGET)
    stream = {"streamId": serializer._get_stream_id()}
    bot_messages = [
        {"event": "checkpoint", "name": "played", **stream},
        {"event": "playAudio", "media": MEDIA | {"payload": "AAAA" * 8000}},
        {"event": "checkpoint", "name": "cleared", **stream},
        {"event": "clearAudio", **stream},
    ]
    models = [
        plivo_types.StartEvent,
        plivo_types.MediaEvent,
        plivo_types.PlayedStreamEvent,
        plivo_types.ClearedAudioEvent,
        plivo_types.DtmfEvent,
    ]

    _, sent = exchange(serializer, map(json.dumps, bot_messages), digit="5")

    start, _, played, _, dtmf = (
        model.model_validate_json(text) for model, text in zip(models, sent, strict=True)
    )
    assert (start.extra_headers, played.name, dtmf.dtmf.digit) == ("sessionId=a%20b", "played", "5")


@pytest.mark.parametrize("url", ["http://127.0.0.1:1/a%20b", "wss://127.0.0.1/a?z=1&b=x%26y"])
@pytest.mark.parametrize("form", [{}, {"To": "1", "From": "2"}])
def test_plivos_library_accepts_the_signature(url, form):
    headers = PlivoProvider("token").build_signature_headers(url, form)
    nonce, signature = headers["X-Plivo-Signature-V3-Nonce"], headers["X-Plivo-Signature-V3"]
    assert validate_v3_signature("POST" if form else "GET", url, nonce, "token", signature, dict(form))


def test_stream_takes_its_format_from_the_markup_or_the_url():
    def parse(provider, markup):
        return provider.parse_stream_verb(ElementTree.fromstring(markup))

    plivo = parse(
        PlivoProvider(None), '<Stream bidirectional="true" extraHeaders="a=1,b=2"> ws://a </Stream>'
    )
    assert plivo == StreamTarget("ws://a", {"a": "1", "b": "2"}, AudioFormat("PCM_16", 8000))
    assert parse(PlivoProvider(None), "<Stream>ws://a</Stream>") is None

    stream = '<Stream url="ws://a?b=1" bidirectionalMode="rtp" bidirectionalCodec="PCMA"/>'
    telnyx = parse(TelnyxProvider(), f"<Connect>{stream}</Connect>")
    assert (urlsplit(telnyx.url).query, telnyx.audio_format.encoding) == ("b=1", "ALAW")
    with pytest.raises(ConfigurationError, match="bidirectionalMode"):
        parse(TelnyxProvider(), '<Connect><Stream url="ws://a"/></Connect>')

    exotel = ExotelProvider().describe_direct_stream("ws://a?sample-rate=24000&desk=front", PARTIES)
    assert (exotel.parameters, exotel.audio_format.rate) == ({"desk": "front"}, 24_000)
