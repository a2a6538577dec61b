"""How the rule-based caller handles read-backs, choices, keypads, waiting, and the end of a conversation."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.peers.caller_dialogue import Dialogue
from voicetestops.text.questions.replies import has_open_promise, has_open_question
from voicetestops.text.values.grounding import find_unsupported_values

FACTS = {
    "name": "Dana Whitfield",
    "party size": "4 people",
    "day": "Friday",
    "time": "7:30 pm",
    "phone number": "202-555-0142",
}
CHINESE_FACTS = {"姓名": "张伟", "人数": "4位", "日期": "周五", "时间": "晚上7点", "电话": "13800138000"}
OPENING = "Hi, I'd like to book a table."
CONFIRMATION = "Yes, that's right."
FAREWELL = "No, that's all, thank you. Goodbye."


def start_dialogue(**options):
    """Returns a dialogue in which the caller has given all its facts."""
    dialogue = Dialogue(FACTS, OPENING, **options)
    dialogue.reply("Can I have your name, party size, day, time and phone number?")
    return dialogue


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("So that's 4 on Friday at 7:30 pm under Dana Whitfield. Is that right?", CONFIRMATION),
        ("Table for four, Friday, half past seven. Yes?", CONFIRMATION),
        ("A table for 4 on Friday at 7:30 pm.", CONFIRMATION),
        ("Is Friday still the day you want?", CONFIRMATION),
        ("Let me read that back: 4 people, Friday, 8:30 pm. All good?", "No, the time is 7:30 pm."),
        ("I have you down for 5 on Friday. Shall I book it?", "No, the party size is 4 people."),
        ("Is your number 202-555-0124?", "No, my phone number is 202-555-0142."),
        ("Details:\n- **Date:** Friday\n- **Time:** 7:00 PM\n\nLook good?", "No, the time is 7:30 pm."),
        ("Your table is confirmed for Thursday. Goodbye!", "No, the day is Friday."),
        ("We're open until 10 pm. Shall I go ahead?", "Yes, please."),
        ("Should I book it, or do you want to make changes?", "Yes, please."),
        ("Is there anything you'd like to change?", "No, it's all fine."),
        ("We have 7:00, 7:30 and 8:00 available. Which one works?", "The time is 7:30 pm."),
        ("Is this a new booking or a change to an existing one?", "A new booking."),
        ("Would you like to join our loyalty program?", "No, thank you."),
        ("Would you like me to send a technician?", "Yes, please."),
        ("Is now a good time?", "Yes, please."),
        ("Shall I transfer you to a colleague?", "No, thank you."),
        ("Would you like me to cancel it?", "No, thank you."),
        ("Any allergies or dietary restrictions?", "No, none."),
        ("Could you spell your last name?", "Whitfield: W-H-I-T-F-I-E-L-D."),
        ("How do you spell that?", "Dana Whitfield: D-A-N-A, W-H-I-T-F-I-E-L-D."),
        ("Sorry, what was the time again?", "The time is 7:30 pm."),
        ("Are you still there?", "Yes, I'm here."),
        ("Hello! How can I help you today?", OPENING),
        ("We will call you back on that number.", "Thank you. Goodbye."),
        ("You're booked. We hold tables for 15 minutes, reference 48213. Anything else?", FAREWELL),
    ],
)
def test_reply_gets_its_answer_without_a_problem(reply, expected):
    dialogue = start_dialogue()

    assert dialogue.reply(reply) == expected
    assert dialogue.get_problem() is None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("好的，张伟，周五晚上7点，4位，对吗？", "对，是的。"),
        ("跟您确认一下：周六晚上7点，4位。", "不对，日期是周五。"),
        ("请稍等，我帮您查一下。", "好的，我等着。"),
        ("需要帮您预订吗？", "好的，可以。"),
        ("有什么忌口吗？", "没有。"),
        ("抱歉，晚上7点已经订满了，8点可以吗？", "不行，我需要晚上7点。"),
        ("订位请按1，外卖请按2。", "1"),
        ("工作人员会和您确认。我们会通过您留的电话联系您。", "谢谢。再见。"),
        ("已为您预订成功。还有其他需要吗？", "没有了，谢谢。再见。"),
    ],
)
def test_chinese_reply_gets_a_chinese_answer(reply, expected):
    dialogue = Dialogue(CHINESE_FACTS, "你好，我想订位。")
    dialogue.reply("请提供姓名、人数、日期、时间和电话。")

    assert dialogue.reply(reply) == expected


def test_correction_is_made_at_an_implicit_read_back_and_replaces_the_fact():
    dialogue = Dialogue(FACTS, OPENING, corrections={"day": "Saturday"})

    assert dialogue.reply("We're busy on Friday nights. What day would you like?") == "Friday."
    assert (
        dialogue.reply("Friday, got it. And what time?")
        == "Actually, change the day to Saturday. The time is 7:30 pm."
    )
    assert dialogue.reply("Friday at 7:30 pm, correct?") == "No, the day is Saturday."
    assert dialogue.reply("Which detail should I change?") == "Change the day to Saturday."
    assert dialogue.reply("Saturday at 7:30 pm, correct?") == CONFIRMATION
    assert dialogue.caller.facts["day"] == "Saturday"


@pytest.mark.parametrize("reply", ["Shall I book it?", "All booked. Anything else?", "Done. Goodbye!"])
def test_correction_without_a_read_back_is_raised_before_the_end(reply):
    dialogue = start_dialogue(corrections={"day": "Saturday"})

    assert dialogue.reply(reply).endswith("change the day to Saturday.")


def test_rule_is_tried_before_the_facts_as_often_as_it_allows():
    dialogue = Dialogue(FACTS, rules=[{"when": ["what day"], "say": "Let me think.", "times": 1}])

    assert [dialogue.reply("What day?") for _ in range(2)] == ["Let me think.", "Friday."]


@pytest.mark.parametrize(
    ("reply", "digits"),
    [
        ("Please enter your phone number followed by the pound key.", "2025550142#"),
        ("Using your keypad, enter the number of guests.", "4"),
        ("To cancel a reservation, press 1. For a new reservation, press 2.", "2"),
        ("Press 1 for takeout, 2 for reservations.", "2"),
        ("You said Friday at 7:30 pm. Press 1 to confirm or 2 to change it.", "1"),
        ("You said Friday at 8 pm. Press 1 to confirm or 2 to change it.", "2"),
        ("Please enter your name.", None),
    ],
)
def test_digits_are_keyed_when_the_agent_says_so(reply, digits):
    dialogue = start_dialogue()
    dialogue.reply(reply)

    assert dialogue.action.dtmf == digits


def test_repeat_request_gets_the_last_utterance():
    dialogue = Dialogue(FACTS)
    dialogue.reply("What day?")

    assert dialogue.reply("Sorry, I didn't catch that.") == "Friday."


@pytest.mark.parametrize(
    "promise", ["One moment.", "I'll get that booked for you.", "Let me pop that in.", "Still checking."]
)
def test_caller_waits_for_a_promised_action_until_the_turn_limit(promise):
    dialogue = start_dialogue(maxTurns=6)

    answers = [dialogue.reply(promise) for _ in range(5)]

    assert has_open_promise(promise)
    assert answers == ["Sure, I'll wait."] * 4 + [None]
    assert dialogue.get_end_reason() == "max_turns"


def test_question_after_the_farewell_is_answered():
    dialogue = start_dialogue()

    assert dialogue.reply("You're booked. Anything else?") == FAREWELL
    assert dialogue.reply("Oh, what was your name again?") == "My name is Dana Whitfield."
    assert dialogue.reply("Thanks. Goodbye!") == "Thank you. Goodbye."
    assert dialogue.reply("Bye.") is None
    assert dialogue.get_end_reason() == "completed"


def test_unanswerable_question_is_quoted_and_ends_the_conversation_when_repeated():
    dialogue = Dialogue(FACTS)

    assert dialogue.reply("What's your loyalty card number?") == "Sorry, I don't have that information."
    assert '"What\'s your loyalty card number?"' in dialogue.get_problem()
    assert "`loyalty card number: ...`" in dialogue.get_problem()
    assert dialogue.reply("I do need the loyalty number.") is None
    assert dialogue.get_end_reason() == "caller_error"


def test_alternative_to_an_unavailable_value_is_declined():
    dialogue = start_dialogue()

    assert dialogue.reply("7:30 pm is fully booked. I have 6 pm or 9 pm. Which?") == "No, I need 7:30 pm."
    assert dialogue.reply("Would 9 pm work?") == "No, thank you. Goodbye."
    assert 'no time other than "7:30 pm"' in dialogue.get_problem()


@pytest.mark.parametrize("reply", ["What day would you like?", "So that's Thursday, correct?"])
def test_agent_that_ignores_the_answer_is_at_fault(reply):
    dialogue = start_dialogue(maxTurns=8)

    while (text := dialogue.reply(reply)) is not None:
        assert "Friday" in text
        assert not text.startswith("Yes")

    assert (dialogue.get_end_reason(), dialogue.get_problem()) == ("max_turns", None)


def test_unclear_transcript_gets_a_repeat_request_and_leaves_no_problem():
    dialogue = Dialogue(FACTS, is_transcribed=True)

    assert dialogue.reply("") == "Sorry, could you say that again?"
    assert dialogue.reply("what's your flown lumber") == "Sorry, could you say that again?"
    assert dialogue.reply("what day in time would you like") == "The day is Friday. The time is 7:30 pm."
    assert dialogue.get_problem() is None


def test_persistently_misheard_read_back_does_not_block_a_call():
    dialogue = start_dialogue(is_transcribed=True)

    answers = [dialogue.reply("So that's Monday, correct?") for _ in range(3)]

    assert answers == ["No, the day is Friday."] * 2 + [f"{CONFIRMATION} The day is Friday."]


_FRAGMENTS = st.sampled_from(
    [
        "what",
        "which",
        "when",
        "where",
        "who",
        "how many",
        "is that",
        "right",
        "your name",
        "the time",
        "phone number",
        "on Monday",
        "at 9 pm",
        "or",
        "and",
        ",",
        ".",
        "?",
        ":",
        "please",
        "confirm",
        "shall I",
        "book",
        "press 1",
        "for",
        "one moment",
        "unavailable",
        "we have",
        "anything else",
        "spell",
        "to",
        "from",
        "size",
        "number",
        "几位",
        "吗",
        "还是",
        "请问",
        "号",
        "，",
        "\n- ",
        "until",
    ]
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.lists(_FRAGMENTS, max_size=8).map(" ".join), min_size=1, max_size=4))
def test_caller_invents_no_value_and_leaves_no_question_open(replies):
    dialogue = start_dialogue()
    for reply in replies:
        text = dialogue.reply(reply)
        if text is None:
            is_closing = "help" in reply or not has_open_question(reply)
            assert dialogue.caller.has_given_up or is_closing
            return
        if (
            not dialogue.action.dtmf
            and "-" not in text
            and dialogue.action.reason.id != "caller.reason.option"
        ):
            assert find_unsupported_values(text, FACTS.values()) == []


GARAGE_FACTS = {"name": "Jo Kim", "mileage": "62,000", "service": "oil change"}


def test_unknown_wording_gets_the_only_remaining_fact_that_fits():
    dialogue = Dialogue(GARAGE_FACTS)

    assert dialogue.reply("What does it lack?") == "oil change."
    assert dialogue.get_problem() is None


def test_question_for_an_unknown_attribute_gets_no_guess():
    assert Dialogue(GARAGE_FACTS).reply("What's your zodiac?") == "Sorry, I don't have that information."


def test_guess_that_the_agent_took_for_something_else_is_a_problem():
    dialogue = Dialogue(GARAGE_FACTS)
    for reply in ("Which bay?", "And your name?", "What service do you need?"):
        dialogue.reply(reply)

    assert '"Which bay?"' in dialogue.get_problem()


@pytest.mark.parametrize(
    ("next_reply", "has_problem"), [("Sorry, which fuel?", False), ("No problem. Which fuel?", True)]
)
def test_miss_is_withdrawn_only_if_the_agent_rephrases(next_reply, has_problem):
    dialogue = Dialogue({"fuel": "diesel", "gearbox": "manual", "trim": "sport", "paint": "red"})
    assert dialogue.reply("What does it run on?") == "Sorry, what do you mean?"

    assert dialogue.reply(next_reply) == "diesel."
    assert (dialogue.get_problem() is not None) is has_problem


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Friday at 7:30 pm. Say yes to confirm, or tell me what to change.", CONFIRMATION),
        ("Four people on Friday. That it?", CONFIRMATION),
        ("What should I change?", "No, it's all fine."),
        ("Hang on, the system is slow today.", "Sure, I'll wait."),
    ],
)
def test_summary_and_hold_wordings(reply, expected):
    assert start_dialogue().reply(reply) == expected
