"""A call as data: the audio of both directions, the agent's speech segments and the caller's turns.

Times are seconds on the connection's clock, unless their name ends in `_ms`: those are offsets in the file.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np

from voicetestops.audio.buffer import write_wav
from voicetestops.audio.dtmf import write_dtmf_tone
from voicetestops.audio.track import Track
from voicetestops.audio.vad import Segment, VoiceActivity
from voicetestops.call.recording_marks import RecordingMarks
from voicetestops.core.errors import SetupError
from voicetestops.utils.files import make_directory

DEFAULT_END_OF_REPLY_S = 1.2
#: How long the caller waits for more speech after a reply that started during the caller's turn.
EARLY_REPLY_WAIT_S = 8
#: A packet is sent every 20 ms, so a gap this long in the sent audio is a runner stall.
_MIN_STALL_S = 0.05
#: Audio around each segment that is also transcribed, in case the VAD missed a short first word.
_ASR_CONTEXT_S = 0.5
_MAX_FILE_STEM_LENGTH = 100
_CALLER_CHANNEL, _AGENT_CHANNEL = 0, 1

type SampleRange = tuple[int, int]


@dataclass(frozen=True)
class TimeSpan:
    """An interval on the connection's clock."""

    start: float
    end: float
    #: The possible error of either end.
    uncertainty_s: float = 0

    @property
    def duration_s(self) -> float:
        """The length of the interval."""
        return self.end - self.start

    @classmethod
    def from_segment(cls, track: Track, segment: Segment) -> Self:
        """Converts the sample indices of `segment` to the times at which `track` carried them."""
        first_index, last_index = segment.start, segment.end - 1
        return cls(
            track.get_timestamp(first_index),
            track.get_timestamp(last_index) + 1 / track.rate,
            max(track.get_uncertainty(first_index), track.get_uncertainty(last_index)),
        )


@dataclass
class CallerTurn:
    """When the caller acted, and what it observed while it waited for the reply."""

    #: For the greeting, the instant at which the call was answered.
    span: TimeSpan
    #: The start of the first scripted pause, relative to `span.start`.
    first_pause_s: float | None = None
    #: How long the caller meant to stay silent after `span`.
    silence_s: float = 0
    is_barge_in: bool = False
    #: A simulated caller's turn, which may start at the same time as more of the agent's speech.
    is_simulated: bool = False
    #: The caller hangs up at a scripted time in the reply.
    hangs_up: bool = False
    end_of_reply_s: float = DEFAULT_END_OF_REPLY_S
    early_reply_wait_s: float = EARLY_REPLY_WAIT_S
    backchannel: TimeSpan | None = None
    #: When the caller started its next turn, and stopped because the reply to this one went on.
    yielded_attempts: tuple[TimeSpan, ...] = ()
    #: The end of a wait for speech that a filler announced and that never came.
    continuation_wait_end: float | None = None
    #: How long ASR, planning and synthesis delayed the caller's next turn, if the agent could notice that.
    caller_delay_s: float = 0
    #: The agent did not wait that long, which may have changed the course of the conversation.
    timed_out_waiting_for_caller: bool = False
    #: When the agent first spoke again during the caller's delay. The reply is timed up to there.
    reprompt_time: float | None = None
    #: The reply asks a question, which a simulated caller's next turn answers.
    is_answer_due: bool = False
    #: Received speech that came with music, and whose text was a queue announcement.
    announcements: tuple[Segment, ...] = ()
    #: False if an error or a stop ended the turn while the caller was listening.
    is_complete: bool = True


@dataclass(frozen=True)
class CallRecording:
    """Everything that turn segmentation and call metrics are computed from."""

    #: The time of the first sample.
    start_time: float
    end_time: float
    sent: Track
    received: Track
    #: Of `received`, without the echo of `sent`.
    activity: VoiceActivity
    #: The greeting, and then each turn. Empty if the call was not answered.
    caller_turns: tuple[CallerTurn, ...]
    sent_dtmf: tuple[tuple[str, TimeSpan], ...] = ()
    agent_hung_up: bool = False
    transfer_target: str | None = None
    #: When the remote party had the call on hold.
    holds: tuple[TimeSpan, ...] = ()
    #: When the runner sent no audio for long enough to miss a word.
    stalls: tuple[TimeSpan, ...] = ()
    #: When a poll of the connection was overdue, so that the caller could not react.
    poll_delays: tuple[TimeSpan, ...] = ()
    #: When the connection dropped audible audio that it had received.
    discard_times: tuple[float, ...] = ()

    def get_span(self, segment: Segment) -> TimeSpan:
        """Returns the times of a segment of the received audio."""
        return TimeSpan.from_segment(self.received, segment)

    def get_sample_index(self, time: float) -> int:
        """Returns the index of the sample at `time`."""
        return round((time - self.start_time) * self.received.rate)

    def get_offset_ms(self, time: float) -> int:
        """Returns the offset of `time` in the recording."""
        return max(0, round((time - self.start_time) * 1000))

    def measure_stall(self, start_index: int, end_index: int) -> float:
        """Returns the longest runner stall near that sample range in seconds, or 0 if there was none."""
        min_length = round(_MIN_STALL_S * self.sent.rate)
        gap_length = self.sent.find_longest_gap(start_index - min_length, end_index + min_length)
        return gap_length / self.sent.rate if gap_length >= min_length else 0


def list_speech_ranges(recording: CallRecording, segments: Iterable[Segment]) -> tuple[SampleRange, ...]:
    """Returns the samples to transcribe: `segments` with some context, and without long pauses.

    The silence that was recorded during a runner stall is left out, since it may split a word.
    """
    track = recording.received
    stall_gaps = [
        gap
        for stall in recording.stalls
        for gap in track.list_gaps(
            recording.get_sample_index(stall.start - _MIN_STALL_S), recording.get_sample_index(stall.end)
        )
    ]
    context_length = round(_ASR_CONTEXT_S * track.rate)
    ranges = []
    previous_end = 0
    for segment in segments:
        start = max(segment.start - context_length, previous_end)
        previous_end = end = min(segment.end + context_length, len(track.samples))
        for gap_start, gap_end in stall_gaps:
            if gap_start < end and start < gap_end:
                ranges.append((start, gap_start))
                start = gap_end
        ranges.append((start, end))
    return tuple((start, end) for start, end in ranges if start < end)


def save_recording(recording: CallRecording, directory: Path, name: str) -> Path:
    """Writes a stereo WAV file with the caller on the left and the agent on the right."""
    sent, received = recording.sent.samples, recording.received.samples
    stereo = np.zeros((max(len(sent), len(received)), 2), np.int16)
    stereo[: len(sent), _CALLER_CHANNEL] = sent
    stereo[: len(received), _AGENT_CHANNEL] = received
    # Transports send DTMF out of band. As tones, the digits can be heard, and `analyze` finds their turns.
    for digits, span in recording.sent_dtmf:
        for digit, time in zip(digits, np.linspace(span.start, span.end, len(digits)), strict=True):
            write_dtmf_tone(
                stereo[:, _CALLER_CHANNEL], recording.sent.rate, digit, recording.get_sample_index(time)
            )
    path = _create_unique_file(directory, f"{name[:_MAX_FILE_STEM_LENGTH]}-{datetime.now():%Y%m%d-%H%M%S}")
    try:
        write_wav(
            path, stereo, recording.received.rate, _collect_marks(recording, len(stereo)).model_dump_json()
        )
    except SetupError:
        path.unlink()
        raise
    return path


def _collect_marks(recording: CallRecording, frame_count: int) -> RecordingMarks:
    turns = recording.caller_turns
    start_times = [recording.get_offset_ms(turn.span.start) / 1000 for turn in turns]
    return RecordingMarks(
        frame_count=frame_count,
        answer_time=start_times[0] if turns else 0,
        silent_turns=tuple(
            (start_time, turn.silence_s)
            for start_time, turn in zip(start_times, turns, strict=True)
            if turn.silence_s
        ),
    )


def _create_unique_file(directory: Path, stem: str) -> Path:
    """Never reuses a name, since earlier reports still refer to earlier recordings."""
    if not directory.is_dir():
        make_directory(directory)
    suffix_numbers = count(2)
    path = directory / f"{stem}.wav"
    while True:
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            path = directory / f"{stem}-{next(suffix_numbers)}.wav"
        else:
            return path
