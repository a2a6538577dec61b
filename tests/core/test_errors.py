"""The exception hierarchy, and the text of its errors."""

import pytest

from voicetestops.core import errors
from voicetestops.core.errors import (
    AgentError,
    Location,
    Problem,
    RunInterruptedError,
    SetupError,
    SuiteError,
    VoiceTestOpsError,
    suggest_choice,
)
from voicetestops.core.messages import format_message

ERROR_CLASSES = [
    value for value in vars(errors).values() if isinstance(value, type) and issubclass(value, Exception)
]


def test_error_codes_are_unique():
    assert len({error_class.code for error_class in ERROR_CLASSES}) == len(ERROR_CLASSES)


def test_only_agent_errors_and_interruptions_are_not_setup_errors():
    other_classes = {error_class for error_class in ERROR_CLASSES if not issubclass(error_class, SetupError)}
    assert other_classes == {VoiceTestOpsError, AgentError, RunInterruptedError}


def test_message_property_keeps_the_message_id():
    assert AgentError(format_message("agent.silent", "No reply.")).message.id == "agent.silent"


def test_message_property_is_text_without_a_string_argument():
    assert RunInterruptedError().message == ""
    assert SetupError(OSError("disk full")).message == "disk full"


@pytest.mark.parametrize(("problem_count", "expected_last_lines"), [(20, []), (23, ["... and 3 more"])])
def test_suite_error_lists_at_most_twenty_problems(problem_count, expected_last_lines):
    problems = [Problem(Location("a.yaml", line), "cause", "Fix it.") for line in range(1, problem_count + 1)]
    error = SuiteError(problems)
    assert error.problems == problems
    assert error.message.splitlines()[38:] == ["a.yaml:20: cause", "  Fix it.", *expected_last_lines]


@pytest.mark.parametrize(
    ("value", "max_listed", "expected_hint"),
    [
        ("twillio", None, 'Did you mean "twilio"?'),
        ("xyz", None, "Use one of: sip, twilio, teaport."),
        ("xyz", 2, "Use one of: sip, twilio."),
    ],
)
def test_suggestion_is_the_closest_choice_or_a_list(value, max_listed, expected_hint):
    assert suggest_choice(value, iter(["sip", "twilio", "teaport"]), max_listed) == expected_hint
