"""Mono 16-bit audio: the buffer type, frame analysis, and file input and output."""

import math
import subprocess
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from voicetestops.core.errors import DependencyError, InputError, OutputError
from voicetestops.utils.dependencies import require_program

Samples = NDArray[np.int16]

FULL_SCALE = 32768
#: The rate at which speech is stored and recognized, which is enough for a wideband call.
SPEECH_SAMPLE_RATE = 16_000
#: About -50 dBFS. A lower amplitude is inaudible on a telephone.
AUDIBLE_AMPLITUDE = 100

_MAX_RECORDING_S = 600
#: A sample below the peak divided by this counts as silence.
_SILENCE_PEAK_DIVISOR = 50


@dataclass(frozen=True, eq=False)
class AudioBuffer:
    """Mono 16-bit samples and their rate in Hz."""

    samples: Samples
    rate: int

    @classmethod
    def from_floats(cls, floats: NDArray[np.floating], rate: int) -> AudioBuffer:
        """Converts samples in the range -1 to 1, and clips any outside it."""
        return cls(np.clip(floats * FULL_SCALE, -FULL_SCALE, FULL_SCALE - 1).astype(np.int16), rate)

    @classmethod
    def read_wav(cls, path: Path) -> AudioBuffer:
        """Reads a mono WAV file."""
        samples, rate = soundfile.read(path, dtype="int16")
        return cls(samples, rate)

    @property
    def duration_s(self) -> float:
        """The duration in seconds."""
        return len(self.samples) / self.rate

    def to_floats(self) -> NDArray[np.float32]:
        """Returns a copy of the samples in the range -1 to 1."""
        return self.samples.astype(np.float32) / np.float32(FULL_SCALE)

    def resample(self, rate: int) -> AudioBuffer:
        """Returns the audio at `rate`, or this buffer if it already has that rate."""
        if rate == self.rate:
            return self
        return AudioBuffer.from_floats(soxr.resample(self.to_floats(), self.rate, rate), rate)

    def trim_silence(self) -> AudioBuffer:
        """Removes low-level samples from both ends, so that every detector finds the same edges."""
        audible_indices = self._find_audible_indices()
        if not len(audible_indices):
            return AudioBuffer(self.samples[:0], self.rate)
        return AudioBuffer(self.samples[audible_indices[0] : audible_indices[-1] + 1], self.rate)

    def limit_pauses(self, max_pause_s: float) -> AudioBuffer:
        """Returns the audio with the middle removed from each pause that exceeds `max_pause_s`."""
        audible_indices = self._find_audible_indices()
        margin = round(max_pause_s * self.rate / 2)
        keep_mask = np.ones(len(self.samples), bool)
        for index in np.flatnonzero(np.diff(audible_indices) > 2 * margin):
            keep_mask[audible_indices[index] + margin : audible_indices[index + 1] - margin] = False
        return AudioBuffer(self.samples[keep_mask], self.rate)

    def write_wav(self, path: Path, *, trailing_silence_s: float = 0) -> None:
        """Writes the audio as a WAV file, followed by `trailing_silence_s` of silence."""
        samples = np.pad(self.samples, (0, round(trailing_silence_s * self.rate)))
        write_wav(path, samples, self.rate)

    def _find_audible_indices(self) -> NDArray[np.intp]:
        amplitudes = np.abs(self.samples.astype(np.int32))
        threshold = max(AUDIBLE_AMPLITUDE, amplitudes.max(initial=0) / _SILENCE_PEAK_DIVISOR)
        return np.flatnonzero(amplitudes > threshold)


def ensure_capacity(buffer: Samples, size: int) -> Samples:
    """Returns `buffer`, or if it has under `size` samples, a copy that is followed by enough zeros."""
    if size <= len(buffer):
        return buffer
    larger = np.zeros(len(buffer) + size, np.int16)  # Unlike padding, this touches no page before its use.
    larger[: len(buffer)] = buffer
    return larger


def split_into_frames(samples: Samples, frame_size: int) -> NDArray[np.float32]:
    """Returns one row for each whole frame of `frame_size` samples."""
    frame_count = len(samples) // frame_size
    return samples[: frame_count * frame_size].reshape(-1, frame_size).astype(np.float32)


def compute_rms_levels(frames: NDArray[np.float32]) -> NDArray[np.float32]:
    """Returns the RMS level of each row of `frames`."""
    return np.asarray(np.sqrt((frames**2).mean(axis=1)))


def compute_window_levels(samples: Samples, window_size: int) -> list[float]:
    """Returns the RMS level, without the DC offset, of each whole window of `window_size` samples."""
    window_count = len(samples) // window_size
    if not (window_count and np.count_nonzero(samples)):
        return [0.0] * window_count
    # The sums are exact in double precision, so a level does not depend on how a stream is chunked.
    windows = samples[: window_count * window_size].reshape(-1, window_size).astype(np.float64)
    sums = zip(np.vecdot(windows, windows).tolist(), windows.sum(axis=1).tolist(), strict=True)
    return [math.sqrt(energy * window_size - total**2) / window_size for energy, total in sums]


def encode_wav(samples: Samples, rate: int, comment: str = "") -> bytes:
    """Returns a 16-bit PCM WAV file. `samples` has one column for each channel, or is one-dimensional."""
    wav_file = BytesIO()
    channel_count = samples.shape[1] if samples.ndim > 1 else 1
    with soundfile.SoundFile(wav_file, "w", rate, channel_count, "PCM_16", format="WAV") as file:
        if comment:
            file.comment = comment
        file.write(samples)
    return wav_file.getvalue()


def write_wav(path: Path, samples: Samples, rate: int, comment: str = "") -> None:
    """Writes a 16-bit PCM WAV file. Raises OutputError if that fails."""
    # If soundfile wrote to the path, it would sync to disk, and block every call in progress.
    content = encode_wav(samples, rate, comment)
    try:
        path.write_bytes(content)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}. Is the disk full?") from error


def decode_wav(content: bytes, source: str) -> AudioBuffer:
    """Decodes an external synthesizer's output to mono. `source` names it in the error message."""
    try:
        floats, rate = soundfile.read(BytesIO(content), dtype="float32", always_2d=True)
    except soundfile.SoundFileError:
        raise DependencyError(f"{source} did not return a WAV file.") from None
    return AudioBuffer.from_floats(floats.mean(axis=1), rate)


def decode_audio_file(path: Path) -> AudioBuffer:
    """Decodes any format that ffmpeg supports. Raises InputError if the file is invalid or too long."""
    command = [require_program("ffmpeg"), "-nostdin", "-loglevel", "error"]
    # A playlist with an audio file's name must not make ffmpeg access the network.
    command += ["-protocol_whitelist", "file", "-i", f"file:{path}", "-t", str(_MAX_RECORDING_S + 1)]
    command += ["-f", "s16le", "-ac", "1", "-ar", str(SPEECH_SAMPLE_RATE), "-"]
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode:
        last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        reason = last_line.rpartition(": ")[2]
        raise InputError(f"ffmpeg cannot read {path} as audio: {reason}")
    audio = AudioBuffer(np.frombuffer(result.stdout, "<i2"), SPEECH_SAMPLE_RATE)
    if audio.duration_s > _MAX_RECORDING_S:
        raise InputError(f"{path} is longer than {_MAX_RECORDING_S // 60} minutes")
    return audio
