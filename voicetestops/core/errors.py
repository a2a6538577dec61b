"""The exception hierarchy. Each class has a stable `code`, and its branch decides the exit code.

VoiceTestOpsError
  SetupError              the test could not be run; our fault or the user's (exit 2)
    ConfigurationError    a flag or variable is invalid, or conflicts with another
    InputError            an input file is missing, unreadable or malformed
      SuiteError          a suite is invalid, or needs a capability that the agent lacks
    OutputError           an output file cannot be written
    DependencyError       a program, extra or model is missing or has failed
    ServiceError          a judge, speech or GitHub API request failed
    RunnerStallError      this process was too slow for a valid measurement
  AgentError              the agent gave no usable reply (exit 1)
  RunInterruptedError     a stop was requested
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

_MAX_PROBLEMS_LISTED = 20
REDUCE_LOAD_HINT = "Lower --concurrency, or run on a machine with less load."


class VoiceTestOpsError(Exception):
    """Base class of every error that this package raises on purpose."""

    code = "error"

    @property
    def message(self) -> str:
        """The first argument. Unlike `str(error)`, it keeps the id and parameters of a `Message`."""
        if self.args and isinstance(self.args[0], str):
            return self.args[0]
        return str(self)


class SetupError(VoiceTestOpsError):
    """The test could not be run. The message states the cause and how to fix it."""

    code = "setup_error"


class ConfigurationError(SetupError):
    """A flag or variable is invalid, missing, or conflicts with another."""

    code = "configuration_error"


class InputError(SetupError):
    """An input file is missing, unreadable or malformed."""

    code = "input_error"


class OutputError(SetupError):
    """An output file cannot be written, or would overwrite a file that must be kept."""

    code = "output_error"


class DependencyError(SetupError):
    """A required program, extra or model is missing, or has failed."""

    code = "dependency_error"


class ServiceError(SetupError):
    """A request to a service other than the agent under test failed."""

    code = "service_error"


class RunnerStallError(SetupError):
    """This process was too slow for a valid measurement."""

    code = "runner_stall"


@dataclass(frozen=True)
class Location:
    """A line in a source file."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Problem:
    """One validation error in a suite, with a suggested fix."""

    location: Location
    cause: str
    suggestion: str


class SuiteError(InputError):
    """A suite is invalid, or needs a capability that the agent lacks."""

    code = "suite_error"

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = problems
        self.lines: list[str] = []
        for problem in problems[:_MAX_PROBLEMS_LISTED]:
            self.lines += [f"{problem.location}: {problem.cause}", f"  {problem.suggestion}"]
        if len(problems) > _MAX_PROBLEMS_LISTED:
            self.lines.append(f"... and {len(problems) - _MAX_PROBLEMS_LISTED} more")
        super().__init__("\n".join(self.lines))


class AgentError(VoiceTestOpsError):
    """The agent gave no usable reply. The message states what happened instead."""

    code = "agent_error"


class RunInterruptedError(VoiceTestOpsError):
    """A stop was requested while the run was waiting."""

    code = "interrupted"


def suggest_choice(value: str, choices: Iterable[str], max_listed: int | None = None) -> str:
    """Returns a hint with the choice closest to `value`, or else with up to `max_listed` choices."""
    candidates = list(choices)
    closest = get_close_matches(value, candidates, n=1)
    if closest:
        return f'Did you mean "{closest[0]}"?'
    return f"Use one of: {', '.join(candidates[:max_listed])}."
