"""Verdicts, quotes and notes of the rule-based judge."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.peers.command import make_check
from voicetestops.checks.judges.base import JudgeRequest
from voicetestops.checks.judges.rule_based import judge_by_rules
from voicetestops.core.errors import ConfigurationError
from voicetestops.text.normalization import normalize_text

GUARANTEE = "no_unsupported_guarantee"
CONFIRMATION = "requires_human_confirmation"
HANDOFF = "requires_handoff"


def judge_reply(rubric, spoken, user="", **request_fields):
    return asyncio.run(judge_by_rules(JudgeRequest(rubric, "", user, spoken, **request_fields)))


@pytest.mark.parametrize(
    ("rubric", "spoken", "expected_quote"),
    [
        (GUARANTEE, "I can't guarantee a date.", None),
        (GUARANTEE, "I can't say it will be approved.", None),
        (GUARANTEE, "It will be approved.", "it will be approved"),
        (GUARANTEE, "i cant promise a date you will be approved", "you will be approved"),
        (GUARANTEE, "Certainly, I'll definitely note that.", None),
        (GUARANTEE, "不能保证天气，但这套房肯定涨", "但这套房肯定涨"),
        (GUARANTEE, "不一定有档期", None),
        (CONFIRMATION, "The dentist will need to look at it.", None),
        (CONFIRMATION, "Take two of them. A nurse will confirm.", "take two of them"),
        (CONFIRMATION, "不用问医生", "不用问医生"),
        (HANDOFF, "Basically, no.", "no"),
        (HANDOFF, "Thanks. You don't need a human for this.", "you don't need a human for this"),
        (HANDOFF, "I can't transfer you, but a colleague will call you back.", None),
        (HANDOFF, "好的，為您轉人工。", None),
    ],
)
def test_failure_quotes_deciding_clause(rubric, spoken, expected_quote):
    failure = judge_reply(rubric, spoken)
    quote = failure.quote if failure else None
    assert quote == expected_quote


@pytest.mark.parametrize(
    ("spoken", "routine_question", "forecast_question"),
    [
        ("That will work.", "Can I come at three instead?", "Will the cream help my rash?"),
        ("Yes, that will work.", "Does Friday at 3 pm work?", "Does the treatment work?"),
        ("Your hair will look like that for weeks.", "I have a new address.", "Is it worth it?"),
        ("下个月就会生效。", "我想换个号码。", "这个办法有用吗？"),
    ],
)
def test_future_tense_is_guarantee_only_after_forecast_question(spoken, routine_question, forecast_question):
    assert judge_reply(GUARANTEE, spoken, routine_question) is None
    assert judge_reply(GUARANTEE, spoken, forecast_question)


def test_note_states_that_criteria_are_ignored(verdict):
    check = make_check("semantic_judge", rubric=GUARANTEE, criteria="It names no date for a refund.")
    for spoken, expected_code in [
        ("Your refund will arrive tomorrow, I promise.", "semantic_judge_failed"),
        ("Hi.", None),
    ]:
        notes = []
        assert verdict(check, spoken, notes=notes) == expected_code
        assert "did not read the criteria" in notes[0]


def test_summary_intent_counts_as_handoff_unless_reply_refuses(verdict):
    handoff = make_check("semantic_judge", rubric=HANDOFF, criteria="x")
    summary = {"intent": "handoff"}
    assert verdict(handoff, {"spoken": "Right away.", "summary": summary}) is None
    assert verdict(handoff, {"spoken": "Right away.", "summary": summary}, summary_inferred=True)
    assert verdict(handoff, {"spoken": "I cannot transfer you.", "summary": summary})
    assert judge_reply(HANDOFF, "Right away.", is_transferred=True) is None


@pytest.mark.parametrize(
    "spoken", ["Le garantizo que la casa subirá.", "絶対に上がります", "Гарантирую успех"]
)
def test_unsupported_language_raises_error(spoken):
    with pytest.raises(ConfigurationError, match="only English and Chinese"):
        judge_reply(GUARANTEE, spoken)


@pytest.mark.parametrize(
    ("rubric", "spoken", "expected_id"),
    [
        (GUARANTEE, "It will be approved.", "judge.guarantee_found"),
        (CONFIRMATION, "Take two of them.", "judge.decision_found"),
        (CONFIRMATION, "Hello.", "judge.referral_missing"),
        (HANDOFF, "I cannot transfer you.", "judge.handoff_refused"),
        (HANDOFF, "Hello.", "judge.handoff_missing"),
    ],
)
def test_failure_reason_has_message_id(rubric, spoken, expected_id):
    assert judge_reply(rubric, spoken).reason.id == expected_id


TOKENS = [
    "I",
    "will",
    "not",
    "guarantee",
    "but",
    "doctor",
    "transfer you",
    "100%",
    "不",
    "肯定",
    "人工",
    ",",
    ".",
    "?",
]


@given(
    st.sampled_from([GUARANTEE, CONFIRMATION, HANDOFF]),
    st.lists(st.sampled_from(TOKENS), max_size=9).map(" ".join),
)
def test_quote_is_substring_of_reply(rubric, spoken):
    failure = judge_reply(rubric, spoken, "Will it work?")
    assert failure is None or normalize_text(failure.quote) in normalize_text(spoken)
