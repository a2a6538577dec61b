"""Checks on the agent's tool calls: those of one turn, or of the whole conversation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, JsonValue, ValidationInfo, field_validator

from voicetestops.checks.base import (
    NOT_BOOLEAN,
    PASSED,
    Check,
    CheckContext,
    CheckResult,
    Failed,
    FieldValueError,
    Inconclusive,
    Scope,
    format_value,
    format_verbatim,
)
from voicetestops.checks.json_values import MISSING, get_value_at_path, index_by_path, iter_mismatched_paths
from voicetestops.checks.text_fields import Pattern
from voicetestops.core.conversation import Capability, NonBlankText, ToolCall
from voicetestops.core.messages import Message, format_message, join_messages

#: Bounds `Failed.violations`, which has an entry for each missing or excess call.
_MAX_COUNTED_CALLS = 100


@dataclass(frozen=True)
class _Candidate:
    """A call of the tool that a check names."""

    call: ToolCall
    #: The paths of the arguments that differ from the check's `arguments` or `argumentPatterns`.
    mismatched_paths: list[str]
    #: False if the check has `after`, and that tool had not been called yet.
    is_in_order: bool


class _ToolCheck(Check):
    name: NonBlankText = Field(description="The name of the tool. Case-sensitive.")
    arguments: dict[str, JsonValue] | None = Field(
        None, description="The arguments that a matching call has. It may have others too."
    )
    argument_patterns: dict[str, Pattern] | None = Field(
        None,
        alias="argumentPatterns",
        description="For each argument name or dotted path, a regular expression that its value matches.",
    )
    after: NonBlankText | None = None

    scope = Scope.ALL_REPLIES
    required_capability = Capability.TOOLS

    @property
    def _has_argument_filter(self) -> bool:
        return bool(self.arguments or self.argument_patterns)

    async def _list_candidates(self, context: CheckContext) -> list[_Candidate]:
        is_in_order = self.after is None or self._was_prerequisite_called_earlier(context)
        candidates = []
        for call in _list_calls(context):
            if call.name == self.name:
                candidates.append(_Candidate(call, await self._list_mismatches(call, context), is_in_order))
            is_in_order = is_in_order or call.name == self.after
        return candidates

    def _was_prerequisite_called_earlier(self, context: CheckContext) -> bool:
        """Returns whether the tool `after` was called in a turn before those that the check reads."""
        if context.is_scenario_check:
            return False
        for turn in context.conversation.agent_turns:
            if turn is context.turn:
                break
            if any(call.name == self.after for call in turn.reply.tools or ()):
                return True
        return False

    async def _list_mismatches(self, call: ToolCall, context: CheckContext) -> list[str]:
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        # Unquoted YAML makes 94107 a number and `no` a string, which must not disarm a negative assertion.
        ignore_types = isinstance(self, ToolNotCalled)
        paths = list(
            iter_mismatched_paths(
                arguments, self.arguments or {}, "arguments", allow_extra=True, ignore_types=ignore_types
            )
        )
        for path, pattern in (self.argument_patterns or {}).items():
            value = arguments[path] if path in arguments else get_value_at_path(arguments, path)
            if value is MISSING or value is None:
                is_match = False
            else:
                text = value if isinstance(value, str) else format_value(value)
                is_match = await context.dependencies.search(pattern, text) is not None
            if not is_match:
                paths.append(f"arguments.{path}")
        return paths

    def _describe_filter(self) -> str:
        """Formats `arguments` and `argumentPatterns` as one object."""
        patterns = {path: f"/{pattern}/" for path, pattern in (self.argument_patterns or {}).items()}
        return format_value((self.arguments or {}) | patterns)

    def _describe_order(self, expected: Message) -> Message:
        if self.after is None:
            return expected
        order = format_message("tool.expected_after", "after {after}", after=format_value(self.after))
        return join_messages([expected, order], "list")

    def _find_unread_arguments(self, candidates: Iterable[_Candidate]) -> Inconclusive | None:
        """Returns a result if the verdict depends on arguments that are not in a known form."""
        if not self._has_argument_filter:
            return None
        for candidate in candidates:
            call = candidate.call
            if call.unread_keys or (call.arguments and not isinstance(call.arguments, dict)):
                return Inconclusive(
                    format_message(
                        "tool.unread_arguments",
                        "The arguments of a call of {name} cannot be read. "
                        'Report them as a JSON object under "arguments", in the reply or at --state-url.',
                        name=format_value(self.name),
                    )
                )
        return None


class ToolCalled(_ToolCheck):
    """The agent calls the tool `name` with matching arguments, from `minCount` to `maxCount` times."""

    type: Literal["tool_called"]
    min_count: Annotated[int, Field(gt=0), NOT_BOOLEAN] = Field(
        1, alias="minCount", description="The minimum number of matching calls."
    )
    max_count: Annotated[int, NOT_BOOLEAN] | None = Field(
        None, alias="maxCount", description="The maximum number of matching calls."
    )
    after: NonBlankText | None = Field(
        None, description="A tool that must have been called before each matching call."
    )

    codes = ("tool_call_missing", "tool_arguments_mismatch", "tool_called_too_often", "tool_called_too_early")

    @field_validator("max_count")
    @classmethod
    def _validate_max_count(cls, max_count: int | None, info: ValidationInfo) -> int | None:
        min_count = info.data.get("min_count", 1)
        if max_count is not None and max_count < min_count:
            raise FieldValueError(
                f"is below minCount, which is {min_count}", "Raise it. To forbid a tool, use tool_not_called."
            )
        return max_count

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Counts the calls that match `name`, `arguments` and `argumentPatterns`."""
        candidates = await self._list_candidates(context)
        matches = [candidate for candidate in candidates if not candidate.mismatched_paths]
        if len(candidates) < self.min_count:
            return self._create_missing_call_failure(context, len(candidates))
        if len(matches) < self.min_count:
            unread_calls = [candidate for candidate in candidates if candidate.call.unread_keys]
            return self._find_unread_arguments(unread_calls) or self._create_mismatch_failure(
                context, candidates
            )
        if self.max_count is not None:
            # Booking the day that the caller then corrected, and the new day too, is a double booking.
            counted = [
                candidate for candidate in candidates if _differs_only_by_corrections(candidate, context)
            ]
            if len(counted) > self.max_count:
                return self._create_excess_call_failure(counted, self.max_count)
        if not all(match.is_in_order for match in matches):
            return Failed(
                "tool_called_too_early",
                format_message("tool.too_early", "a tool was called too early: {name}", name=self.name),
                expected=self._describe_expected_calls(),
                actual=_describe_call_names(context),
            )
        if self.max_count is None:
            return PASSED
        return self._find_unread_arguments(candidates) or PASSED

    def _create_missing_call_failure(self, context: CheckContext, call_count: int) -> Failed:
        if call_count:
            message = format_message(
                "tool.too_few_calls", "a tool was not called often enough: {name}", name=self.name
            )
        else:
            message = format_message("tool.not_called", "a tool was not called: {name}", name=self.name)
        return Failed(
            "tool_call_missing",
            message,
            self._describe_expected_calls(),
            _describe_call_names(context),
            violations=_repeat_violation("missing call", self.min_count - call_count),
        )

    def _create_mismatch_failure(self, context: CheckContext, candidates: list[_Candidate]) -> Failed:
        # Imported on a failure only, since it compiles the patterns of every kind of value.
        from voicetestops.checks.value_tracing import list_expected_texts, list_indexed_turns, trace_values

        mismatches = [candidate for candidate in candidates if candidate.mismatched_paths]
        closest = min(mismatches, key=lambda candidate: len(candidate.mismatched_paths))
        expected_values = index_by_path(self.arguments, "arguments")
        turn_indices = (
            index
            for index, turn in list_indexed_turns(context)
            if any(call is closest.call for call in turn.reply.tools or ())
        )
        return Failed(
            "tool_arguments_mismatch",
            format_message(
                "tool.arguments_mismatch", "a tool was called with other arguments: {name}", name=self.name
            ),
            expected=self._describe_expected_calls(),
            actual=format_verbatim(_format_arguments(candidates)),
            violations=tuple(closest.mismatched_paths),
            value_traces=trace_values(
                context,
                closest.mismatched_paths,
                expected_values,
                index_by_path(closest.call.arguments, "arguments"),
                next(turn_indices, None),
            ),
            mismatched_values=list_expected_texts(closest.mismatched_paths, expected_values),
        )

    def _create_excess_call_failure(self, matches: list[_Candidate], max_count: int) -> Failed:
        return Failed(
            "tool_called_too_often",
            format_message("tool.too_many_calls", "a tool was called too often: {name}", name=self.name),
            expected=format_message(
                "tool.expected_max_calls",
                "{count} or fewer calls of {name}",
                count=max_count,
                name=format_value(self.name),
            ),
            actual=format_message(
                "tool.actual_count",
                "{count} calls, with {arguments}",
                count=len(matches),
                arguments=_format_arguments(matches),
            ),
            violations=_repeat_violation("excess call", len(matches) - max_count),
        )

    def _describe_expected_calls(self) -> Message:
        name = format_value(self.name)
        if self._has_argument_filter:
            expected = format_message(
                "tool.expected_calls_with_arguments",
                "{count} or more calls of {name} with {arguments}",
                count=self.min_count,
                name=name,
                arguments=self._describe_filter(),
            )
        else:
            expected = format_message(
                "tool.expected_calls", "{count} or more calls of {name}", count=self.min_count, name=name
            )
        return self._describe_order(expected)


class ToolNotCalled(_ToolCheck):
    """The agent does not call the tool `name`. Each other key narrows which calls are forbidden."""

    type: Literal["tool_not_called"]
    after: NonBlankText | None = Field(None, description="Forbid only the calls after a call of this tool.")

    codes = ("forbidden_tool_called",)

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails if any call matches all of the check's keys."""
        candidates = [
            candidate for candidate in await self._list_candidates(context) if candidate.is_in_order
        ]
        matches = [candidate for candidate in candidates if not candidate.mismatched_paths]
        if not matches:
            return self._find_unread_arguments(candidates) or PASSED
        name = format_value(self.name)
        if self._has_argument_filter:
            expected = format_message(
                "tool.expected_no_call_with_arguments",
                "no call of {name} with {arguments}",
                name=name,
                arguments=self._describe_filter(),
            )
        else:
            expected = format_message("tool.expected_no_call", "no call of {name}", name=name)
        return Failed(
            "forbidden_tool_called",
            format_message("tool.forbidden_call", "a forbidden tool was called: {name}", name=self.name),
            expected=self._describe_order(expected),
            actual=format_message(
                "tool.actual_arguments", "called with {arguments}", arguments=_format_arguments(matches)
            ),
            violations=_repeat_violation("excess call", len(matches)),
        )


def _differs_only_by_corrections(candidate: _Candidate, context: CheckContext) -> bool:
    """Returns whether each mismatched argument, if there is any, has a value that the caller replaced."""
    superseded_values = context.conversation.superseded_values
    if not superseded_values:
        return not candidate.mismatched_paths
    from voicetestops.text.values.comparison import is_same_value  # Slow to import.

    call = {"arguments": candidate.call.arguments}
    return all(
        any(is_same_value(str(get_value_at_path(call, path)), value) for value in superseded_values)
        for path in candidate.mismatched_paths
    )


def _list_calls(context: CheckContext) -> list[ToolCall]:
    if context.is_scenario_check:
        return context.conversation.tool_calls
    return context.reply.tools or []


def _describe_call_names(context: CheckContext) -> Message:
    names = [call.name for call in _list_calls(context)]
    if not names:
        return format_message("tool.no_calls", "no tool calls")
    return format_message("tool.actual_calls", "calls of {names}", names=format_value(names))


def _format_arguments(candidates: Iterable[_Candidate]) -> str:
    return ", ".join(format_value(candidate.call.arguments) for candidate in candidates)


def _repeat_violation(violation: str, count: int) -> tuple[str, ...]:
    return (violation,) * min(count, _MAX_COUNTED_CALLS)
