"""Scores one conversation, live or stored: its checks, and then what could excuse their failures."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from voicetestops.checks.base import CheckDependencies
from voicetestops.core.asr import FallbackRequest
from voicetestops.core.conversation import Conversation, ConversationTurn
from voicetestops.core.results import Failure, ScenarioResult
from voicetestops.runner.evaluation import evaluate_conversation
from voicetestops.runner.fallback_transcripts import TranscribeFallback
from voicetestops.runner.judge_cache import JudgeCache, JudgeVerdict
from voicetestops.runner.time_limits import has_time_limit_failure, mark_inconclusive_misses
from voicetestops.suite.test_case import TestCase

logger = logging.getLogger(__name__)

#: Returns only the text of a fallback pass.
type TranscribeText = Callable[[ConversationTurn, int], Awaitable[str]]
#: Has the signature of `Caller.find_mishearing`.
type FindMishearing = Callable[[Conversation, Sequence[Failure], TranscribeText], Awaitable[str | None]]


@dataclass(slots=True)
class ScoredConversation:
    """A conversation with its unredacted result, and with what is needed to reach that result again."""

    result: ScenarioResult
    conversation: Conversation
    #: For each turn, how much of its latency concurrent turns may have caused.
    delays_ms: Sequence[float]
    #: The LLM judge's verdicts, by the digest of their request.
    judge_verdicts: dict[str, JudgeVerdict]


async def score_conversation(
    test_case: TestCase,
    conversation: Conversation,
    dependencies: CheckDependencies,
    *,
    transcribe_fallback: TranscribeFallback | None = None,
    find_mishearing: FindMishearing | None = None,
    delays_ms: Sequence[float] = (),
    judge_cache: JudgeCache | None = None,
) -> ScoredConversation:
    """Evaluates `conversation`. An unexpected exception becomes an error of its result."""
    if judge_cache:
        dependencies = replace(dependencies, judge=judge_cache)
    try:
        evaluation = await evaluate_conversation(test_case, conversation, dependencies, transcribe_fallback)
        if find_mishearing and transcribe_fallback:
            failures = [failure for turn in evaluation.result.turn_results for failure in turn.failures]
            problem = failures and await find_mishearing(
                evaluation.conversation, failures, partial(_transcribe_text, transcribe_fallback)
            )
            if problem:
                conversation = replace(evaluation.conversation, caller_problem=problem)
                evaluation = await evaluate_conversation(
                    test_case, conversation, dependencies, transcribe_fallback
                )
        if has_time_limit_failure(evaluation.result):
            await mark_inconclusive_misses(
                test_case, evaluation.result, conversation, delays_ms, dependencies
            )
    except Exception as error:
        evaluation = await evaluate_conversation(test_case, record_internal_error(error), dependencies)
    verdicts = judge_cache.verdicts if judge_cache else {}
    return ScoredConversation(evaluation.result, evaluation.conversation, delays_ms, verdicts)


async def _transcribe_text(transcribe: TranscribeFallback, turn: ConversationTurn, pass_index: int) -> str:
    return (await transcribe(turn, FallbackRequest(1 + pass_index))).text


def record_internal_error(error: Exception) -> Conversation:
    """Confines an unexpected exception to one scenario, so that the run and its reports survive it."""
    logger.debug("A scenario raised an unexpected exception.", exc_info=error)
    return Conversation(setup_error=f"voice-agent-testops itself failed, with {error!r}. Please report this.")
