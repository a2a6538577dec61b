"""Tests which values share a placeholder, and where a learned value is masked."""

import pytest

from tests.reports.samples import make_scenario, make_turn_result
from voicetestops.redaction.redactor import create_redactor
from voicetestops.redaction.report import redact_scenarios
from voicetestops.settings.reports import RedactionOptions

_GREETING = "my name is linda how can i help you"


def test_agent_first_name_is_masked_only_where_the_caller_has_it():
    namesake_turn = make_turn_result(0, "my name is linda okafor", _GREETING)
    other_turn = make_turn_result(0, "is linda okafor in", _GREETING)
    scenarios = [make_scenario("namesake", namesake_turn), make_scenario("other", other_turn)]
    redact_scenarios(scenarios, create_redactor(RedactionOptions()))
    assert namesake_turn.assistant == "my name is [NAME] how can i help you"
    assert (other_turn.user, other_turn.assistant) == ("is [NAME] in", _GREETING)


def test_keyed_code_has_one_placeholder_in_words_and_in_digits():
    data = [{"pin": "7394"}, {"pin": "seven three nine four"}, {"pin": "7395"}]
    redacted_data = create_redactor(RedactionOptions()).redact_data(data)
    assert [item["pin"] for item in redacted_data] == ["[secret]", "[secret]", "[secret_2]"]


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        (
            "{'customer': {'name': 'Olaf Brandt'}, 'name': 'KeyError'}",
            "{'customer': {'name': '[NAME]'}, 'name': 'KeyError'}",
        ),
        ('{"passport": {"number": "X8812345"', '{"passport": {"number": "[ID]"'),
        ("Patient(name='Kaisa'), Tool(name='search')", "Patient(name='[NAME]'), Tool(name='search')"),
    ],
)
def test_quoted_member_is_classified_by_its_enclosing_object(text, expected_text):
    assert create_redactor(RedactionOptions()).redact_text(text) == expected_text


@pytest.mark.parametrize("value", ["7:30 pm", "7 PM", "20 kg"])
def test_unit_in_an_answer_to_a_request_for_a_name_is_no_name(value):
    turns = [
        make_turn_result(0, "Hello.", "Your name, please?"),
        make_turn_result(1, f"Make it {value}. My name is Nora Quist.", "Thank you."),
    ]
    redact_scenarios([make_scenario("booking", *turns)], create_redactor(RedactionOptions()))
    assert turns[1].user == f"Make it {value}. My name is [NAME]."
