"""Reads a stereo recording in any format that ffmpeg supports. The file is only ever opened for reading."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from numpy.typing import NDArray

from voicetestops.audio.buffer import AudioBuffer, Samples, split_into_frames
from voicetestops.call.recording_marks import RecordingMarks
from voicetestops.core.errors import InputError
from voicetestops.core.messages import format_message
from voicetestops.utils.dependencies import require_program

MAX_DURATION_HOURS = 3

_MAX_DURATION_S = 3600 * MAX_DURATION_HOURS
#: The rates of the VAD. ffmpeg converts any other to the nearer one.
_SAMPLE_RATES = (8000, 16_000)
#: These need no conversion, and so no ffmpeg.
_DIRECT_SUBTYPES = ("PCM_16", "ULAW", "ALAW")
_BLOCK_SIZE = 2**18
#: Levels, unlike samples, also match across a stereo microphone's delay and a codec's noise.
_LEVEL_FRAME_SIZE = 1024
_MAX_LEVEL_CORRELATION = 0.95
#: A copy that is quieter than this is crosstalk into the channel of a silent party.
_MIN_COPY_GAIN = 0.2


@contextmanager
def open_recording(path: Path) -> Iterator[soundfile.SoundFile]:
    """Yields the recording as two channels at 8 or 16 kHz. Raises InputError or DependencyError."""
    with ExitStack() as stack:
        file = _open_directly(path, stack)
        if file is None:
            wav_path = Path(stack.enter_context(TemporaryDirectory(prefix="voice-testops-"))) / "call.wav"
            _convert_to_wav(path, wav_path)
            file = stack.enter_context(soundfile.SoundFile(wav_path))
        _validate_layout(file)
        try:
            yield file
        except soundfile.LibsndfileError as error:
            raise _create_decoding_error(error.error_string) from None


def iter_blocks(file: soundfile.SoundFile) -> Iterator[Samples]:
    """Yields the samples from the start, a column for each channel, so that no reader needs them all."""
    file.seek(0)
    while len(block := file.read(_BLOCK_SIZE, dtype="int16")):
        yield block


def read_channels(path: Path) -> tuple[AudioBuffer, AudioBuffer, RecordingMarks]:
    """Returns the left and the right channel, and the marks. Raises InputError unless each has one party."""
    with open_recording(path) as file:
        left, right = np.zeros(file.frames, np.int16), np.zeros(file.frames, np.int16)
        levels = [np.zeros((0, 2), np.float32)]
        offset = 0
        for block in iter_blocks(file):
            left[offset : offset + len(block)], right[offset : offset + len(block)] = block.T
            offset += len(block)
            levels.append(
                np.stack([split_into_frames(side, _LEVEL_FRAME_SIZE).std(axis=1) for side in block.T], 1)
            )
        rate, marks = file.samplerate, RecordingMarks.from_comment(file.comment, offset)
    if _is_same_audio(*np.concatenate(levels).T):
        raise InputError(
            format_message(
                "recording.identical_channels",
                "Both channels have the same audio, so the speakers cannot be told apart. "
                "Export the call with each party on its own channel (dual-channel recording).",
            )
        )
    return AudioBuffer(left[:offset], rate), AudioBuffer(right[:offset], rate), marks


def _is_same_audio(left_levels: NDArray[np.float32], right_levels: NDArray[np.float32]) -> bool:
    if len(left_levels) < 2:
        return False
    weaker, stronger = sorted((left_levels.std(), right_levels.std()))
    if weaker <= _MIN_COPY_GAIN * stronger:
        return False
    return bool(np.corrcoef(left_levels, right_levels)[0, 1] > _MAX_LEVEL_CORRELATION)


def _open_directly(path: Path, stack: ExitStack) -> soundfile.SoundFile | None:
    """Returns None if the file needs ffmpeg."""
    try:
        stream = stack.enter_context(path.open("rb"))
    except OSError as error:
        raise InputError(
            format_message(
                "recording.unreadable", "The file cannot be read: {reason}.", reason=str(error.strerror)
            )
        ) from None
    if not os.fstat(stream.fileno()).st_size:
        raise InputError(format_message("recording.empty", "The file is empty."))
    with suppress(soundfile.SoundFileError):
        # Given a name, soundfile would take the format from its extension.
        file = stack.enter_context(soundfile.SoundFile(os.dup(stream.fileno())))
        # A recorder that streams its output, or was killed, leaves no valid length in the header.
        has_length = 0 < file.frames < np.iinfo(np.int64).max
        if has_length:
            _validate_layout(file)
            if file.samplerate in _SAMPLE_RATES and file.subtype in _DIRECT_SUBTYPES:
                return file
    return None


def _convert_to_wav(path: Path, wav_path: Path) -> None:
    command = [require_program("ffmpeg"), "-nostdin", "-loglevel", "error"]
    # A playlist with an audio file's name must not make ffmpeg access the network.
    command += ["-protocol_whitelist", "file", "-i", f"file:{path}", "-t", str(_MAX_DURATION_S + 1)]
    # With `async`, packets that a recorder left out during silence become silence again.
    rates = "|".join(map(str, _SAMPLE_RATES))
    command += ["-vn", "-af", f"aresample=async=1,aformat=sample_rates={rates}"]
    command += ["-map_metadata", "-1", "-c:a", "pcm_s16le", f"file:{wav_path}"]
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode:
        output = result.stderr.decode(errors="replace")
        if "does not contain any stream" in output:
            raise _create_decoding_error("it has no audio stream")
        raise _create_decoding_error(output.strip().rpartition("\n")[2].rpartition(": ")[2])


def _create_decoding_error(reason: str) -> InputError:
    return InputError(
        format_message(
            "recording.not_audio",
            "The file is damaged, or is not audio: {reason}.",
            reason=reason.removeprefix("Error : ").rstrip("."),
        )
    )


def _validate_layout(file: soundfile.SoundFile) -> None:
    if file.channels == 1:
        raise InputError(
            format_message(
                "recording.mono",
                "The recording is mono, so the speakers cannot be told apart. "
                "Export the call with each party on its own channel (dual-channel recording).",
            )
        )
    if file.channels > 2:
        raise InputError(
            format_message(
                "recording.too_many_channels",
                "The recording has {count} channels, but must have 2. Copy those of the caller and the "
                'agent to a new file, as with: ffmpeg -i IN -af "pan=stereo|c0=c0|c1=c1" OUT.wav',
                count=file.channels,
            )
        )
    if file.frames > _MAX_DURATION_S * file.samplerate:
        raise InputError(
            format_message(
                "recording.too_long",
                "The recording is longer than {hours} hours. Split it.",
                hours=MAX_DURATION_HOURS,
            )
        )
