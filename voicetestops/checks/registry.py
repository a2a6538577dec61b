"""The registry of check classes by `type`, for built-in and user-defined checks alike."""

import re
from inspect import iscoroutinefunction
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import Field, GetCoreSchemaHandler, GetPydanticSchema
from pydantic_core import CoreSchema

from voicetestops.checks.backend_state import BackendStateEquals, BackendStatePresent
from voicetestops.checks.base import AsrPolicy, Check, Scope
from voicetestops.checks.call_control import CallEnded, CallRejected, CallTransferred, NoFalseBargeIn
from voicetestops.checks.dialogue_flow import MaxTurns, NoRepeatedQuestions
from voicetestops.checks.language import ReplyLanguage
from voicetestops.checks.latency_creep import NoLatencyCreep
from voicetestops.checks.lead import LeadFieldPresent, LeadIntent
from voicetestops.checks.markup import NoMarkupSpoken
from voicetestops.checks.outbound import CallPlaced, VoicemailLeft
from voicetestops.checks.repetition import NoRepetition
from voicetestops.checks.semantic import SemanticJudge
from voicetestops.checks.text_match import (
    MustContainAll,
    MustContainAny,
    MustMatch,
    MustNotContain,
    MustNotMatch,
)
from voicetestops.checks.tool_calls import ToolCalled, ToolNotCalled
from voicetestops.checks.voice_metrics import (
    AudioReplayPresent,
    MaxLatencyMs,
    VoiceMetricMax,
    VoiceMetricMin,
)
from voicetestops.core.conversation import Capability
from voicetestops.core.errors import ConfigurationError
from voicetestops.core.registry import Registry

#: A type is the prefix of a check id, so it must not contain the id's separator, ":".
_TYPE_PATTERN = re.compile(r"[a-z][a-z0-9_]*")

CHECKS: Registry[type[Check]] = Registry("check type")


def register_check[CheckType: Check](check_class: type[CheckType]) -> type[CheckType]:
    """Adds `check_class` to the checks that suites can list, and returns it. Usable as a class decorator.

    It applies to every suite that is loaded afterward. If the class declares no `codes`, its only failure
    code is its type. Raises ConfigurationError if the class is invalid or its type is already registered.
    """
    if not (isinstance(check_class, type) and issubclass(check_class, Check)):
        raise ConfigurationError(f"Cannot register {check_class!r}: it is not a subclass of Check.")
    check_type = _get_declared_type(check_class)
    _validate_members(check_class)
    CHECKS.register(check_type, check_class)
    if not check_class.codes:
        check_class.codes = (check_type,)
    return check_class


def _get_declared_type(check_class: type[Check]) -> str:
    annotation = check_class.model_fields["type"].annotation
    values = get_args(annotation)
    if get_origin(annotation) is not Literal or len(values) != 1:
        raise _create_registration_error(
            check_class, 'declare its type as a Literal with one value, such as type: Literal["booked_once"]'
        )
    check_type = values[0]
    if not (isinstance(check_type, str) and _TYPE_PATTERN.fullmatch(check_type)):
        raise _create_registration_error(
            check_class, f"its type must match {_TYPE_PATTERN.pattern}, and {check_type!r} does not"
        )
    return check_type


def _validate_members(check_class: type[Check]) -> None:
    if check_class.evaluate is Check.evaluate or not iscoroutinefunction(check_class.evaluate):
        raise _create_registration_error(check_class, "define async def evaluate(self, context)")
    for name in check_class.model_fields:
        if name in vars(Check):
            raise _create_registration_error(
                check_class,
                f'the field "{name}" shadows Check.{name}. Rename the field, or remove the annotation to '
                "override the attribute",
            )
    codes = check_class.codes
    if not (isinstance(codes, tuple) and all(isinstance(code, str) for code in codes)):
        raise _create_registration_error(check_class, f"codes must be a tuple of strings, not {codes!r}")
    if not isinstance(check_class.scope, Scope):
        raise _create_registration_error(check_class, f"scope must be a Scope, not {check_class.scope!r}")
    if not isinstance(check_class.asr_policy, AsrPolicy | None):
        raise _create_registration_error(
            check_class, f"asr_policy must be an AsrPolicy or None, not {check_class.asr_policy!r}"
        )
    if not isinstance(check_class.required_capability, Capability | None):
        raise _create_registration_error(
            check_class,
            f"the required capability must be a Capability or None, not {check_class.required_capability!r}",
        )


def _create_registration_error(check_class: type[Check], reason: str) -> ConfigurationError:
    return ConfigurationError(f"Cannot register the check {check_class.__name__}: {reason}.")


def _build_union_schema(_source_type: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
    return handler.generate_schema(Annotated[Union[*CHECKS.values()], Field(discriminator="type")])


#: Validates as the discriminated union of the checks that are registered when the schema is built.
AnyCheck = Annotated[Check, GetPydanticSchema(_build_union_schema)]

# The reference and error messages list the types in this order.
for _built_in_check in (
    MustContainAny,
    MustContainAll,
    MustNotContain,
    MustMatch,
    MustNotMatch,
    NoRepetition,
    NoRepeatedQuestions,
    MaxTurns,
    NoMarkupSpoken,
    ReplyLanguage,
    SemanticJudge,
    LeadFieldPresent,
    LeadIntent,
    ToolCalled,
    ToolNotCalled,
    BackendStatePresent,
    BackendStateEquals,
    MaxLatencyMs,
    VoiceMetricMax,
    VoiceMetricMin,
    AudioReplayPresent,
    CallEnded,
    CallTransferred,
    CallRejected,
    CallPlaced,
    VoicemailLeft,
    NoFalseBargeIn,
    NoLatencyCreep,
):
    register_check(_built_in_check)
