import asyncio

import pytest
from pydantic import TypeAdapter

from voicetestops.checks.base import PASSED, CheckContext, CheckDependencies, Inconclusive
from voicetestops.checks.bounded_search import BoundedSearch
from voicetestops.checks.judges.rule_based import judge_by_rules
from voicetestops.checks.registry import AnyCheck
from voicetestops.core.conversation import Conversation, ConversationTurn, Reply
from voicetestops.core.errors import SetupError
from voicetestops.core.messages import Message


@pytest.fixture(scope="module")
def verdict():
    """A function that evaluates one check on one reply, and returns the failure code, or None for a pass.

    `reply` is the reply's text or a dict of its fields. The check's notes are appended to `notes`.
    An inconclusive result is raised as a SetupError.
    """
    search = BoundedSearch()
    check_adapter = TypeAdapter(AnyCheck)

    def evaluate_check(
        check,
        reply,
        latency_ms=100,
        caller_text="",
        previous_turns=(),
        notes=None,
        previous_hypotheses=(),
        call=None,
        **turn_fields,
    ):
        parsed_check = check_adapter.validate_python(check)
        reply_fields = {"spoken": reply} if isinstance(reply, str) else {"spoken": "Hi.", **reply}
        context = CheckContext(
            Conversation(call=call),
            ConversationTurn(Reply.model_validate(reply_fields), latency_ms, **turn_fields),
            caller_text,
            CheckDependencies(judge_by_rules, search),
            [
                (caller_text, ConversationTurn(Reply(spoken=text), 100))
                for caller_text, text in previous_turns
            ],
            previous_hypotheses=previous_hypotheses,
        )
        result = runner.run(parsed_check.evaluate(context))
        if notes is not None:
            notes.extend(context.notes)
        if result is PASSED:
            return None
        if isinstance(result, Inconclusive):
            raise SetupError(result.reason)
        assert result.code in parsed_check.codes
        assert all(isinstance(text, Message) for text in (result.message, result.expected, result.actual))
        return result.code

    with asyncio.Runner() as runner:
        yield evaluate_check
        runner.run(search.close())
