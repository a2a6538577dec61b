"""Finds the time of each audible sample in a protocol's packets, independently of the product's code."""

import json
from base64 import b64decode
from collections import defaultdict

import audioop
import av
import dpkt
import numpy as np

_AUDIBLE_AMPLITUDE = 100
_OPUS_RATE = 48_000
_WEBSOCKET_TEXT_AND_BINARY_OPCODES = (1, 2)
_AUDIOSOCKET_AUDIO_TYPE = 0x10


def _decode_json_media(message, _):
    payload = json.loads(message).get("media", {}).get("payload", "")
    return audioop.ulaw2lin(b64decode(payload), 2), 8000


def _decode_exotel(message, _):
    return b64decode(json.loads(message).get("media", {}).get("payload", "")), 8000


def _decode_vapi(message, _):
    return b"" if message.startswith(b'{"type"') else message, 24_000


def _decode_elevenlabs(message, is_from_caller):
    fields = json.loads(message)
    if is_from_caller:
        return audioop.ulaw2lin(b64decode(fields.get("user_audio_chunk", "")), 2), 8000
    return b64decode(fields.get("audio_event", {}).get("audio_base_64", "")), 22_050


def _decode_pipecat(message, _):
    audio_fields = _parse_protobuf(_parse_protobuf(message).get(2, b""))
    return audio_fields.get(3, b""), audio_fields.get(4, 1)


def _decode_audiosocket(packet, _):
    return packet[3:] if packet[0] == _AUDIOSOCKET_AUDIO_TYPE else b"", 8000


#: For each case, bytes that only its caller's stream starts with or has near its start, and a function that
#: returns a message's 16-bit PCM and its rate.
_PROTOCOLS = {
    "twilio": (b"accountSid", _decode_json_media),
    "telnyx": (b"call_control_id", _decode_json_media),
    "plivo": (b"accountId", _decode_json_media),
    "exotel": (b"account_sid", _decode_exotel),
    "pipecat-websocket": (b"GET /ws-client", _decode_pipecat),
    "vapi": (b"/transport HTTP", _decode_vapi),
    "elevenlabs": (b"GET /v1/convai/conversation?", _decode_elevenlabs),
    "audiosocket": (b"\x01\x00\x10", _decode_audiosocket),
}


def _parse_protobuf(content):
    """Returns the fields by number. They must be varints or length-delimited."""

    def read_varint():
        nonlocal offset
        value = shift = 0
        while True:
            byte = content[offset]
            value, shift, offset = value | (byte & 0x7F) << shift, shift + 7, offset + 1
            if byte < 0x80:
                return value

    fields, offset = {}, 0
    while offset < len(content):
        key, value = read_varint(), read_varint()
        if key & 7:
            value, offset = content[offset : offset + value], offset + value
        fields[key >> 3] = value
    return fields


def _split_websocket_frame(content):
    """Returns the size of the first frame or HTTP head, and its payload. Returns None if it is incomplete."""
    if content.startswith((b"GET ", b"HTTP/")):
        size = content.find(b"\r\n\r\n") + 4
        return (size, content[:size]) if size >= 4 else None
    length, offset = content[1] & 0x7F, 2
    if extension_size := {126: 2, 127: 8}.get(length):
        length, offset = int.from_bytes(content[2 : 2 + extension_size]), 2 + extension_size
    mask = b"\0"
    if content[1] & 0x80:
        mask, offset = content[offset : offset + 4], offset + 4
    if len(content) < offset + length:
        return None
    if content[0] & 0x0F not in _WEBSOCKET_TEXT_AND_BINARY_OPCODES:
        return offset + length, b""
    payload = np.frombuffer(content, np.uint8, length, offset)
    return offset + length, (payload ^ np.resize(np.frombuffer(mask, np.uint8), length)).tobytes()


def _split_audiosocket_packet(content):
    size = 3 + int.from_bytes(content[1:3])
    return (size, content[:size]) if len(content) >= size else None


def _list_messages(segments, split_message):
    """Returns each message of one direction, with the time of the TCP segment that completed it."""
    messages, content = [], b""
    for capture_time, segment in segments:
        content += segment
        while len(content) >= 2 and (result := split_message(content)):
            size, message = result
            content = content[size:]
            if message:
                messages.append((capture_time, message))
    return messages


def _find_audible_times(packet_time, samples, rate):
    return packet_time + np.flatnonzero(np.abs(samples.astype(int)) > _AUDIBLE_AMPLITUDE) / rate


def read_socket_sample_times(capture_path, server_port, case):
    """Returns the times of the caller's audible samples and of the agent's, in the one call of `case`."""
    segments_by_client_port = defaultdict(lambda: ({}, {}))
    with capture_path.open("rb") as file:
        for capture_time, ethernet_frame in dpkt.pcap.Reader(file):
            tcp = dpkt.ethernet.Ethernet(ethernet_frame).data.data
            if isinstance(tcp, dpkt.tcp.TCP) and tcp.data and server_port in (tcp.sport, tcp.dport):
                is_from_server = tcp.sport == server_port
                segments = segments_by_client_port[tcp.dport if is_from_server else tcp.sport][is_from_server]
                segments.setdefault(tcp.seq, (capture_time, tcp.data))  # Ignores a retransmission.

    marker, decode = _PROTOCOLS[case]
    is_websocket = case != "audiosocket"
    split_message = _split_websocket_frame if is_websocket else _split_audiosocket_packet
    for directions in segments_by_client_port.values():
        first_responses = [segment for _, segment in directions[1].values()][:1]
        if is_websocket and not b"".join(first_responses).startswith(b"HTTP/1.1 101"):
            continue
        sent, received = (_list_messages(segments.values(), split_message) for segments in directions)
        if any(marker in message for _, message in sent[:3]):
            header_count = int(is_websocket)
            return (
                _decode_messages(sent[header_count:], decode, is_from_caller=True),
                _decode_messages(received[header_count:], decode, is_from_caller=False),
            )
    raise LookupError(f"{capture_path} has no call of the case {case}")


def _decode_messages(messages, decode, *, is_from_caller):
    """A carrier plays the agent's messages one after another, so a late one delays those that follow it."""
    sample_times, playout_end_time = [], 0
    for capture_time, message in messages:
        pcm, rate = decode(message, is_from_caller)
        samples = np.frombuffer(pcm, "<i2")
        start_time = capture_time if is_from_caller else max(capture_time, playout_end_time)
        playout_end_time = start_time + len(samples) / rate
        sample_times.append(_find_audible_times(start_time, samples, rate))
    return np.concatenate(sample_times)


def read_opus_sample_times(log_path):
    """Returns the same for the one call in a log of `backend_link.log_rtp_packets`."""
    entries = [line.split() for line in log_path.read_text().splitlines()]
    times_by_direction = []
    for expected_direction in ("received", "sent"):
        codec = av.AudioCodecContext.create("libopus", "r")
        codec.format, codec.layout, codec.sample_rate = "s16", "mono", _OPUS_RATE
        sample_times = [
            _find_audible_times(float(packet_time), frame.to_ndarray()[0], _OPUS_RATE)
            for direction, packet_time, payload in entries
            if direction == expected_direction
            for frame in codec.decode(av.Packet(bytes.fromhex(payload)))
        ]
        times_by_direction.append(np.concatenate(sample_times))
    return tuple(times_by_direction)
