import io
import sys
from dataclasses import dataclass

import pytest

from voicetestops.cli.main import main


@dataclass
class CliResult:
    """The exit code and the captured output of one command."""

    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """A function that runs the command line in this process, with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)

    def run_cli(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["voice-agent-testops", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as exit_info:
            main()
        (exit_code,) = exit_info.value.args
        return CliResult(exit_code, *capsys.readouterr())

    return run_cli


@pytest.fixture
def call(tmp_path):
    """A function that writes the transcript call.txt, and returns its name.

    Leading utterances that start with "Agent:" are the greeting. The rest alternate, the caller's first.
    """

    def write_transcript(*utterances):
        lines = [utterance for utterance in utterances if utterance.startswith("Agent:")]
        for index, utterance in enumerate(utterances[len(lines) :]):
            speaker = "Customer" if index % 2 == 0 else "Agent"
            lines.append(f"{speaker}: {utterance}")
        (tmp_path / "call.txt").write_text("\n".join(lines), encoding="utf-8")
        return "call.txt"

    return write_transcript
