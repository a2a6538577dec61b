"""Runs suites from Python, without the command's signal handlers, output and default files."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Unpack

from voicetestops.agents.python import FunctionReference
from voicetestops.agents.registry import resolve_agent_kind
from voicetestops.api.keywords import Keywords
from voicetestops.api.results import Report, ScenarioResult, copy_scenario_result
from voicetestops.api.settings import load_keyword_settings, open_media_directory
from voicetestops.api.threads import LoopThread
from voicetestops.cli.execution import read_baseline
from voicetestops.cli.rerun import RerunCommandFormatter
from voicetestops.core import results
from voicetestops.core.errors import OutputError
from voicetestops.core.events import Event, RunFinished, ScenarioFinished
from voicetestops.reports.console import Console
from voicetestops.reports.escaping import escape_terminal
from voicetestops.reports.outputs import ReportFiles
from voicetestops.runner import api as runner
from voicetestops.runner.conversation_loop import StopSignal
from voicetestops.settings.model import Settings
from voicetestops.utils.gc_tuning import pause_gc
from voicetestops.utils.user_code.calling import USER_LOOP
from voicetestops.utils.user_code.importing import import_function

type _Planner = Callable[[Settings], runner.RunPlan]

#: In the order of writing. The HTML report embeds the recordings, so it is written before they are dropped.
REPORT_FIELDS = ("html_report", "json_report", "summary_report", "junit_report", "diff_markdown")


def run_suites(*suites: str | os.PathLike[str], **keywords: Unpack[Keywords]) -> Report:
    """Runs the suite files and directories, or else the configured ones. Keywords are the flags of `run`.

    A failed check is in the report. Raises SetupError if the run cannot start, or a file cannot be written.
    """
    return execute_run(load_keyword_settings(keywords, suites))


async def run_suites_async(*suites: str | os.PathLike[str], **keywords: Unpack[Keywords]) -> Report:
    """Like `run_suites`, without blocking the event loop, on which async agents and checks then run."""
    settings = load_keyword_settings(keywords, suites)
    if resolve_agent_kind(settings) == "python" and not isinstance(settings.entry_point, FunctionReference):
        import_function(settings.entry_point or "")  # Some libraries must be imported in the main thread.
    with open_media_directory(settings) as run_settings:
        run = await asyncio.to_thread(_Run, settings, run_settings, runner.plan_run)
        execute = partial(run.execute, asyncio.get_running_loop())
        return await LoopThread(execute, run.stop_signal.request).run_async()


def execute_run(settings: Settings, plan_run: _Planner = runner.plan_run) -> Report:
    """Runs what `plan_run` makes of `settings`, and blocks until the end."""
    with open_media_directory(settings) as run_settings:
        run = _Run(settings, run_settings, plan_run)
        return LoopThread(run.execute, run.stop_signal.request).run()


class _Run:
    def __init__(self, settings: Settings, run_settings: Settings, plan_run: _Planner) -> None:
        """Validates and prepares the run, which blocks. `run_settings` may have a temporary `media_dir`."""
        self.stop_signal = StopSignal()
        self._keeps_recordings = "media_dir" in settings.model_fields_set
        with pause_gc():
            self._baseline = read_baseline(settings)
            self._plan = plan_run(run_settings)
        #: Pauses the collector for redaction and the reports, which allocate much, and free little.
        self._final_phase = ExitStack()
        self._settings = settings
        inputs = {
            path: "a suite's file" for case in self._plan.all_test_cases for path in case.list_input_files()
        }
        self._select_files(REPORT_FIELDS).validate_paths(inputs)
        #: By the `id` of the runner's result, which is redacted in place when the run ends.
        self._unredacted_results: dict[int, ScenarioResult] = {}
        self._plan.prepare()

    async def execute(self, user_loop: asyncio.AbstractEventLoop | None = None) -> Report:
        USER_LOOP.set(user_loop)
        with self._final_phase:
            report = await runner.run_suites(
                self._plan, baseline=self._baseline, on_event=self._handle_event, stop_signal=self.stop_signal
            )
            written_files = self._write_reports(report)
        assert report.gate
        console = _TextConsole()
        console.print_results(report, written_files)
        console.print_gate(report.gate)
        # A scenario that was not run has no event, and nothing to redact.
        scenarios = tuple(
            self._unredacted_results.get(id(result)) or copy_scenario_result(result, keeps_recording=False)
            for result in report.scenarios
        )
        return Report(report.gate.outcome, scenarios, "\n".join(console.lines).strip())

    def _handle_event(self, event: Event) -> None:
        if isinstance(event, ScenarioFinished):
            copy = copy_scenario_result(event.result, keeps_recording=self._keeps_recordings)
            self._unredacted_results[id(event.result)] = copy
        elif isinstance(event, RunFinished):
            self._final_phase.enter_context(pause_gc())

    def _select_files(self, field_names: Sequence[str]) -> ReportFiles:
        """Returns those of the files in `field_names` whose paths the user has set."""
        settings = self._settings
        omitted_names = set(REPORT_FIELDS) - settings.model_fields_set.intersection(field_names)
        return ReportFiles.from_run_options(
            settings.model_copy(update=dict.fromkeys(omitted_names)),
            self._plan.test_cases[0].language,
            RerunCommandFormatter(settings),
            settings.baseline,
        )

    def _write_reports(self, report: results.Report) -> list[tuple[str, Path]]:
        """Writes the files, without any path into the temporary `media_dir`."""
        runs = (
            [] if self._keeps_recordings else [run for scenario in report.scenarios for run in scenario.runs]
        )
        for run in runs:
            if run.call:
                run.call.sip_trace = None
        written_files = self._write_files(report, REPORT_FIELDS[:1])
        for run in runs:
            if run.call and run.call.recording:
                run.call.recording = None
                for turn in run.turn_results:
                    turn.audio = None
        return written_files + self._write_files(report, REPORT_FIELDS[1:])

    def _write_files(self, report: results.Report, field_names: Sequence[str]) -> list[tuple[str, Path]]:
        written_files, errors = self._select_files(field_names).write(report)
        if errors:
            raise OutputError(" ".join(errors))
        return written_files


class _TextConsole(Console):
    """Collects the lines that the command would print."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def print_line(self, text: str = "", label: str = "", status: str = "") -> None:
        self.lines.append(escape_terminal(label + text))
