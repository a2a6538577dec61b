"""Echo suppression: replaces the caller's own speech, returned by the remote party, with comfort noise."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voicetestops.audio.buffer import AUDIBLE_AMPLITUDE, Samples, compute_window_levels, ensure_capacity

_WINDOW_S = 0.032
#: The two tracks are aligned with the clock only to within their jitter, so a delay can be negative.
_MIN_DELAY_S = -0.06
_MAX_DELAY_S = 2.5
#: The received audio that one search for the echo path correlates.
_SEARCH_WINDOWS = 10
#: A sound after this many silent windows is an onset, which is withheld until a search has examined it.
_MIN_SILENT_WINDOWS = 4
#: Unrelated speech in the same voice stays below this correlation, once both signals are whitened.
_MIN_CORRELATION = 0.3
#: Above this correlation the searched audio is taken to be all echo, and not partly the agent's speech.
_MIN_ECHO_ONLY_CORRELATION = 0.6
#: Whitening does not amplify the frequencies whose power is below the mean times this.
_WHITENING_FLOOR_RATIO = 0.01
#: How much of the sent power is expected in a window, from half a window early to 6 windows late, in steps
#: of half a window. It covers jitter and reverberation.
_ECHO_ENVELOPE = np.array([0.5, 1, 0.5, *(0.25 * 0.75 ** np.arange(11))], np.float32)
#: The received power may exceed the expected echo by this factor.
_POWER_MARGIN = 4
#: A window is echo if at most this share of its power is unexplained.
_MAX_UNEXPLAINED_RATIO = 0.1
_MIN_LEVEL = AUDIBLE_AMPLITUDE / 4
_MIN_SIGNAL_TO_NOISE_RATIO = 1.5

type _Floats = NDArray[np.float32]


@dataclass(frozen=True)
class _EchoPath:
    #: In samples.
    delay: int
    #: Of the amplitude.
    gain: float


class EchoMatch(NamedTuple):
    """Where in the reference a block matches best, with the correlation and the amplitude's gain there."""

    offset: int
    correlation: float
    gain: float


@dataclass(frozen=True)
class EchoSearch:
    """The costly part of a search for the echo path, which may run in another process."""

    #: The sample index of the window that waits for the result.
    window_start: int
    #: In samples, for a match at offset 0.
    max_delay: int
    block: _Floats
    reference: _Floats

    def find_match(self) -> EchoMatch:
        """Returns the argument of `EchoSuppressor.apply_match`."""
        return EchoMatch(*_find_best_match(self.block, self.reference))


class EchoSuppressor:
    """Copies a growing received stream, without the windows that the sent stream explains.

    Audio is examined only while an utterance can still echo. Otherwise it passes through at once.
    """

    def __init__(self, rate: int, max_gain: float = math.inf) -> None:
        """A match that is louder than `max_gain` times the sent audio is not taken for an echo."""
        self._max_gain = max_gain
        self._rate = rate
        self._window_size = round(_WINDOW_S * rate)
        #: It is the received stream itself until a window is replaced.
        self._buffer: Samples = np.zeros(0, np.int16)
        self._has_own_buffer = False
        self._sample_count = 0
        self._utterance_end_index = 0
        self._echo_end_index = 0
        self._next_search_index = 0
        #: The `window_start` of the latest search whose match was applied.
        self._matched_window_start = -1
        self._silent_window_count = _MIN_SILENT_WINDOWS
        self._path: _EchoPath | None = None
        #: Whether the whole time in which an utterance could echo has been searched.
        self._has_searched_utterance = False
        #: Whether a window was replaced since the latest utterance started.
        self.has_found_echo = False

    @property
    def samples(self) -> Samples:
        """The output so far, with the sample indices of the received stream, which it may lag by 0.35 s."""
        return self._buffer[: self._sample_count]

    def expect_echo(self, utterance_end_index: int) -> None:
        """Announces that the sent stream carries speech from now until that sample index."""
        self._has_searched_utterance |= 0 < self._echo_end_index <= self._sample_count
        self.has_found_echo = False
        self._utterance_end_index = utterance_end_index
        self._echo_end_index = utterance_end_index + round(_MAX_DELAY_S * self._rate)

    def advance(
        self, sent: Samples, received: Samples, noise_level: float, *, is_final: bool = False
    ) -> None:
        """Processes the new part of `received`. With `is_final`, no audio is withheld."""
        while search := self.advance_until_search(sent, received, noise_level, is_final=is_final):
            self.apply_match(search, search.find_match())

    def advance_until_search(
        self, sent: Samples, received: Samples, noise_level: float, *, is_final: bool = False
    ) -> EchoSearch | None:
        """Does the work of `advance` up to the next search, and returns that, or None at the end."""
        size = self._window_size
        min_level = max(_MIN_LEVEL, _MIN_SIGNAL_TO_NOISE_RATIO * noise_level)
        start = self._sample_count - size
        for level in compute_window_levels(received[start + size : self._echo_end_index + size - 1], size):
            start += size
            if level < min_level:
                self._silent_window_count += 1
                continue
            is_onset = self._silent_window_count >= _MIN_SILENT_WINDOWS
            if is_onset or start >= self._next_search_index:
                search_end = start + _SEARCH_WINDOWS * size
                # During a reply, withheld audio would delay a barge-in, so the search looks back instead.
                can_withhold = is_onset or start < self._utterance_end_index
                if can_withhold and search_end > len(received) and not is_final:
                    self._copy_until(received, start)
                    return None
                # Most lines have no echo, so only their first utterance is searched for under a reply.
                is_needed = can_withhold or self._path or not self._has_searched_utterance
                block_end = search_end if can_withhold else start + size
                if is_needed and (search := self._create_search(sent, received, start, block_end)):
                    self._copy_until(received, start)
                    return search
                self._next_search_index = search_end
            self._silent_window_count = 0
            if self._path and self._is_echo(sent, received[start : start + size], start, noise_level):
                self._copy_until(received, start)
                noise = np.random.default_rng(start).normal(0, noise_level, size)
                if not self._has_own_buffer:
                    self._buffer, self._has_own_buffer = self.samples.copy(), True
                self._append_samples(noise.astype(np.int16))
                self.has_found_echo = True
        examined_end = start + size
        awaits_window = examined_end < self._echo_end_index and not is_final
        self._copy_until(received, examined_end if awaits_window else len(received))
        return None

    def _create_search(
        self, sent: Samples, received: Samples, window_start: int, end: int
    ) -> EchoSearch | None:
        """Returns the search of the received audio before `end`, or None if it is done or cannot match."""
        if window_start == self._matched_window_start:
            return None
        start = end - _SEARCH_WINDOWS * self._window_size
        max_delay = round(_MAX_DELAY_S * self._rate)
        block = _get_padded(received, start, end)
        reference = _get_padded(sent, start - max_delay, end - round(_MIN_DELAY_S * self._rate))
        # The search is most of this class's CPU time, and digital silence cannot match.
        first_offset, reference = _trim_zeros(reference, margin=len(block))
        return (
            EchoSearch(window_start, max_delay - first_offset, block, reference) if len(reference) else None
        )

    def apply_match(self, search: EchoSearch, match: EchoMatch) -> None:
        """Updates the echo path if `match` is good enough. Ignores a search that `advance` has overtaken."""
        if search.window_start <= self._matched_window_start:
            return
        self._matched_window_start = search.window_start
        offset, correlation, gain = match
        if correlation < _MIN_CORRELATION or gain > self._max_gain:
            return
        delay = search.max_delay - offset
        if correlation >= _MIN_ECHO_ONLY_CORRELATION:
            gain /= correlation**2  # The gain in the path's passband, with its reverberation.
        elif self._path and abs(self._path.delay - delay) < -_MIN_DELAY_S * self._rate:
            gain = max(gain, self._path.gain)  # A weak match confirms the path, but understates its gain.
        self._path = _EchoPath(delay, gain)

    def _is_echo(self, sent: Samples, window: Samples, start: int, noise_level: float) -> bool:
        """Compares power spectra, which unlike waveforms survive jitter, codecs and reverberation."""
        assert self._path
        size, hop = self._window_size, self._window_size // 2
        latest_start = start - self._path.delay + hop
        reference = _get_padded(sent, latest_start - hop * (len(_ECHO_ENVELOPE) - 1), latest_start + size)
        sent_powers = _compute_power(sliding_window_view(reference, size)[::hop][::-1])
        expected = (sent_powers * _ECHO_ENVELOPE[:, None]).max(axis=0) * self._path.gain**2
        power = _compute_power((window - window.mean()).astype(np.float32))
        noise_power = max(noise_level, _MIN_LEVEL / 2) ** 2
        unexplained = np.maximum(0, power - _POWER_MARGIN * expected).sum()
        allowed = _MAX_UNEXPLAINED_RATIO * power.sum() + noise_power * len(power)
        return bool(unexplained < min(allowed, power.sum() / 2))

    def _copy_until(self, received: Samples, end: int) -> None:
        if self._has_own_buffer:
            self._append_samples(received[self._sample_count : end])
        else:
            self._buffer, self._sample_count = received, max(self._sample_count, min(end, len(received)))

    def _append_samples(self, samples: Samples) -> None:
        end = self._sample_count + len(samples)
        self._buffer = ensure_capacity(self._buffer, end)
        self._buffer[self._sample_count : end] = samples
        self._sample_count = end


def _get_padded(samples: Samples, start: int, end: int) -> _Floats:
    """Returns the range as floats, with zeros where it lies outside `samples`."""
    padded = np.zeros(end - start, np.float32)
    available = samples[max(0, start) : max(0, end)]
    padded[max(0, -start) :][: len(available)] = available
    return padded


def _trim_zeros(signal: _Floats, margin: int) -> tuple[int, _Floats]:
    """Returns the start index and the samples of the nonzero part, with up to `margin` more at each end."""
    is_nonzero = signal != 0
    if not is_nonzero.any():
        return 0, signal[:0]
    start = max(0, int(is_nonzero.argmax()) - margin)
    return start, signal[start : len(signal) - int(is_nonzero[::-1].argmax()) + margin]


def _get_fft_size(min_size: int) -> int:
    """Returns the smallest size from `min_size` on that is 1, 3 or 5 times a power of two."""
    return min(factor << math.ceil(math.log2(min_size / factor)) for factor in (1, 3, 5))


def _design_whitening_filter(block: _Floats, reference: _Floats, fft_size: int) -> _Floats:
    """Returns a gain for each FFT bin. It flattens both spectra, since the echo path may remove a band."""
    frame_size = len(block) // _SEARCH_WINDOWS
    powers = np.full(frame_size // 2 + 1, _WHITENING_FLOOR_RATIO)
    for signal in (block, reference):
        signal_powers = _compute_power(
            signal[: len(signal) // frame_size * frame_size].reshape(-1, frame_size)
        ).mean(axis=0)
        powers += signal_powers / (signal_powers.mean() + 1e-12)
    weights = 1 / np.sqrt(powers)
    bin_positions = np.linspace(0, len(weights) - 1, fft_size // 2 + 1)
    return np.asarray(np.interp(bin_positions, np.arange(len(weights)), weights), np.float32)


def _compute_spectrum(signal: _Floats, fft_size: int) -> NDArray[np.complex64]:
    """Equals `np.fft.rfft`, which stays in single precision, at half the cost, only with a `norm`."""
    return np.asarray(np.fft.rfft(signal, fft_size, norm="forward") * fft_size, np.complex64)


def _compute_power(frames: _Floats) -> _Floats:
    """Returns the power spectrum of each frame, scaled so that its mean is the square of the RMS level."""
    taper = _get_taper(frames.shape[-1])
    return np.asarray(np.abs(_compute_spectrum(frames * taper, len(taper))) ** 2)


@cache
def _get_taper(size: int) -> _Floats:
    taper = np.hanning(size).astype(np.float32)
    return np.asarray(taper / np.linalg.norm(taper))


def _find_best_match(block: _Floats, reference: _Floats) -> tuple[int, float, float]:
    """Returns the offset in `reference` that best matches `block`, its correlation, and the gain there.

    Both signals are whitened first. Otherwise any two vowels of one pitch would match.
    """
    fft_size = _get_fft_size(len(reference) + len(block) // _SEARCH_WINDOWS)  # With room for the filter.
    block = block - block.mean()
    weights = _design_whitening_filter(block, reference, fft_size)
    # Abrupt ends of the block would become clicks.
    fade_size = len(block) // (4 * _SEARCH_WINDOWS)
    ramp = np.minimum(1, np.arange(len(block), dtype=np.float32) / fade_size)
    block_spectrum = _compute_spectrum(block * ramp * ramp[::-1], fft_size) * weights
    reference_spectrum = _compute_spectrum(reference, fft_size) * weights
    offset_count = len(reference) - len(block) + 1
    products = np.fft.irfft(reference_spectrum * block_spectrum.conj())[:offset_count]
    cumulative_energies = np.cumsum(np.fft.irfft(reference_spectrum) ** 2, dtype=np.float64)
    energies = cumulative_energies[len(block) - 1 :][:offset_count] - cumulative_energies[:offset_count]
    energies += 1e-3 * energies.max() + 1e-12  # Near-silence must not match by division.
    block_energy = 2 * float((np.abs(block_spectrum) ** 2).sum()) / fft_size + 1e-12
    correlations = np.abs(products) / np.sqrt(energies * block_energy)
    offset = int(correlations.argmax())
    return offset, float(correlations[offset]), float(abs(products[offset]) / energies[offset])
