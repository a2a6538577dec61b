"""The `Check` base class, the context that a check reads, and the results that it returns."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from voicetestops.checks.check_id import compute_check_id_from_json
from voicetestops.checks.judges.base import Judge
from voicetestops.core.asr import PhraseScore
from voicetestops.core.conversation import (
    Capability,
    Conversation,
    ConversationTurn,
    JsonObject,
    Reply,
    Severity,
)
from voicetestops.core.messages import Message, format_message
from voicetestops.core.value_trace import ValueTrace
from voicetestops.settings.fields import parse_ratio

_UNASSERTED_FIELDS = {"type", "severity", "min_pass_rate"}


class SuiteModel(BaseModel):
    """Base class of every object in a suite file. It is immutable and rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class FieldValueError(ValueError):
    """Raised by a field validator to report a cause and a suggested fix."""

    def __init__(self, cause: str, suggestion: str) -> None:
        """`cause` follows the name of the key in the message, as in "should be a number"."""
        super().__init__(cause, suggestion)
        self.cause = cause
        self.suggestion = suggestion


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise FieldValueError("should be a number", "Write the number itself, such as 1500.")
    return value


#: For numeric fields, where pydantic would otherwise convert `true` to 1.
NOT_BOOLEAN = BeforeValidator(_reject_boolean)
Milliseconds = Annotated[int, Field(gt=0, le=600_000), NOT_BOOLEAN]


def _parse_ratio_field(value: Any) -> float:
    try:
        return parse_ratio(value)
    except ValueError as error:
        raise FieldValueError(str(error), "Write the ratio of runs that must pass.") from None


Ratio = Annotated[float, BeforeValidator(_parse_ratio_field, json_schema_input_type=float | str)]


@dataclass(frozen=True)
class CheckDependencies:
    """The services that checks call. The runner creates and closes them."""

    judge: Judge
    #: Takes a pattern and a text, and returns the matched text or None. Raises SetupError on a timeout.
    search: Callable[[str, str], Awaitable[str | None]]


@dataclass(frozen=True)
class CheckContext:
    """The input of a check: one agent turn, and the conversation that contains it."""

    conversation: Conversation
    turn: ConversationTurn
    #: The caller's text in this turn. Empty for the greeting.
    caller_text: str
    dependencies: CheckDependencies
    #: The caller's text and the agent's turn, for the greeting and each turn before this one.
    previous_turns: Sequence[tuple[str, ConversationTurn]] = ()
    merchant: JsonObject | None = None
    #: The scenario's base language code.
    language: str = "en"
    #: The suite or --language sets `language`. Otherwise it is guessed from the script of the text.
    is_language_declared: bool = False
    #: The check is in the scenario's own `expect`, and not in a turn's.
    is_scenario_check: bool = False
    #: The transcripts of earlier ASR passes, in order, if `reply` comes from a fallback model.
    previous_hypotheses: tuple[str, ...] = ()
    #: The scores that the fallback passes so far gave to expected phrases, in the order of the passes.
    phrase_scores: tuple[PhraseScore, ...] = ()
    #: A check appends explanations of its result here. They are reported even if it passes.
    notes: list[str] = field(default_factory=list)

    @property
    def reply(self) -> Reply:
        """The agent's reply in this turn."""
        return self.turn.reply

    @property
    def hypotheses(self) -> tuple[str, ...]:
        """Every transcript of the reply, from the first ASR pass to the latest."""
        return (*self.previous_hypotheses, self.reply.spoken)


@dataclass(frozen=True)
class Passed:
    """The check's assertion is true."""


@dataclass(frozen=True)
class Failed:
    """The check's assertion is false. Reports translate each text that is a `Message`."""

    #: One of the check's `codes`.
    code: str
    message: str
    expected: str
    actual: str
    #: The part of the reply to highlight, possibly normalized.
    quote: str | None = None
    #: The offset of the failure in the recording. None means the start of the reply.
    at_ms: int | None = None
    #: Each separate thing that is wrong, such as a missing phrase. One that the baseline lacks is new.
    violations: tuple[str, ...] = ()
    #: For each mismatched tool argument or state value, what the caller said and the agent read back.
    value_traces: tuple[ValueTrace, ...] = ()
    #: The expected values of those arguments or state values, as text.
    mismatched_values: tuple[str, ...] = ()


@dataclass(frozen=True)
class Skipped:
    """The check does not apply. Only a replay without timestamps may skip a check."""

    reason: str


@dataclass(frozen=True)
class Inconclusive:
    """No verdict can be reached, which is an error of the run and not a failure of the agent."""

    reason: str


PASSED = Passed()
type CheckResult = Passed | Failed | Skipped | Inconclusive


class Scope(Enum):
    """What a check reads when it is listed in a scenario's own `expect`."""

    #: It must pass on every reply.
    EVERY_REPLY = auto()
    #: It must pass on at least one reply.
    ANY_REPLY = auto()
    #: It is evaluated once, and reads all replies together. On a turn, it reads that turn's reply.
    ALL_REPLIES = auto()
    #: It is about the conversation as a whole, so it is evaluated once, and valid on no turn but the last.
    CONVERSATION = auto()
    #: It is valid only on a turn.
    SINGLE_TURN = auto()


class AsrPolicy(Enum):
    """Which ASR hypotheses decide a check on text, once a fallback model has transcribed the reply."""

    #: For expected text: any hypothesis may contain it.
    ANY_HYPOTHESIS = auto()
    #: For negative assertions: a match in the first pass alone does not fail the check.
    PREFER_FALLBACK = auto()


class Check(SuiteModel):
    """Base class of every check.

    A subclass declares `type` as a `Literal`, declares its other keys as fields, implements `evaluate`,
    and is passed to `register_check`. Its docstring is its description in the JSON Schema.
    """

    type: str
    severity: Severity = "major"
    min_pass_rate: Ratio | None = Field(
        None,
        alias="minPassRate",
        description="With --repeat, the ratio of runs that must pass, such as 0.8 or 80%.",
    )

    #: The failure codes that `evaluate` can return. `register_check` defaults it to the check's type.
    codes: ClassVar[tuple[str, ...]] = ()
    scope: ClassVar[Scope] = Scope.EVERY_REPLY
    #: The capability that the agent must have for this check to run.
    required_capability: ClassVar[Capability | None] = None
    #: Set by a check that reads the reply's text, which on a call requires speech recognition.
    asr_policy: ClassVar[AsrPolicy | None] = None

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Returns the result of this check for `context`."""
        raise NotImplementedError

    def split_requirements(self) -> Sequence[Check]:
        """Returns checks that together equal this one. Each of them may pass on a different reply."""
        return (self,)

    def merge_failures(self, failures: Sequence[Failed], context: CheckContext) -> Failed:
        """Combines the failures of several replies or requirements. `context` is the last reply's."""
        violations = [violation for failed in failures for violation in failed.violations or (failed.code,)]
        return replace(failures[0], violations=tuple(violations))

    def select_hypotheses(self, hypotheses: Sequence[str]) -> Sequence[str]:
        """Returns the ASR hypotheses in which a match counts under `asr_policy`."""
        if self.asr_policy is AsrPolicy.ANY_HYPOTHESIS or len(hypotheses) == 1:
            return hypotheses
        return hypotheses[1:]

    @property
    def depends_on_caller(self) -> bool:
        """Whether a simulated caller that answers badly can make a healthy agent fail the check."""
        return self.scope is not Scope.EVERY_REPLY

    @property
    def has_time_limit(self) -> bool:
        """Whether the check limits a duration, so that load on the agent can make it fail."""
        return False

    @property
    def latency_limit_ms(self) -> int | None:
        """The maximum reply latency that the check allows, if it sets one."""
        return None

    @property
    def call_end_timeout_ms(self) -> int:
        """How long the caller must stay connected after the last reply."""
        return 0

    @property
    def requires_llm_judge(self) -> bool:
        """Whether the check requires --judge-url."""
        return False

    @property
    def reads_backend(self) -> bool:
        """Whether the check reads tool calls or backend state, so that --state-url is polled for it."""
        return self.required_capability in (Capability.TOOLS, Capability.STATE)

    @property
    def has_side_effects(self) -> bool:
        """Whether the check may do more than return a result, so that it must not run on a sample reply."""
        return False

    @cached_property
    def id(self) -> str:
        """The check's id in baselines. It depends on the asserted fields, not on location or gate keys."""
        fields_json = self.model_dump_json(by_alias=True, exclude=_UNASSERTED_FIELDS, exclude_defaults=True)
        return compute_check_id_from_json(self.type, fields_json)


def format_value(value: object) -> str:
    """Formats `value` as JSON, so that an empty string, null and a quoted number are distinguishable."""
    return json.dumps(value, ensure_ascii=False)


def format_verbatim(text: str) -> Message:
    """Returns a message that consists of `text`, which comes from the suite or the agent."""
    return format_message("check.verbatim", "{text}", text=text)


def describe_value(value: object) -> Message:
    """Returns a message that consists of `value` as JSON."""
    return format_verbatim(format_value(value))


def describe_match(matched_text: str, reply_text: str) -> Message:
    """Returns a message that quotes `matched_text` and the reply that contains it."""
    return format_message(
        "check.match_in_reply",
        "{match} in {reply}",
        match=format_value(matched_text),
        reply=format_value(reply_text),
    )


def describe_required_text(path: str) -> Message:
    """Returns the expected value of a check that requires a non-blank string at `path` in the reply."""
    return format_message("check.text_at_path", "text in {path}", path=path)
