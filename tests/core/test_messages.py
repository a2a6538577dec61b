"""Messages keep their id and parameters, which translation depends on."""

import pytest
from pydantic import TypeAdapter

from voicetestops.core.messages import (
    Message,
    MessageText,
    TranslatableText,
    deserialize_message,
    format_message,
    join_messages,
)

TIMEOUT_MESSAGE = format_message("call.timeout", "No reply within {timeout_s:g} s.", timeout_s=2.0)


def test_message_is_the_formatted_text_with_its_id_and_unformatted_parameters():
    assert TIMEOUT_MESSAGE == "No reply within 2 s."
    assert (TIMEOUT_MESSAGE.id, TIMEOUT_MESSAGE.parameters) == ("call.timeout", {"timeout_s": 2.0})


def test_parameter_is_not_interpreted_as_a_template():
    assert format_message("a.b", "Reply: {template}", template="{0} {x}") == "Reply: {0} {x}"


@pytest.mark.parametrize(
    ("kind", "expected_text"),
    [("sentences", "No reply within 2 s. Retry."), ("list", "No reply within 2 s., Retry.")],
)
def test_join_skips_empty_parts_and_keeps_nested_messages(kind, expected_text):
    message = join_messages([TIMEOUT_MESSAGE, "", "Retry."], kind)
    assert (message, message.id) == (expected_text, kind)
    assert message.parameters == {"0": TIMEOUT_MESSAGE, "1": "Retry."}
    assert message.parameters["0"].id == "call.timeout"


def test_message_text_keeps_nested_ids_through_json():
    adapter = TypeAdapter(MessageText)
    message = join_messages([TIMEOUT_MESSAGE, "Retry."])

    restored = adapter.validate_json(adapter.dump_json(message))

    assert (restored, restored.id) == (message, "sentences")
    nested_message, plain_text = restored.parameters.values()
    assert (nested_message.id, nested_message.parameters) == ("call.timeout", {"timeout_s": 2.0})
    assert not isinstance(plain_text, Message)


def test_translatable_text_keeps_the_id_through_validation_and_is_a_string_in_json():
    adapter = TypeAdapter(TranslatableText)
    assert adapter.validate_python(TIMEOUT_MESSAGE).id == "call.timeout"
    assert adapter.dump_json(TIMEOUT_MESSAGE) == b'"No reply within 2 s."'


@pytest.mark.parametrize(
    "value", [None, ["a"], {"text": "a", "id": "b"}, {"text": "a", "id": "b", "parameters": {"c": None}}]
)
def test_malformed_stored_message_is_rejected(value):
    with pytest.raises(ValueError, match="text, id and parameters"):
        deserialize_message(value)
