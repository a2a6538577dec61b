"""Finds the failures that an unanswered or misunderstood question cannot have caused."""

import json
from collections.abc import Iterable
from itertools import product, starmap

from voicetestops.checks.base import Failed
from voicetestops.core.conversation import Conversation, ToolCall
from voicetestops.core.messages import Message
from voicetestops.core.value_trace import ValueTrace
from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.replies import Signal, parse_reply
from voicetestops.text.values.comparison import is_same_value
from voicetestops.text.values.kinds import BOOLEANS
from voicetestops.text.values.read_backs import find_read_backs

_QUESTION_PROBLEM_IDS = frozenset({"caller.problem.no_fact", "caller.problem.no_rule"})
_LOOKUP_TOOL = LazyPattern(r"(?i)check|get|search|find|look|list|verif|valid|quer|fetch|avail|quote")
#: The agent ends without the result, which a missing answer may have caused.
_ABANDONMENT = KeywordPattern(
    r"(?:can't|cannot)(?! wait)|couldn't|unable|not able|without|unfortunately|sorry|(?<!if you )(?:get|call"
    r"|ring) (?:you )?back"
    r"|in touch"
    r"|(?:will|'ll) (?:call|contact)",
    "无法|不能|没法|抱歉|回电|回复您",
)
#: What an agent stores for a default answer such as "No, none".
_EMPTY_VALUES = frozenset({"", "none", "n/a", "any", "unknown", "no preference", "无", "未知", *BOOLEANS})


def is_agent_at_fault(failed: Failed, conversation: Conversation) -> bool:
    """Returns whether the caller's problem, if it is about a question, cannot explain `failed`."""
    problem = conversation.caller_problem
    if not (isinstance(problem, Message) and problem.id in _QUESTION_PROBLEM_IDS):
        return False
    if failed.code in ("tool_called_too_often", "tool_called_too_early"):
        return True
    unrequested_values = [(conversation.caller_facts or {})[key] for key in conversation.unrequested_keys]
    if any(starmap(is_same_value, product(failed.mismatched_values, unrequested_values))):
        return True
    if failed.code == "tool_call_missing" or (
        failed.code.startswith("backend_state") and not failed.value_traces
    ):
        return _is_phantom_result(conversation)
    return any(_is_ignored_value(trace, conversation) for trace in failed.value_traces)


def has_write_call(calls: Iterable[ToolCall]) -> bool:
    """Returns whether, by its name, any of `calls` is more than a lookup."""
    return not all(_LOOKUP_TOOL.has_match(call.name) for call in calls)


def _is_phantom_result(conversation: Conversation) -> bool:
    """Returns whether the agent reported a result, although it called no tool that changes anything."""
    if has_write_call(conversation.tool_calls):
        return False
    if conversation.end_reason not in ("completed", "agent_hung_up"):
        return False
    facts, turns = conversation.caller_facts or {}, conversation.turns
    for index in reversed(range(len(turns))):
        text = turns[index].reply.spoken
        if _ABANDONMENT.has_match(normalize_text(text)):
            return False
        # In any wording, a reply that follows an uncorrected summary and raises no obstacle is a result.
        follows_summary = (
            index > 0
            and not find_read_backs(turns[index].caller_text, facts)
            and len(find_read_backs(turns[index - 1].reply.spoken, facts)) > 1
        )
        if follows_summary or Signal.COMPLETION in parse_reply(text).signals:
            return True
    return False


def _is_ignored_value(trace: ValueTrace, conversation: Conversation) -> bool:
    """Returns whether the backend has a value that the caller replaced, or one that it never said."""
    if trace.actual is None or trace.caller is None:
        return False
    try:
        value = json.loads(trace.actual.text)
    except ValueError:
        return False  # A long value is truncated.
    if not isinstance(value, str | int | float) or (text := normalize_text(str(value))) in _EMPTY_VALUES:
        return False
    if any(is_same_value(text, superseded) for superseded in conversation.superseded_values):
        return True
    is_fact = any(is_same_value(text, fact) for fact in (conversation.caller_facts or {}).values())
    is_quoted = any(text.rstrip(".。") in normalize_text(turn.caller_text) for turn in conversation.turns)
    return not (is_fact or is_quoted)
