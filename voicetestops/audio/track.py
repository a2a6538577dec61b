"""One direction of a call: contiguous samples, and the timestamp of each."""

from array import array
from bisect import bisect_left, bisect_right

import numpy as np
from numpy.typing import NDArray

from voicetestops.audio.buffer import AUDIBLE_AMPLITUDE, AudioBuffer, Samples, ensure_capacity

#: During speech, jitter up to this is absorbed, since inserted silence would be audible as clicks.
_MAX_SPEECH_JITTER_S = 0.06
#: During silence, the sample count is kept within this of the clock.
_MAX_SILENCE_DRIFT_S = 0.005
_INITIAL_CAPACITY_S = 30

#: A sample index, and the number of samples inserted or dropped there.
type _Adjustment = tuple[int, int]


class Track:
    """Assembles timestamped packets into contiguous audio. Timestamps are in seconds."""

    def __init__(self, rate: int, origin: float) -> None:
        """`origin` is the timestamp of sample index 0."""
        self.rate = rate
        self._origin = origin
        self._buffer = np.zeros(_INITIAL_CAPACITY_S * rate, np.int16)
        self._sample_count = 0
        # Parallel arrays that describe the first sample of each packet or gap. The garbage collector would
        # traverse lists, and stall every call.
        self._start_indices = array("q", [0])
        self._timestamps = array("d", [origin])
        self._uncertainties_s = array("d", [0])
        #: The timestamp of each packet as it arrived, and the number of samples that arrived before it.
        self._arrival_times = array("d")
        self._arrived_counts = array("q", [0])
        #: Silence inserted because no packet arrived.
        self._gaps: list[_Adjustment] = []
        #: Silence dropped because packets arrived ahead of the clock.
        self._dropped_silences: list[_Adjustment] = []

    @property
    def samples(self) -> Samples:
        """A view of all the samples so far."""
        return self._buffer[: self._sample_count]

    @property
    def packet_count(self) -> int:
        """The number of packets so far."""
        return len(self._arrival_times)

    def measure_arrivals(self, start_time: float, end_time: float) -> float:
        """Returns the duration in seconds of the packets whose timestamps lie between the two times."""
        first, last = (bisect_left(self._arrival_times, time) for time in (start_time, end_time))
        return (self._arrived_counts[last] - self._arrived_counts[first]) / self.rate

    def list_gaps(self, start: int, end: int) -> list[tuple[int, int]]:
        """Returns the start and end index of each gap that starts between the two sample indices."""
        return [(index, index + size) for index, size in _slice_adjustments(self._gaps, start, end)]

    def get_audio(self, start: int, end: int) -> AudioBuffer:
        """Returns the audio between the sample indices `start` and `end`."""
        return AudioBuffer(self.samples[max(start, 0) : end], self.rate)

    def add(self, timestamp: float, samples: Samples, uncertainty_s: float = 0) -> None:
        """Appends a packet, and inserts or drops silence to keep the track aligned with the clock."""
        self._arrival_times.append(timestamp)
        self._arrived_counts.append(self._arrived_counts[-1] + len(samples))
        # In samples. It is negative for a packet that is early.
        delay = self._get_expected_index(timestamp) - self._sample_count
        can_realign = (
            abs(delay) > self.rate * _MAX_SILENCE_DRIFT_S
            and _is_silent(samples)
            and _is_silent(self.samples[-len(samples) :])
        )
        if delay > self.rate * _MAX_SPEECH_JITTER_S or (can_realign and delay > 0):
            self.fill_until(timestamp)
        elif can_realign:
            excess_count = -delay
            self._dropped_silences.append((self._sample_count, min(excess_count, len(samples))))
            samples = samples[excess_count:]
            timestamp += excess_count / self.rate
        if sample_count := len(samples):
            self._extend(timestamp, sample_count, uncertainty_s)
            self._buffer[self._sample_count - sample_count : self._sample_count] = samples

    def fill_until(self, timestamp: float) -> None:
        """Appends silence up to `timestamp`, in place of packets that did not arrive."""
        missing_count = self._get_expected_index(timestamp) - self._sample_count
        if missing_count > 0:
            self._gaps.append((self._sample_count, missing_count))
            self._extend(timestamp - missing_count / self.rate, missing_count, 0)

    def find_longest_gap(self, start: int, end: int) -> int:
        """Returns the size, in samples, of the longest gap between two packets that overlaps the range."""
        first = max(0, bisect_right(self._gaps, (start, 0)) - 1)
        last = bisect_right(self._gaps, (end, 0))
        # A gap at index 0 precedes the first packet.
        sizes = (size for index, size in self._gaps[first:last] if index > 0 and index + size > start)
        return max(sizes, default=0)

    def count_filled_samples(self, start: int, end: int) -> int:
        """Returns the total size of the gaps that start between the sample indices `start` and `end`."""
        return _sum_adjustments(self._gaps, start, end)

    def find_audible_after_pause(self, start: int, min_pause_size: int) -> NDArray[np.intp]:
        """Returns the indices of the audible samples after the first long pause from index `start`.

        A pause is long if it exceeds `min_pause_size` samples, including any silence dropped from it.
        """
        amplitudes = np.abs(self.samples[start:].astype(np.int32))
        audible_indices = start + np.flatnonzero(amplitudes > AUDIBLE_AMPLITUDE / 2)
        pause_sizes = np.diff(audible_indices, prepend=start - 1)
        for index in np.flatnonzero(pause_sizes > min_pause_size // 4):
            pause_size = int(pause_sizes[index])
            pause_end = int(audible_indices[index])
            dropped_count = _sum_adjustments(self._dropped_silences, pause_end - pause_size, pause_end + 1)
            if pause_size + dropped_count > min_pause_size:
                return audible_indices[index:]
        return audible_indices[:0]

    def get_timestamp(self, sample_index: int) -> float:
        """Returns the timestamp of the sample at `sample_index`."""
        packet_index = bisect_right(self._start_indices, sample_index) - 1
        return self._timestamps[packet_index] + (sample_index - self._start_indices[packet_index]) / self.rate

    def get_uncertainty(self, sample_index: int) -> float:
        """Returns the uncertainty, in seconds, of the timestamp of the sample at `sample_index`."""
        return self._uncertainties_s[bisect_right(self._start_indices, sample_index) - 1]

    def _get_expected_index(self, timestamp: float) -> int:
        return round((timestamp - self._origin) * self.rate)

    def _extend(self, timestamp: float, sample_count: int, uncertainty_s: float) -> None:
        """Appends zeros, which the buffer already holds."""
        self._start_indices.append(self._sample_count)
        self._timestamps.append(timestamp)
        self._uncertainties_s.append(uncertainty_s)
        self._sample_count += sample_count
        if self._sample_count > len(self._buffer):
            self._buffer = ensure_capacity(self._buffer, self._sample_count)


def _slice_adjustments(adjustments: list[_Adjustment], start: int, end: int) -> list[_Adjustment]:
    return adjustments[bisect_right(adjustments, (start, 0)) : bisect_right(adjustments, (end, 0))]


def _sum_adjustments(adjustments: list[_Adjustment], start: int, end: int) -> int:
    return sum(size for _, size in _slice_adjustments(adjustments, start, end))


def _is_silent(samples: Samples) -> bool:
    # The first two tests are much faster, and decide most packets.
    if len(samples) and not -AUDIBLE_AMPLITUDE < samples.item(0) < AUDIBLE_AMPLITUDE:
        return False
    if not np.count_nonzero(samples):
        return True
    return bool(samples.min() > -AUDIBLE_AMPLITUDE and samples.max() < AUDIBLE_AMPLITUDE)
