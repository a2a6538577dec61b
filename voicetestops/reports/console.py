"""Prints progress during a run, and the results after it."""

import os
import sys
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from voicetestops.core.events import Event, Notice, RunFinished, RunStarted, ScenarioFinished, TurnStarted
from voicetestops.core.failure_summary import AggregatedFailure, aggregate_failures, compute_percentiles
from voicetestops.core.outages import find_outage_signature, format_scenario_ids, group_shared_failures
from voicetestops.core.results import (
    GREETING_INDEX,
    Comparison,
    Counts,
    Gate,
    Report,
    ScenarioResult,
    TurnResult,
)
from voicetestops.reports.escaping import escape_terminal
from voicetestops.reports.formatting import (
    format_count,
    format_failure_details,
    format_headline,
    format_latency_change,
    format_outcome,
    format_pass_k,
    format_sip_details,
    group_errors_by_message,
    list_skip_reasons,
)
from voicetestops.reports.markdown import summarize_new_values
from voicetestops.reports.simulation import format_conversation, needs_conversation

if TYPE_CHECKING:
    from rich.progress import Progress

#: The HTML and JSON reports have the others.
_MAX_PRINTED_CONVERSATIONS = 10
_STATUS_LABELS = {"passed": "PASS", "failed": "FAIL", "error": "ERROR", "skipped": "SKIP"}
_STATUS_STYLES = {
    "passed": "green",
    "failed": "bold red",
    "error": "bold yellow",
    "skipped": "dim",
    "interrupted": "yellow",
}


class Console:
    """An event handler that prints plain lines to a log, or color and a progress bar to a terminal."""

    def __init__(self) -> None:
        self._is_terminal = sys.stdout.isatty() and _is_interactive_environment()
        self._is_call = False
        #: While the agent has never replied, the signature of the first scenario's error.
        self._outage_signature: str | None = None
        self._has_finished_scenario = False
        #: The `id` of each run whose conversation has been printed.
        self._printed_run_ids: set[int] = set()

    def __call__(self, event: Event) -> None:
        """Prints the progress that `event` reports."""
        match event:
            case Notice(text):
                self.print_line(text)
            case RunStarted(agent, scenario_count, turn_count):
                size = format_count(scenario_count, "scenario")
                size += "" if turn_count is None else f", {format_count(turn_count, 'turn')}"
                self.print_line(f"Testing {agent.target} ({agent.kind}): {size}")
                if self._is_terminal:
                    self._task_id = self._progress.add_task("", total=scenario_count)
                    self._progress.start()
            case TurnStarted():
                self._print_turn_progress(event)
            case ScenarioFinished(result):
                self._print_scenario_status(result)
                if self._is_terminal:
                    self._progress.advance(self._task_id)
            case RunFinished() if self._is_terminal:
                self._progress.stop()

    def print_line(self, text: str = "", label: str = "", status: str = "") -> None:
        """Prints `label`, in the color of `status`, followed by `text`. Both are escaped."""
        if self._is_terminal:
            from rich.text import Text

            styled_label = (escape_terminal(label), _STATUS_STYLES.get(status, ""))
            self._progress.console.print(Text.assemble(styled_label, escape_terminal(text)), soft_wrap=True)
        else:
            _print_plain_line(escape_terminal(label + text))

    def print_results(self, report: Report, written_files: Iterable[tuple[str, Path]]) -> None:
        """Prints the failures, errors, skipped checks, totals, comparison and report paths."""
        self._printed_run_ids.clear()
        for aggregate, others in group_shared_failures(aggregate_failures(report.scenarios), report).items():
            self._print_failure(aggregate, others)
        self._print_errors(report)
        self._print_skipped_checks(report)
        self.print_line()
        outcome = format_outcome(report)
        totals = _format_totals(report.summary, are_failures_allowed=outcome != report.verdict)
        self.print_line(f" ({totals})", f"{report.suite_name}: {outcome}", outcome)
        if report.summary.pass_k:
            scope = ", without the runs that had an error" if report.summary.errors else ""
            self.print_line(f"Mean over the scenarios{scope}: {format_pass_k(report.summary.pass_k)}")
        self.print_comparison(report)
        self.print_paths(written_files)

    def print_paths(self, files: Iterable[tuple[str, Path]]) -> None:
        """Prints the name and path of each file."""
        for name, path in files:
            self.print_line(f"{name}: {path}")

    def print_comparison(self, report: Report, *, include_values: bool = False) -> None:
        """Prints any comparison with the baseline. `include_values` adds expected and actual values."""
        comparison = report.comparison
        if comparison is None:
            return
        self.print_line(f"Against the baseline: {_format_change_counts(comparison)}")
        new_keys = {change.key for change in comparison.new}
        new_failures = (
            failure for failure in aggregate_failures(report.scenarios) if failure.key in new_keys
        )
        groups = group_shared_failures(new_failures, report)
        other_counts = {first.key: len(others) for first, others in groups.items()}
        values_by_key = summarize_new_values(report) if include_values else {}
        for change in comparison.new:
            if change.key not in other_counts:
                continue
            failure = change.failure
            location = _format_location(change.scenario, change.label, other_counts[change.key])
            self.print_line(
                f"{location}: {format_headline(failure)} ({failure.severity})", "  NEW ", "failed"
            )
            if change.worsening:
                self.print_line(f"      worse: {change.worsening}")
            if include_values and failure.actual:
                expected, actual = values_by_key[change.key]
                self.print_line(f"      {failure.file}:{failure.line}: expected {expected}, got {actual}")
        if latency := comparison.latency:
            p50_change = format_latency_change(latency.before.p50_ms, latency.now.p50_ms)
            p95_change = format_latency_change(latency.before.p95_ms, latency.now.p95_ms)
            self.print_line(f"  Latency: p50 {p50_change}, p95 {p95_change}")
        if comparison.new and comparison.removed and comparison.baseline_suite_name != report.suite_name:
            self.print_line(
                f'  The baseline is of "{comparison.baseline_suite_name}". '
                "Failures are matched by suite name, so those of a renamed suite count as new."
            )

    def print_gate(self, gate: Gate) -> None:
        """Prints the gate's outcome and reason."""
        outcome = "no verdict" if gate.outcome == "error" else gate.outcome
        self.print_line(f" {gate.reason}", f"Gate: {outcome}.", gate.outcome)

    @cached_property
    def _progress(self) -> Progress:
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
        from rich.table import Column

        activity = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
        columns = (BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), activity)
        return Progress(*columns, transient=True, expand=True, refresh_per_second=4)

    def _print_turn_progress(self, event: TurnStarted) -> None:
        if event.index == GREETING_INDEX:
            self._is_call = True
            description = f"{event.scenario_id}, dialling"
        else:
            description = f"{event.scenario_id}, turn {event.index + 1}"
            description += "" if event.turns is None else f"/{event.turns}"
            description += f": {event.user}" if event.user else ""
        if self._is_terminal:
            self._progress.update(self._task_id, description=escape_terminal(description))
        elif self._is_call:  # A call runs in real time, so a log needs progress lines too.
            self.print_line(f"      {description}")

    def _print_scenario_status(self, result: ScenarioResult) -> None:
        if self._outage_signature or not self._has_finished_scenario:
            signature = find_outage_signature([result])
            if signature and signature == self._outage_signature:
                return
            self._outage_signature = None if self._has_finished_scenario else signature
        self._has_finished_scenario = True
        label = f"{_STATUS_LABELS[result.status]:<5} "
        self.print_line(f"{result.id}{_format_scenario_statistics(result)}", label, result.status)

    def _print_failure(self, aggregate: AggregatedFailure, others: Sequence[AggregatedFailure]) -> None:
        failure = aggregate.failure
        location = _format_location(aggregate.scenario.id, aggregate.turn_result.label, len(others))
        self.print_line()
        self.print_line(f"{location}: {format_headline(failure)}", "FAIL ", "failed")
        self.print_line(f"  {failure.file}:{failure.line} ({failure.code}, {failure.severity})")
        for line in format_failure_details(aggregate):
            self.print_line(f"  {line}")
        if others:
            self.print_line(f"  {'also in:':<10}{format_scenario_ids(others)}")
        self._print_conversation(aggregate.scenario, aggregate.turn_result)

    def _print_conversation(self, run: ScenarioResult, turn: TurnResult) -> None:
        if id(run) in self._printed_run_ids or len(self._printed_run_ids) >= _MAX_PRINTED_CONVERSATIONS:
            return
        if needs_conversation(run, turn):
            self._printed_run_ids.add(id(run))
            self.print_line(f"  conversation of run {run.repeat}:" if run.repeat else "  conversation:")
            for line in format_conversation(run):
                self.print_line(f"  {line}")

    def _print_errors(self, report: Report) -> None:
        for message, occurrences in group_errors_by_message(report).items():
            run, turn = occurrences[0]
            self.print_line()
            self.print_line(_format_location(run.id, turn.label, len(occurrences) - 1), "ERROR ", "error")
            self.print_line(f"  {message}")
            if run.row:
                self.print_line(f"  row: {run.row}")
            for line in format_sip_details(run):
                self.print_line(f"  {line}")
            self._print_conversation(run, turn)

    def _print_skipped_checks(self, report: Report) -> None:
        reasons = list_skip_reasons(report)
        if reasons:
            suffix = f", and {len(reasons) - 1} more" if len(reasons) > 1 else ""
            self.print_line()
            self.print_line(f"{reasons[0]}{suffix}", "SKIP ", "skipped")


def _print_plain_line(line: str) -> None:
    try:
        sys.stdout.write(f"{line}\n")  # One system call, also if stdout is unbuffered.
        sys.stdout.flush()
    except OSError:
        # The reader is gone, as after `| head -1`. The run and its reports must not depend on it.
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), sys.stdout.fileno())


def _is_interactive_environment() -> bool:
    """Some CI systems allocate a terminal, and record every redraw of it in the log."""
    return os.environ.get("CI", "").lower() in ("", "0", "false") and os.environ.get("TERM") != "dumb"


def _format_location(scenario_id: str, turn_label: str, other_count: int) -> str:
    return f"{scenario_id}, {turn_label}" + (f" and {other_count} more" if other_count else "")


def _format_totals(counts: Counts, *, are_failures_allowed: bool) -> str:
    failure_noun = "allowed failure" if are_failures_allowed else "failure"
    parts = [format_count(counts.failures, failure_noun), format_count(counts.assertions, "check")]
    if counts.errors:
        parts.append(format_count(counts.errors, "error"))
    if counts.skipped:
        parts.append(f"{format_count(counts.skipped, 'turn')} skipped")
    if counts.skipped_checks:
        parts.append(f"{format_count(counts.skipped_checks, 'check')} skipped")
    return ", ".join(parts)


def _format_change_counts(comparison: Comparison) -> str:
    parts = [
        f"{len(comparison.new)} new",
        f"{len(comparison.resolved)} resolved",
        f"{len(comparison.unchanged)} unchanged",
    ]
    if comparison.removed:
        parts.append(f"{len(comparison.removed)} removed")
    if comparison.unchecked:
        parts.append(f"{len(comparison.unchecked)} not checked")
    return ", ".join(parts)


def _format_scenario_statistics(result: ScenarioResult) -> str:
    """Returns the pass count and latency in parentheses, with a leading space, or an empty string."""
    timed_turns = [turn for run in result.runs for turn in run.turns if turn.latency_ms is not None]
    parts = []
    if result.repeats:
        parts.append(f"{sum(run.passed for run in result.runs)} of {len(result.runs)} runs passed")
        if result.pass_k and 0 < result.pass_k.get(1, 0) < 1:
            parts.append(format_pass_k(result.pass_k))
        if latency := compute_percentiles(turn.latency_ms for turn in timed_turns):
            parts.append(f"p50 {latency.p50_ms} ms, p95 {latency.p95_ms} ms")
    elif timed_turns:
        parts.append(f"slowest reply {max(turn.latency_ms or 0 for turn in timed_turns)} ms")
    under_load_ms = [
        turn.latency_under_load_ms for turn in timed_turns if turn.latency_under_load_ms is not None
    ]
    if under_load_ms:
        parts[-1] += f" alone, {max(under_load_ms)} ms under load"
    return f" ({', '.join(parts)})" if parts else ""
