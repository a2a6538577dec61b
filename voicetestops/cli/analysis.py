"""Runs `analyze`: signals, report files, console output and the exit code."""

import asyncio
import shlex
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from voicetestops.cli.execution import publish_report
from voicetestops.cli.rerun import list_output_arguments
from voicetestops.cli.signals import SignalHandler
from voicetestops.core.errors import OutputError
from voicetestops.core.events import RunFinished, RunStarted, TurnStarted
from voicetestops.core.messages import Message
from voicetestops.core.results import AgentIdentity, Report, ScenarioResult
from voicetestops.drafting.fault_limits import FaultLimits
from voicetestops.drafting.recording_survey import RecordingSurvey
from voicetestops.recordings.files import find_recordings, is_recording
from voicetestops.redaction.redactor import create_redactor
from voicetestops.redaction.report import redact_scenarios
from voicetestops.reports.console import Console
from voicetestops.reports.escaping import escape_terminal
from voicetestops.reports.formatting import format_count, format_offset, get_portable_path
from voicetestops.reports.html.locale import Locale
from voicetestops.reports.outputs import ReportFiles
from voicetestops.runner.reporting import build_report, finalize_report
from voicetestops.settings.model import Settings
from voicetestops.text.language import get_base_language

#: The HTML and JSON reports have the others.
_MAX_PRINTED_CALLS = 10
_MAX_PRINTED_FAULTS_PER_CALL = 5
_CHANNEL_NOTE_IDS = ("recording.silent_caller", "recording.swapped_channels")


def execute_analysis(paths: Sequence[Path], settings: Settings, limits: FaultLimits) -> int:
    """Analyzes the recordings at `paths`, writes the reports, and returns the exit code."""
    start_time = datetime.now(UTC)
    recordings = find_recordings(paths)
    language = get_base_language(settings.language or "en")
    files = ReportFiles.from_run_options(settings, language, partial(_format_rerun_command, settings, limits))
    files.validate_paths(dict.fromkeys(recordings, "a recording"))
    _reject_recordings_as_outputs(settings)

    console = _AnalysisConsole()
    survey = RecordingSurvey(recordings, settings, limits, console)
    redactor = create_redactor(settings)
    target = str(paths[0]) if len(paths) == 1 else format_count(len(recordings), "file")
    identity = AgentIdentity(kind="recording", target=redactor.redact_text(target))
    with SignalHandler() as signals:
        console(RunStarted(identity, len(recordings), None))
        try:
            results = asyncio.run(survey.run(signals.stop_signal))
        finally:
            console(RunFinished())
        signal_exit_code = signals.exit_code
        redact_scenarios(results, redactor)
        for result in results:
            result.title = result.id  # The file name, whose timestamp may pass for a card number.
        report = build_report(results, identity, start_time, interrupted=signal_exit_code is not None)
        finalize_report(report, None, settings)
        gate_exit_code = publish_report(report, files, console)
    return signal_exit_code or gate_exit_code


def _reject_recordings_as_outputs(settings: Settings) -> None:
    """In `analyze --html calls/*.wav`, the shell makes the first recording the report's path."""
    for path in (settings.json_report, settings.html_report, settings.summary_report, settings.junit_report):
        if path and is_recording(path):
            raise OutputError(
                f"{path} is a recording, and a report would overwrite it. Use a different output path."
            )


def _format_rerun_command(settings: Settings, limits: FaultLimits, scenario: ScenarioResult) -> str:
    arguments = ["voice-agent-testops", "analyze"]
    if settings.agent_channel == "left":
        arguments += ["--agent-channel", "left"]
    if settings.language:
        arguments += ["--language", settings.language]
    for name, value in limits._asdict().items():
        if value != FaultLimits._field_defaults[name]:
            arguments += [f"--{name.replace('_', '-')}", str(value)]
    arguments += list_output_arguments(settings)
    path = get_portable_path(scenario.file)
    return shlex.join([*arguments, f"./{path}" if path.startswith("-") else path])


class _AnalysisConsole(Console):
    """Lists faults by call and time, since they have no line in a suite."""

    def print_results(self, report: Report, written_files: Iterable[tuple[str, Path]]) -> None:
        """Prints the worst calls with their faults, every file with an error, the totals and the paths."""
        faulty_calls = [scenario for scenario in report.scenarios if scenario.status == "failed"]
        for scenario in faulty_calls[:_MAX_PRINTED_CALLS]:
            self._print_faults(scenario)
        self._print_channel_notes(report)
        errors = list(report.iter_errors())
        if errors:
            self.print_line()
        for scenario, turn in errors:
            self.print_line(f"{scenario.file}: {turn.error}", "ERROR ", "error")
        totals = f"{len(faulty_calls)} with faults"
        for status, description in (("error", "not analyzed"), ("skipped", "skipped")):
            if count := sum(scenario.status == status for scenario in report.scenarios):
                totals += f", {count} {description}"
        self.print_line()
        self.print_line(f"{format_count(len(report.scenarios), 'recording')}: {totals}")
        self.print_paths(written_files)

    def _print_turn_progress(self, event: TurnStarted) -> None:
        """The events count utterances, since the turns are known only once all are transcribed."""
        if self._is_terminal:
            description = f"{event.scenario_id}, utterance {event.index + 1}/{event.turns}"
            self._progress.update(self._task_id, description=escape_terminal(description))

    def _print_channel_notes(self, report: Report) -> None:
        """Prints each once, since it usually applies to every file of a recorder."""
        names_by_note: dict[str, list[str]] = {}
        for scenario in report.scenarios:
            for note in (scenario.call and scenario.call.notes) or ():
                if isinstance(note, Message) and note.id in _CHANNEL_NOTE_IDS:
                    names_by_note.setdefault(note, []).append(scenario.id)
        for note, (name, *other_names) in names_by_note.items():
            suffix = f" and {len(other_names)} more" if other_names else ""
            self.print_line()
            self.print_line(f"{name}{suffix}: {note}", "NOTE ", "error")

    def _print_faults(self, scenario: ScenarioResult) -> None:
        locale = Locale("en")
        faults = [(turn, failure) for turn in scenario.turn_results for failure in turn.failures]
        self.print_line()
        self.print_line(f"{scenario.file}: {format_count(len(faults), 'fault')}", "FAIL ", "failed")
        for turn, failure in faults[:_MAX_PRINTED_FAULTS_PER_CALL]:
            offset = format_offset(failure.at_ms or 0)
            self.print_line(
                f"  {offset:>7}  {turn.label:<8}  {locale.format_headline(failure)}: {failure.actual}"
            )
        if len(faults) > _MAX_PRINTED_FAULTS_PER_CALL:
            self.print_line(f"  and {len(faults) - _MAX_PRINTED_FAULTS_PER_CALL} more")
