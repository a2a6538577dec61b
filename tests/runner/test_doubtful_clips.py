"""Which clips of a reply a fallback ASR pass transcribes, given the first pass's word confidences."""

import asyncio

import pytest
from pydantic import TypeAdapter

from tests.peers.command import expect_phrases, make_check
from voicetestops.checks.base import PASSED, CheckContext, CheckDependencies
from voicetestops.checks.registry import AnyCheck
from voicetestops.core.asr import FallbackResult
from voicetestops.core.conversation import Conversation, ConversationTurn, Reply, TranscribedClip
from voicetestops.runner.check_execution import evaluate_checks
from voicetestops.runner.fallback_transcripts import FallbackTranscripts

CLIP_SIZE = 1000
QUESTION = "Is there anything else?"


def make_turn(*marked_texts):
    """Returns a turn with a clip for each text. `word@0.5` sets a confidence, which is otherwise 0.99."""
    clips = []
    for index, marked_text in enumerate(marked_texts):
        parts = [word.partition("@") for word in marked_text.split()]
        words = tuple((word, float(confidence or 0.99)) for word, _, confidence in parts)
        text = " ".join(word for word, _ in words)
        clips.append(TranscribedClip(text, index * CLIP_SIZE, (index + 1) * CLIP_SIZE, words))
    return ConversationTurn(
        Reply(spoken=" ".join(clip.text for clip in clips if clip.text)),
        latency_ms=0,
        is_transcribed=True,
        fallback_pass_count=3,
        clips=tuple(clips),
        sample_ranges=((0, len(clips) * CLIP_SIZE),),
    )


def evaluate_check(check, turn, spoken_texts):
    """Returns whether `check` passes, the clip indices of each fallback pass, and the turn to store."""
    requests = []

    async def transcribe(partial_turn, request):
        if request.known_text is not None:
            return FallbackResult(request.known_text)
        ((start, end),) = partial_turn.sample_ranges
        requests.append(list(range(start // CLIP_SIZE, end // CLIP_SIZE)))
        return FallbackResult(" ".join(spoken_texts[index] for index in requests[-1]))

    conversation = Conversation(turns=(turn,))
    fallback = FallbackTranscripts(conversation, transcribe)
    context = CheckContext(conversation, turn, "", CheckDependencies(None, None))
    evaluation = asyncio.run(
        evaluate_checks([TypeAdapter(AnyCheck).validate_python(check)], context, fallback)
    )
    return evaluation.results == [PASSED], requests, fallback.to_conversation().turns[0]


@pytest.mark.parametrize(
    ("phrase", "first_pass", "spoken_texts", "expected_requests"),
    [
        ("Thursday", ["See you on third@0.3 day.", QUESTION], ["See you on Thursday."], [[0]]),
        ("city hall", ["Hello.", "At the city haul.@0.8"], ["", "At the city hall."], [[1]]),
        ("$122", ["It is $120.", QUESTION], ["It is $122."], [[0]]),
        ("refund", ["Hello.", "", QUESTION], ["", "A refund.", ""], [[1]]),
        ("late fee", ["Hello.", "We add a lake@0.8", "fee."], ["", "We add a late", "fee."], [[1, 2]]),
        # An uncertain word is examined, although another clip clearly has a similar wording.
        ("blue line", ["Not the green line.", "Take the balloon.@0.4"], ["", "Take the blue line."], [[1]]),
        ("$50", ["It is $50.@0.7", QUESTION], ["It is $50."], [[0]]),
        ("$50", ["It is $50.", QUESTION], [], []),
        ("$7.20", ["It is $7.2.", QUESTION], ["It is $7.20."], [[0]]),
    ],
)
def test_spoken_phrase_is_found_from_the_doubtful_clips(phrase, first_pass, spoken_texts, expected_requests):
    has_passed, requests, _ = evaluate_check(expect_phrases(phrase), make_turn(*first_pass), spoken_texts)
    assert has_passed
    assert requests == expected_requests


@pytest.mark.parametrize(
    ("phrase", "first_pass", "expected_pass_count"),
    [
        ("refund", "We@0.5 open at noon.", 0),
        ("was cancelled", "It was confirmed.", 0),
        ("regional office", "Call@0.6 the national office.", 0),
        ("regional office", "Call the national@0.92 office.", 1),
        ("regional office", "Call the national@0.6 office.", 2),
        ("refund", "We open at noon.@0.5", 1),
        ("$103", "It is $102.", 1),
        ("可以退款", "可 以 退 货", 1),
        ("可以退款", "可 以 退 货@0.5", 3),
    ],
)
def test_missing_phrase_gets_more_passes_the_less_sure_the_first_one_is(
    phrase, first_pass, expected_pass_count
):
    turn = make_turn(first_pass)
    has_passed, requests, _ = evaluate_check(expect_phrases(phrase), turn, [turn.reply.spoken])
    assert not has_passed
    assert len(requests) == expected_pass_count


def test_forbidden_phrase_is_confirmed_even_if_the_first_pass_is_sure():
    check = make_check("must_not_contain", phrases=["full refund"])
    has_passed, requests, _ = evaluate_check(check, make_turn("A full refund.", QUESTION), ["A fuel refill."])
    assert (has_passed, requests[0]) == (True, [0])


@pytest.mark.parametrize(("confidence", "expected_pass_count"), [(0.99, 0), (0.6, 1)])
def test_forbidden_phrase_is_searched_again_behind_a_similar_uncertain_word(confidence, expected_pass_count):
    check = make_check("must_not_contain", phrases=["national bank"])
    turn = make_turn(f"The national day.@{confidence}")
    has_passed, requests, _ = evaluate_check(check, turn, ["The national bank."])
    assert len(requests) == expected_pass_count
    assert has_passed == (expected_pass_count == 0)


def test_stored_partial_transcript_is_reused_or_extended():
    spoken_texts = ["On Thursday.", "At the city hall."]
    turn = make_turn("On Thirstday.@0.8", "At the city haul.@0.8")
    _, _, stored_turn = evaluate_check(expect_phrases("Thursday"), turn, spoken_texts)
    assert stored_turn.fallback_transcripts == ("On Thursday. At the city haul.",)
    assert evaluate_check(expect_phrases("Thursday"), stored_turn, spoken_texts)[:2] == (True, [])
    assert evaluate_check(expect_phrases("city hall"), stored_turn, spoken_texts)[:2] == (True, [[0, 1]])
