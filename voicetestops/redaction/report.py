"""Redacts and truncates results in place, after the checks have evaluated the original text."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import BaseModel

from voicetestops.core.conversation import CallRecord, TimelineEvent
from voicetestops.core.messages import Message, Parameter, format_message
from voicetestops.core.results import Change, Comparison, Failure, PassRate, ScenarioResult, TurnResult
from voicetestops.core.value_trace import TracedValue, ValueTrace
from voicetestops.redaction import MASK, PLACEHOLDER, Redactor
from voicetestops.redaction.facts import find_personal_facts

_MAX_MESSAGE_LENGTH = 500
_MAX_ACTUAL_LENGTH = 2000
_MAX_TRACED_VALUE_LENGTH = 200
_MAX_DTMF_GAP_MS = 1000
#: The format specifications with which a message template may print a float.
FLOAT_FORMATS = ("", "g", ".0f", ".1f")
#: The identifiers by which a baseline is matched, file paths, and enumerated values.
#: Every other text is redacted, so a new field is redacted by default.
UNREDACTED_FIELDS: dict[type[BaseModel], set[str]] = {
    ScenarioResult: {"id", "suite", "file", "status", "end_reason", "row", "pass_k"},
    TurnResult: {"assertion_ids", "status"},
    Failure: {"assertion_id", "file", "code", "severity"},
    ValueTrace: {"difference"},
    PassRate: {"assertion_id", "file", "verdict"},
    Change: {"suite", "scenario"},
    CallRecord: {"recording", "hung_up_by", "sip_call_id", "sip_trace"},
    TimelineEvent: {"kind"},
}


def redact_scenarios(scenarios: Sequence[ScenarioResult], redactor: Redactor) -> None:
    """Redacts every run of `scenarios`, and truncates the failures. A value from one is masked in all."""
    runs = [run for scenario in scenarios for run in scenario.runs]
    run_redactors = [_learn_run(run, redactor) for run in runs]
    for run, run_redactor in zip(runs, run_redactors, strict=True):
        _redact_run(run, run_redactor)


def extract_dialogue(run: ScenarioResult) -> list[tuple[str, str]]:
    """Returns what the caller and the agent said in each turn of `run`."""
    return [(turn.answered or turn.user, turn.assistant) for turn in run.turn_results]


def _learn_run(run: ScenarioResult, redactor: Redactor) -> Redactor:
    """Passes the personal data of `run` to `redactor`, and returns the redactor for that conversation."""
    if run.call:
        _merge_dtmf_events(run.call)
    turns = run.turn_results
    facts = find_personal_facts(run.caller_facts.items()) if run.caller_facts else {}
    redactor = redactor.derive_for_dialogue(extract_dialogue(run), facts)
    for fetched_data in filter(None, (run.fetched_tools, run.fetched_state)):
        redactor.learn_data(fetched_data)
    if any(turn.answered for turn in turns):
        # In a replay, the scripted line may have other values than the transcript's line.
        redactor.learn_dialogue((turn.user, turn.assistant) for turn in turns)
    if any(turn.understood for turn in turns):
        # A misrecognized name or number is still personal.
        redactor.learn_dialogue((turn.understood or turn.user, turn.assistant) for turn in turns)
    for turn in turns:
        for data in (turn.tools, turn.state, turn.summary, turn.error, turn.fallback_transcripts):
            if data:
                redactor.learn_data(data)
        for failure in turn.failures:
            _learn_failure(failure, redactor)
    return redactor


def _learn_failure(failure: Failure, redactor: Redactor) -> None:
    """Learns the values that only a failure shows with their keys, such as those that the suite expects."""
    for text in (failure.expected, failure.actual):
        if path := _get_state_path(failure):
            redactor.learn_data(_nest_value(path, _parse_json(text)))
        elif "tool" in failure.code and "{" in text:
            with suppress(ValueError, RecursionError):
                arguments, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
                redactor.learn_data(arguments, "arguments")
        redactor.learn_text(text)
    for path, value in _list_traced_values(failure):
        redactor.learn_data(_nest_value(path, _parse_json(value.text)))


def _redact_run(run: ScenarioResult, redactor: Redactor) -> None:
    turns = run.turn_results
    failures = [failure for turn in turns for failure in turn.failures]
    if not failures:
        _redact_model(run, redactor)
        return
    visible_mismatches = [failure for failure in failures if not _is_mismatch_hidden(failure)]
    original_quotes = [
        (turn, failure, failure.quote, _join_transcripts(turn))
        for turn in turns
        for failure in turn.failures
        if failure.quote
    ]
    original_mentions = [
        (turn, field, mention, mention.text, getattr(turn, field))
        for failure in failures
        for trace in failure.value_traces or ()
        for field, mention in (
            ("user", trace.caller),
            ("understood", trace.understood),
            ("assistant", trace.read_back),
        )
        for turn in turns
        if mention and turn.index == mention.turn_index
    ]
    for failure in failures:
        _redact_keyed_values(failure, redactor)
    _redact_model(run, redactor)

    for turn, field, mention, text, utterance in original_mentions:
        # A mention may be a part of a number or name, which is not detected out of context.
        start = utterance.find(text)
        if mention.text == text and start >= 0:
            mention.text = _get_redacted_span(utterance, getattr(turn, field), start, start + len(text))

    for turn, failure, quote, reply in original_quotes:
        _redact_quote(failure, quote, reply, _join_transcripts(turn))
    for failure in filter(_is_mismatch_hidden, visible_mismatches):
        if MASK in failure.actual:
            failure.actual = format_message(
                "redaction.another_value", "{actual} (another value)", actual=failure.actual
            )
        else:
            failure.actual = format_message(
                "redaction.written_differently", "{actual} (written differently)", actual=failure.actual
            )
    for failure in failures:
        _truncate_failure(failure)


def _get_state_path(failure: Failure) -> list[str]:
    """Returns the keys of the state path whose values `failure` shows, or an empty list."""
    if failure.code != "backend_state_mismatch":
        return []
    # A report of another version has the path only at the end of the text.
    parameters = failure.message.parameters if isinstance(failure.message, Message) else {}
    path = str(parameters.get("path") or failure.message.rpartition(" ")[2])
    return [key for key in path.split(".") if not key.isdigit()]


def _parse_json(text: str) -> Any:
    """Returns the JSON value in `text`, or else `text`."""
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text


def _nest_value(path: list[str], value: Any) -> Any:
    for key in reversed(path):
        value = {key: value}
    return value


def _list_traced_values(failure: Failure) -> list[tuple[list[str], TracedValue]]:
    """Returns each value in the failure's traces, with the keys of its path."""
    return [
        ([key for key in trace.path.split(".") if not key.isdigit()], value)
        for trace in failure.value_traces or ()
        for value in (trace.caller, trace.understood, trace.read_back, trace.actual)
        if value
    ]


def _redact_keyed_values(failure: Failure, redactor: Redactor) -> None:
    """Redacts traced values and those of a state mismatch as the data under their key, which they lack."""
    if path := _get_state_path(failure):
        redact_value = partial(_redact_under_path, path, redactor)
        failure.expected = transform_message(failure.expected, redact_value)
        failure.actual = transform_message(failure.actual, redact_value)
    for path, value in _list_traced_values(failure):
        is_json = any(value is trace.actual for trace in failure.value_traces or ())
        value.text = _redact_under_path(path, redactor, value.text, is_json=is_json)


def _redact_under_path(path: list[str], redactor: Redactor, text: str, *, is_json: bool = True) -> str:
    original_value = _parse_json(text) if is_json else text
    value = redactor.redact_data(_nest_value(path, original_value))
    for _ in path:
        [value] = value.values()
    if value == original_value:
        return text
    return value if original_value is text else json.dumps(value, ensure_ascii=False)


def redact_comparison(comparison: Comparison, redactor: Redactor) -> None:
    """Redacts and truncates the failures that come from the baseline, which may be unredacted."""
    for change in (*comparison.resolved, *comparison.removed, *comparison.unchecked):
        _learn_failure(change.failure, redactor)
        _redact_keyed_values(change.failure, redactor)
        _redact_model(change, redactor)
        _truncate_failure(change.failure)


def transform_message(text: str, transform: Callable[[str], str]) -> str:
    """Returns `transform(text)`, as a `Message` only if its parameters reveal nothing that the result hides.

    The id of a `Message` is kept if transforming its parameters accounts for every change in the text,
    and each parameter occurs in the result. Otherwise the result is a plain string.
    """
    result = transform(text)
    if not isinstance(text, Message):
        return result
    if result == text and _has_only_visible_parameters(text):
        return text

    parameters: dict[str, Parameter] = {}
    replacements: dict[str, str] = {}
    for name, value in text.parameters.items():
        # An intact parameter is kept, since redacting it out of context could allocate a new placeholder.
        if isinstance(value, str) and result.count(value) < text.count(value):
            parameters[name] = replacements[value] = transform_message(value, transform)
        elif isinstance(value, Message) and not _has_only_visible_parameters(value):
            parameters[name] = str(value)
        else:
            parameters[name] = value

    reconstructed = str(text)
    for original in sorted(replacements, key=len, reverse=True):
        reconstructed = reconstructed.replace(original, replacements[original])
    message = Message(result)
    message.id = text.id
    message.parameters = parameters
    if reconstructed == result and _has_only_visible_parameters(message):
        return message
    return str(result)


def _has_only_visible_parameters(message: Message) -> bool:
    for value in message.parameters.values():
        if isinstance(value, float):
            if not any(format(value, specification) in message for specification in FLOAT_FORMATS):
                return False
        elif str(value) not in message:
            return False
        if isinstance(value, Message) and not _has_only_visible_parameters(value):
            return False
    return True


def _redact_model(model: BaseModel, redactor: Redactor) -> None:
    unredacted_fields = UNREDACTED_FIELDS.get(type(model), ())
    fields = vars(model)
    for name, value in fields.items():
        if not value or name in unredacted_fields or isinstance(value, int):
            continue
        if name == "repeats":
            continue  # Each repeat is a conversation with a redactor of its own.
        if isinstance(value, Message):
            fields[name] = transform_message(value, redactor.redact_text)
        elif isinstance(value, str):
            fields[name] = redactor.redact_text(value)
        elif isinstance(value, BaseModel):
            _redact_model(value, redactor)
        elif isinstance(value, list) and isinstance(value[0], BaseModel):
            for item in value:
                _redact_model(item, redactor)
        elif isinstance(value, list) and isinstance(value[0], str):
            fields[name] = [transform_message(item, redactor.redact_text) for item in value]
        else:
            fields[name] = redactor.redact_data(value)


def _join_transcripts(turn: TurnResult) -> str:
    return "\n".join([turn.assistant, *(turn.fallback_transcripts or [])])


def _redact_quote(failure: Failure, original_quote: str, original_reply: str, redacted_reply: str) -> None:
    """Redacts a quote that matched only part of a number or name, which is not detected out of context."""
    start = original_reply.lower().find(original_quote.lower())
    if start < 0 or (failure.quote or "").lower() in redacted_reply.lower():
        return
    redacted_quote = _get_redacted_span(original_reply, redacted_reply, start, start + len(original_quote))
    old_literal = json.dumps(failure.quote, ensure_ascii=False)
    new_literal = json.dumps(redacted_quote, ensure_ascii=False)
    failure.quote = redacted_quote
    failure.actual = transform_message(failure.actual, lambda text: text.replace(old_literal, new_literal, 1))


def _get_redacted_span(original: str, redacted: str, start: int, end: int) -> str:
    """Returns `original[start:end]`, with the placeholder of each redacted entity that overlaps it."""
    # `redacted` alternates between placeholders and literal segments of `original`.
    placeholders = ["", *PLACEHOLDER.findall(redacted)]
    segments = PLACEHOLDER.split(redacted)
    parts = []
    offset = 0
    for placeholder, segment in zip(placeholders, segments, strict=True):
        if segment:
            search_start = offset + 1 if placeholder else offset
            segment_start = max(offset, original.find(segment, search_start))
        elif placeholder:
            segment_start = len(original)
        else:
            segment_start = offset
        segment_end = segment_start + len(segment)
        if offset < end and start < segment_start:
            parts.append(placeholder)
        parts.append(original[max(start, segment_start) : min(end, segment_end)])
        offset = segment_end
    return "".join(parts)


def _merge_dtmf_events(call: CallRecord) -> None:
    """Merges consecutive DTMF digits into one event, so that a keyed number can be detected."""
    if not call.timeline:
        return
    events = [call.timeline[0]]
    for event in call.timeline[1:]:
        previous = events[-1]
        if event.kind == previous.kind == "key" and event.start_ms - previous.end_ms < _MAX_DTMF_GAP_MS:
            previous.text = (previous.text or "") + (event.text or "")
            previous.end_ms = event.end_ms
        else:
            events.append(event)
    call.timeline = events


def _is_mismatch_hidden(failure: Failure) -> bool:
    """Returns whether `expected` and `actual` look equal, as two formats of one number do once redacted."""
    return failure.code.endswith("_mismatch") and failure.expected.endswith(failure.actual)


def _truncate_failure(failure: Failure) -> None:
    """Must follow redaction, since a secret that is cut in two would not be detected."""
    failure.message = _truncate_text(failure.message, _MAX_MESSAGE_LENGTH)
    failure.actual = _truncate_text(failure.actual, _MAX_ACTUAL_LENGTH)
    for _, value in _list_traced_values(failure):
        value.text = _truncate_text(value.text, _MAX_TRACED_VALUE_LENGTH)


def _truncate_text(text: str, max_length: int) -> str:
    """Returns a plain string if it truncates, since a `Message` has the whole text in its parameters."""
    return text if len(text) <= max_length else f"{text[:max_length]}…"
