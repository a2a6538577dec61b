"""Finds where the caller and the agent mentioned the values that a tool or the backend state got wrong."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from voicetestops.checks.base import CheckContext, format_value
from voicetestops.checks.json_values import MISSING, iter_mismatched_paths
from voicetestops.core.conversation import ConversationTurn
from voicetestops.core.results import GREETING_INDEX
from voicetestops.core.value_trace import TracedValue, ValueTrace
from voicetestops.text.values.comparison import is_same_value
from voicetestops.text.values.model import Agreement, ReadBack
from voicetestops.text.values.read_backs import find_read_backs

_MAX_TRACE_COUNT = 10
#: A longer string is a note or a document, which nobody reads back.
_MAX_SPOKEN_VALUE_LENGTH = 200


def list_indexed_turns(context: CheckContext) -> list[tuple[int, ConversationTurn]]:
    """Returns each turn's `TurnResult.index` and the turn, up to the last one that the check reads."""
    conversation = context.conversation
    turns = []
    for index, turn in enumerate(conversation.agent_turns, GREETING_INDEX if conversation.greeting else 0):
        turns.append((index, turn))
        if turn is context.turn and not context.is_scenario_check:
            break
    return turns


def trace_values(
    context: CheckContext,
    mismatched_paths: Iterable[str],
    expected_values: Mapping[str, Any],
    actual_values: Mapping[str, Any],
    turn_index: int | None,
) -> tuple[ValueTrace, ...]:
    """Returns a trace for each path, or none if no trace would show more than the actual value.

    Both mappings are results of `index_by_path`. `turn_index` is that of the turn with the actual values.
    """
    turns = list_indexed_turns(context)[::-1]
    # The other arguments keep a check-out date, for example, from being taken for the check-in date.
    facts = _select_spoken_values(actual_values) | _select_spoken_values(expected_values)
    traces = []
    for path in list(dict.fromkeys(mismatched_paths))[:_MAX_TRACE_COUNT]:
        expected, actual = expected_values.get(path, MISSING), actual_values.get(path, MISSING)
        trace = ValueTrace(path=path, difference=_classify_difference(expected, actual))
        if actual is not MISSING:
            trace.actual = TracedValue(text=format_value(actual), turn_index=turn_index)
        key = _get_fact_key(path)
        variants = [facts] if key in facts else []
        variants += [facts | {key: value} for value in _select_spoken_values({path: actual}).values()]
        trace.caller = _find_last_mention(((index, turn.caller_text) for index, turn in turns), key, variants)
        trace.understood = _find_misrecognition(trace.caller, dict(turns), key, variants)
        trace.read_back = _find_last_mention(
            ((index, turn.reply.spoken) for index, turn in turns), key, variants
        )
        traces.append(trace)
    is_informative = any(trace.caller or trace.read_back or trace.difference for trace in traces)
    return tuple(traces) if is_informative else ()


def list_expected_texts(paths: Iterable[str], expected_values: Mapping[str, Any]) -> tuple[str, ...]:
    """Returns the values at `paths` that a caller could say. `expected_values` is as for `trace_values`."""
    return tuple(filter(None, (_to_spoken_text(expected_values.get(path)) for path in paths)))


def _find_misrecognition(
    said: TracedValue | None,
    turns: Mapping[int, ConversationTurn],
    key: str,
    variants: Sequence[Mapping[str, str]],
) -> TracedValue | None:
    """Returns the value in the agent's transcript of the turn of `said`, if it is another one."""
    if said is None or said.turn_index is None:
        return None
    transcript = turns[said.turn_index].understood_text or ""
    mention = _find_last_mention([(said.turn_index, transcript)], key, variants)
    return mention if mention and not is_same_value(said.text, mention.text) else None


def _get_fact_key(path: str) -> str:
    """Returns the part of `path` that describes the value, such as "name" for "arguments.name"."""
    return path.removeprefix("arguments.")


def _select_spoken_values(values: Mapping[str, Any]) -> dict[str, str]:
    return {_get_fact_key(path): text for path, value in values.items() if (text := _to_spoken_text(value))}


def _to_spoken_text(value: Any) -> str:
    """Returns a scalar as text, or an empty string for a value that is not spoken."""
    text = value if isinstance(value, str) else format_value(value) if isinstance(value, int | float) else ""
    return text.strip() if len(text) <= _MAX_SPOKEN_VALUE_LENGTH else ""


def _find_last_mention(
    utterances: Iterable[tuple[int, str]], key: str, variants: Sequence[Mapping[str, str]]
) -> TracedValue | None:
    """Returns the first mention of `key` in `utterances`, which are in reverse order.

    `variants` has the facts with the expected value and with the actual one. A mention of either is preferred
    to one of any other value.
    """
    fallback = None
    for index, text in utterances:
        if mentions := list(_scan_mentions(text, key, variants)):
            # A whole name that matches is longer than the first name that both variants share.
            best = max(mentions, key=lambda mention: (mention.agreement, len(mention.text)))
            if best.agreement is Agreement.SAME:
                return TracedValue(text=best.text, turn_index=index)
            fallback = fallback or TracedValue(text=best.text, turn_index=index)
    return fallback


def _scan_mentions(text: str, key: str, variants: Sequence[Mapping[str, str]]) -> Iterator[ReadBack]:
    for facts in variants:
        yield from (read_back for read_back in find_read_backs(text, facts) if read_back.key == key)


def _classify_difference(expected: Any, actual: Any) -> Literal["type", "format"] | None:
    expected_text, actual_text = _to_spoken_text(expected), _to_spoken_text(actual)
    if not expected_text or not actual_text:
        return None
    if not list(iter_mismatched_paths(actual, expected, "", allow_extra=False, ignore_types=True)):
        return "type"
    return "format" if is_same_value(expected_text, actual_text) else None
