"""Rebuilds what a live call knows about itself, so that the same functions segment and measure a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from voicetestops.audio.buffer import AudioBuffer
from voicetestops.audio.dtmf import DtmfTone
from voicetestops.audio.track import Track
from voicetestops.audio.vad import Segment
from voicetestops.call.recording import CallRecording, TimeSpan
from voicetestops.call.recording_marks import RecordingMarks
from voicetestops.call.reply_filter import has_adjacent_music
from voicetestops.call.segmentation import AgentTurn, segment_turns
from voicetestops.call.yielding import is_yielded_attempt
from voicetestops.recordings.caller_turns import InferredTurn, infer_caller_turns
from voicetestops.recordings.speech_detection import Channel
from voicetestops.recordings.utterances import Utterance, find_backchannel_utterances
from voicetestops.text.dialogue_acts import is_confirmation
from voicetestops.text.fillers import is_queue_announcement
from voicetestops.transcripts.backchannels import is_acknowledgment

#: A reply may start this long before the caller's last word ends, as between people.
_MAX_EARLY_START_S = 0.8
#: Agent speech that starts later in the caller's turn is no longer the end of the previous reply.
_MAX_LATE_CONTINUATION_S = 1.5


@dataclass(frozen=True)
class ReconstructedCall:
    """A recording in the form of a live call. Both lists of turns start with the greeting."""

    recording: CallRecording
    caller_turns: Sequence[InferredTurn]
    agent_turns: Sequence[AgentTurn]
    #: The agent's speech, without backchannels.
    agent_utterances: Sequence[Utterance]


def reconstruct_call(
    agent_channel: Channel,
    caller: Sequence[Utterance],
    agent: Sequence[Utterance],
    tones: Sequence[DtmfTone],
    marks: RecordingMarks,
) -> ReconstructedCall:
    """Returns the turns of a call in which the parties said `caller` and `agent`."""
    audio = agent_channel.audio
    attempts = _find_yielded_attempts(caller, agent, audio.rate)
    caller = [utterance for utterance in caller if utterance not in attempts]
    backchannels = find_backchannel_utterances(caller, agent)
    caller_backchannels = [utterance for utterance in caller if utterance in backchannels]
    caller = [utterance for utterance in caller if utterance not in backchannels]
    agent = [utterance for utterance in agent if utterance not in backchannels]
    segments = tuple(segment for utterance in agent for segment in utterance.segments)
    recording = CallRecording(
        start_time=0,
        end_time=audio.duration_s,
        sent=Track(audio.rate, 0),  # It would be read only for the stalls of a live call.
        received=_create_track(audio),
        activity=replace(agent_channel.activity, segments=segments),
        caller_turns=(),
    )
    announcements = tuple(_find_announcements(recording, agent))
    replies = [
        part for part in agent if not any(item.start == part.segments[0].start for item in announcements)
    ]
    inferred_turns = infer_caller_turns(
        caller, replies, tones, _select_spans(attempts, 0, audio.duration_s), marks, audio.rate
    )
    caller_turns = [inferred.turn for inferred in inferred_turns]
    for turn, next_turn in zip(caller_turns, [*caller_turns[1:], None], strict=True):
        end_time = next_turn.span.start if next_turn else recording.end_time
        turn.backchannel = next(iter(_select_spans(caller_backchannels, turn.span.end, end_time)), None)
        turn.yielded_attempts = _select_spans(attempts, turn.span.end, end_time)
        turn.announcements = announcements
    recording = replace(
        recording,
        caller_turns=tuple(caller_turns),
        sent_dtmf=tuple(
            (inferred.digits, inferred.turn.span) for inferred in inferred_turns if inferred.digits
        ),
    )
    agent_turns = _assign_overlapping_speech(recording, segment_turns(recording), replies)
    return ReconstructedCall(recording, inferred_turns, agent_turns, agent)


def _find_yielded_attempts(
    caller: Sequence[Utterance], agent: Sequence[Utterance], rate: int
) -> list[Utterance]:
    """Returns the false starts that the caller gave up because the agent went on, and then made again."""
    agent_spans = [TimeSpan(part.start / rate, part.end / rate) for item in agent for part in item.segments]
    attempts = []
    for previous, utterance, following in zip([None, *caller], caller, caller[1:], strict=False):
        if is_acknowledgment(utterance.text) and not is_confirmation(following.text):
            continue  # A whole answer such as "Yes.", which the caller did not say again.
        # Only the reply to the caller's last turn can go on. A new reply that starts early is an overlap.
        reply_start = previous.end if previous else 0
        reply_spans = [span for span in agent_spans if reply_start < span.end]
        if is_yielded_attempt(TimeSpan(utterance.start, utterance.end), reply_spans):
            attempts.append(utterance)
    return attempts


def _select_spans(utterances: Sequence[Utterance], start: float, end: float) -> tuple[TimeSpan, ...]:
    return tuple(TimeSpan(part.start, part.end) for part in utterances if start <= part.start < end)


def _create_track(audio: AudioBuffer) -> Track:
    track = Track(audio.rate, 0)
    track.add(0, audio.samples)
    return track


def _find_announcements(recording: CallRecording, agent: Sequence[Utterance]) -> Iterator[Segment]:
    for utterance in agent:
        extent = Segment(utterance.segments[0].start, utterance.segments[-1].end)
        if is_queue_announcement(utterance.text) and has_adjacent_music(recording, extent):
            yield extent


def _assign_overlapping_speech(
    recording: CallRecording, turns: Sequence[AgentTurn], agent: Sequence[Utterance]
) -> list[AgentTurn]:
    """Corrects `segment_turns` for a human caller, whose turns are longer than a script's and overlap more.

    Left in the previous reply, speech over the caller would make the caller's own turn count as dead air.
    """
    corrected = list(turns)
    for index, (_, turn) in enumerate(pairwise(turns), start=1):
        span = turn.caller_turn.span
        continuation_end = max(span.start + _MAX_LATE_CONTINUATION_S, turn.barge_in_stop_time or 0)
        early_segments = _find_early_reply(recording, turn, agent)
        previous = corrected[index - 1]
        previous_segments = tuple(
            segment
            for segment in previous.segments
            if segment not in early_segments and recording.get_span(segment).start < continuation_end
        )
        corrected[index - 1] = replace(previous, segments=previous_segments)
        segments = sorted({*early_segments, *turn.segments}, key=lambda segment: segment.start)
        corrected[index] = replace(turn, segments=tuple(segments))
    return corrected


def _find_early_reply(
    recording: CallRecording, turn: AgentTurn, agent: Sequence[Utterance]
) -> tuple[Segment, ...]:
    """Returns the segments, up to the end of the caller's turn, of a reply that starts before that end."""
    span = turn.caller_turn.span
    for utterance in agent:
        if max(span.start, turn.barge_in_stop_time or 0) < utterance.start < span.end < utterance.end:
            segments = tuple(part for part in utterance.segments if recording.get_span(part).start < span.end)
            goes_on = len(segments) < len(utterance.segments)
            if goes_on or span.end - utterance.start <= _MAX_EARLY_START_S:
                return segments
    return ()
