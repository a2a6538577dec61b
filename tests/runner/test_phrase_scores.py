"""How the recognizers' scores of expected phrases save fallback passes, and decide Mandarin phrases."""

import asyncio

import pytest
from pydantic import TypeAdapter

from tests.peers.command import expect_phrases, make_check
from tests.runner.test_doubtful_clips import make_turn
from voicetestops.checks.base import PASSED, CheckContext, CheckDependencies
from voicetestops.checks.registry import AnyCheck
from voicetestops.core.asr import MIN_LOG_RATIO, FallbackResult, PhraseScore
from voicetestops.core.conversation import Conversation
from voicetestops.runner.check_execution import evaluate_checks
from voicetestops.runner.fallback_transcripts import FallbackTranscripts


def evaluate_check(check, turn, results):
    """Returns whether `check` passes, the requests, and the turn to store.

    `results` has the text, the score and the replaced text of each recognizer. Without it, there is no audio.
    """
    requests = []

    async def transcribe(partial_turn, request):
        requests.append((request.recognizer_index, *partial_turn.sample_ranges))
        text, log_ratio, replaced_text = results[request.recognizer_index]
        return FallbackResult(
            text, tuple(PhraseScore(item, log_ratio, replaced_text) for item in request.phrases)
        )

    conversation = Conversation(turns=(turn,))
    fallback = FallbackTranscripts(conversation, transcribe if results else None)
    context = CheckContext(conversation, turn, "", CheckDependencies(None, None))
    evaluation = asyncio.run(
        evaluate_checks([TypeAdapter(AnyCheck).validate_python(check)], context, fallback)
    )
    return evaluation.results == [PASSED], requests, fallback.to_conversation().turns[0]


@pytest.mark.parametrize(
    ("phrase", "first_pass", "log_ratio", "expected_pass_count"),
    [
        ("regional office", "Call the national@0.6 office.", MIN_LOG_RATIO, 0),
        ("regional office", "Call the national@0.6 office.", -7, 1),
        ("regional office", "Call the national@0.6 office.", -2, 2),
        ("regional office", "Call@0.3 the@0.3 national@0.4 office.", MIN_LOG_RATIO, 2),
        ("$103", "It is $102.", -7, 0),
        ("$103", "It is $102.", -3, 1),
        ("$103", "It is 100. and two dollars.", MIN_LOG_RATIO, 1),
        ("$103", "It is $102.@0.5", MIN_LOG_RATIO, 1),
    ],
)
def test_lower_score_gets_fewer_passes(phrase, first_pass, log_ratio, expected_pass_count):
    turn = make_turn(first_pass)
    results = [(turn.reply.spoken, log_ratio, "")] * 4

    has_passed, requests, stored_turn = evaluate_check(expect_phrases(phrase), turn, results)

    assert not has_passed
    assert [index for index, _ in requests] == list(range(1 + expected_pass_count))
    assert evaluate_check(expect_phrases(phrase), stored_turn, results)[:2] == (False, [])


def test_pass_for_another_check_finds_a_phrase_that_was_ruled_out():
    turn = make_turn("Call the nationalist.@0.6")
    checks = [TypeAdapter(AnyCheck).validate_python(expect_phrases(item)) for item in ("list", "Monday")]

    async def transcribe(_turn, request):
        scores = (PhraseScore("list", -1), PhraseScore("Monday", MIN_LOG_RATIO))
        return FallbackResult(request.known_text or "Call on Monday for the list.", scores)

    context = CheckContext(Conversation(), turn, "", CheckDependencies(None, None))
    fallback = FallbackTranscripts(context.conversation, transcribe)
    assert asyncio.run(evaluate_checks(checks, context, fallback)).results == [PASSED, PASSED]


def test_high_score_alone_does_not_match_an_english_phrase():
    turn = make_turn("See you on Sunday.@0.4")
    assert not evaluate_check(expect_phrases("Monday"), turn, [(turn.reply.spoken, 5, "Sunday")] * 4)[0]


@pytest.mark.parametrize(
    ("phrase", "first_pass", "fallback_text", "replaced_text", "log_ratios", "expected_result"),
    [
        ("维修空调", "为纠狗桥", "上门维修空桥", "维修空桥", [-1], (True, 1)),
        ("维修空调", "为纠狗桥", "上门维修空桥", "维修空桥", [-6, -4], (True, 2)),
        pytest.param(
            "维修空调", "为纠狗桥", "上门维修空桥", "维修空桥", [-8, -8, -8], (False, 3), id="accent"
        ),
        pytest.param("汽油", "更欢鸡又", "需要更换机油", "", [-8, -8], (False, 2), id="similar_word"),
        pytest.param("冰箱", "为纠狗桥", "上门维修空调", "", [-8], (False, 1), id="ruled_out"),
        pytest.param("汽油", "更欢鸡又", "需要更换机油", "机油", [-1, -1, -1], (False, 2), id="other_word"),
        pytest.param("汽油", "更欢鸡又", "需要更换机油", "机油", [-4, -6], (False, 2), id="confirmed_word"),
        pytest.param(
            "王先生", "您好璜先生", "您好璜先生", "璜先生", [-1, -1, -1], (False, 3), id="unanimous"
        ),
        pytest.param("三点半", "下无凉电", "下午两点半", "两点半", [-1, -1, -1], (False, 3), id="number"),
        pytest.param("包含早餐", "布包寒", "不包含早掺", "包含早掺", [-1, -1, -1], (False, 3), id="negated"),
    ],
)
def test_mandarin_phrase_matches_by_score_only_in_place_of_a_non_word(
    phrase, first_pass, fallback_text, replaced_text, log_ratios, expected_result
):
    turn = make_turn(f"{first_pass}@0.3")
    results = [None, *((fallback_text, log_ratio, replaced_text) for log_ratio in log_ratios)]

    has_passed, requests, stored_turn = evaluate_check(expect_phrases(phrase), turn, results)

    assert (has_passed, len(requests)) == expected_result
    assert evaluate_check(expect_phrases(phrase), stored_turn, None)[0] == has_passed


def test_forbidden_phrase_is_not_scored():
    check = make_check("must_not_contain", phrases=["维修空调"])
    results = [("上门维修空桥", 0, "维修空桥")] * 4

    has_passed, _, stored_turn = evaluate_check(check, make_turn("为纠狗桥@0.3"), results)

    assert has_passed
    assert not any(stored_turn.fallback_scores)


def test_stored_pass_is_repeated_for_a_phrase_that_it_has_not_scored():
    results = [None, ("上门维修空桥", -1, "维修空桥")]
    _, _, stored_turn = evaluate_check(expect_phrases("上门"), make_turn("为纠狗桥@0.3"), results)

    has_passed, requests, _ = evaluate_check(expect_phrases("维修空调"), stored_turn, results)

    assert (has_passed, len(requests)) == (True, 1)
