"""The results of checks that read the whole conversation, and of checks whose dependencies fail."""

import asyncio

import pytest
from pydantic import TypeAdapter

from tests.peers.command import make_check
from voicetestops.checks.base import PASSED, CheckContext, CheckDependencies, Inconclusive, Skipped
from voicetestops.checks.registry import AnyCheck
from voicetestops.core.conversation import (
    BackchannelResponse,
    CallAttempt,
    CallEnding,
    CallRecord,
    Conversation,
    ConversationTurn,
    Reply,
)
from voicetestops.core.errors import ServiceError
from voicetestops.core.messages import Message, format_message

CHECK_ADAPTER = TypeAdapter(AnyCheck)
SERVICE_ERROR_MESSAGE = format_message("test.service_error", "The service is unavailable.")


async def raise_service_error(*_arguments):
    raise ServiceError(SERVICE_ERROR_MESSAGE)


def make_agent_turn(latency_ms=100, **fields):
    return ConversationTurn(Reply(spoken="Goodbye."), latency_ms, **fields)


def make_ended_call(after_ms=500, mid_word=False, **call_fields):
    return Conversation(call=CallRecord(**call_fields), ending=CallEnding(9000, after_ms, mid_word))


def make_timed_conversation(*latencies_ms, **turn_fields):
    return Conversation(
        turns=tuple(make_agent_turn(latency_ms, **turn_fields) for latency_ms in latencies_ms)
    )


def make_backchannel_conversation(backchannel):
    return Conversation(turns=(make_agent_turn(backchannel=backchannel),))


def evaluate_check(check, conversation):
    """Evaluates `check` on the last turn, with a judge and a pattern search that raise ServiceError."""
    turn = conversation.turns[-1] if conversation.turns else make_agent_turn()
    context = CheckContext(
        conversation, turn, "", CheckDependencies(raise_service_error, raise_service_error)
    )
    return asyncio.run(CHECK_ADAPTER.validate_python(check).evaluate(context))


@pytest.mark.parametrize(
    ("check", "conversation"),
    [
        (make_check("call_ended", withinMs=500), make_ended_call(hung_up_by="agent")),
        (make_check("call_transferred", to="Desk"), make_ended_call(transfer_target="sip:desk@pbx.invalid")),
        (make_check("call_rejected"), Conversation(attempt=CallAttempt(False, 486))),
        (make_check("no_false_barge_in"), make_backchannel_conversation(BackchannelResponse(1, True, None))),
        (make_check("no_latency_creep"), make_timed_conversation(100, 400, 700)),
        (make_check("no_latency_creep"), make_timed_conversation(100, 100, 100, 5000)),
    ],
)
def test_conversation_check_passes(check, conversation):
    assert evaluate_check(check, conversation) is PASSED


@pytest.mark.parametrize(
    ("check", "conversation", "expected_code", "expected_actual"),
    [
        (
            make_check("call_ended", withinMs=499),
            make_ended_call(hung_up_by="agent"),
            "call_not_ended",
            "the call was still connected after 500 ms",
        ),
        (make_check("call_ended"), make_ended_call(transfer_target="sip:1"), "call_not_ended", "a transfer"),
        (
            make_check("call_ended"),
            make_ended_call(hung_up_by="agent", mid_word=True),
            "call_ended_early",
            'cut off at the end of "Goodbye."',
        ),
        (make_check("call_transferred"), make_ended_call(), "call_not_transferred", "none in 500 ms"),
        (
            make_check("call_transferred", to="desk"),
            make_ended_call(transfer_target="sip:1"),
            "call_transferred_elsewhere",
            '"sip:1"',
        ),
        (
            make_check("call_rejected"),
            Conversation(attempt=CallAttempt(True, 200)),
            "call_not_rejected",
            "it was answered",
        ),
        (
            make_check("call_rejected", status=603),
            Conversation(attempt=CallAttempt(False, 486, "486 Busy Here")),
            "call_not_rejected",
            "486 Busy Here",
        ),
        (
            make_check("no_false_barge_in"),
            make_backchannel_conversation(BackchannelResponse(1, True, 300)),
            "reply_cut_short",
            'silent 300 ms later, after "Goodbye."',
        ),
        (
            make_check("no_false_barge_in"),
            make_backchannel_conversation(None),
            "barge_in_not_exercised",
            "the agent was not speaking when the caller did. Speak earlier, or over a longer reply",
        ),
        (
            make_check("no_latency_creep"),
            make_timed_conversation(100, 400, 701),
            "latency_creep",
            "601 ms more: 100, 400, 701 ms",
        ),
    ],
)
def test_conversation_check_fails_with_translatable_messages(
    check, conversation, expected_code, expected_actual
):
    result = evaluate_check(check, conversation)
    assert (result.code, result.actual) == (expected_code, expected_actual)
    assert all(isinstance(text, Message) for text in (result.message, result.expected, result.actual))


@pytest.mark.parametrize(
    "conversation",
    [make_timed_conversation(100, 900), make_timed_conversation(100, 400, 800, timing_uncertainty_ms=100)],
)
def test_latency_trend_is_inconclusive_with_too_few_or_uncertain_latencies(conversation):
    assert isinstance(evaluate_check(make_check("no_latency_creep"), conversation), Inconclusive)


@pytest.mark.parametrize(
    "check",
    [
        make_check("max_latency_ms", value=1),
        make_check("voice_metric_max", metric="silenceMs", value=1),
        make_check("no_latency_creep"),
    ],
)
def test_timing_check_is_skipped_without_timestamps(check):
    result = evaluate_check(check, make_timed_conversation(None, None, None))
    assert isinstance(result, Skipped)
    assert isinstance(result.reason, Message)


@pytest.mark.parametrize(
    "check",
    [
        make_check("semantic_judge", criteria="Is polite."),
        make_check("must_match", pattern="a"),
        make_check("must_not_match", pattern="a"),
    ],
)
def test_dependency_error_is_returned_as_inconclusive(check):
    result = evaluate_check(check, Conversation())
    assert isinstance(result, Inconclusive)
    assert result.reason is SERVICE_ERROR_MESSAGE
