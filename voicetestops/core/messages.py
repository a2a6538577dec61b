"""English text that also carries an id and parameters, so that reports can translate it by id."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import PlainSerializer, PlainValidator, ValidatorFunctionWrapHandler, WrapValidator

type Parameter = str | int | float

#: The ids of messages that only concatenate their parameters, each with its English separator.
SEPARATORS = {"sentences": " ", "list": ", "}


class Message(str):
    """A formatted English string. String operations return a plain `str`, which is never translated."""

    id: str
    #: A parameter that is itself a `Message` is translated too.
    parameters: dict[str, Parameter]


def format_message(message_id: str, template: str, /, **parameters: Parameter) -> Message:
    """Formats `template`, which must be a literal, and records `message_id` and `parameters`."""
    return _create_message(template.format_map(parameters), message_id, parameters)


def join_messages(parts: Iterable[str], kind: Literal["sentences", "list"] = "sentences") -> Message:
    """Joins the non-empty `parts` so that each one is still translated."""
    texts = [part for part in parts if part]
    parameters: dict[str, Parameter] = {str(index): text for index, text in enumerate(texts)}
    return _create_message(SEPARATORS[kind].join(texts), kind, parameters)


def serialize_message(value: Parameter) -> Any:
    """Converts a `Message` to a JSON object. Any other value is returned unchanged."""
    if not isinstance(value, Message):
        return value
    parameters = {name: serialize_message(parameter) for name, parameter in value.parameters.items()}
    return {"text": str(value), "id": value.id, "parameters": parameters}


def deserialize_message(value: Any) -> Parameter:
    """Reverses `serialize_message`. Raises ValueError for a value that it cannot have returned."""
    match value:
        case str() | int() | float():
            return value
        case {"text": str(text), "id": str(message_id), "parameters": dict(stored)}:
            parameters = {name: deserialize_message(parameter) for name, parameter in stored.items()}
            return _create_message(text, message_id, parameters)
    raise ValueError("should be text, or an object with text, id and parameters")


def _create_message(text: str, message_id: str, parameters: dict[str, Parameter]) -> Message:
    message = Message(text)
    message.id = message_id
    message.parameters = parameters
    return message


def _preserve_message(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    return value if isinstance(value, Message) else validate(value)


#: A string field that keeps a `Message` through validation, and is a plain string in JSON.
TranslatableText = Annotated[str, WrapValidator(_preserve_message)]
#: A string field that keeps the id and parameters of a `Message` through validation and JSON.
MessageText = Annotated[str, PlainValidator(deserialize_message), PlainSerializer(serialize_message)]
