"""Keeps the CPU time of checks and callers off the event loop while other conversations are being timed."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from voicetestops.checks.base import Check, CheckContext, CheckDependencies
from voicetestops.checks.bounded_search import BoundedSearch
from voicetestops.checks.text_match import MustMatch, MustNotMatch
from voicetestops.core.conversation import Conversation, ConversationTurn, History, Reply
from voicetestops.suite.test_case import TestCase

logger = logging.getLogger(__name__)

#: Checks take about 5 ms on this many characters, which is within the normal lag of a timer.
_MAX_QUICK_TEXT_LENGTH = 2000
#: A shorter conversation has too few patterns to repay a batch.
_MIN_PREFETCHED_TURN_COUNT = 10
_JUDGE_CHECK_TYPE = "semantic_judge"
_SAMPLE_REPLY = "It costs $80 on Friday at 7 pm."
#: Between them, these take a simulated caller through most of its patterns.
_SAMPLE_PROMPTS = (
    "What day and time, how many people, and what is your name and phone number?",
    "Would you like 7 or 8 pm? We have nothing on Friday.",
    "That is 4 people on Friday at 7 pm for Pat Doe, 202-555-0142. Is that right?",
    "One moment, please.",
    "You are booked. Anything else?",
)


def is_slow_to_evaluate(test_case: TestCase, conversation: Conversation, *, has_llm_judge: bool) -> bool:
    """Returns whether the checks would block the event loop. An LLM judge only waits for the network."""
    text_length = sum(len(turn.caller_text) + len(turn.reply.spoken) for turn in conversation.agent_turns)
    if text_length > _MAX_QUICK_TEXT_LENGTH:
        return True
    return not has_llm_judge and any(
        check.type == _JUDGE_CHECK_TYPE for _, _, check in test_case.iter_checks()
    )


def prefetch_searches(
    test_case: TestCase, conversation: Conversation, dependencies: CheckDependencies, search: BoundedSearch
) -> CheckDependencies:
    """Returns `dependencies` with a search that runs the patterns of a long conversation in advance."""
    if len(conversation.turns) < _MIN_PREFETCHED_TURN_COUNT:
        return dependencies
    searches = [
        (check.pattern, turn.reply.spoken)
        for index, turn in enumerate(conversation.turns)
        for check in test_case.get_checks(index)
        if isinstance(check, MustMatch | MustNotMatch) and not turn.is_transcribed
    ]
    return replace(dependencies, search=search.prefetch(searches))


async def warm_up_checks(test_cases: Sequence[TestCase], dependencies: CheckDependencies) -> None:
    """Evaluates one check of each type on a sample, since a first evaluation imports and compiles code."""
    samples: dict[tuple[str, str], tuple[TestCase, Check]] = {}
    for test_case in test_cases:
        for _, _, check in test_case.iter_checks():
            check.id  # noqa: B018 (cached, and half as costly here as between two requests)
            # Only the checks on text are affected.
            if check.asr_policy and check.type != _JUDGE_CHECK_TYPE and not check.has_side_effects:
                samples.setdefault((check.type, test_case.language), (test_case, check))
    for test_case, check in samples.values():
        caller_text = test_case.get_caller_text(0)[:_MAX_QUICK_TEXT_LENGTH]
        turn = ConversationTurn(Reply(spoken=f"{_SAMPLE_REPLY} {caller_text}"), 0, caller_text)
        context = CheckContext(
            Conversation(turns=(turn,)), turn, caller_text, dependencies, language=test_case.language
        )
        try:
            await check.evaluate(context)
        except Exception:  # If it recurs on a real reply, it is reported there.
            logger.debug("The warm-up of %s raised an exception.", check.type, exc_info=True)


async def warm_up_callers(test_cases: Sequence[TestCase]) -> None:
    """Has a rule-based caller answer samples, since its first answers import and compile code."""
    samples = {test_case.language: test_case for test_case in test_cases if test_case.scenario.caller}
    for test_case in samples.values():
        from voicetestops.callers.rule_based.caller import RuleBasedCaller  # Most runs have no caller.

        turns: list[ConversationTurn] = []
        try:
            caller = RuleBasedCaller(test_case)
            for prompt in _SAMPLE_PROMPTS:
                turns.append(ConversationTurn(Reply(spoken=prompt), 0, _SAMPLE_REPLY))
                await caller.plan_utterance(History(None, turns))
        except Exception:  # If it recurs on a real reply, it is reported there.
            logger.debug("The warm-up of the caller raised an exception.", exc_info=True)
