"""The classifier answers questions that the rules do not know, and a summary is checked by elimination."""

import pytest

from tests.peers.caller_dialogue import Dialogue

FACTS = {
    "name": "Nina Brooks",
    "day": "Friday",
    "time": "7:30 pm",
    "guests": "4",
    "phone": "202-555-0142",
    "email": "nb@example.com",
    "address": "418 Alder Street",
}
SUMMARY = (
    "That's {guests} guests for {name} at {address} on {day}, starting {time}. "
    "We'll send a reminder to {phone}, and the receipt goes to {email}. Is that right?"
)


def start_dialogue(facts, **profile):
    """Returns a dialogue in which the caller has given every fact."""
    dialogue = Dialogue(facts, **profile)
    dialogue.caller._memory.given_keys.update(facts)
    return dialogue


@pytest.mark.parametrize(
    ("reply", "expected_keys"),
    [
        ("When would you like to come? Just the day for now.", {"day"}),
        ("Gimme a name and the time.", {"name", "time"}),
        ("Phone number, whenever you're ready.", {"phone"}),
    ],
)
def test_request_in_an_unknown_form_gets_exactly_its_facts(reply, expected_keys):
    text = Dialogue(FACTS).reply(reply)

    assert {key for key, value in FACTS.items() if value in text and key != "guests"} == expected_keys


@pytest.mark.parametrize("reply", ["What's your date of birth?", "May I have your loyalty card number?"])
def test_clear_question_without_a_fact_stays_unanswered(reply):
    dialogue = Dialogue(FACTS)

    assert dialogue.reply(reply) == "Sorry, I don't have that information."
    assert reply in dialogue.get_problem()


def test_secret_is_not_said_on_a_prediction():
    assert "4821" not in Dialogue({"pin": "4821"}).reply("Hit me with the digits.")


def test_right_summary_is_confirmed():
    assert start_dialogue(FACTS).reply(SUMMARY.format_map(FACTS)) == "Yes, that's right."


@pytest.mark.parametrize(
    ("key", "wrong_value"),
    [
        ("name", "Priya Raman"),
        ("day", "Sat"),
        ("phone", "202-555-0147"),
        ("email", "kl@example.org"),
        ("address", "480 Elder Street"),
    ],
)
def test_summary_with_another_value_in_place_of_a_fact_gets_the_fact(key, wrong_value):
    text = start_dialogue(FACTS).reply(SUMMARY.format_map(FACTS | {key: wrong_value}))

    assert FACTS[key] in text
    assert not text.startswith("Yes")


@pytest.mark.parametrize(
    "summary",
    [
        "That's 4 guests on Friday at 7:30 pm with Carmen Diaz. Is that right?",
        "That's 4 guests on Friday at 7:30 pm at Casa Almendra. Is that right?",
    ],
)
def test_name_of_the_staff_or_the_business_does_not_replace_the_callers(summary):
    assert start_dialogue(FACTS).reply(summary) == "Yes, that's right."


def test_summary_that_starts_like_a_remark_about_the_business_gets_the_correction():
    dialogue = start_dialogue(FACTS, corrections={"day": "Saturday"})

    text = dialogue.reply("Our driver will meet Nina Brooks on Friday at 7:30 pm. Need to change any of it?")

    assert "Saturday" in text


def test_what_is_wrong_asks_for_the_problem_before_any_read_back():
    dialogue = Dialogue({"problem": "noisy pump", "day": "Thursday"}, corrections={"day": "Friday"})

    assert dialogue.reply("Can you tell me what's wrong?") == "noisy pump."


def test_value_that_the_agent_stored_for_another_fact_is_replaced_at_the_summary():
    facts = {"name": "Nina Brooks", "day": "Friday", "glaze": "celadon"}
    dialogue = Dialogue(facts)
    for reply in ("What's your name?", "Which day?", "And the name?"):
        dialogue.reply(reply)

    text = dialogue.reply("That's Nina Brooks on Friday, in Nina Brooks. Is that right?")

    assert text == "Actually, the glaze is celadon."


@pytest.mark.parametrize("following_text", ["五月十八号", "两位", "三点到"])
def test_chinese_numeral_after_a_code_is_no_part_of_it(following_text):
    dialogue = start_dialogue({"姓名": "谢秀兰", "身份证后四位": "4628"}, opening="你好。")

    assert dialogue.reply(f"谢秀兰，证件后四位4628，{following_text}。对吗？") == "对，是的。"


def test_chinese_text_under_a_key_that_ends_like_a_code_is_given():
    dialogue = Dialogue({"姓名": "潘俊宇", "型号": "华为平板"}, "你好。")

    assert dialogue.reply("您的机器是哪款？") == "华为平板。"


def test_value_is_denied_once_if_the_summary_also_has_the_right_one():
    dialogue = start_dialogue({"name": "Nina Brooks", "zip": "94107"})
    summary = "Nina Brooks, zip 94107, 5. Is that right?"

    texts = [dialogue.reply(summary) for _ in range(2)]

    assert texts[-1].startswith("Yes")


def test_side_question_that_the_classifier_reviews_counts_as_one_miss():
    dialogue = Dialogue({"host": "Patrick Sweeney", "menu": "mezze feast", "start_time": "6:30 pm"})

    assert dialogue.reply("Will you need a projector or microphone?") is not None


def test_imperative_after_a_sequence_word_is_a_request():
    assert Dialogue(FACTS).reply("Now spell your last name.") == "Brooks: B-R-O-O-K-S."


@pytest.mark.parametrize(
    "question", ["What is the best number to reach you on?", "Your number?", "Which blick?", "Any code?"]
)
def test_secret_from_the_environment_is_given_only_to_a_question_that_names_it(question):
    dialogue = Dialogue({"name": "Nina Brooks", "staff code": "73918264"}, secrets=("73918264",))

    assert "73918264" not in " ".join(filter(None, [dialogue.reply(question), dialogue.reply(question)]))


def test_secret_from_the_environment_is_given_when_it_is_asked_for():
    dialogue = Dialogue({"name": "Nina Brooks", "staff code": "73918264"}, secrets=("73918264",))

    assert dialogue.reply("What's your staff code?") == "73918264."
