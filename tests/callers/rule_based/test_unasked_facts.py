"""The rule-based caller does not make up for a question that the agent forgets."""

from dataclasses import replace

import pytest

from tests.peers import form_agents
from tests.peers.caller_dialogue import Dialogue

FACTS = {"name": "Dana Whitfield", "address": "34 Linden Close", "day": "Friday", "email": "dana@example.com"}
SUMMARY = "Dana Whitfield at 34 Linden Close on Friday."


def create_dialogue(**profile):
    """Returns a conversation in which the agent has asked for every fact but the email."""
    dialogue = Dialogue(FACTS, **profile)
    for reply in ("Your name?", "Your address?", "What day?"):
        dialogue.reply(reply)
    return dialogue


@pytest.mark.parametrize(
    "replies",
    [
        ["Any low wires over the driveway?", f"{SUMMARY} Is that right?"],
        ["Have you used us before?", f"{SUMMARY} Is that okay?"],
        ["Have you used us before?", "Do you own the house?", f"{SUMMARY} Shall I book it?"],
        ["Will a spouse or partner be at home?"],
        ["Need a reminder?"],
        [f"{SUMMARY} Is that right?"] * 2,
        [f"{SUMMARY} Is that right?", "It's official! Reply to our email if you need to cancel."],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("is_transcribed", [False, True], ids=["text", "transcript"])
def test_side_questions_and_the_summary_do_not_elicit_a_forgotten_fact(replies, is_transcribed):
    dialogue = create_dialogue(is_transcribed=is_transcribed)

    assert not [text for text in map(dialogue.reply, replies) if "dana@" in text]


def test_value_that_a_correction_repeats_is_no_sign_of_a_misread_question():
    dialogue = create_dialogue(corrections={"address": "73 Millrace Road"})
    dialogue.reply(f"{SUMMARY} Is that right?")

    text = dialogue.reply("Changed to 73 Millrace Road. Dana Whitfield at 73 Millrace Road on Friday. Right?")

    assert text == "Yes, that's right."


def test_result_in_unknown_words_is_no_problem_of_the_caller():
    dialogue = create_dialogue()
    for reply in (f"{SUMMARY} Is that right?", "You're on the route. No need to be home."):
        dialogue.reply(reply)

    assert dialogue.get_problem() is None


def test_quoted_non_answer_elicits_only_the_fact_that_its_question_meant():
    dialogue = Dialogue(
        FACTS | {"glaze": "celadon", "clay": "stoneware", "kiln": "electric", "shape": "bowl"}
    )
    non_answer = dialogue.reply("What are we throwing?")
    for reply in ("Your name?", "Your address?", "What day?"):
        dialogue.reply(reply)

    text = dialogue.reply(f"A class in {non_answer} for {SUMMARY} Is that right?")

    assert sum(value in text for value in ("celadon", "stoneware", "electric", "bowl")) == 1
    assert "dana@" not in text


@pytest.mark.parametrize("style_name", ["TERSE", "VERBOSE"])
@pytest.mark.parametrize("form_name", ["RESTAURANT", "CLINIC", "TRAVEL"])
def test_agent_never_gets_the_fact_that_it_does_not_ask_for(form_name, style_name):
    form, style = getattr(form_agents, form_name), getattr(form_agents, style_name)
    for index, (forgotten_key, forgotten_value) in enumerate(form.facts.items()):
        placeholders = [f"{{{number - (number > index)}}}" for number in range(len(form.fields))]
        placeholders[index] = ""
        fields = {key: field for key, field in form.fields.items() if key != forgotten_key}
        faulty_form = replace(form, fields=fields, summary=", ".join(filter(None, placeholders)))
        for seed in range(5):
            dialogue = Dialogue(form.facts, form.opening)

            form_agents.run_form_agent(dialogue, faulty_form, style, seed)

            assert not [turn for turn in dialogue.turns if forgotten_value in turn.caller_text], seed


def test_one_misread_question_elicits_one_fact():
    facts = {"pickup": "12 Oak Street", "destination": "480 Harbor Road", "time": "5 pm", "passengers": "3"}
    dialogue = Dialogue(facts)
    assert dialogue.reply("Where is the rendezvous?") == "480 Harbor Road."
    for reply in ("What time?", "What's the drop-off address?"):
        dialogue.reply(reply)

    text = dialogue.reply("From 480 Harbor Road, going to 480 Harbor Road, at 5 pm. Is that right?")

    assert text == "Actually, the pickup is 12 Oak Street."
