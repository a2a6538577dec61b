"""The commands that draft suites from recorded calls."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from voicetestops.cli.analyze_command import recording_language_option
from voicetestops.cli.options import Choice, add_setting_options
from voicetestops.cli.report_commands import (
    FILE_PATH,
    add_page_options,
    force_option,
    format_written_paths,
    print_lines,
    write_or_print_page,
)
from voicetestops.config.loading import load_settings
from voicetestops.core.conversation import Industry, Source
from voicetestops.core.errors import ConfigurationError
from voicetestops.settings.language_models import JudgeOptions
from voicetestops.settings.model import Settings
from voicetestops.utils.files import OUTPUT_DIRECTORY
from voicetestops.utils.gc_tuning import suspend_gc

if TYPE_CHECKING:
    from voicetestops.drafting.draft import Draft
    from voicetestops.drafting.replay import TrialDirectory
    from voicetestops.reports.console import Console

_DIRECTORY_PATH = click.Path(path_type=Path, file_okay=False)
#: The settings that a trial's replay inherits. Others, such as a baseline or a tag, apply only to `run`.
_INHERITED_SETTINGS = ("no_redact", "fail_on_severity", "report_locale", *JudgeOptions.model_fields)
#: Control characters that JSON leaves unescaped, and the start of a CI runner's "##[" or "##vso[" command.
_UNSAFE_IN_TERMINAL = r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]|#(?=#(?:vso)?\[)"

_turn_role_option = click.option(
    "--turn-role",
    type=Choice(["customer", "assistant"]),
    default="customer",
    show_default=True,
    help="The speaker whose utterances become the scenario's turns.",
)
_merchant_output_option = click.option(
    "--merchant-out",
    "merchant_output_path",
    type=FILE_PATH,
    help="Write the merchant to this path, and reference it from the suite.",
)


def _add_draft_options[Command: Callable[..., Any]](command: Command) -> Command:
    decorators = (
        add_setting_options("transcript", "agent_speaker", "agent_channel", "asr", "no_redact"),
        recording_language_option,
        click.option(
            "--scenario",
            "report_scenario_id",
            help="The id of the scenario to read from a report. The first that failed by default.",
        ),
        click.option("--stdin", "use_stdin", is_flag=True, help="Read the transcript from standard input."),
        click.option(
            "--merchant",
            "merchant_path",
            type=FILE_PATH,
            help="A merchant file to use instead of drafting one.",
        ),
        click.option("--merchant-name", help="The merchant's name."),
        click.option(
            "--industry",
            type=Choice(get_args(Industry)),
            help="The merchant's industry. Inferred from the transcript by default.",
        ),
        click.option("--name", "suite_name", help="The suite's name."),
        click.option("--scenario-id", help="The scenario's id. [default: generated_transcript_regression]"),
        click.option("--scenario-title", help="The scenario's title."),
        click.option(
            "--source",
            type=Choice(get_args(Source)),
            default="website",
            show_default=True,
            help="The scenario's lead source.",
        ),
        click.option(
            "--intake",
            type=Choice(["insurance"]),
            help="A preset for the industry, the merchant's name, and the scenario's id and title.",
        ),
    )
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


@click.command("transcript-trial")
@_add_draft_options
@click.option(
    "--out-dir",
    "output_directory",
    type=_DIRECTORY_PATH,
    default=OUTPUT_DIRECTORY / "transcript-trial",
    show_default=True,
    help="The output directory.",
)
@add_page_options("--customer", "--period", "--proof-url")
@add_setting_options("fail_on_severity")
@force_option
@suspend_gc()
def run_transcript_trial(
    output_directory: Path,
    customer: str | None,
    period: str | None,
    proof_url: str | None,
    force: bool,
    **flags: Any,
) -> int:
    """Draft a suite from a call, replay it, and write every report.

    Failures exit 0, unless --fail-on-severity is set.
    """
    from voicetestops.cli.execution import execute_run
    from voicetestops.drafting.customer_report import CustomerReport, PageOptions
    from voicetestops.drafting.draft import DRAFT_NOTICE
    from voicetestops.drafting.replay import TrialDirectory

    draft, settings = _load_draft(flags)
    page_options = PageOptions(customer, period, proof_url)
    trial_directory = TrialDirectory(output_directory)
    written_paths = trial_directory.write_replay_inputs(draft, force=force)

    is_gated = settings.fail_on_severity is not None
    console = _create_trial_console(is_gated=is_gated)
    report, exit_code = execute_run(_build_replay_settings(settings, trial_directory), console)

    customer_report = CustomerReport(report, settings)
    written_paths += trial_directory.write_result_files(customer_report, page_options)
    for line in (*format_written_paths(written_paths), *customer_report.list_failure_lines()):
        console.print_line(line)
    console.print_line(f"{trial_directory.suite_path}: {DRAFT_NOTICE}")
    if exit_code == 1 and not is_gated:
        return 2 if report.summary.errors else 0
    return exit_code


@click.command("from-transcript")
@_add_draft_options
@click.option("--out", "suite_path", type=FILE_PATH, help="Path of the suite to write, as JSON or YAML.")
@_merchant_output_option
@_turn_role_option
@click.option(
    "--caller",
    "drafts_caller",
    is_flag=True,
    help="Draft a simulated caller with the call's facts, and its tool calls as checks, instead of turns.",
)
@click.option("--append", is_flag=True, help="Add the scenario to the suite at --out.")
@click.option("--preview", is_flag=True, help="Print only counts, and write no file.")
@click.option("--print-json", is_flag=True, help="Print the suite, and write no file.")
@force_option
def draft_from_transcript(
    suite_path: Path | None,
    merchant_output_path: Path | None,
    append: bool,
    preview: bool,
    print_json: bool,
    force: bool,
    **flags: Any,
) -> None:
    """Draft a suite from a call."""
    from voicetestops.drafting.intake import build_extended_suite, write_draft

    if preview and print_json:
        raise ConfigurationError("--preview and --print-json are mutually exclusive. Pass only one.")
    if append and not suite_path:
        raise ConfigurationError("--append needs --out FILE, the suite to append to.")
    if not (suite_path or preview or print_json):
        raise ConfigurationError("Pass --out FILE, --preview or --print-json.")
    draft, _ = _load_draft(flags)
    if print_json:
        suite = build_extended_suite(draft, suite_path) if append and suite_path else draft.build_suite()
        click.echo(_format_terminal_json(suite))
    elif preview:
        print_lines([f"Suite: {draft.suite_name}", *_format_counts(draft), "Nothing was written."])
    elif suite_path:
        written_paths = write_draft(draft, suite_path, merchant_output_path, append=append, force=force)
        _print_draft_result(draft, written_paths)


@click.command("transcript-intake")
@_add_draft_options
@click.option("--suite", "--out", "suite_path", type=FILE_PATH, help="Path of the suite to write.")
@_merchant_output_option
@click.option("--summary", "summary_path", type=FILE_PATH, help="Path of the triage summary to write.")
@_turn_role_option
@force_option
def run_transcript_intake(
    suite_path: Path | None,
    merchant_output_path: Path | None,
    summary_path: Path | None,
    force: bool,
    **flags: Any,
) -> None:
    """Draft a suite, with a triage summary that quotes no utterance.

    By default, the files are written to .voice-testops/transcript-intake.
    """
    from voicetestops.drafting.intake import write_intake

    draft, _ = _load_draft(flags)
    written_paths = write_intake(draft, suite_path, merchant_output_path, summary_path, force=force)
    _print_draft_result(draft, written_paths)


@click.command("import-calls")
@click.option(
    "--input",
    "input_path",
    type=click.Path(path_type=Path),
    required=True,
    help="Calls as JSON or JSON Lines, a JSON report, a recording, or a directory of recordings.",
)
@click.option("--out", "manifest_path", type=FILE_PATH, required=True, help="Path of the manifest to write.")
@click.option("--summary", "summary_path", type=FILE_PATH, help="Also write a Markdown summary to this path.")
@click.option(
    "--transcripts",
    "transcript_directory",
    type=_DIRECTORY_PATH,
    help="Also write the selected calls' transcripts to this directory.",
)
@click.option(
    "--sample-size", type=click.IntRange(1), default=20, show_default=True, help="Number of calls to select."
)
@click.option("--seed", default="default", show_default=True, help="Breaks ties between calls of equal risk.")
@click.option("--risk-only", is_flag=True, help="Exclude calls whose risk score is 0.")
@add_setting_options("agent_speaker", "agent_channel", "asr", "no_redact")
@recording_language_option
@force_option
def import_calls(force: bool, **flags: Any) -> None:
    """Rank production calls by risk, and write a sample."""
    from voicetestops.drafting.sampling import CallSampler
    from voicetestops.reports.formatting import format_count

    settings, sampler_flags = _split_flags(flags)
    sampler = CallSampler(**sampler_flags, transcript_options=settings, language=settings.language)
    result = sampler.write_sample(settings, force=force)
    lines = [
        f"Calls: {result.accepted_count} read, {result.selected_count} selected, "
        f"{result.rejected_count} rejected",
        *format_written_paths(result.written_paths),
    ]
    if result.transcript_count:
        count_text = format_count(result.transcript_count, "transcript")
        lines.append(f"Wrote {count_text} in {sampler.transcript_directory}")
    print_lines(lines)


@click.command("recording-intake")
@click.option(
    "--input", "input_path", type=FILE_PATH, required=True, help="A CSV of recordings, or a list of URLs."
)
@click.option(
    "--summary", "summary_path", type=FILE_PATH, help="Write the summary to this path, instead of stdout."
)
@force_option
def run_recording_intake(input_path: Path, summary_path: Path | None, force: bool) -> int:
    """Validate a list of recordings. Exits 1 if a row has an error."""
    from voicetestops.drafting.recording_manifest import read_manifest, render_manifest_summary

    settings = load_settings({})
    rows = read_manifest(input_path)
    summary = render_manifest_summary(rows, settings)
    write_or_print_page(summary, summary_path, force=force, input_path=input_path)
    error_count = sum(len(row.errors) for row in rows)
    if error_count == 0:
        return 0
    click.echo(f"Errors in the list: {error_count}", err=True)
    return 1


def _split_flags(flags: Mapping[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """Returns the settings that `flags` give, and the flags that are no setting."""
    setting_flags = {name: value for name, value in flags.items() if name in Settings.model_fields}
    other_flags = {name: value for name, value in flags.items() if name not in setting_flags}
    return load_settings(setting_flags), other_flags


def _load_draft(flags: Mapping[str, Any]) -> tuple[Draft, Settings]:
    """Drafts from the transcript, recording or report that `flags` select."""
    from voicetestops.drafting.draft import Draft, DraftOptions

    settings, draft_flags = _split_flags(flags)
    draft_options = DraftOptions(**draft_flags, language=settings.language)
    draft = Draft(draft_options, transcript_options=settings, redaction_options=settings)
    return draft, settings


def _build_replay_settings(settings: Settings, trial_directory: TrialDirectory) -> Settings:
    values = {name: getattr(settings, name) for name in _INHERITED_SETTINGS}
    values |= {"suite": [trial_directory.suite_path], "transcript": trial_directory.transcript_path}
    values |= trial_directory.report_paths
    return Settings().model_copy(update=values)


def _create_trial_console(*, is_gated: bool) -> Console:
    """Returns a console that prints a passed or failed gate only if the gate decides the exit code."""
    from voicetestops.core.results import Gate
    from voicetestops.reports.console import Console

    class TrialConsole(Console):
        def print_gate(self, gate: Gate) -> None:
            if is_gated or gate.outcome == "error":
                super().print_gate(gate)

    return TrialConsole()


def _format_counts(draft: Draft) -> list[str]:
    caller = draft.simulation.get("caller")
    size = f"Facts: {len(caller.get('facts', ()))}" if caller else f"Turns: {len(draft.turns)}"
    source = [f"From scenario: {draft.transcript.scenario_id}"] if draft.transcript.scenario_id else []
    return [*source, size, f"Assertions: {len(draft.checks)}"]


def _print_draft_result(draft: Draft, written_paths: list[Path]) -> None:
    from voicetestops.drafting.draft import DRAFT_NOTICE

    print_lines([*format_written_paths(written_paths), *_format_counts(draft), DRAFT_NOTICE])


def _format_terminal_json(data: object) -> str:
    """Returns `data` as JSON, with Unicode escapes for what a terminal or a CI runner would interpret."""
    from voicetestops.utils.output_paths import serialize_data

    json_text = serialize_data(data).rstrip()
    return re.sub(_UNSAFE_IN_TERMINAL, lambda match: f"\\u{ord(match[0]):04x}", json_text)


COMMANDS = [
    run_transcript_trial,
    draft_from_transcript,
    run_transcript_intake,
    import_calls,
    run_recording_intake,
]
