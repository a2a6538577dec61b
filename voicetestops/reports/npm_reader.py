"""Converts a report of the npm tool, which identifies a failed check only by its code and Chinese message."""

import json
import re
from contextlib import suppress
from typing import Any

from pydantic import Field

from voicetestops.checks.check_id import compute_check_id
from voicetestops.core.conversation import Severity, WireModel
from voicetestops.core.failure_summary import count_results
from voicetestops.core.results import NPM_FORMAT, AgentIdentity, Failure, Report, ScenarioResult, TurnResult

_FIELD_AFTER_COLON = "[^：]*：(?P<{}>.*)"
#: A threshold in percent is not captured, since the message rounds it.
_METRIC_MESSAGE = r"语音指标 (?P<metric>\w+) 为 .*阈值 (?:(?P<value>[\d.]+)(?:ms)?|.*%)"
#: For each failure code, a pattern that captures the check fields that its message contains.
_MESSAGE_PATTERNS = {
    "expected_phrase_missing": _FIELD_AFTER_COLON.format("phrases"),
    "forbidden_pattern_matched": _FIELD_AFTER_COLON.format("pattern"),
    "lead_field_missing": _FIELD_AFTER_COLON.format("field"),
    "backend_state_missing": _FIELD_AFTER_COLON.format("path"),
    "voice_metric_missing": _FIELD_AFTER_COLON.format("metric"),
    "latency_exceeded": r".*阈值 (?P<value>\d+)ms",
    "lead_intent_mismatch": r"线索意图应为 (?P<intent>\w+)，.*",
    "semantic_judge_failed": r"[^（]*（(?P<rubric>\w+)）.*",
    "tool_call_missing": r"工具调用不足：(?P<name>.*) 需要至少 (?:1|(?P<minCount>\d+)) 次.*",
    "tool_arguments_mismatch": r"工具 (?P<name>.*?) 没有匹配预期参数子集：(?P<arguments>.*)",
    "backend_state_mismatch": r"后端状态 (?P<path>\S+) 应为 (?P<value>.*?)，实际为 .*",
    "voice_metric_exceeded": _METRIC_MESSAGE,
    "voice_metric_below_minimum": _METRIC_MESSAGE,
}
_JSON_ENCODED_FIELDS = ("value", "minCount", "arguments")


class _NpmFailure(WireModel):
    code: str
    message: str
    severity: Severity


class _NpmTurn(WireModel):
    index: int
    user: str = ""
    assistant: str = ""
    latency_ms: int | None = Field(None, alias="latencyMs")
    assertions: int = 0
    failures: list[_NpmFailure]


class _NpmScenario(WireModel):
    id: str
    title: str = ""
    turns: list[_NpmTurn]


class _NpmReport(WireModel):
    id: str = ""
    suite_name: str = Field(alias="suiteName")
    started_at: str = Field("", alias="startedAt")
    finished_at: str = Field("", alias="finishedAt")
    scenarios: list[_NpmScenario]


def convert_npm_report(data: object) -> Report:
    """Returns the parsed JSON of an npm report as a `Report`. Raises pydantic's ValidationError."""
    npm_report = _NpmReport.model_validate(data)
    scenarios = [_convert_scenario(scenario, npm_report.suite_name) for scenario in npm_report.scenarios]
    return Report(
        **npm_report.model_dump(exclude={"scenarios"}),
        format_version=NPM_FORMAT,
        agent=AgentIdentity(kind="unknown", target="unknown"),
        passed=all(scenario.passed for scenario in scenarios),
        summary=count_results(scenarios),
        scenarios=scenarios,
    )


def _convert_scenario(npm_scenario: _NpmScenario, suite_name: str) -> ScenarioResult:
    turns = [_convert_turn(turn) for turn in npm_scenario.turns]
    passed = all(turn.passed for turn in turns)
    return ScenarioResult(
        id=npm_scenario.id,
        suite=suite_name,
        title=npm_scenario.title or npm_scenario.id,
        passed=passed,
        status="passed" if passed else "failed",
        turns=turns,
    )


def _convert_turn(npm_turn: _NpmTurn) -> TurnResult:
    return TurnResult(
        **npm_turn.model_dump(exclude={"failures"}),
        failures=[_convert_failure(failure) for failure in npm_turn.failures],
        passed=not npm_turn.failures,
        status="failed" if npm_turn.failures else "passed",
    )


def _convert_failure(npm_failure: _NpmFailure) -> Failure:
    return Failure(
        **npm_failure.model_dump(),
        assertion_id=compute_check_id(npm_failure.code, _parse_check_fields(npm_failure)),
        file="",
        line=0,
        expected="",
        actual="",
    )


def _parse_check_fields(npm_failure: _NpmFailure) -> dict[str, Any]:
    """Returns the fields of the failed check that can be recovered from its message."""
    match = re.fullmatch(_MESSAGE_PATTERNS.get(npm_failure.code, ""), npm_failure.message, re.DOTALL)
    if not match:
        return {}
    fields: dict[str, Any] = {}
    for name, text in match.groupdict().items():
        if text is None:
            continue
        if name in _JSON_ENCODED_FIELDS:
            with suppress(ValueError, RecursionError):
                fields[name] = json.loads(text)
        elif name == "phrases":
            fields[name] = [text]
        else:
            fields[name] = text
    return fields
