"""The entry point. Each command imports its implementation when it runs, so that the others start fast."""

import os
import sys
from typing import Any, NoReturn

from voicetestops.utils.gc_tuning import raise_gc_threshold, suspend_gc

with suspend_gc():
    import click

    from voicetestops import __version__
    from voicetestops.cli import (
        analyze_command,
        demo_commands,
        drafting_commands,
        report_commands,
        rescore_commands,
        run_commands,
        setup_commands,
        trend_command,
    )
    from voicetestops.cli.help import write_command_sections
    from voicetestops.core.errors import OutputError, SetupError, SuiteError, VoiceTestOpsError
    from voicetestops.reports.escaping import configure_output_encoding, escape_terminal
    from voicetestops.utils.user_code.exiting import limit_exit_time
    from voicetestops.utils.user_code.output import divert_user_output

PROGRAM = "voice-agent-testops"
_ERROR_EXIT_CODE = 2
_INTERRUPTED_EXIT_CODE = 130
_EXPECTED_EXCEPTIONS = (
    VoiceTestOpsError,
    OSError,
    click.ClickException,
    click.Abort,
    click.exceptions.Exit,
    KeyboardInterrupt,
    SystemExit,
)


class _SectionedGroup(click.Group):
    """Lists the commands in `--help` by purpose, and converts unexpected exceptions to SetupError."""

    def invoke(self, ctx: click.Context) -> Any:
        # This must precede click's own handlers, which exit with 130 on EOFError and with 1 on a broken pipe.
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Python flushes stdout at exit, which would fail again and change the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise OutputError("The output was closed before the command had finished.") from None
        except _EXPECTED_EXCEPTIONS:
            raise
        except BaseException as error:
            from voicetestops.utils.internal_errors import describe_internal_error

            raise SetupError(describe_internal_error(error)) from error

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_command_sections(self.commands, formatter)


@click.group(
    cls=_SectionedGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def commands() -> None:
    """Calls a voice agent as a customer would, and fails the build when it gets worse.

    \b
    To test your own agent:
      voice-agent-testops init --endpoint URL    (or --sip-uri URI)
      voice-agent-testops run

    Exit codes: 0 the gate passed, 1 it failed, 2 the test could not be run, 130 or 143 interrupted.
    """


for module in (
    run_commands,
    analyze_command,
    setup_commands,
    drafting_commands,
    report_commands,
    trend_command,
    rescore_commands,
    demo_commands,
):
    for command in module.COMMANDS:
        commands.add_command(command)


@limit_exit_time()
def main() -> NoReturn:
    """Runs the command in `sys.argv`, which is `run` if the first argument is a flag, and exits."""
    raise_gc_threshold()
    configure_output_encoding()
    divert_user_output()
    arguments = sys.argv[1:]
    if arguments and arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version"):
        arguments = ["run", *arguments]
    try:
        sys.exit(commands.main(arguments, PROGRAM, standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
    except click.Abort, KeyboardInterrupt:
        sys.exit(_INTERRUPTED_EXIT_CODE)
    except (VoiceTestOpsError, OSError) as error:
        lines = error.lines if isinstance(error, SuiteError) else [f"Error: {error}"]
        click.echo("\n".join(map(escape_terminal, lines)), err=True)
    sys.exit(_ERROR_EXIT_CODE)
