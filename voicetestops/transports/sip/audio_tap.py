"""Reads a call's audio, with timestamps, from the WAV files to which baresip appends each packet."""

import asyncio
import math
import os
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soxr

from voicetestops.audio.buffer import Samples
from voicetestops.transports.base import AudioDirection, AudioFrame

_WAV_HEADER_BYTES = 44
_WAV_SAMPLE_RATE_OFFSET = 24
BYTES_PER_SAMPLE = 2
PACKET_S = 0.02
#: The kernel updates a file's modification time from a clock with this resolution.
_MTIME_RESOLUTION_S = 0.004

#: A jitter buffer would still play a packet that is overtaken by this much audio.
_MAX_REORDERING_S = 0.1

_MIN_POLL_INTERVAL_S = 0.002
#: The interval grows with the number of calls, up to half a packet.
_POLL_INTERVAL_PER_CALL_S = 0.00004
_MAX_POLL_INTERVAL_S = 0.01


class Tap(ABC):
    """Converts the packets of one direction of a call to frames. The owner must `close` it."""

    def __init__(self, direction: AudioDirection, codec_rate: int, rate: int, last_poll_time: float) -> None:
        """Frames are resampled from `codec_rate` to `rate`."""
        self.codec_rate = codec_rate
        self._direction = direction
        self._rate = rate
        self._last_poll_time = last_poll_time
        self._get_loop_time = asyncio.get_running_loop().time
        # The "quick" quality buffers no samples, so it does not shift them in time.
        self._resampler = soxr.ResampleStream(codec_rate, rate, 1, dtype="int16", quality="QQ")
        #: The latest samples at the codec's rate, as many as in the smallest frame.
        self._last_packet: Samples = np.zeros(0, np.int16)
        #: When the next packet is due, if the audio so far is played without gaps.
        self._playout_time = -math.inf

    @abstractmethod
    def read_frame(self) -> AudioFrame | None:
        """Returns the audio that has arrived since the previous read, or None if there is none."""

    @abstractmethod
    def close(self) -> None:
        """Closes the file."""

    def conceal_late_packet(self, lateness_s: float) -> AudioFrame | None:
        """Returns a substitute for a packet that baresip has just discarded because it was out of order.

        `lateness_s` is the difference to the previous packet's RTP timestamp. Without a substitute, the audio
        would fall behind the clock, and the gap that realigns it would count as a dropout. Returns None for a
        duplicate, and for a packet that a jitter buffer would have discarded too.
        """
        timestamp = self._last_poll_time
        packet_s = len(self._last_packet) / self.codec_rate
        is_audio_missing = timestamp > self._playout_time - packet_s / 2
        if not (packet_s and 0 < lateness_s <= _MAX_REORDERING_S and is_audio_missing):
            return None
        # Reversed, the previous packet continues the waveform without a step.
        return self._build_frame(timestamp, self._last_packet[::-1].copy(), uncertainty_s=0)

    def _build_frame(self, timestamp: float, samples: Samples, uncertainty_s: float) -> AudioFrame:
        self._last_packet = samples[-len(self._last_packet) :]  # All of `samples` in the first frame.
        if timestamp > self._playout_time + _MAX_REORDERING_S:
            self._playout_time = timestamp
        self._playout_time += len(samples) / self.codec_rate
        if self.codec_rate != self._rate:
            samples = self._resampler.resample_chunk(samples)
        return AudioFrame(self._direction, timestamp, samples, uncertainty_s)


class AudioTap(Tap):
    """Follows a WAV file of baresip's sndfile filter."""

    def __init__(self, path: Path, direction: AudioDirection, rate: int, last_empty_time: float) -> None:
        """`last_empty_time` is a loop time before the file's first packet."""
        self._file = path.open("rb", buffering=0)
        path.unlink()  # baresip reuses a name within one second, and no audio may outlast the call on disk.
        header = self._file.read(_WAV_HEADER_BYTES)
        (codec_rate,) = struct.unpack_from("<I", header, _WAV_SAMPLE_RATE_OFFSET)
        super().__init__(direction, codec_rate, rate, last_empty_time)
        self._read_offset = _WAV_HEADER_BYTES

    def read_frame(self) -> AudioFrame | None:
        """Returns the audio that was appended since the previous read, or None if there is none."""
        previous_poll_time = self._last_poll_time
        self._last_poll_time = self._get_loop_time()
        descriptor = self._file.fileno()
        if os.lseek(descriptor, 0, os.SEEK_END) <= self._read_offset:  # Most polls, for half of fstat's cost.
            return None
        file_status = os.fstat(descriptor)
        sample_count = (file_status.st_size - self._read_offset) // BYTES_PER_SAMPLE
        if sample_count <= 0:
            return None
        file_age_s = time.time() - file_status.st_mtime
        now = self._get_loop_time()
        byte_count = sample_count * BYTES_PER_SAMPLE
        samples = np.frombuffer(os.pread(descriptor, byte_count, self._read_offset), "<i2")
        self._read_offset += byte_count

        # The modification time dates the last packet, which must have arrived between the two polls.
        last_packet_time = min(max(previous_poll_time, now - file_age_s), now)
        # If the packets were paced, the first one arrived this long before the last.
        spread_s = max(0, len(samples) / self.codec_rate - PACKET_S)
        if last_packet_time - spread_s <= previous_poll_time - _MTIME_RESOLUTION_S:
            spread_s = 0  # The previous poll would have read the first packet, so they arrived as a burst.
        timestamp = max(previous_poll_time, last_packet_time - spread_s)
        max_timestamp = max(previous_poll_time, now - spread_s)
        uncertainty_s = max(timestamp - previous_poll_time, max_timestamp - timestamp)
        return self._build_frame(timestamp, samples, uncertainty_s)

    def close(self) -> None:
        """Closes the file."""
        self._file.close()


class _TapPoller:
    """Polls the taps of all calls from one timer."""

    def __init__(self) -> None:
        self._callbacks: set[Callable[[], None]] = set()
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def subscribe(self, callback: Callable[[], None]) -> Iterator[None]:
        """Calls `callback` on every poll until the block exits."""
        self._callbacks.add(callback)
        if len(self._callbacks) == 1:
            self._poll_all()
        try:
            yield
        finally:
            self._callbacks.remove(callback)
            if self._timer and not self._callbacks:
                self._timer.cancel()
                self._timer = None

    def poll_if_due(self) -> None:
        """Runs an overdue poll at once, so that it does not wait behind a long batch of ready tasks."""
        if self._timer and self._timer.when() <= asyncio.get_running_loop().time():
            self._timer.cancel()
            self._poll_all()

    def _poll_all(self) -> None:
        scaled_interval_s = _POLL_INTERVAL_PER_CALL_S * len(self._callbacks)
        interval_s = min(max(_MIN_POLL_INTERVAL_S, scaled_interval_s), _MAX_POLL_INTERVAL_S)
        loop = asyncio.get_running_loop()
        start_time = loop.time()
        try:
            for callback in self._callbacks:
                callback()
        finally:
            # A poll that outlasted its interval would be due again at once, and starve the calls' tasks.
            poll_duration_s = loop.time() - start_time
            pause_s = max(interval_s - poll_duration_s, min(poll_duration_s, _MAX_POLL_INTERVAL_S))
            self._timer = loop.call_later(pause_s, self._poll_all)


TAP_POLLER = _TapPoller()
