"""An unanswered side question excuses only the failures that it could have caused."""

import pytest

from tests.peers.caller_dialogue import Dialogue
from voicetestops.callers.rule_based.blame import is_agent_at_fault
from voicetestops.callers.rule_based.problems import describe_missing_rule, describe_unclear_transcript
from voicetestops.checks.base import Failed
from voicetestops.core.conversation import Conversation, ConversationTurn, Reply, ToolCall
from voicetestops.core.value_trace import TracedValue, ValueTrace

PROBLEM = describe_missing_rule("Have you been here before?", "here before")


def build_conversation(last_reply, problem=PROBLEM):
    exchanges = [
        ("Dana Whitfield. Saturday.", "Have you been here before?"),
        ("Sorry, I don't have that information.", "Saturday for Dana Whitfield. Right?"),
        ("Yes, that's right.", last_reply),
    ]
    return Conversation(
        turns=tuple(ConversationTurn(Reply(spoken=reply), 0, text) for text, reply in exchanges),
        end_reason="completed",
        caller_facts={"name": "Dana Whitfield", "day": "Saturday"},
        superseded_values=("Friday",),
        caller_problem=problem,
    )


@pytest.mark.parametrize(
    ("last_reply", "expected"),
    [("You're booked.", True), ("It's on the board.", True), ("I can't book it without that.", False)],
)
def test_missing_tool_call_is_the_agents_fault_unless_it_gave_up(last_reply, expected):
    failed = Failed("tool_call_missing", "", "", "")

    assert is_agent_at_fault(failed, build_conversation(last_reply)) is expected


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ('"Friday"', True),
        ('"Monday"', True),
        ('"Dana Whitfield"', False),
        ('"Sorry, I don\'t have that information"', False),
        ("null", False),
    ],
)
def test_wrong_argument_is_the_agents_fault_unless_it_is_one_of_the_callers_answers(actual, expected):
    trace = ValueTrace(
        path="arguments.day", caller=TracedValue(text="Saturday"), actual=TracedValue(text=actual)
    )
    failed = Failed("tool_arguments_mismatch", "", "", "", value_traces=(trace,))

    assert is_agent_at_fault(failed, build_conversation("You're booked.")) is expected


@pytest.mark.parametrize(
    ("problem", "expected"), [(PROBLEM, True), (describe_unclear_transcript("uh"), False)]
)
def test_double_booking_is_inconclusive_only_after_another_kind_of_problem(problem, expected):
    failed = Failed("tool_called_too_often", "", "", "")

    assert is_agent_at_fault(failed, build_conversation("You're booked.", problem)) is expected


@pytest.mark.parametrize(
    ("question", "expected"),
    [("Will you need a high chair?", True), ("And the thing for the blick?", False)],
)
def test_missing_argument_is_the_agents_fault_if_no_question_can_have_asked_for_it(question, expected):
    dialogue = Dialogue({"name": "Dana Whitfield", "day": "Saturday", "email": "dana@example.com"})
    for reply in ("Your name?", question, "Thanks. What day?", "Saturday for Dana Whitfield. Right?"):
        dialogue.reply(reply)
    failed = Failed("tool_arguments_mismatch", "", "", "", mismatched_values=("dana@example.com",))

    assert dialogue.get_problem()
    assert is_agent_at_fault(failed, dialogue.to_conversation()) is expected


@pytest.mark.parametrize(("tool_name", "expected"), [("book_table", True), ("check_availability", False)])
def test_question_after_the_action_cannot_explain_what_the_action_lacked(tool_name, expected):
    dialogue = Dialogue({"name": "Dana Whitfield", "day": "Saturday", "email": "dana@example.com"})
    for reply in ("Your name?", "What day?", "Saturday for Dana Whitfield. Right?"):
        dialogue.reply(reply)
    dialogue.reply("And the thing for the blick?", tools=[ToolCall(name=tool_name)])

    assert ("email" in dialogue.to_conversation().unrequested_keys) is expected
