import asyncio
import json
from copy import copy
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, create_model, field_validator

from voicetestops.checks.base import PASSED, Check, CheckContext, Failed, Scope
from voicetestops.checks.check_id import compute_check_id
from voicetestops.checks.registry import CHECKS, register_check
from voicetestops.core.conversation import Conversation, ConversationTurn, Reply
from voicetestops.core.errors import ConfigurationError, SuiteError
from voicetestops.suite.loader import build_test_case
from voicetestops.suite.model import Turn, get_suite_model
from voicetestops.suite.schema import render_suite_schema

BUILT_IN_CHECK = {"type": "no_repetition"}
CUSTOM_CHECK = {"type": "max_word_count", "maxCount": 2}


class TokenizerOptions(BaseModel):
    mode: Literal["whitespace", "unicode"] = "whitespace"


class MaxWordCount(Check):
    """The reply has at most `maxCount` words."""

    type: Literal["max_word_count"]
    max_count: int = Field(alias="maxCount")
    tokenizer: TokenizerOptions | None = None
    weights: dict[str, Literal[0, 1]] | None = None

    @field_validator("max_count")
    @classmethod
    def validate_max_count(cls, value):
        if value < 0:
            raise ValueError("A count cannot be negative.")
        return value

    async def evaluate(self, context):
        word_count = len(context.reply.spoken.split())
        if word_count <= self.max_count:
            return PASSED
        return Failed("max_word_count", "the reply is too long", str(self.max_count), str(word_count))


class PassingCheck(Check):
    """A base class for the checks that tests generate."""

    async def evaluate(self, context):
        return PASSED


@pytest.fixture(autouse=True)
def _isolated_registry(monkeypatch):
    """Replaces the registry's state with a copy, so that a test's registrations end with the test."""
    for name, value in vars(CHECKS).items():
        monkeypatch.setattr(CHECKS, name, copy(value))


def make_scenario(check):
    return {
        "id": "a",
        "greeting": {"expect": [check]},
        "turns": [{"user": "Hi.", "expect": [check]}],
        "expect": [check],
    }


def load_checks(check):
    """Loads a scenario that lists `check` on its greeting, on its turn and on the whole conversation."""
    test_case = build_test_case("Suite", make_scenario(check))
    return [loaded_check for _, _, loaded_check in test_case.iter_checks()]


def define_check(type_annotation=Literal["custom"], name="Custom", base=PassingCheck, **fields):
    return create_model(name, __base__=base, type=type_annotation, **fields)


def test_check_that_is_registered_after_a_load_is_valid_in_later_suites():
    # Builds an inner model separately, so that the suite model reuses its validator.
    Turn.model_validate({"user": "Hi."})
    with pytest.raises(SuiteError, match='unknown type "max_word_count"'):
        load_checks(CUSTOM_CHECK)
    assert register_check(MaxWordCount) is MaxWordCount
    assert [type(check) for check in load_checks(CUSTOM_CHECK)] == [MaxWordCount] * 3


def test_registered_check_has_an_id_and_default_codes_and_evaluates():
    register_check(MaxWordCount)
    check = load_checks(CUSTOM_CHECK)[0]
    context = CheckContext(Conversation(), ConversationTurn(Reply(spoken="One two three."), 100), "", None)
    assert check.id == compute_check_id("max_word_count", {"maxCount": 2})
    assert check.codes == ("max_word_count",)
    assert asyncio.run(check.evaluate(context)).actual == "3"


def test_registered_check_is_in_the_json_schema():
    suite = {"name": "Suite", "scenarios": [make_scenario(CUSTOM_CHECK)]}
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(suite, json.loads(render_suite_schema()))
    register_check(MaxWordCount)
    schema = json.loads(render_suite_schema())
    jsonschema.validate(suite, schema)
    assert schema["$defs"]["MaxWordCount"]["description"] == MaxWordCount.__doc__


def test_check_class_may_have_the_name_of_a_suite_model():
    register_check(define_check(name="Turn"))
    suite = {"name": "Suite", "scenarios": [make_scenario({"type": "custom"})]}
    jsonschema.validate(suite, json.loads(render_suite_schema()))


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"type": "max_word_cout"}, 'Did you mean "max_word_count"?'),
        ({"maxCont": 1}, 'unknown key "maxCont"\n  Did you mean "maxCount"?'),
        ({"maxCount": -1}, '"maxCount" is invalid\n  A count cannot be negative.'),
        ({"tokenizer": {"mode": "unicod"}}, 'unknown mode "unicod"\n  Did you mean "unicode"?'),
        ({"weights": {"um": 2}}, '"um" is not allowed\n  It should be 0 or 1.'),
    ],
)
def test_error_in_a_registered_check_is_explained(fields, expected_message):
    register_check(MaxWordCount)
    with pytest.raises(SuiteError) as error:
        load_checks(CUSTOM_CHECK | fields)
    assert expected_message in str(error.value)


def test_suite_validator_is_rebuilt_only_when_the_registry_changes():
    load_checks(BUILT_IN_CHECK)
    validator = get_suite_model().__pydantic_validator__
    load_checks(BUILT_IN_CHECK)
    assert get_suite_model().__pydantic_validator__ is validator
    register_check(MaxWordCount)
    assert get_suite_model().__pydantic_validator__ is not validator


@pytest.mark.parametrize(
    ("check_class", "expected_message"),
    [
        (dict, "not a subclass of Check"),
        (PassingCheck, "Literal with one value"),
        (define_check(Literal["first", "second"]), "Literal with one value"),
        (define_check(Literal["with:colon"]), "its type must match"),
        (define_check(Literal[1]), "its type must match"),
        (define_check(Literal["must_match"]), '"must_match" is already registered'),
        (define_check(base=Check), "async def evaluate"),
    ],
)
def test_invalid_check_class_is_rejected(check_class, expected_message):
    original_checks = dict(CHECKS)
    with pytest.raises(ConfigurationError, match=expected_message):
        register_check(check_class)
    assert dict(CHECKS) == original_checks


@pytest.mark.parametrize(
    ("attribute", "value", "expected_message"),
    [
        ("evaluate", lambda self, context: PASSED, "async def evaluate"),
        ("codes", "too_long", "codes must be a tuple"),
        ("scope", "conversation", "scope must be a Scope"),
        ("asr_policy", True, "asr_policy must be an AsrPolicy"),
    ],
)
def test_invalid_class_attribute_is_rejected(attribute, value, expected_message):
    check_class = define_check()
    setattr(check_class, attribute, value)
    with pytest.raises(ConfigurationError, match=expected_message):
        register_check(check_class)


@pytest.mark.filterwarnings("ignore:Field name .* shadows an attribute")
@pytest.mark.parametrize(("name", "definition"), [("id", (str, "a")), ("scope", (Scope, Scope.ANY_REPLY))])
def test_field_that_shadows_a_check_attribute_is_rejected(name, definition):
    with pytest.raises(ConfigurationError, match=f"shadows Check.{name}"):
        register_check(define_check(**{name: definition}))
