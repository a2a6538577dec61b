"""The `run` and `validate` commands: their options, error messages and terminal output."""

import os
import subprocess
import sys

import pytest

from tests.peers.command import PROGRAM, expect_phrases, make_check, make_turn
from voicetestops import __version__

HELLO_TURN = make_turn("Hello", expect_phrases("hello"))
#: The tests replace {address} with the `closed_address` fixture.
ENDPOINT = "http://{address}/test-turn"
SIP_URI = "sip:a@{address}"


def test_help_lists_commands_and_flags_and_version_is_printed(command):
    assert command("--version").stdout == f"voice-agent-testops {__version__}\n"
    main_help = command("--help").stdout
    assert all(name in main_help for name in ("run", "validate", "demo"))
    run_help = command("run", "--help").stdout
    assert "--sip-media-dir" in run_help
    assert "--sip-password" not in run_help


def test_validate_counts_scenarios_turns_and_assertions(command, suite):
    result = command("validate", "--suite", suite([HELLO_TURN] * 2, [make_turn("Bye")]))
    assert result.exit_code == 0
    assert result.stdout == "Suite valid: Suite\nScenarios: 2\nTurns: 3\nAssertions: 2\n"


@pytest.mark.parametrize(
    ("flags", "variables", "expected_message"),
    [
        ([], {}, "No agent to test"),
        ([], {"SIP_URI": ""}, "No agent to test"),
        (["--endpoint", ""], {}, "--endpoint is empty"),
        (["--endpoint", ENDPOINT], {"SIP_URI": SIP_URI}, "Choose with --agent"),
        (["--agent", "SIP", "--endpoint", ENDPOINT], {}, "--agent sip needs --sip-uri"),
        (["--endpoint", "{address}"], {}, "--endpoint: should look like http://"),
        (["--endpoint", ENDPOINT, "--timeout", "5"], {}, "--timeout-ms"),
        (
            ["--endpoint", ENDPOINT],
            {"CONCURRENCY": "0"},
            "VOICE_TESTOPS_CONCURRENCY: should be greater than 0",
        ),
        (["--endpoint", ENDPOINT, "--header", "hunter2"], {}, "--header: should look like"),
        (["--endpoint", ENDPOINT, "--json", "suite.json"], {}, "--json: suite.json is also a suite's file"),
        (["--endpoint", ENDPOINT, "--json", "r", "--html", "r"], {}, "--html: r is also --json"),
        (["--endpoint", ENDPOINT, "--junit", "suite.json/x"], {}, "--junit: cannot make"),
        (["--sip-uri", "sip:me:hunter2@{address}"], {}, "is not a SIP address"),
        (["--sip-uri", SIP_URI], {"SIP_USERNAME": "me"}, "VOICE_TESTOPS_SIP_PASSWORD is empty"),
        (["--sip-uri", SIP_URI], {"SIP_AUDIO_CODECS": "PCMU,G729"}, "unknown codec 'G729'"),
        (["--sip-uri", f"{SIP_URI};transport=udp"], {"SIP_TRANSPORT": "tcp"}, "asks for udp"),
        (["--sip-uri", SIP_URI], {"BARESIP_MODULE_PATH": "tmp"}, "g711.so is not in"),
        (["--sip-uri", SIP_URI], {"WHISPER_MODEL": "suite.json"}, "is not a ggml file"),
        (["--sip-uri", SIP_URI, "--language", "de"], {}, 'the caller has no voice for "de"'),
    ],
)
def test_invalid_setting_exits_with_code_2_before_the_run_starts(
    command, suite, closed_address, flags, variables, expected_message
):
    flags = [flag.format(address=closed_address) for flag in flags]
    variables = {name: value.format(address=closed_address) for name, value in variables.items()}

    result = command("run", "--suite", suite([HELLO_TURN]), *flags, **variables)

    assert result.exit_code == 2
    assert expected_message in result.stderr
    assert "hunter2" not in result.stderr
    assert "Testing" not in result.stdout


def test_flag_overrides_its_variable(command, suite, http_agent, closed_address):
    closed_endpoint = ENDPOINT.format(address=closed_address)
    result = command("run", "--endpoint", http_agent.url, SUITE=suite([HELLO_TURN]), ENDPOINT=closed_endpoint)
    assert result.exit_code == 0


@pytest.mark.parametrize(
    ("scenario", "flag", "target", "expected_message"),
    [
        ([make_turn("Hi")], "--endpoint", ENDPOINT, "nothing to check"),
        (
            {"greeting": {"expect": [expect_phrases("a")]}, "turns": [HELLO_TURN]},
            "--endpoint",
            ENDPOINT,
            "cannot receive a greeting",
        ),
        (
            [make_turn("Hi", make_check("tool_called", name="a"))],
            "--sip-uri",
            SIP_URI,
            "cannot see tool calls",
        ),
        (
            [make_turn("Hi", expect_phrases("a"), audio="suite.json")],
            "--sip-uri",
            SIP_URI,
            "ffmpeg cannot read",
        ),
    ],
)
def test_run_that_cannot_give_a_valid_verdict_does_not_start(
    command, suite, closed_address, scenario, flag, target, expected_message
):
    result = command("run", "--suite", suite(scenario), flag, target.format(address=closed_address))
    assert result.exit_code == 2
    assert expected_message in result.stderr


def test_missing_program_is_reported_with_its_install_command(command, suite, closed_address, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = command(
        "run", "--suite", suite([HELLO_TURN]), "--sip-uri", SIP_URI.format(address=closed_address)
    )
    assert result.exit_code == 2
    assert "sudo apt-get install baresip-core" in result.stderr


def test_unwritable_report_is_an_error_and_the_other_reports_are_written(command, suite, http_agent):
    result = command(
        "run", "--suite", suite([HELLO_TURN]), "--endpoint", http_agent.url, "--html", "/dev/full"
    )
    assert result.exit_code == 2
    assert "No space left" in result.stderr
    assert result.report["passed"]


def test_text_run_imports_neither_numpy_nor_the_speech_package(command, suite, http_agent):
    flags = ["--suite", suite([HELLO_TURN]), "--endpoint", http_agent.url]
    import_log = subprocess.run(
        [sys.executable, "-X", "importtime", PROGRAM, *flags],
        cwd=command.directory,
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    assert "httptools" in import_log
    assert "aiohttp" not in import_log
    assert "numpy" not in import_log
    assert "voicetestops.speech" not in import_log


def test_terminal_output_has_color_a_progress_bar_and_literal_brackets(command, suite, http_agent):
    suite_path = suite([make_turn("[red]Hi", expect_phrases("x"))])
    controller_fd, terminal_fd = os.openpty()
    try:
        subprocess.run(
            [PROGRAM, "--suite", suite_path, "--endpoint", http_agent.url],
            cwd=command.directory,
            stdout=terminal_fd,
            env={"TERM": "xterm", "LANG": "C.UTF-8"},
        )
        output = os.read(controller_fd, 2**16).decode()
    finally:
        os.close(controller_fd)
        os.close(terminal_fd)
    assert "\x1b[1;31mFAIL" in output
    assert "━" in output
    assert '"[red]Hi"' in output


def test_characters_outside_the_output_encoding_are_escaped(command, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    suite_path = "examples/voice-testops/chinese-dental-clinic-suite.json"
    result = command("--suite", suite_path, "--agent", "local-receptionist")
    assert result.exit_code == 0
    assert "\\u" in result.stdout
