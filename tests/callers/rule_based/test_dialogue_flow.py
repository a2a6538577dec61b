"""The rule-based caller follows lists, offers, holds and closings as LLM agents word them."""

import pytest

from tests.peers.caller_dialogue import Dialogue

HOTEL = {"name": "Victor Hale", "check in": "April 12", "check out": "April 15", "room type": "king"}


@pytest.mark.parametrize(
    ("reply", "keys"),
    [
        ("I'll need:\n1. Your check-in date\n2. Your check-out date", {"check in", "check out"}),
        ("We have king, twin and suite. Which feels right?", {"room type"}),
        ("We have three options:\n- King\n- Twin\nWhich sounds best? And your name?", {"room type", "name"}),
    ],
)
def test_list_gets_exactly_its_facts(reply, keys):
    text = Dialogue(HOTEL).reply(reply)

    assert {key for key, value in HOTEL.items() if value in text} == keys


@pytest.mark.parametrize(
    "question",
    ["Can you give me that letter by letter?", "One letter at a time, please.", "How do you write that?"],
)
def test_request_to_spell_needs_no_word_spell(question):
    dialogue = Dialogue(HOTEL)
    dialogue.reply("Your name?")

    assert "H-A-L-E" in dialogue.reply(question)


@pytest.mark.parametrize(
    "offer",
    [
        "Can I tempt you with a scalp massage for $15?",
        "We have 20% off manicures this week — want one while you're here?",
        "Would you like to add a conditioning treatment?",
    ],
)
@pytest.mark.parametrize("replies", [[], ["Which service?"]], ids=["new", "given"])
def test_upsell_is_declined(replies, offer):
    dialogue = Dialogue({"service": "haircut"})
    for reply in replies:
        dialogue.reply(reply)

    assert dialogue.reply(offer) == "No, thank you."


def test_read_back_of_one_fact_is_not_amended_with_another():
    dialogue = Dialogue({"seating": "patio", "time": "1 pm"})
    for reply in ("Where would you like to sit?", "What time?"):
        dialogue.reply(reply)

    assert "patio" not in dialogue.reply("At 1:00 PM. Checking now, hang on.")


def test_plate_with_a_separator_is_confirmed():
    dialogue = Dialogue({"车牌号": "沪A8K216"}, "你好。")
    dialogue.reply("车牌号是多少？")

    assert dialogue.reply("车牌沪A·8K216，对吗？") == "对，是的。"
    assert dialogue.reply("车牌沪B·8K216，对吗？").startswith("不对")


def test_caller_stays_for_the_summary_after_an_early_anything_else():
    dialogue = Dialogue(HOTEL)
    for reply in ("Your name?", "Check-in date?", "Anything else?"):
        dialogue.reply(reply)

    assert dialogue.reply("So that's Victor Hale from April 12.") == "Yes, that's right."


def test_fact_that_was_never_said_is_not_corrected():
    dialogue = Dialogue(HOTEL, corrections={"room type": "twin"})
    dialogue.reply("Your name?")

    assert "twin" not in dialogue.reply("Anything else?")


def test_caller_hangs_up_after_a_repeated_transfer():
    dialogue = Dialogue(HOTEL)

    assert [dialogue.reply("Let me transfer you to a team member.") for _ in range(2)] == ["Thank you.", None]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("I shall check availability now.", "Sure, I'll wait."),
        ("Please allow me a moment to check.", "Sure, I'll wait."),
        ("There's a $95 deposit. You good with that?", "Yes, please."),
        ("We hold rooms until six. Okay by you?", "Yes, please."),
        ("Late cancellations are charged one night. Do I have your agreement?", "Yes, please."),
        ("Late cancellations are charged one night. Does that sit well?", "Yes, please."),
        ("Late cancellations are charged one night. Is that a problem?", "No, it's all fine."),
        ("We'd need the room back by ten, is that alright?", "Yes, please."),
        ("Cancellations incur a fee of $50. Do you accept this policy?", "Yes, please."),
        ("It's in the system under K5291. Will that be all?", "No, that's all, thank you."),
        ("Interested in prepaying for parking?", "No, thank you."),
        ("You're booked. May I help with another matter?", "No, that's all, thank you."),
        ("Victor Hale, from April 12 to April 15. Want me to update it?", "Yes, that's right."),
    ],
)
def test_reply_that_asks_for_no_fact_gets_its_line(reply, expected):
    assert Dialogue(HOTEL).reply(reply).startswith(expected)


def test_date_after_seats_is_a_read_back():
    dialogue = Dialogue({"date": "March 12", "time": "8 pm"})

    assert dialogue.reply("Two seats on March 13 at 8 pm, right?") == "No, the date is March 12."


def test_unneeded_fact_does_not_delay_a_correction_past_the_summary():
    dialogue = Dialogue(HOTEL | {"email": "victor@example.com"}, corrections={"room type": "twin"})
    for reply in ("Your name?", "Check-in date?", "Check-out date?", "Which room type?"):
        dialogue.reply(reply)

    assert "twin" in dialogue.reply("Victor Hale, from April 12 to April 15. Is that right?")


def test_policy_that_names_another_option_is_no_wrong_read_back():
    dialogue = Dialogue({"area": "terrace"})
    dialogue.reply("Inside or on the terrace?")

    assert dialogue.reply("If it rains, we may move you indoors. Is that cool with you?") == "Yes, please."


def test_date_after_the_word_for_press_is_no_menu():
    dialogue = Dialogue({"姓名": "孙浩", "日期": "3月15日"}, "你好。")
    for reply in ("姓名？", "哪天？"):
        dialogue.reply(reply)

    assert dialogue.reply("行，按3月15日来。孙浩，是这样吗？") == "对，是的。"


def test_correction_waits_until_the_agent_holds_the_first_value():
    dialogue = Dialogue({"day": "Monday"}, corrections={"day": "Thursday"})

    assert dialogue.reply("I've got bays open Monday and Thursday. Take your pick.") == "Monday."
    assert dialogue.reply("Monday, right?") == "No, actually, change the day to Thursday."


def test_bare_wrong_count_is_corrected():
    dialogue = Dialogue({"party size": "5"})
    dialogue.reply("How many?")

    assert dialogue.reply("I heard 9. Right?") == "No, the party size is 5."
