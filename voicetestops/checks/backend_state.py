"""Checks on the backend state: that of one turn, or the conversation's final state."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from voicetestops.checks.base import (
    PASSED,
    Check,
    CheckContext,
    CheckResult,
    Failed,
    Inconclusive,
    Scope,
    describe_value,
    format_value,
)
from voicetestops.checks.json_values import MISSING, get_value_at_path, index_by_path, iter_mismatched_paths
from voicetestops.core.conversation import Capability, JsonObject
from voicetestops.core.messages import format_message
from voicetestops.core.value_trace import ValueTrace

StatePath = Annotated[
    str,
    Field(
        pattern=r"^[A-Za-z0-9_]+(\.[A-Za-z0-9_]+)*$",
        examples=["bookings.0.status"],
        description="The keys and list indices that lead to a value in the state, separated by dots.",
    ),
]


class BackendStatePresent(Check):
    """The backend state has a value at `path`. Null, false and 0 count as values."""

    type: Literal["backend_state_present"]
    path: StatePath

    codes = ("backend_state_missing",)
    scope = Scope.ALL_REPLIES
    required_capability = Capability.STATE

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails if `path` is absent from the state."""
        if get_value_at_path(_get_state(context), self.path) is MISSING:
            return _explain_missing_path(context, self.path)
        return PASSED


class BackendStateEquals(Check):
    """The value at `path` in the backend state equals `value`."""

    type: Literal["backend_state_equals"]
    path: StatePath
    value: JsonValue = Field(description="The expected value. Objects and lists must match in full.")

    codes = ("backend_state_missing", "backend_state_mismatch")
    scope = Scope.ALL_REPLIES
    required_capability = Capability.STATE

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Compares the state's value at `path` with `value`."""
        actual = get_value_at_path(_get_state(context), self.path)
        if actual is MISSING:
            return _explain_missing_path(context, self.path)
        mismatched_paths = tuple(iter_mismatched_paths(actual, self.value, self.path, allow_extra=False))
        if not mismatched_paths:
            return PASSED
        from voicetestops.checks.value_tracing import list_expected_texts  # See `_trace_values`.

        return Failed(
            "backend_state_mismatch",
            format_message("state.mismatch", "the backend state has another value: {path}", path=self.path),
            expected=describe_value(self.value),
            actual=describe_value(actual),
            violations=mismatched_paths,
            value_traces=self._trace_values(context, mismatched_paths, actual),
            mismatched_values=list_expected_texts(mismatched_paths, index_by_path(self.value, self.path)),
        )

    def _trace_values(
        self, context: CheckContext, paths: Sequence[str], actual: Any
    ) -> tuple[ValueTrace, ...]:
        # Imported on a failure only, since it compiles the patterns of every kind of value.
        from voicetestops.checks.value_tracing import list_indexed_turns, trace_values

        # The turn in which the state changed to `actual`.
        turn_index = None
        if not context.is_scenario_check or context.conversation.fetched_state is None:
            for index, turn in reversed(list_indexed_turns(context)):
                if turn.reply.state is not None:
                    if get_value_at_path(turn.reply.state, self.path) != actual:
                        break
                    turn_index = index
        expected_values = index_by_path(self.value, self.path)
        return trace_values(context, paths, expected_values, index_by_path(actual, self.path), turn_index)


def _get_state(context: CheckContext) -> JsonObject | None:
    return context.conversation.final_state if context.is_scenario_check else context.reply.state


def _explain_missing_path(context: CheckContext, path: str) -> CheckResult:
    state = _get_state(context)
    if state is None and context.conversation.state_path_error:
        return Inconclusive(context.conversation.state_path_error)
    if state is None:
        actual = format_message("state.no_state", "the reply has no state")
    else:
        actual = format_message("state.absent_from", "absent from {state}", state=format_value(state))
    return Failed(
        "backend_state_missing",
        format_message("state.path_missing", "the backend state lacks a path: {path}", path=path),
        expected=format_message("state.expected_value", "a value at {path}", path=path),
        actual=actual,
    )
