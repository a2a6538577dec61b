"""Converts between samples and the bytes of a protocol's audio: linear PCM or G.711."""

from base64 import b64encode
from binascii import a2b_base64
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import Literal

import numpy as np
import soundfile

from voicetestops.audio.buffer import Samples

#: 16-bit little-endian PCM, or one of G.711's two laws. The names are libsndfile's.
type Encoding = Literal["PCM_16", "ULAW", "ALAW"]

_MIN_RATE = 8000
_MAX_RATE = 192_000


@dataclass(frozen=True)
class AudioFormat:
    """The encoding and sample rate of audio. Raises ValueError for values that no protocol has."""

    encoding: Encoding
    rate: int
    #: Received channels are interleaved, and are mixed when they are decoded.
    channel_count: int = 1

    def __post_init__(self) -> None:
        if not _MIN_RATE <= self.rate <= _MAX_RATE or self.channel_count not in (1, 2):
            raise ValueError(f"rate is {self.rate}, and channel_count is {self.channel_count}")

    @property
    def frame_size(self) -> int:
        """The bytes of one sample of every channel."""
        return self.channel_count * (2 if self.encoding == "PCM_16" else 1)

    def encode(self, samples: Samples) -> bytes:
        """Returns `samples` in this encoding."""
        if self.encoding == "PCM_16":
            return samples.astype("<i2").tobytes()
        return _get_encoding_table(self.encoding).take(samples.view(np.uint16)).tobytes()

    def decode(self, content: bytes) -> Samples:
        """Returns the samples in `content`. Raises ValueError if it ends within a sample."""
        if self.encoding == "PCM_16":
            samples = np.frombuffer(content, "<i2")
            if self.channel_count > 1:
                samples = samples.reshape(-1, self.channel_count).mean(axis=1)
            return samples.astype(np.int16)
        return _get_decoding_table(self.encoding).take(np.frombuffer(content, np.uint8))

    def encode_base64(self, samples: Samples) -> str:
        """Returns `samples` as the payload of a JSON message."""
        return b64encode(self.encode(samples)).decode()


MULAW_8K = AudioFormat("ULAW", 8000)


def decode_base64(payload: str) -> bytes:
    """Returns the bytes in `payload`, ignoring whitespace. Raises ValueError if it is not base64."""
    try:
        return a2b_base64(payload, strict_mode=True)
    except ValueError:  # Whitespace is rare, and removing it costs as much as decoding.
        return a2b_base64("".join(payload.split()), strict_mode=True)


@cache
def _get_encoding_table(encoding: Encoding) -> np.typing.NDArray[np.uint8]:
    """Returns the code of every sample value, indexed by the value's bits as an unsigned integer."""
    all_samples = np.arange(2**16, dtype=np.uint16).view(np.int16)
    codes = BytesIO()
    soundfile.write(codes, all_samples, _MIN_RATE, encoding, format="RAW")
    return np.frombuffer(codes.getvalue(), np.uint8)


@cache
def _get_decoding_table(encoding: Encoding) -> Samples:
    """Returns the sample value of every code."""
    all_codes = BytesIO(bytes(range(256)))
    samples: Samples = soundfile.read(
        all_codes, dtype="int16", channels=1, format="RAW", subtype=encoding, samplerate=_MIN_RATE
    )[0]
    return samples
