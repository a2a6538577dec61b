"""Turns the results of scenarios, live or rescored, into a report with its comparison and gate."""

from collections.abc import Sequence
from datetime import UTC, datetime

from voicetestops.core.failure_summary import count_results
from voicetestops.core.results import (
    AgentIdentity,
    Gate,
    Report,
    ScenarioResult,
    StopReason,
)
from voicetestops.core.timestamps import format_timestamp
from voicetestops.redaction.facts import find_personal_facts
from voicetestops.redaction.redactor import Redactor, create_redactor
from voicetestops.redaction.report import redact_comparison, redact_scenarios
from voicetestops.runner.comparison import compare_reports
from voicetestops.runner.gate import apply_gate
from voicetestops.runner.repeats import average_pass_k
from voicetestops.settings.options import RunOptions
from voicetestops.suite.test_case import TestCase


def redact_results(
    test_cases: Sequence[TestCase], scenarios: Sequence[ScenarioResult], redactor: Redactor
) -> None:
    """Redacts `scenarios` in one pass, so that a value from any of them is masked in all."""
    for test_case in test_cases:
        _learn_caller(test_case, redactor)
    redact_scenarios(scenarios, redactor)


def build_report(
    scenarios: list[ScenarioResult],
    identity: AgentIdentity,
    start_time: datetime,
    *,
    interrupted: bool = False,
    stop_reason: StopReason | None = None,
) -> Report:
    """Returns the report of a run that ends now, without comparison or gate."""
    counts = count_results(scenarios)
    counts.pass_k = average_pass_k(scenarios)
    return Report(
        id=f"run_{int(start_time.timestamp() * 1000)}",
        suite_name=" + ".join(dict.fromkeys(scenario.suite for scenario in scenarios)),
        agent=identity,
        passed=counts.assertions > 0 and not interrupted and all(scenario.passed for scenario in scenarios),
        interrupted=interrupted,
        stop_reason=stop_reason,
        started_at=format_timestamp(start_time),
        finished_at=format_timestamp(datetime.now(UTC)),
        summary=counts,
        scenarios=scenarios,
    )


def finalize_report(report: Report, baseline: Report | None, options: RunOptions) -> Gate:
    """Sets the report's comparison with `baseline` and its gate, and returns the gate."""
    report.comparison = None
    if baseline:
        report.comparison = compare_reports(baseline, report, options.min_pass_rate)
        redact_comparison(report.comparison, create_redactor(options))
    report.gate = apply_gate(report, options)
    return report.gate


def _learn_caller(test_case: TestCase, redactor: Redactor) -> None:
    """Passes the caller's values that a result may show without their key, such as a corrected fact."""
    scenario = test_case.scenario
    if scenario.caller_id or scenario.metadata:
        redactor.learn_data({"callerId": scenario.caller_id, **scenario.metadata}, "caller")
    if scenario.caller and scenario.caller.corrections:
        facts = (*scenario.caller.facts.items(), *scenario.caller.corrections.items())
        redactor.derive_for_dialogue((), find_personal_facts(facts))
