"""Draws and compresses a call's recording. It is imported lazily, so that a text run does not load numpy.

Both read a block at a time, so an hour of audio needs no more memory than its compressed copy.
"""

import struct
from base64 import b64encode

import lameenc
import numpy as np
import soundfile
from numpy.typing import NDArray

from voicetestops.recordings.decoding import iter_blocks

#: A waveform has one bar per SVG user unit, and a bar extends up and down from the zero line.
BAR_COUNT = 400
_MAX_BAR_HEIGHT = 20
#: Below 1, so that low-level speech stays visible.
_AMPLITUDE_EXPONENT = 0.7
#: A channel is scaled to its peak, but at least to this amplitude, so that noise is not drawn as speech.
_MIN_FULL_SCALE_AMPLITUDE = 3000
_BIT_RATE_KBPS = 32
#: LAME's fastest psychoacoustic model. libsndfile has no such setting, and takes five times as long.
_ENCODER_QUALITY = 7
#: Of MPEG-2 Layer III, in samples.
_MP3_FRAME_SIZE = 576
_ENCODER_DELAY = 576
#: A frame's header and stereo side information, the tag, the fields present, the frame and byte counts, the
#: encoder, and 12 bits each for its delay and its padding.
_INFO_FRAME = struct.Struct(">4s17x4sIII9s12x3s")
_INFO_COUNT_FLAGS = 0b11


def draw_waveforms(file: soundfile.SoundFile) -> list[str]:
    """Returns an SVG path for the left channel, and one for the right."""
    file.seek(0)
    bar_sizes = np.diff(np.arange(BAR_COUNT + 1) * file.frames // BAR_COUNT)
    peaks = [
        # A reduction along contiguous rows is many times as fast.
        np.abs(file.read(size, dtype="int16").T, dtype=np.int32, order="C").max(axis=1, initial=0)
        for size in bar_sizes
    ]
    return [_draw_waveform(channel_peaks) for channel_peaks in np.array(peaks).T]


def estimate_data_url_length(duration_ms: int) -> int:
    """Returns about how many characters `encode_data_url` returns for that duration."""
    return duration_ms * _BIT_RATE_KBPS // 6  # A character of Base64 holds 6 bits.


def encode_data_url(file: soundfile.SoundFile) -> str:
    """Returns MP3, which every browser plays, at a constant bit rate, which exact seeking requires."""
    encoder = lameenc.Encoder()
    encoder.set_channels(file.channels)
    encoder.set_in_sample_rate(file.samplerate)
    encoder.set_out_sample_rate(file.samplerate)
    encoder.set_bit_rate(_BIT_RATE_KBPS)
    encoder.set_quality(_ENCODER_QUALITY)
    frames = b"".join(encoder.encode(block.tobytes()) for block in iter_blocks(file)) + encoder.flush()
    content = _build_info_frame(frames, file) + frames
    return f"data:audio/mpeg;base64,{b64encode(content).decode()}"


def _build_info_frame(frames: bytes, file: soundfile.SoundFile) -> bytes:
    """Returns LAME's first frame, which lameenc omits. Without it, playback would lag by up to 0.14 s."""
    frame_bytes = _MP3_FRAME_SIZE * _BIT_RATE_KBPS * 1000 // 8 // file.samplerate
    frame_count = len(frames) // frame_bytes
    padding = frame_count * _MP3_FRAME_SIZE - _ENCODER_DELAY - file.frames
    counts = (_INFO_COUNT_FLAGS, frame_count, frame_bytes + len(frames))
    trimming = (_ENCODER_DELAY << 12 | max(0, padding)).to_bytes(3)
    return _INFO_FRAME.pack(frames[:4], b"Info", *counts, b"LAME3.100", trimming).ljust(frame_bytes, b"\0")


def _draw_waveform(peaks: NDArray[np.int32]) -> str:
    full_scale = max(int(peaks.max()), _MIN_FULL_SCALE_AMPLITUDE)
    heights = np.rint(_MAX_BAR_HEIGHT * (peaks / full_scale) ** _AMPLITUDE_EXPONENT).astype(int)
    return "".join(f"M{index}.5 {-height}V{height}" for index, height in enumerate(heights) if height)
