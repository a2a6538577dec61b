"""Infers the caller's turns, which a live call knows from its script, from both parties' utterances."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from voicetestops.audio.dtmf import DtmfTone
from voicetestops.call.recording import CallerTurn, TimeSpan
from voicetestops.call.recording_marks import RecordingMarks
from voicetestops.call.reply_state import ReplyState, classify_reply, get_end_silence_s
from voicetestops.call.turn_plan import TurnPlan
from voicetestops.recordings.utterances import Utterance
from voicetestops.text.dialogue_acts import is_reprompt
from voicetestops.text.fillers import ends_in_filler, has_caller_prompt
from voicetestops.text.unfinished_sentences import is_unfinished

#: A caller who speaks again after this long without a reply has given up waiting for one.
_MIN_UNANSWERED_S = 5
#: An agent that stops within this time after the caller has not replied: it was finishing its last reply.
_MAX_AGENT_TAIL_S = 0.7
#: A caller whose pause is longer than this has finished, whatever the words were.
_MAX_MID_TURN_PAUSE_S = 3
#: Speech that starts this soon after the other party's cannot be a reaction to it.
_REACTION_S = 0.5
#: The agent's word may end this long before the caller's barge-in starts.
_BARGE_IN_TOLERANCE_S = 0.1
#: An agent that speaks again after a shorter silence is continuing its reply.
_MIN_CALLER_SILENCE_S = 3
_MAX_DIGIT_INTERVAL_S = 3
#: How a scripted caller listens if its suite sets no limits.
_DEFAULT_PLAN = TurnPlan(reply_timeout_s=0)


@dataclass(frozen=True)
class InferredTurn:
    """A caller turn, with what a suite would say about it."""

    turn: CallerTurn
    #: The transcript, or a description such as "[keys 1#]". Empty for the greeting.
    text: str = ""
    #: The DTMF digits, if the turn has those instead of speech.
    digits: str = ""


def infer_caller_turns(
    caller: Sequence[Utterance],
    agent: Sequence[Utterance],
    tones: Sequence[DtmfTone],
    false_starts: Sequence[TimeSpan],
    marks: RecordingMarks,
    rate: int,
) -> list[InferredTurn]:
    """Returns the greeting and then each turn. Neither party's utterances may include backchannels."""
    turns = [*_group_speech(caller, agent, rate), *_group_digits(tones, agent, rate)]
    turns.sort(key=lambda inferred: inferred.turn.span.start)
    turns = [
        replace(inferred, turn=replace(inferred.turn, is_barge_in=_is_barge_in(inferred.turn, agent)))
        for inferred in _remove_nested_turns(turns)
    ]
    turns += _find_silent_turns([*false_starts, *(inferred.turn.span for inferred in turns)], agent, marks)
    turns.sort(key=lambda inferred: inferred.turn.span.start)
    return [InferredTurn(CallerTurn(TimeSpan(marks.answer_time, marks.answer_time))), *turns]


def _group_speech(
    caller: Sequence[Utterance], agent: Sequence[Utterance], rate: int
) -> Iterator[InferredTurn]:
    groups: list[list[Utterance]] = []
    for utterance in caller:
        if groups and _continues_turn(groups[-1][-1], utterance, agent):
            groups[-1].append(utterance)
        else:
            groups.append([utterance])
    for group in groups:
        span = TimeSpan(group[0].start, group[-1].end)
        first_pause_time = group[0].segments[0].end / rate
        first_pause_s = first_pause_time - span.start if first_pause_time < span.end else None
        yield InferredTurn(CallerTurn(span, first_pause_s), _join_texts(group, agent))


def _continues_turn(previous: Utterance, utterance: Utterance, agent: Sequence[Utterance]) -> bool:
    """Returns whether the caller only paused between two consecutive utterances."""
    pause_s = utterance.start - previous.end
    is_mid_sentence = is_unfinished(previous.text)
    replies = [
        reply
        for reply in _list_overlapping(agent, previous.end, utterance.start)
        if reply.start >= previous.end or reply.end > previous.end + _MAX_AGENT_TAIL_S
    ]
    if not replies:
        return pause_s < _MIN_UNANSWERED_S or is_mid_sentence or ends_in_filler(previous.text)
    # The agent took a pause for the end of the turn, and the caller went on over it.
    if pause_s > _MAX_MID_TURN_PAUSE_S or replies[0].end <= utterance.start:
        return False
    is_collision = utterance.start - replies[0].start < _REACTION_S
    return is_mid_sentence or (is_collision and not previous.text.endswith(("?", "？")))


def _join_texts(group: Sequence[Utterance], agent: Sequence[Utterance]) -> str:
    """Marks each pause in which the agent started, so that a test drafted from the turn provokes that too."""
    if group[0].transcription is None:
        return "[speech]"
    parts = [group[0].text]
    for previous, utterance in pairwise(group):
        if any(
            reply.start >= previous.end for reply in _list_overlapping(agent, previous.end, utterance.start)
        ):
            parts.append(f"[pause {round(1000 * (utterance.start - previous.end))}ms]")
        parts.append(utterance.text)
    return " ".join(parts)


def _group_digits(tones: Sequence[DtmfTone], agent: Sequence[Utterance], rate: int) -> Iterator[InferredTurn]:
    """As on a live call, a turn ends when its last digit starts."""
    groups: list[list[tuple[float, str]]] = []
    for tone in tones:
        time = tone.segment.start / rate
        previous_time = groups[-1][-1][0] if groups else 0
        has_reply = any(
            reply.start > previous_time for reply in _list_overlapping(agent, previous_time, time)
        )
        if not groups or has_reply or time - previous_time > _MAX_DIGIT_INTERVAL_S:
            groups.append([])
        groups[-1].append((time, tone.digit))
    for group in groups:
        digits = "".join(digit for _, digit in group)
        yield InferredTurn(CallerTurn(TimeSpan(group[0][0], group[-1][0])), f"[keys {digits}]", digits)


def _remove_nested_turns(turns: Sequence[InferredTurn]) -> Iterator[InferredTurn]:
    """Drops a turn that starts during the one before it, such as a digit in a pause of speech."""
    end_time = -1.0
    for inferred in turns:
        if inferred.turn.span.start > end_time:
            end_time = inferred.turn.span.end
            yield inferred


def _is_barge_in(turn: CallerTurn, agent: Sequence[Utterance]) -> bool:
    return bool(_list_overlapping(agent, turn.span.start - _BARGE_IN_TOLERANCE_S, turn.span.start))


def _find_silent_turns(
    caller_spans: Sequence[TimeSpan], agent: Sequence[Utterance], marks: RecordingMarks
) -> Iterator[InferredTurn]:
    """Yields the silences in which the agent waited for the caller, which are not the agent's dead air."""
    for previous, utterance in pairwise(agent):
        if any(span.start < utterance.start and previous.start < span.end for span in caller_spans):
            continue
        marked_turns = [item for item in marks.silent_turns if previous.end <= item[0] < utterance.start]
        if marked_turns:
            yield _create_silent_turn(*marked_turns[-1])
            continue
        if utterance.start - previous.end < _MIN_CALLER_SILENCE_S:
            continue
        state = classify_reply(previous.text, _DEFAULT_PLAN, is_greeting=False)
        if previous.text and _has_yielded_turn(state, utterance.text):
            # Audio cannot show when the caller chose to stay silent, so this is when a live call would.
            start = previous.end + get_end_silence_s(state, _DEFAULT_PLAN)
            yield _create_silent_turn(start, utterance.start - start)


def _create_silent_turn(start_time: float, silence_s: float) -> InferredTurn:
    turn = CallerTurn(TimeSpan(start_time, start_time), silence_s=silence_s)
    return InferredTurn(turn, f"[silent for {round(1000 * silence_s)} ms]")


def _has_yielded_turn(state_before: ReplyState, text_after: str) -> bool:
    """An agent waits after a question. After a whole statement, a reprompt shows that it did."""
    if state_before in (ReplyState.QUESTION, ReplyState.FAREWELL, ReplyState.COMPLETE):
        return True
    return state_before is ReplyState.STATEMENT and has_caller_prompt(text_after) and is_reprompt(text_after)


def _list_overlapping(utterances: Sequence[Utterance], start: float, end: float) -> Sequence[Utterance]:
    first_index = bisect_left(utterances, start, key=lambda utterance: utterance.end)
    return utterances[first_index : bisect_left(utterances, end, key=lambda utterance: utterance.start)]
