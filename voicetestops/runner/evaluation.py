"""Evaluates a test case's checks on a finished conversation, live or stored."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from voicetestops.checks.base import (
    CheckContext,
    CheckDependencies,
    CheckResult,
    Failed,
    Inconclusive,
    Passed,
    Skipped,
)
from voicetestops.core.conversation import (
    Conversation,
    ConversationTurn,
    JsonObject,
    Reply,
    Severity,
    ToolCall,
)
from voicetestops.core.errors import REDUCE_LOAD_HINT, Location
from voicetestops.core.messages import format_message, join_messages
from voicetestops.core.results import (
    AGENT_ERROR,
    GREETING_INDEX,
    WHOLE_CALL_INDEX,
    Failure,
    ScenarioResult,
    TurnResult,
)
from voicetestops.runner.backend.evidence import qualify_backend_results
from voicetestops.runner.call_evidence import qualify_results
from voicetestops.runner.caller_evidence import evaluate_end_reason, waive_caller_failures
from voicetestops.runner.check_execution import evaluate_checks, evaluate_scenario_check
from voicetestops.runner.fallback_transcripts import FallbackTranscripts, TranscribeFallback
from voicetestops.suite.test_case import TestCase

#: How many earlier turns a check can read. The limit keeps a very long scenario linear.
_MAX_HISTORY_LENGTH = 100


class Evaluation(NamedTuple):
    """The outcome of `evaluate_conversation`."""

    #: Not redacted.
    result: ScenarioResult
    #: With the fallback transcripts that the checks needed, so that it gives the same result without ASR.
    conversation: Conversation


async def evaluate_conversation(
    test_case: TestCase,
    conversation: Conversation,
    dependencies: CheckDependencies,
    transcribe_fallback: TranscribeFallback | None = None,
) -> Evaluation:
    """Evaluates every check of `test_case`. Turns that the conversation did not reach are skipped."""
    fallback = FallbackTranscripts(conversation, transcribe_fallback, test_case.get_checks(WHOLE_CALL_INDEX))
    contexts = _build_contexts(test_case, conversation, dependencies)
    turn_results = _create_turn_results(test_case, conversation)
    unreached_indices = [index for index in turn_results if index not in contexts]

    transcribed_indices = []
    for index, context in contexts.items():
        if context.turn.fallback_pass_count:
            transcribed_indices.append(index)
        else:
            await _evaluate_turn(test_case, turn_results[index], context, fallback)
    if transcribed_indices:  # Fallback ASR is slow, so these turns run concurrently.
        await asyncio.gather(
            *(
                _evaluate_turn(test_case, turn_results[index], contexts[index], fallback)
                for index in transcribed_indices
            )
        )

    backend_error = conversation.state_error or conversation.teardown_error
    if test_case.scenario.expect or test_case.scenario.caller or backend_error:
        turn_results[WHOLE_CALL_INDEX] = _create_skipped_result(WHOLE_CALL_INDEX, "")
        ended_early = unreached_indices or conversation.agent_error or conversation.setup_error
        # An interruption leaves no unreached turns in a simulated conversation, or during the state fetch.
        was_interrupted = conversation.was_interrupted and (
            test_case.scenario.caller or any(check.reads_backend for check in test_case.scenario.expect)
        )
        if not (ended_early or was_interrupted) and (contexts or conversation.call):
            # A call without any reply still has an ending or a rejection to check.
            empty_context = CheckContext(
                conversation,
                ConversationTurn(Reply(spoken=""), 0),
                "",
                dependencies,
                language=test_case.language,
            )
            reply_contexts = list(contexts.values()) or [empty_context]
            await _evaluate_scenario_checks(
                test_case, turn_results[WHOLE_CALL_INDEX], reply_contexts, fallback
            )
            _record_end_reason(test_case, turn_results[WHOLE_CALL_INDEX], conversation)

    # An error after the last reply, such as a failed hang-up, is reported on the last result.
    error_index = unreached_indices[0] if unreached_indices else next(reversed(turn_results))
    _record_conversation_error(test_case, turn_results[error_index], conversation)
    if backend_error:
        _record_backend_errors(turn_results[WHOLE_CALL_INDEX], conversation)

    result = ScenarioResult(
        id=test_case.scenario.id,
        suite=test_case.suite.name,
        file=str(test_case.document.path),
        title=test_case.title,
        business_risk=test_case.scenario.business_risk,
        tags=list(test_case.scenario.tags) or None,
        passed=False,
        status="skipped",
        greeting=turn_results.pop(GREETING_INDEX, None),
        whole_call=turn_results.pop(WHOLE_CALL_INDEX, None),
        turns=list(turn_results.values()),
        # Redaction modifies a result in place.
        call=conversation.call.model_copy(deep=True) if conversation.call else None,
        row=test_case.row,
        end_reason=conversation.end_reason,
        caller_facts=conversation.caller_facts,
    )
    if conversation.fetched_state is not None and not conversation.is_state_absent:
        result.fetched_state = dict(conversation.fetched_state)
        if conversation.fetched_tool_calls is not None:
            result.fetched_state.pop("tools", None)
            result.fetched_tools = _dump_tool_calls(conversation.fetched_tool_calls)
    result.update_status()
    return Evaluation(result, fallback.to_conversation())


def build_failure(
    failed: Failed, severity: Severity, assertion_id: str, location: Location, default_at_ms: int | None
) -> Failure:
    """Converts a check's result to the failure that reports show."""
    return Failure(
        code=failed.code,
        message=failed.message,
        severity=severity,
        assertion_id=assertion_id,
        file=location.file,
        line=location.line,
        expected=failed.expected,
        actual=failed.actual,
        quote=failed.quote,
        at_ms=default_at_ms if failed.at_ms is None else failed.at_ms,
        violations=list(failed.violations or (failed.code,)),
        value_traces=list(failed.value_traces) or None,
    )


def _build_contexts(
    test_case: TestCase, conversation: Conversation, dependencies: CheckDependencies
) -> dict[int, CheckContext]:
    """Returns the context of each reply, by turn index."""
    turns = {GREETING_INDEX: conversation.greeting} if conversation.greeting else {}
    turns |= enumerate(conversation.turns)
    is_language_declared = bool(
        test_case.scenario.language or test_case.suite.language or test_case.default_language
    )
    contexts = {}
    history: list[tuple[str, ConversationTurn]] = []
    for index, turn in turns.items():
        contexts[index] = CheckContext(
            conversation,
            turn,
            turn.caller_text,
            dependencies,
            history,
            test_case.merchant_facts,
            test_case.language,
            is_language_declared,
        )
        history = [*history[-_MAX_HISTORY_LENGTH:], (turn.caller_text, turn)]
    return contexts


def _create_turn_results(test_case: TestCase, conversation: Conversation) -> dict[int, TurnResult]:
    """Returns a skipped result, by turn index, for each turn that took place or is scripted."""
    caller_texts = [turn.caller_text for turn in conversation.turns]
    if conversation.unanswered_text is not None:
        caller_texts.append(conversation.unanswered_text)
    if not test_case.expects_rejection:
        caller_texts += map(
            test_case.get_caller_text, range(len(caller_texts), len(test_case.scenario.turns))
        )
    texts_by_index = (
        {GREETING_INDEX: ""} if conversation.greeting or test_case.scenario.greeting_checks else {}
    )
    texts_by_index |= enumerate(caller_texts)
    turn_results = {index: _create_skipped_result(index, text) for index, text in texts_by_index.items()}
    for index in conversation.caller_reasons.keys() & turn_results.keys():
        turn_results[index].caller_reason = conversation.caller_reasons[index]
    return turn_results


def _create_skipped_result(index: int, caller_text: str) -> TurnResult:
    return TurnResult(index=index, user=caller_text, passed=False, status="skipped")


async def _evaluate_turn(
    test_case: TestCase, turn_result: TurnResult, context: CheckContext, fallback: FallbackTranscripts
) -> None:
    checks = test_case.get_checks(turn_result.index)
    turn, reply = context.turn, context.reply
    evaluation = await evaluate_checks(checks, context, fallback)
    stall = context.conversation.runner_stalls.get(turn_result.index)
    results = qualify_results(checks, evaluation.results, context.conversation, turn_result.index)
    _record_results(test_case, turn_result, results, stall, turn.at_ms)

    turn_result.assistant = reply.spoken
    turn_result.latency_ms = turn.latency_ms
    turn_result.latency_limit_ms = min(
        filter(None, [check.latency_limit_ms for check in checks]), default=None
    )
    if evaluation.fallback_transcripts:
        turn_result.fallback_transcripts = evaluation.fallback_transcripts
    turn_result.answered = turn.replayed_caller_text
    turn_result.understood = turn.understood_text
    if context.notes:
        turn_result.notes = list(dict.fromkeys(context.notes))
    turn_result.summary = reply.summary
    turn_result.summary_inferred = turn.summary_inferred or None
    turn_result.state = reply.state
    turn_result.audio = reply.audio
    turn_result.voice_metrics = reply.voice_metrics
    if reply.tools is not None:
        turn_result.tools = _dump_tool_calls(reply.tools)


def _dump_tool_calls(calls: Sequence[ToolCall]) -> list[JsonObject]:
    return [call.model_dump(exclude_unset=True) for call in calls]


async def _evaluate_scenario_checks(
    test_case: TestCase,
    turn_result: TurnResult,
    contexts: Sequence[CheckContext],
    fallback: FallbackTranscripts,
) -> None:
    notes: list[str] = []
    contexts = [replace(context, is_scenario_check=True, notes=notes) for context in contexts]
    results: Sequence[CheckResult] = [
        await evaluate_scenario_check(check, contexts, fallback) for check in test_case.scenario.expect
    ]
    results = qualify_results(test_case.scenario.expect, results, contexts[0].conversation, WHOLE_CALL_INDEX)
    results = qualify_backend_results(test_case.scenario.expect, results, contexts[0].conversation)
    results = waive_caller_failures(test_case.scenario.expect, results, contexts[0].conversation)
    first_stall = next(iter(contexts[0].conversation.runner_stalls.values()), None)
    _record_results(test_case, turn_result, results, first_stall, None)
    turn_result.notes = list(dict.fromkeys(notes)) or None


def _record_results(
    test_case: TestCase,
    turn_result: TurnResult,
    results: Sequence[CheckResult],
    stall: str | None,
    at_ms: int | None,
) -> None:
    """After a runner stall, which `stall` describes, a failure is recorded as inconclusive."""
    checks = test_case.get_checks(turn_result.index)
    for check_index, (check, result) in enumerate(zip(checks, results, strict=True)):
        if isinstance(result, Passed):
            turn_result.assertion_ids.append(check.id)
            continue
        location = test_case.locate_turn(turn_result.index, "expect", check_index)
        match result:
            case Failed() if stall:
                turn_result.error = (
                    turn_result.error or f"{location}: {_describe_stall(stall, result.message)}"
                )
            case Failed():
                turn_result.assertion_ids.append(check.id)
                failure = build_failure(result, check.severity, check.id, location, at_ms)
                failure.min_pass_rate = check.min_pass_rate
                turn_result.failures.append(failure)
            case Inconclusive(reason):
                turn_result.error = turn_result.error or _prefix_location(location, reason)
            case Skipped(reason):
                turn_result.skipped_checks = [
                    *(turn_result.skipped_checks or []),
                    _prefix_location(location, reason),
                ]
            case _:  # A user's check that returns None must not count as passed.
                turn_result.error = f"{location}: the check {check.type} returned {result!r}, not a result."
    turn_result.assertions = len(turn_result.assertion_ids)
    turn_result.update_status()


def _record_end_reason(test_case: TestCase, turn_result: TurnResult, conversation: Conversation) -> None:
    location = test_case.locate("caller")
    match evaluate_end_reason(conversation):
        case Failed() as failed:
            turn_result.failures.append(build_failure(failed, "major", failed.code, location, None))
        case Inconclusive(reason):
            turn_result.error = turn_result.error or _prefix_location(location, reason)
    turn_result.update_status()


def _record_conversation_error(
    test_case: TestCase, turn_result: TurnResult, conversation: Conversation
) -> None:
    agent_error = conversation.agent_error
    stall = conversation.runner_stalls.get(turn_result.index)
    if agent_error and stall:
        turn_result.error = _describe_stall(stall, agent_error)
    elif agent_error:
        failed = Failed(
            AGENT_ERROR, agent_error, format_message("agent.expected_reply", "a reply"), agent_error
        )
        location = test_case.locate_turn(turn_result.index)
        turn_result.failures.append(
            build_failure(failed, "critical", AGENT_ERROR, location, conversation.agent_error_at_ms)
        )
    if conversation.setup_error:
        turn_result.error = conversation.setup_error
    if agent_error or conversation.setup_error:
        turn_result.update_status()


def _record_backend_errors(turn_result: TurnResult, conversation: Conversation) -> None:
    """Reports the state error also if no check needed the state, and a failed teardown beside any error."""
    errors = [
        error
        for error in (turn_result.error or conversation.state_error, conversation.teardown_error)
        if error
    ]
    turn_result.error = errors[0] if len(errors) == 1 else join_messages(errors)
    turn_result.update_status()


def _prefix_location(location: Location, text: str) -> str:
    return format_message("result.located", "{location}: {text}", location=str(location), text=text)


def _describe_stall(stall: str, failure_message: str) -> str:
    return f"{stall}, so the agent may not be at fault: {failure_message.rstrip('.')}. {REDUCE_LOAD_HINT}"
