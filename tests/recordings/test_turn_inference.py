"""Turns and faults from known utterances. Noise stands in for speech, so no model runs."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voicetestops.audio.buffer import AudioBuffer, compute_rms_levels, split_into_frames
from voicetestops.audio.vad import Segment, VoiceActivity
from voicetestops.call.recording_marks import RecordingMarks
from voicetestops.drafting.fault_limits import FaultLimits
from voicetestops.drafting.voice_checks import list_regression_checks, list_voice_checks
from voicetestops.recordings.conversation import build_recorded_conversation
from voicetestops.recordings.reconstruction import reconstruct_call
from voicetestops.recordings.speech_detection import Channel
from voicetestops.recordings.utterances import Utterance, group_segments
from voicetestops.speech.asr.base import Transcription

RATE = 8000
WINDOW_SIZE = 256
NOISE = np.random.default_rng(0).normal(0, 2000, 200 * RATE).astype(np.int16)
HALLUCINATION = "You got up to the boys."
GREETING = ("agent", 0.5, 2, "How can I help?")


def build_conversation_from(*rows, duration_s=None):
    """Each row is a speaker, a start and an end in seconds, and the text of that one segment."""
    samples = np.zeros(round(RATE * (duration_s or max(row[2] for row in rows) + 1)), np.int16)
    texts = {"caller": {}, "agent": {}}
    for speaker, start_s, end_s, text in rows:
        texts[speaker][Segment(round(start_s * RATE), round(end_s * RATE))] = text
    for segment in texts["agent"]:
        samples[segment.start : segment.end] = NOISE[segment.start : segment.end]
    levels = compute_rms_levels(split_into_frames(samples, WINDOW_SIZE))
    activity = VoiceActivity(
        rate=RATE,
        segments=tuple(texts["agent"]),
        open_segment=None,
        window_levels=levels.tolist(),
        window_sound_flags=(levels > 50).tolist(),
    )

    def transcribe(speaker, segments):
        text = " ".join(texts[speaker].get(segment, "…") for segment in segments)
        return Transcription(text, 0.2 if text == HALLUCINATION else 0.9, 0)

    caller, agent = (
        [
            Utterance(part.segments, part.start, part.end, transcribe(speaker, part.segments))
            for part in group_segments(list(texts[speaker]), list(texts[other]), RATE)
        ]
        for speaker, other in (("caller", "agent"), ("agent", "caller"))
    )
    call = reconstruct_call(
        Channel(AudioBuffer(samples, RATE), activity), caller, agent, [], RecordingMarks()
    )
    replies = [transcribe("agent", turn.segments) if turn.segments else None for turn in call.agent_turns]
    return build_recorded_conversation(call, replies, Path("call.wav"), 0)


def list_dialogue(conversation):
    return [(turn.caller_text, turn.reply.spoken) for turn in conversation.turns]


def list_faults(conversation):
    """Returns the turn index and the metric, or else the type, of each limit that a turn exceeds."""
    return [
        (index, check.get("metric", check["type"]))
        for index, turn in enumerate(conversation.turns)
        for check in list_regression_checks(turn, conversation.call)
        if "value" in check
    ]


@pytest.mark.parametrize("backchannel", ["Uh-huh.", "Okay.", "Ahem", "嗯。"])
def test_backchannels_of_both_parties_are_neither_turns_nor_overlaps(backchannel):
    conversation = build_conversation_from(
        GREETING,
        ("caller", 3, 8, "My number is five five five, one two one two."),
        ("agent", 5, 5.4, backchannel),
        ("agent", 9, 16, "Your order left our warehouse today."),
        ("caller", 11, 11.4, backchannel),
    )

    assert [caller_text[:9] for caller_text, _ in list_dialogue(conversation)] == ["My number"]
    assert conversation.turns[0].reply.voice_metrics["interruptionCount"] == 0
    assert conversation.turns[0].backchannel.was_speaking
    assert list_faults(conversation) == []


@pytest.mark.parametrize(("text", "turn_count"), [(HALLUCINATION, 0), ("I said that I want a person.", 1)])
def test_speech_under_the_agents_is_a_barge_in_only_if_it_is_intelligible(text, turn_count):
    conversation = build_conversation_from(("agent", 0.5, 9, "Welcome."), ("caller", 3, 5.5, text))

    assert len(conversation.turns) == turn_count


def test_short_answer_that_overlaps_the_end_of_a_question_is_a_turn():
    conversation = build_conversation_from(
        ("agent", 0.5, 3, "Is that for today?"),
        ("caller", 2.7, 3.1, "Yes."),
        ("agent", 4, 5, "It is booked."),
    )

    assert list_dialogue(conversation) == [("Yes.", "It is booked.")]
    assert list_faults(conversation) == []


def test_reply_that_starts_in_the_callers_last_word_is_one_reply_without_fault():
    conversation = build_conversation_from(
        GREETING,
        ("caller", 3, 11, "I would like to know my balance."),
        ("agent", 10.7, 15, "Certainly, I have it here."),
        ("agent", 15.6, 17, "It is ten dollars."),
    )

    assert conversation.greeting.reply.spoken == "How can I help?"
    assert conversation.turns[0].reply.spoken == "Certainly, I have it here. It is ten dollars."
    assert conversation.turns[0].latency_ms == 0
    assert list_faults(conversation) == []


@pytest.mark.parametrize(("first_words", "turn_count"), [("I would", 1), ("Yes.", 2)])
def test_false_start_is_no_turn_but_a_whole_answer_is(first_words, turn_count):
    conversation = build_conversation_from(
        ("agent", 0.5, 2, "That is for Friday."),
        ("caller", 5, 5.5, first_words),
        ("agent", 5.4, 7, "What else can I do?"),
        ("caller", 8, 10, "I would like a receipt."),
        ("agent", 11, 12, "It is sent."),
    )

    assert len(conversation.turns) == turn_count
    assert list_faults(conversation) == []


def test_reply_that_outlasts_the_turn_it_cut_into_is_one_fault():
    conversation = build_conversation_from(
        GREETING,
        ("caller", 3, 8, "My number is five five five, one two one two."),
        ("agent", 6, 13, "Sorry, I did not catch that."),
        ("agent", 20, 21, "Are you still there?"),
    )

    assert list_faults(conversation) == [(0, "interruptionCount")]


def test_pauses_in_a_dictation_do_not_split_the_turn():
    conversation = build_conversation_from(
        GREETING,
        ("caller", 3, 4, "Hold on, let me find it."),
        ("caller", 12, 13, "Seven Main Street."),
        ("caller", 15, 16, "Salem."),
        ("agent", 17, 18, "Thank you."),
    )

    assert list_dialogue(conversation) == [
        ("Hold on, let me find it. Seven Main Street. Salem.", "Thank you.")
    ]
    assert conversation.turns[0].latency_ms == 1000


def test_agent_that_cuts_into_a_pause_talks_over_one_turn():
    conversation = build_conversation_from(
        GREETING,
        ("caller", 3, 4.5, "I would like to change my"),
        ("agent", 5, 7, "Sorry, I did not catch that."),
        ("caller", 5.8, 8, "appointment on Friday."),
        ("agent", 9, 10, "It is changed."),
    )

    assert list_dialogue(conversation) == [
        ("I would like to change my [pause 1300ms] appointment on Friday.", "It is changed.")
    ]
    assert list_faults(conversation) == [(0, "interruptionCount")]
    assert "Sorry, I did not catch that." in conversation.call.notes[0]


def test_speech_over_a_long_turn_does_not_make_that_turn_dead_air():
    conversation = build_conversation_from(
        GREETING,
        ("caller", 3, 20, "It is a long story."),
        ("agent", 12, 14, "May I have your name first?"),
        ("agent", 21, 22, "I am sorry about that."),
    )

    assert conversation.greeting.reply.voice_metrics["silenceMs"] < 1000
    assert list_faults(conversation) == [(0, "interruptionCount")]


@pytest.mark.parametrize(("reply_end_s", "expected_faults"), [(8.6, []), (13, [(1, "bargeInStopMs")])])
def test_barge_in_is_a_fault_only_if_the_agent_goes_on(reply_end_s, expected_faults):
    conversation = build_conversation_from(
        GREETING,
        ("caller", 3, 4, "What do you offer?"),
        ("agent", 5, reply_end_s, "We offer many things."),
        ("caller", 8, 9, "Wait, stop."),
        ("agent", reply_end_s + 1.5, reply_end_s + 3, "Go ahead, please."),
    )

    assert conversation.turns[1].reply.voice_metrics["bargeInStopMs"] == round(1000 * (reply_end_s - 8))
    assert list_faults(conversation) == expected_faults


@pytest.mark.parametrize(
    ("before", "after", "is_callers_silence"),
    [
        ("Which day would you like?", "I will end the call now.", True),
        ("It costs eighty dollars.", "Are you still there?", True),
        ("One moment, please.", "Is Friday good for you?", False),
        ("Okay.", "What is the amount?", False),
        ("I have found your order.", "It ships today.", False),
    ],
)
def test_long_silence_is_the_callers_only_if_the_agent_was_waiting(before, after, is_callers_silence):
    conversation = build_conversation_from(
        GREETING, ("caller", 3, 4, "I need help."), ("agent", 5, 6, before), ("agent", 15, 16, after)
    )

    assert conversation.turns[-1].caller_text.startswith("[silent for") == is_callers_silence
    assert list_faults(conversation) == ([] if is_callers_silence else [(0, "silenceMs")])
    assert any(event.kind == "dead_air" for event in conversation.call.timeline) != is_callers_silence


def test_question_that_gets_no_reply_is_dead_air_and_a_goodbye_is_not():
    conversation = build_conversation_from(
        GREETING,
        ("caller", 3, 4, "Are you open today?"),
        ("caller", 12, 13, "Hello?"),
        ("agent", 14, 15, "Yes, we are open."),
        ("caller", 16, 17, "Thanks, bye."),
        duration_s=30,
    )

    assert conversation.turns[0].reply.voice_metrics["silenceMs"] == 8000
    assert len(conversation.turns) == 3
    assert list_faults(conversation) == [(0, "silenceMs")]


@pytest.mark.parametrize(("wait_s", "expected"), [(2.9, []), (3.5, ["max_latency_ms"]), (8, ["silenceMs"])])
def test_slow_reply_fails_one_check(wait_s, expected):
    conversation = build_conversation_from(
        GREETING, ("caller", 3, 4, "Are you open?"), ("agent", 4 + wait_s, 5 + wait_s, "We are.")
    )

    assert [name for _, name in list_faults(conversation)] == expected


def test_lead_in_before_the_greeting_is_not_dead_air():
    conversation = build_conversation_from(("agent", 20, 22, "How can I help?"), ("caller", 23, 24, "Bye."))

    checks = list_voice_checks(conversation.greeting, conversation.call, FaultLimits(), is_greeting=True)

    assert [check.get("metric", check["type"]) for check in checks] == ["dropoutCount", "no_repetition"]
    assert "dead_air" not in [event.kind for event in conversation.call.timeline]


def test_swapped_channels_get_a_note():
    conversation = build_conversation_from(("caller", *GREETING[1:]), ("agent", 3, 4, "I need a card."))

    assert "--agent-channel" in conversation.call.notes[0]


_SPEECH = st.lists(
    st.tuples(
        st.integers(4, 70),
        st.integers(1, 50),
        st.sampled_from(["Okay.", "Is it?", "It is my", "Fine by me."]),
    ),
    min_size=1,
    max_size=6,
)


@settings(max_examples=40)
@given(_SPEECH, _SPEECH)
def test_any_timing_gives_ordered_replies_and_no_negative_metric(caller_speech, agent_speech):
    rows = []
    for speaker, speech in (("caller", caller_speech), ("agent", agent_speech)):
        end_s = 0
        for pause_tenths, duration_tenths, text in speech:
            start_s = end_s + pause_tenths / 10
            end_s = start_s + duration_tenths / 10
            rows.append((speaker, start_s, end_s, text))

    conversation = build_conversation_from(*rows)

    replies = [turn.reply for turn in conversation.agent_turns if turn.reply.spoken]
    edges_ms = [
        edge
        for reply in replies
        for edge in (reply.audio["startMs"], reply.audio["startMs"] + reply.audio["durationMs"])
    ]
    assert edges_ms == sorted(edges_ms)
    assert all(value >= 0 for reply in replies for value in reply.voice_metrics.values())
