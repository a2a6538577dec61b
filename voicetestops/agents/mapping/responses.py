"""Reads the response to one step of a mapping."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from voicetestops.agents.http_response import Body, HttpResponse, repair_surrogates
from voicetestops.agents.mapping.expressions import Expression, describe_shape
from voicetestops.agents.mapping.missed_calls import find_called_tools
from voicetestops.agents.mapping.model import Step
from voicetestops.agents.protocol_mismatch import ProtocolMismatchError
from voicetestops.agents.spoken_text import Fragment, SpokenText, join_fragments
from voicetestops.core.conversation import ConversationTurn, JsonObject, Reply, ToolCall
from voicetestops.core.errors import AgentError, SuiteError
from voicetestops.core.messages import format_message, join_messages
from voicetestops.core.timing import compute_reply_latencies
from voicetestops.suite.document import Document

_EXPRESSION_KEYS = ("spoken", "greeting", "tools", "state", "summary", "done")
_MIN_MESSAGE_LENGTH = len("Hi!")


@dataclass(frozen=True)
class _ParsedResponse:
    response: HttpResponse
    body: Body

    def list_values(self, expression: Expression) -> list[Any]:
        return [value for value, _ in expression.iter_matches(self.body, self.response.headers)]


class ResponseReader:
    """The compiled expressions of one step."""

    def __init__(self, name: str, step: Step, document: Document) -> None:
        """Raises SuiteError if an expression is invalid."""
        self._expressions = {
            key: Expression(source, document, (name, key))
            for key in _EXPRESSION_KEYS
            if (source := getattr(step, key, None))
        }
        self._saved_expressions = {
            key: Expression(source, document, (name, "save", key))
            for key, source in getattr(step, "save", {}).items()
        }

    def read_response(
        self,
        response: HttpResponse,
        saved_values: JsonObject,
        *,
        requires_text: bool = False,
        checked_tool_names: Collection[str] = (),
    ) -> ConversationTurn:
        """Returns the reply, and updates `saved_values`. Raises AgentError or SuiteError.

        It is an error if `tools` misses a call of one of `checked_tool_names`.
        """
        if not (self._expressions or self._saved_expressions):
            return ConversationTurn(Reply(spoken=""), response.latency_ms)
        parsed = _ParsedResponse(response, response.parse_body())
        spoken = self._read_text(parsed, is_required=requires_text)
        done = self._expressions.get("done")
        if done and parsed.body.is_stream and not parsed.list_values(done):
            cause = format_message("mapping.stream_cut", "The stream ended before its last event.")
            raise _build_mismatch_error(done, parsed, cause)
        for name, expression in self._saved_expressions.items():
            values = parsed.list_values(expression)
            if values:
                # An event may have the key with an empty value.
                saved_values[name] = _copy_data(next(filter(None, reversed(values)), values[-1]))
            elif name not in saved_values:
                raise _build_mismatch_error(expression, parsed)
        metrics = None
        if spoken.first_event:
            first_word_ms = response.get_arrival_ms(spoken.first_event)
            metrics = compute_reply_latencies(0, first_word_ms, response.latency_ms)
        reply = Reply(
            spoken=spoken.text,
            tools=self._read_tool_calls(parsed, checked_tool_names),
            state=self._read_object("state", parsed),
            summary=self._read_object("summary", parsed),
            voice_metrics=metrics,
        )
        return ConversationTurn(
            reply, response.latency_ms, timing_uncertainty_ms=response.stall_ms, has_measured_metrics=True
        )

    def find_state_path_error(self, response: HttpResponse) -> str | None:
        """Returns an error if the path of `state` has a key that `response` lacks. A null value is none."""
        expression = self._expressions.get("state")
        if expression is None:
            return None
        parsed = _ParsedResponse(response, response.parse_body())
        if not expression.has_absent_key(parsed.body):
            return None
        return join_messages(_describe_mismatch(expression, parsed))

    def _read_text(self, parsed: _ParsedResponse, *, is_required: bool) -> SpokenText:
        expression = self._expressions.get("spoken") or self._expressions.get("greeting")
        if expression is None:
            return SpokenText("", None)
        fragments: list[Fragment] = []
        for value, event in expression.iter_matches(parsed.body, parsed.response.headers):
            texts = _flatten_lists(value)
            if not all(isinstance(text, str) for text in texts):
                raise _build_mismatch_error(expression, parsed, _describe_wrong_type(expression))
            if text := " ".join(filter(None, texts)):
                is_new_message = fragments and text[0].isupper() and _ends_message(fragments[-1].text)
                fragments.append(Fragment(f" {text}" if is_new_message else text, event))
        spoken = join_fragments(fragments)
        if spoken.text or not is_required:
            return spoken
        cause = format_message(
            "mapping.no_text", "The reply has no text: {body}", body=parsed.response.quote_body()
        )
        events = parsed.body.events
        # An empty text, an empty body or an error is a fault of the agent, whatever the expression is.
        has_empty_text = any(isinstance(value, str) for value in parsed.list_values(expression))
        if has_empty_text or not any(event.data for event in events) or events[0].find_error():
            raise AgentError(cause)
        raise _build_mismatch_error(expression, parsed)

    def _read_tool_calls(
        self, parsed: _ParsedResponse, checked_names: Collection[str]
    ) -> list[ToolCall] | None:
        expression = self._expressions.get("tools")
        if expression is None:
            return None
        # A selection such as {name: tool} also gives an object if there is no call.
        values = [
            value
            for value in parsed.list_values(expression)
            if (any(value.values()) if isinstance(value, dict) else value or value == [])
        ]
        items = _flatten_lists(_copy_data(values))
        calls = []
        for item in items:
            try:
                calls.append(ToolCall.model_validate({"name": item} if isinstance(item, str) else item))
            except ValidationError:
                raise _build_tools_error(expression, parsed, "selects a tool call without a name") from None
        # With a wrong path, `tool_not_called` would pass, and `tool_called` would blame the agent.
        for name, has_arguments in find_called_tools(parsed.body, checked_names):
            if not calls and (not values or expression.has_absent_key(parsed.body)):
                raise _build_tools_error(expression, parsed, f'misses a call of "{name}" in the response')
            named_items = [item for item in items if isinstance(item, dict) and item.get("name") == name]
            if (
                has_arguments
                and named_items
                and all(item.get("arguments", {}) is None for item in named_items)
            ):
                raise _build_tools_error(expression, parsed, f'misses the arguments of a call of "{name}"')
        return calls

    def _read_object(self, key: str, parsed: _ParsedResponse) -> JsonObject | None:
        """Returns the last match that is not empty."""
        expression = self._expressions.get(key)
        values = (
            [value for value in parsed.list_values(expression) if value is not False] if expression else []
        )
        if not (expression and values):
            return None
        value = next(filter(None, reversed(values)), values[-1])
        if not isinstance(value, dict):
            raise expression.create_error(
                "selects a value that is not an object", f"The response has: {describe_shape(parsed.body)}"
            )
        data: JsonObject = _copy_data(value)
        return data


def _ends_message(text: str) -> bool:
    """Returns whether an event's text may be a whole message. A token, as in "U.S.", is too short for one."""
    return len(text) >= _MIN_MESSAGE_LENGTH and text.endswith((".", "!", "?"))


def _flatten_lists(value: Any) -> list[Any]:
    """Returns the items of nested lists, without null and false, which a condition leaves."""
    if isinstance(value, list):
        return [leaf for item in value for leaf in _flatten_lists(item)]
    return [] if value is None or value is False else [value]


def _copy_data(value: Any) -> Any:
    """Returns JSON `value` without unpaired surrogates, which no report or request can hold."""
    try:
        return from_json(repair_surrogates(json.dumps(value, ensure_ascii=False)))
    except ValueError, RecursionError:
        raise AgentError("The reply is nested too deeply.") from None


def _describe_wrong_type(expression: Expression) -> str:
    return format_message(
        "mapping.not_text",
        '"{key}: {expression}" selects a value that is not text.',
        key=expression.key,
        expression=expression.source,
    )


def _build_tools_error(expression: Expression, parsed: _ParsedResponse, cause: str) -> SuiteError:
    suggestion = f"Select {{name: ..., arguments: ...}} from: {describe_shape(parsed.body)}"
    return expression.create_error(cause, suggestion)


def _build_mismatch_error(
    expression: Expression, parsed: _ParsedResponse, cause: str | None = None
) -> ProtocolMismatchError:
    return ProtocolMismatchError(*_describe_mismatch(expression, parsed, cause))


def _describe_mismatch(
    expression: Expression, parsed: _ParsedResponse, cause: str | None = None
) -> tuple[str, str]:
    """Returns what the response lacks, and the hint."""
    shape = describe_shape(parsed.body)
    if parsed.body.is_stream:
        contents = format_message("mapping.stream_shape", "Its events have: {shape}", shape=shape)
    else:
        contents = format_message("mapping.response_shape", "It has: {shape}", shape=shape)
    cause = cause or format_message(
        "mapping.no_match",
        '"{key}: {expression}" matches nothing in the response.',
        key=expression.key,
        expression=expression.source,
    )
    hint = format_message(
        "mapping.check_expression",
        'Check "{key}" at {location}.',
        key=expression.key,
        location=str(expression.location),
    )
    return join_messages([cause, contents]), hint
