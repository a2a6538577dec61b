"""The rule-based caller gives the facts that a question asks for, and no others."""

from pathlib import Path

import pytest

from tests.peers.caller_dialogue import Dialogue, remove_punctuation


def read_cases():
    facts = {}
    for line in Path(__file__).with_name("questions.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("@ "):
            facts = dict(item.split(": ") for item in line[2:].split("; "))
        elif not line.startswith("#"):
            reply, keys = line.split(" => ")
            yield facts, reply, set(keys.split(", "))


def list_mismatches(convert, *, is_transcribed):
    mismatches = []
    for facts, reply, expected_keys in read_cases():
        dialogue = Dialogue(facts, "Hello." if reply.isascii() else "你好。", is_transcribed=is_transcribed)
        text = dialogue.reply(convert(reply))
        parameters = dialogue.action.reason.parameters
        if set(parameters.get("keys", "").split(", ")) != expected_keys:
            mismatches.append(f"{convert(reply)} => {text}")
        else:
            assert all(facts[key] in text or facts[key] in text.lower() for key in expected_keys)
    return mismatches


def test_written_questions_get_exactly_their_facts():
    assert list_mismatches(str, is_transcribed=False) == []


def test_unpunctuated_transcripts_get_exactly_their_facts():
    assert list_mismatches(remove_punctuation, is_transcribed=True) == []


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("What's your first name?", "Dana."),
        ("And your surname?", "Whitfield."),
        ("Your first and last name, please.", "Dana Whitfield."),
        ("What's your zip code?", "62704."),
        ("Which city?", "Springfield."),
        ("What are the last four digits of your phone number?", "0142."),
    ],
)
def test_part_of_a_fact_is_given_when_only_that_is_asked_for(reply, expected):
    facts = {"name": "Dana Whitfield", "address": "12 Elm St, Springfield, IL 62704", "phone": "202-555-0142"}

    assert Dialogue(facts).reply(reply) == expected


def test_instruction_after_when_narrows_it():
    dialogue = Dialogue({"date": "March 3", "time": "7 pm"})

    assert dialogue.reply("When are you dining? Say the month and the day.") == "March 3."
