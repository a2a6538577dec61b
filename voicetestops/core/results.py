"""The result of a run. The JSON report is this model, and every other report renders it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, ModelWrapValidatorHandler, computed_field, model_validator

from voicetestops.core.conversation import CallRecord, EndReason, JsonObject, Severity, WireModel
from voicetestops.core.message_table import build_message_table, parse_message_table
from voicetestops.core.messages import TranslatableText
from voicetestops.core.value_trace import ValueTrace

FORMAT_VERSION = 1
#: The format version assigned to a report of the npm tool when it is read.
NPM_FORMAT = 0
#: The code and the assertion id of the failure of a turn that has no usable reply.
AGENT_ERROR = "agent_error"
#: The same, for a simulated conversation that does not finish within `maxTurns`.
MAX_TURNS_REACHED = "max_turns_reached"
#: The `TurnResult.index` of the greeting.
GREETING_INDEX = -1
#: The `TurnResult.index` of the checks on a whole call.
WHOLE_CALL_INDEX = -2

Status = Literal["passed", "failed", "error", "skipped"]
#: Why the runner itself ended a run before its last scenario.
StopReason = Literal["fail_fast", "agent_unavailable"]
#: A failure's identity: its suite name, scenario id, turn index and assertion id.
FailureKey = tuple[str, str, int, str]
#: Both are ordered from the most severe to the least.
STATUS_ORDER: tuple[Status, ...] = ("failed", "error", "skipped", "passed")
SEVERITY_ORDER: tuple[Severity, ...] = ("critical", "major", "minor")

_EXIT_CODES = {"passed": 0, "failed": 1, "error": 2}


def format_turn_label(index: int) -> str:
    """Returns "greeting", "whole call" or the one-based "turn N" for a `TurnResult.index`."""
    if index == GREETING_INDEX:
        return "greeting"
    if index == WHOLE_CALL_INDEX:
        return "whole call"
    return f"turn {index + 1}"


class Failure(WireModel):
    """One failed check in one turn."""

    code: str
    message: TranslatableText
    severity: Severity
    assertion_id: str = Field(alias="assertionId")
    file: str
    line: int
    expected: TranslatableText
    actual: TranslatableText
    #: The part of the reply that failed the check. It may be normalized.
    quote: str | None = None
    #: The offset of the failure in the call's recording.
    at_ms: int | None = Field(None, alias="atMs")
    #: Each separate thing that is wrong, or else the code. Reports of version 1.0.0 lack it.
    violations: list[str] | None = None
    #: For each mismatched tool argument or state value, what the caller said and the agent read back.
    value_traces: list[ValueTrace] | None = Field(None, alias="valueTraces")
    #: The check's own `minPassRate`.
    min_pass_rate: float | None = Field(None, alias="minPassRate")


class PassRate(WireModel):
    """The results of one check over the repeats in which it reached a verdict."""

    assertion_id: str = Field(alias="assertionId")
    file: str
    line: int
    passed: int
    runs: int
    verdict: Literal["stable", "flaky", "broken"]


class Percentiles(WireModel):
    """The median and the 95th percentile of a set of durations."""

    p50_ms: int = Field(alias="p50Ms")
    p95_ms: int = Field(alias="p95Ms")


class _MutableResult(WireModel):
    """A result that is filled in field by field."""

    if not TYPE_CHECKING:
        # pydantic's own takes ten times as long, only to update `model_fields_set`, which nothing reads.
        __setattr__ = object.__setattr__


class TurnResult(_MutableResult):
    """The reply and the check results of one turn, of the greeting, or of the whole call."""

    index: int
    user: str
    #: In a replay, the transcript's utterance that the agent replied to, if it differs from `user`.
    answered: str | None = None
    #: The agent's own transcript of `user`, if its protocol reports one.
    understood: str | None = None
    #: Why a simulated caller said `user`.
    caller_reason: TranslatableText | None = Field(None, alias="callerReason")
    assistant: str = ""
    #: The transcripts from the fallback ASR models, if a verdict depended on a low-confidence word.
    fallback_transcripts: list[str] | None = Field(None, alias="heardAgain")
    latency_ms: int | None = Field(None, alias="latencyMs")
    #: The lowest limit that a check sets on `latency_ms`.
    latency_limit_ms: int | None = Field(None, alias="latencyLimitMs")
    #: Only in reports of version 1.0.0, which ran a slow scenario again alone: the first run's latency.
    latency_under_load_ms: int | None = Field(None, alias="latencyUnderLoadMs")
    passed: bool
    status: Status
    assertions: int = 0
    #: The ids of the checks that reached a verdict, whether they passed or failed.
    assertion_ids: list[str] = Field(alias="assertionIds", default_factory=list)
    failures: list[Failure] = Field(default_factory=list)
    #: For each check that does not apply, its source location and the reason.
    skipped_checks: list[TranslatableText] | None = Field(None, alias="skippedChecks")
    #: Explanations of verdicts, such as why a transcript matches a phrase.
    notes: list[TranslatableText] | None = None
    error: TranslatableText | None = None
    summary: JsonObject | None = None
    summary_inferred: bool | None = Field(None, alias="summaryInferred")
    tools: list[JsonObject] | None = None
    state: JsonObject | None = None
    audio: JsonObject | None = None
    voice_metrics: JsonObject | None = Field(None, alias="voiceMetrics")
    #: `pass_rates` and `latency` cover all the repeats of this turn.
    pass_rates: list[PassRate] | None = Field(None, alias="passRates")
    latency: Percentiles | None = None

    @property
    def label(self) -> str:
        """The turn's name in English reports."""
        return format_turn_label(self.index)

    @property
    def is_simulated(self) -> bool:
        """Whether a simulated caller chose this turn, so that its index means nothing in another run."""
        return self.caller_reason is not None

    @property
    def was_reached(self) -> bool:
        """Whether the agent replied in this turn, or a check evaluated it."""
        return bool(self.assistant or self.assertions or self.passed)

    def remove_failures(self, assertion_id: str) -> None:
        """Makes that check pass."""
        self.failures = [failure for failure in self.failures if failure.assertion_id != assertion_id]
        self.update_status()

    def withdraw_verdict(self, assertion_id: str, error: str) -> None:
        """Replaces that check's verdict with `error`, unless the turn has an error already."""
        self.assertion_ids = [other_id for other_id in self.assertion_ids if other_id != assertion_id]
        self.assertions = len(self.assertion_ids)
        self.error = self.error or error
        self.remove_failures(assertion_id)

    def update_status(self) -> None:
        """Sets `status` and `passed` of a turn that was reached, from its failures and its error."""
        if self.failures:
            self.status = "failed"
        elif self.error:
            self.status = "error"
        else:
            self.status = "passed"
        self.passed = self.status == "passed"


class ScenarioResult(_MutableResult):
    """One run of a scenario. With --repeat, it is the worst run, and contains the others."""

    id: str
    suite: str
    #: The path of the suite file.
    file: str = ""
    title: str
    business_risk: str | None = Field(None, alias="businessRisk")
    tags: list[str] | None = None
    passed: bool
    status: Status
    greeting: TurnResult | None = None
    turns: list[TurnResult]
    whole_call: TurnResult | None = Field(None, alias="wholeCall")
    call: CallRecord | None = None
    #: With a simulated caller, how the conversation ended, and the final value of each fact.
    end_reason: EndReason | None = Field(None, alias="endReason")
    caller_facts: dict[str, str] | None = Field(None, alias="callerFacts")
    #: What --state-url returned after the conversation. The state is without its `tools`.
    fetched_state: JsonObject | None = Field(None, alias="fetchedState")
    fetched_tools: list[JsonObject] | None = Field(None, alias="fetchedTools")
    #: With --repeat, for each k, the estimated probability that k runs all pass.
    pass_k: dict[int, float] | None = Field(None, alias="passK")
    #: The source location of the `each` row that the scenario was expanded from.
    row: str | None = None
    #: The one-based number of this run, if there were several.
    repeat: int | None = None
    #: The other runs of the scenario.
    repeats: list[ScenarioResult] | None = None

    @property
    def runs(self) -> list[ScenarioResult]:
        """This run, followed by the other repeats."""
        return [self, *(self.repeats or [])]

    @property
    def turn_results(self) -> list[TurnResult]:
        """The results of the greeting (if any), the turns, and the whole call (if any)."""
        return [turn for turn in (self.greeting, *self.turns, self.whole_call) if turn is not None]

    def update_status(self) -> None:
        """Sets `status` and `passed` from the most severe status in `turn_results`."""
        self.status = min([turn.status for turn in self.turn_results], key=STATUS_ORDER.index)
        self.passed = self.status == "passed"


class Counts(WireModel):
    """The totals of a report."""

    scenarios: int
    turns: int
    assertions: int
    failures: int
    errors: int
    skipped: int
    skipped_checks: int = Field(0, alias="skippedChecks")
    #: The mean of the scenarios' `pass_k`.
    pass_k: dict[int, float] | None = Field(None, alias="passK")


class AgentIdentity(WireModel):
    """The kind and the address of the agent under test."""

    kind: str
    target: str


class Change(WireModel):
    """A failure in a comparison with a baseline."""

    suite: str
    scenario: str
    title: str
    turn: int
    failure: Failure
    #: For a new failure of a check that failed in the baseline too, how it is worse.
    worsening: TranslatableText | None = None

    @property
    def key(self) -> FailureKey:
        """The identity by which failures are matched between runs."""
        return self.suite, self.scenario, self.turn, self.failure.assertion_id

    @property
    def label(self) -> str:
        """The turn's name in English reports."""
        return format_turn_label(self.turn)


class LatencyDelta(WireModel):
    """The latency of one turn in the baseline and in the current run."""

    suite: str
    scenario: str
    turn: int
    before_ms: int = Field(alias="beforeMs")
    now_ms: int = Field(alias="nowMs")

    @property
    def label(self) -> str:
        """The turn's name in English reports."""
        return format_turn_label(self.turn)


class LatencyChange(WireModel):
    """Compares latency over the turns that were timed in both runs."""

    turns: int
    before: Percentiles
    now: Percentiles
    largest_moves: list[LatencyDelta] = Field(alias="largestMoves")


class Comparison(WireModel):
    """The failures of a run and of its baseline, classified by how they changed."""

    baseline_suite_name: str = Field(alias="baselineSuiteName")
    new: list[Change] = Field(default_factory=list)
    resolved: list[Change] = Field(default_factory=list)
    unchanged: list[Change] = Field(default_factory=list)
    #: Failed in the baseline, and the scenario, turn or check no longer exists.
    removed: list[Change] = Field(default_factory=list)
    #: Failed in the baseline, and was not selected or not reached in the current run.
    unchecked: list[Change] = Field(default_factory=list)
    latency: LatencyChange | None = None


class Gate(WireModel):
    """The decision whether the run fails the build."""

    outcome: Literal["passed", "failed", "error"]
    reason: TranslatableText

    @property
    def exit_code(self) -> int:
        """The process exit code for `outcome`."""
        return _EXIT_CODES[self.outcome]


class RerunFlags(WireModel):
    """The settings with which one scenario of a run can be run again."""

    #: The variables of the sensitive settings, whose values are never stored.
    variables: list[Annotated[str, Field(pattern=r"^VOICE_TESTOPS_[A-Z0-9_]+$")]]
    arguments: list[str]


class Shard(WireModel):
    """Identifies the partition of a run that a report covers."""

    index: int
    count: int
    #: A digest of the partitioned scenarios and checks, so that shards of different runs are not merged.
    of: str
    #: Whether the partitioned scenarios were only a selection from the suites.
    partial: bool = False
    #: For the merged report, whose command has none of the agent's settings.
    rerun_flags: RerunFlags | None = Field(None, alias="rerunFlags")


class Report(WireModel):
    """The result of a whole run."""

    format_version: int = Field(FORMAT_VERSION, alias="formatVersion")
    id: str
    suite_name: str = Field(alias="suiteName")
    agent: AgentIdentity
    passed: bool
    interrupted: bool = False
    #: If it is set, the scenarios that were not run are skipped.
    stop_reason: StopReason | None = Field(None, alias="stopReason")
    #: Whether only some of the suites' scenarios were selected.
    partial: bool | None = None
    shard: Shard | None = None
    started_at: str = Field(alias="startedAt")
    finished_at: str = Field(alias="finishedAt")
    summary: Counts
    gate: Gate | None = None
    comparison: Comparison | None = None
    scenarios: list[ScenarioResult]

    @computed_field(alias="messages")  # type: ignore[prop-decorator]
    @property
    def messages(self) -> list[JsonObject] | None:
        """The id and parameters of each distinct text in `scenarios`, so a stored report can be translated.

        The gate and the comparison are not covered, since they are recomputed before a report is rendered.
        """
        texts = (container[key] for container, key in self._iterate_translatable_slots())
        return build_message_table(texts) or None

    @model_validator(mode="wrap")
    @classmethod
    def _restore_messages(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        report = validate(data)
        if isinstance(data, dict) and (messages := parse_message_table(data.get("messages"))):
            for container, key in report._iterate_translatable_slots():
                container[key] = messages.get(container[key], container[key])
        return report

    def _iterate_translatable_slots(self) -> Iterator[tuple[Any, str | int]]:
        """Yields the container and the key of each `TranslatableText` in `scenarios`."""
        for scenario in self.scenarios:
            for run in scenario.runs:
                if run.call and run.call.notes:
                    yield from ((run.call.notes, index) for index in range(len(run.call.notes)))
                for turn in run.turn_results:
                    if turn.error:
                        yield vars(turn), "error"
                    if turn.caller_reason:
                        yield vars(turn), "caller_reason"
                    for texts in (turn.notes, turn.skipped_checks):
                        if texts:
                            yield from ((texts, index) for index in range(len(texts)))
                    for failure in turn.failures:
                        yield from ((vars(failure), name) for name in ("message", "expected", "actual"))

    @property
    def verdict(self) -> Literal["passed", "failed", "error", "interrupted"]:
        """The overall result, before the gate allows any failure."""
        if self.interrupted:
            return "interrupted"
        if self.summary.failures:
            return "failed"
        return "passed" if self.passed else "error"

    def iter_turns(self) -> Iterator[tuple[ScenarioResult, TurnResult]]:
        """Yields each turn result of each scenario's worst run, with that run."""
        return ((scenario, turn) for scenario in self.scenarios for turn in scenario.turn_results)

    def iter_errors(self) -> Iterator[tuple[ScenarioResult, TurnResult]]:
        """Yields each turn result that has an error, in any repeat, with its run."""
        runs = (run for scenario in self.scenarios for run in scenario.runs)
        return ((run, turn) for run in runs for turn in run.turn_results if turn.error)
