"""Wraps the runner for the command and the Action: signals, report files, console output and exit codes."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from voicetestops.cli.last_run import create_last_failed_filter, should_store_conversations
from voicetestops.cli.rerun import (
    CommandFormatter,
    RerunCommandFormatter,
    collect_rerun_flags,
    create_merge_formatter,
)
from voicetestops.cli.signals import SignalHandler
from voicetestops.cli.verbose import log_verbosely
from voicetestops.core.errors import ConfigurationError, InputError, OutputError
from voicetestops.core.events import Event, RunFinished
from voicetestops.core.results import Report
from voicetestops.reports.console import Console
from voicetestops.reports.json_reader import read_report
from voicetestops.reports.outputs import ReportFiles
from voicetestops.runner.api import plan_run, run_suites
from voicetestops.runner.reporting import finalize_report
from voicetestops.runner.shards import merge_shards
from voicetestops.runner.stored.recorder import RunRecorder
from voicetestops.settings.model import Settings
from voicetestops.suite.test_case import TestCase
from voicetestops.text.language import detect_language
from voicetestops.utils.files import OUTPUT_DIRECTORY
from voicetestops.utils.gc_tuning import suspend_gc

#: Where a shard's recordings may lie, relative to its report.
_RECORDING_DIRECTORIES = ("recordings", "sip-media")


def execute_run(
    settings: Settings,
    console: Console,
    *,
    uses_last_run: bool = False,
    format_rerun_command: CommandFormatter | None = None,
) -> tuple[Report, int]:
    """Runs the suites and writes the reports. Returns the report and the exit code.

    With `uses_last_run`, --last-failed applies, and the run is stored for it and for `rescore`.
    """
    with suspend_gc():
        baseline = read_baseline(settings)
        is_filtered = uses_last_run and settings.last_failed
        plan = plan_run(
            settings, narrow_selection=create_last_failed_filter(settings, console) if is_filtered else None
        )
        if plan.shard:
            plan.shard.rerun_flags = collect_rerun_flags(settings)
        input_files = list_input_files(plan.all_test_cases)
        if settings.transcript:
            input_files[settings.transcript] = "--transcript"
        files = prepare_report_files(settings, plan.test_cases[0].language, input_files, format_rerun_command)
    with log_verbosely(settings):
        plan.prepare(console)
    recorder = RunRecorder(plan, stores_conversations=should_store_conversations(settings))
    with SignalHandler() as signals, closing(recorder), ExitStack() as final_phase:

        def handle_event(event: Event) -> None:
            console(event)
            if isinstance(event, RunFinished):  # Redaction and the reports allocate much, and free little.
                final_phase.enter_context(suspend_gc())

        with log_verbosely(settings):
            report = asyncio.run(
                run_suites(
                    plan,
                    baseline=baseline,
                    on_event=handle_event,
                    stop_signal=signals.stop_signal,
                    record_scenario=recorder.record_scenario if uses_last_run else None,
                )
            )
        signal_exit_code = signals.exit_code  # A later signal does not change a finished run's verdict.
        if warning := recorder.commit(report):
            console.print_line(warning, "WARNING ", "error")
        gate_exit_code = publish_report(report, files, console)
    return report, signal_exit_code or gate_exit_code


@suspend_gc()
def execute_merge(paths: Sequence[Path], settings: Settings, console: Console) -> tuple[Report, int]:
    """Merges shard reports, and returns the report and the exit code. A directory is searched for them."""
    baseline = read_baseline(settings)
    shard_paths = []
    for path in paths:
        shard_paths += sorted(path.rglob("report.json")) if path.is_dir() else [path]
    if not shard_paths:
        raise InputError(
            "There is no report to merge. Give the shards' JSON reports, or a directory of them."
        )
    shards = [(path, read_report(path, "merge")) for path in shard_paths]
    for path, shard in shards:
        _relocate_recordings(shard, path.parent)
    report = merge_shards(shards)
    language = detect_language(" ".join(turn.user for turn in report.scenarios[0].turns)) or "en"
    input_files = dict.fromkeys(shard_paths, "a shard's report")
    files = prepare_report_files(
        settings, language, input_files, create_merge_formatter(settings, shards[0][1])
    )
    finalize_report(report, baseline, settings)
    return report, publish_report(report, files, console)


@suspend_gc()
def execute_compare(settings: Settings, current_path: Path, console: Console) -> int:
    """Compares the report at `current_path` with --baseline, and returns the exit code."""
    if not settings.baseline:
        raise ConfigurationError("compare needs --baseline, the JSON report of an earlier run.")
    files = ReportFiles.from_comparison_options(settings, settings.baseline)
    files.validate_paths({current_path: "--current"})
    report = read_report(current_path, "--current")
    finalize_report(report, read_baseline(settings), settings)
    written, write_errors = files.write(report)
    console.print_comparison(report, include_values=True)
    console.print_paths(written)
    if not settings.fail_on_new:
        report.gate = None
    return _report_outcome(report, write_errors, console)


def read_baseline(settings: Settings) -> Report | None:
    """Reads --baseline before the run, since the new report may replace it."""
    if settings.baseline:
        baseline = read_report(settings.baseline, "--baseline")
        if baseline.stop_reason == "fail_fast":
            raise InputError(
                f"--baseline: {settings.baseline} is of a run that --fail-fast stopped, so it lacks the "
                "failures of the skipped scenarios. Pass the report of a complete run."
            )
        return baseline
    if settings.fail_on_new or settings.diff_markdown:
        flag = "--fail-on-new" if settings.fail_on_new else "--diff-markdown"
        raise ConfigurationError(f"{flag} needs --baseline, the JSON report of an earlier run.")
    return None


def list_input_files(test_cases: Sequence[TestCase]) -> dict[Path, str]:
    """Returns the files that `test_cases` were loaded from, as inputs for `prepare_report_files`."""
    return {path: "a suite's file" for test_case in test_cases for path in test_case.list_input_files()}


def prepare_report_files(
    settings: Settings,
    language: str,
    inputs: dict[Path, str],
    format_rerun_command: CommandFormatter | None = None,
) -> ReportFiles:
    """Verifies that the reports can be written, and overwrite none of `inputs`."""
    if settings.baseline and not settings.diff_markdown:
        settings = settings.model_copy(update={"diff_markdown": OUTPUT_DIRECTORY / "diff.md"})
    files = ReportFiles.from_run_options(
        settings, language, format_rerun_command or RerunCommandFormatter(settings), settings.baseline
    )
    files.validate_paths(inputs)
    return files


def _relocate_recordings(report: Report, report_directory: Path) -> None:
    """Points another machine's recordings and SIP traces to their copies beside the report."""
    calls = [run.call for scenario in report.scenarios for run in scenario.runs if run.call]
    for call in calls:
        call.recording = call.recording and _find_copy(call.recording, report_directory)
        call.sip_trace = call.sip_trace and _find_copy(call.sip_trace, report_directory)


def _find_copy(path: str, report_directory: Path) -> str:
    copies = [report_directory / name / Path(path).name for name in _RECORDING_DIRECTORIES]
    return next((str(copy) for copy in copies if copy.is_file()), path)


def publish_report(report: Report, files: ReportFiles, console: Console) -> int:
    """Writes the report files, prints the results and the gate, and returns the exit code."""
    written, write_errors = files.write(report)
    console.print_results(report, written)
    return _report_outcome(report, write_errors, console)


def _report_outcome(report: Report, write_errors: list[str], console: Console) -> int:
    """Prints the gate and returns its exit code. A write error takes precedence unless the gate failed."""
    gate = report.gate
    if write_errors and not (gate and gate.outcome == "failed"):
        raise OutputError(" ".join(write_errors))
    for message in write_errors:
        console.print_line(message, "ERROR ", "error")
    if gate is None:
        return 0
    console.print_gate(gate)
    return gate.exit_code
