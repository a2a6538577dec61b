"""Audits a stored call for a simulated caller's mishearing, once an edited check fails on it."""

from collections.abc import Sequence

from voicetestops.callers.factory import create_caller
from voicetestops.callers.mishearing import MishearingAudit
from voicetestops.core.conversation import Conversation, History
from voicetestops.core.messages import format_message
from voicetestops.core.results import WHOLE_CALL_INDEX, Failure
from voicetestops.runner.scoring import TranscribeText
from voicetestops.runner.stored.evidence import request_rerun
from voicetestops.runner.stored.model import StoredRepeat, format_verdict_key
from voicetestops.suite.test_case import TestCase


async def find_stored_mishearing(
    test_case: TestCase,
    repeat: StoredRepeat,
    conversation: Conversation,
    failures: Sequence[Failure],
    transcribe_fallback: TranscribeText,
) -> str | None:
    """Does what `Caller.find_mishearing` does, for the `failures` that the run itself did not audit."""
    new_failures = [
        failure
        for failure in failures
        if not repeat.verdicts.get(format_verdict_key(WHOLE_CALL_INDEX, failure.assertion_id))
    ]
    if conversation.caller_problem or not MishearingAudit(test_case, conversation, new_failures).is_needed:
        return None
    # The rule-based caller is deterministic, so the same replies restore its state at each turn.
    caller = create_caller(test_case)
    profile = test_case.scenario.caller
    assert profile
    if not (profile.goal or profile.persona):
        for index, turn in enumerate(conversation.turns):
            action = await caller.plan_next_turn(History(conversation.greeting, conversation.turns[:index]))
            if action is None or action.text != turn.caller_text:
                break
        else:
            await caller.plan_next_turn(History(conversation.greeting, conversation.turns))
            return await caller.find_mishearing(conversation, new_failures, transcribe_fallback)
    return request_rerun(
        format_message(
            "rescore.caller_not_audited",
            "The stored call does not show whether the simulated caller misheard a reply.",
        )
    )
