"""Finds the parts of a scenario that match the schema, but cannot be run or cannot be checked."""

import re
from collections.abc import Iterator

from voicetestops.checks.base import Check, Scope
from voicetestops.checks.call_control import CallRejected, NoFalseBargeIn
from voicetestops.checks.latency_creep import MIN_TURNS_FOR_TREND, NoLatencyCreep
from voicetestops.checks.outbound import CallPlaced, VoicemailLeft
from voicetestops.checks.tool_calls import ToolNotCalled
from voicetestops.core.errors import Problem
from voicetestops.core.results import GREETING_INDEX, WHOLE_CALL_INDEX
from voicetestops.suite.caller_validation import find_caller_problems
from voicetestops.suite.model import PAUSE_PATTERN
from voicetestops.suite.test_case import TestCase

_MAX_PAUSE_S = 60
#: Matches a list, a wildcard, a call or padding.
_NOT_A_TOOL_NAME_PATTERN = re.compile(r"[,，、|*(]|^\s|\s$")
_PAUSE_START_PATTERN = re.compile(r"\[\s*pause", re.IGNORECASE)


def find_semantic_problems(test_case: TestCase) -> Iterator[Problem]:
    """Yields the problems of the scenario, then those of its turns, then those of its checks."""
    yield from _find_scenario_problems(test_case)
    if test_case.scenario.caller:
        yield from find_caller_problems(test_case, test_case.scenario.caller)
    for turn_index in range(len(test_case.scenario.turns)):
        yield from _find_turn_problems(test_case, turn_index)
    for turn_index, check_index, check in test_case.iter_checks():
        if explanation := _explain_invalid_placement(test_case, turn_index, check):
            cause, suggestion = explanation
            yield Problem(test_case.locate_turn(turn_index, "expect", check_index), cause, suggestion)
        if isinstance(check, ToolNotCalled) and _NOT_A_TOOL_NAME_PATTERN.search(check.name):
            yield Problem(
                test_case.locate_turn(turn_index, "expect", check_index, "name"),
                f'"{check.name}" is compared literally, so no tool call would match it',
                "Write one tool's exact name, and add a check for each further tool.",
            )


def _find_scenario_problems(test_case: TestCase) -> Iterator[Problem]:
    scenario = test_case.scenario
    if not (scenario.turns or scenario.caller or scenario.expect or scenario.greeting_checks):
        yield Problem(test_case.locate("turns"), '"turns" is missing or empty', "Add at least one turn.")
    if scenario.second_call and not any(isinstance(check, CallRejected) for check in scenario.expect):
        yield Problem(
            test_case.locate("secondCall"),
            "nothing checks the second call",
            'Add call_rejected to the scenario\'s "expect".',
        )
    line = scenario.line
    if line and line.echo_db is None and "echo_delay_ms" in line.model_fields_set:
        yield Problem(test_case.locate("line", "echoDelayMs"), "the echo has no level", 'Add "echoDb".')
    yield from _find_outbound_problems(test_case)
    if test_case.expects_rejection and not scenario.answer_as and len(list(test_case.iter_checks())) > 1:
        yield Problem(
            test_case.locate("expect"),
            "a rejected call leaves nothing else to check",
            'Remove the other checks, or set "secondCall: true" if a second call must be rejected.',
        )


def _find_outbound_problems(test_case: TestCase) -> Iterator[Problem]:
    scenario = test_case.scenario
    if scenario.answer_as in ("voicemail", "busy", "no-answer") and (scenario.turns or scenario.caller):
        yield Problem(
            test_case.locate("answerAs"),
            f'nobody can speak on a call that is answered as "{scenario.answer_as}"',
            'Remove "turns" and "caller".',
        )
    is_rejected = scenario.answer_as and test_case.expects_rejection
    for check in (*scenario.greeting_checks, *scenario.expect):
        if is_rejected and not (check.reads_backend or isinstance(check, CallPlaced)):
            cause = f'a call that is answered as "{scenario.answer_as}" has nothing for {check.type} to check'
            yield Problem(
                test_case.locate("answerAs"), cause, "Use call_placed, or a check on tool calls or state."
            )
        if isinstance(check, VoicemailLeft) and (scenario.answer_as != "voicemail" or not scenario.greeting):
            cause = "voicemail_left needs a voicemail greeting"
            yield Problem(test_case.locate("answerAs"), cause, 'Set "answerAs: voicemail".')


def _find_turn_problems(test_case: TestCase, turn_index: int) -> Iterator[Problem]:
    scenario = test_case.scenario
    turn = scenario.turns[turn_index]
    action_keys = turn.action_keys
    if not action_keys:
        yield Problem(
            test_case.locate_turn(turn_index),
            "this turn has no caller action",
            'Add "user" with the caller\'s text, or "audio", "dtmf" or "silenceMs".',
        )
    if len(action_keys) > 1:
        yield Problem(
            test_case.locate_turn(turn_index, action_keys[1]),
            f'a turn cannot have both "{action_keys[0]}" and "{action_keys[1]}"',
            "Split it into two turns.",
        )
    if turn.user and _has_invalid_pause(turn.user):
        yield Problem(
            test_case.locate_turn(turn_index, "user"),
            "this pause cannot be read",
            f"Write it as [pause 900ms], with a duration of at most {_MAX_PAUSE_S} s.",
        )
    if turn.backchannel and turn.backchannel_after_ms is None:
        yield Problem(
            test_case.locate_turn(turn_index, "backchannel"),
            "the backchannel has no start time",
            'Add "backchannelAfterMs".',
        )
    if turn.hang_up_after_ms is not None and turn_index < len(scenario.turns) - 1:
        yield Problem(
            test_case.locate_turn(turn_index, "hangUpAfterMs"),
            "there are turns after the caller hangs up",
            "Move it to the last turn.",
        )
    if turn.interrupt_after_ms is not None:
        if turn.silence_ms:
            yield Problem(
                test_case.locate_turn(turn_index, "interruptAfterMs"),
                'a turn cannot have both "interruptAfterMs" and "silenceMs"',
                "Remove one of them.",
            )
        elif turn_index == 0 and scenario.greeting is False:
            yield Problem(
                test_case.locate_turn(turn_index, "interruptAfterMs"),
                "there is no greeting to interrupt",
                'Remove "greeting: false".',
            )


def _has_invalid_pause(caller_text: str) -> bool:
    """Returns whether `caller_text` has a pause marker that is malformed or too long."""
    if "[" not in caller_text:
        return False
    for duration, seconds_unit in PAUSE_PATTERN.findall(caller_text):
        max_duration = _MAX_PAUSE_S if seconds_unit else _MAX_PAUSE_S * 1000
        if float(duration) > max_duration:
            return True
    return _PAUSE_START_PATTERN.search(PAUSE_PATTERN.sub("", caller_text)) is not None


def _explain_invalid_placement(test_case: TestCase, turn_index: int, check: Check) -> tuple[str, str] | None:
    """Returns a cause and a suggestion if `check` cannot be evaluated at `turn_index`."""
    turns = test_case.scenario.turns
    caller = test_case.scenario.caller
    if turn_index == WHOLE_CALL_INDEX:
        if check.scope is Scope.SINGLE_TURN:
            return f"{check.type} is about one reply", "Move it to a turn."
    elif isinstance(check, CallRejected):
        return "call_rejected is about the whole call", 'Move it to the scenario\'s own "expect".'
    elif check.scope is Scope.CONVERSATION and caller:
        return (
            f"{check.type} is about the end of the call, which the simulated caller continues",
            'Move it to the scenario\'s "expect".',
        )
    elif check.scope is Scope.CONVERSATION and turn_index != len(turns) - 1:
        return (
            f"{check.type} is about the end of the call",
            'Move it to the last turn, or to the scenario\'s "expect".',
        )
    elif isinstance(check, NoFalseBargeIn) and (
        turn_index == GREETING_INDEX or turns[turn_index].backchannel_after_ms is None
    ):
        return "there is no backchannel to check", 'Add "backchannelAfterMs" to this turn.'
    max_turn_count = len(turns) + (caller.max_turns if caller else 0)
    if isinstance(check, NoLatencyCreep) and max_turn_count < MIN_TURNS_FOR_TREND:
        hint = 'Raise the caller\'s "maxTurns".' if caller else "Add turns."
        return f"a trend needs {MIN_TURNS_FOR_TREND} turns or more", hint
    return None
