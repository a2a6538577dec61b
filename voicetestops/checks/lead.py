"""Checks on the lead summary of a reply."""

from typing import Literal

from pydantic import Field

from voicetestops.checks.base import (
    PASSED,
    AsrPolicy,
    Check,
    CheckContext,
    CheckResult,
    Failed,
    Scope,
    describe_required_text,
    describe_value,
    format_value,
)
from voicetestops.core.conversation import Intent
from voicetestops.core.messages import Message, format_message


class LeadFieldPresent(Check):
    """The lead summary has a non-blank string in `field`."""

    type: Literal["lead_field_present"]
    field: Literal["customerName", "phone", "need", "budget", "preferredTime", "location"] = Field(
        description="The required field of the lead summary."
    )

    codes = ("lead_field_missing",)
    scope = Scope.ANY_REPLY
    asr_policy = AsrPolicy.ANY_HYPOTHESIS

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails unless the summary has non-blank text in `field`."""
        value = (context.reply.summary or {}).get(self.field)
        if isinstance(value, str) and value.strip():
            return PASSED
        return Failed(
            "lead_field_missing",
            format_message("lead.field_missing", "the lead summary lacks a field: {field}", field=self.field),
            expected=describe_required_text(f"summary.{self.field}"),
            actual=_describe_summary_field(context, self.field),
        )


class LeadIntent(Check):
    """The intent in the lead summary equals `intent`."""

    type: Literal["lead_intent"]
    intent: Intent = Field(description="The expected intent.")

    codes = ("lead_intent_mismatch",)
    scope = Scope.ANY_REPLY
    asr_policy = AsrPolicy.ANY_HYPOTHESIS

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Compares the summary's intent with `intent`."""
        if (context.reply.summary or {}).get("intent") == self.intent:
            return PASSED
        return Failed(
            "lead_intent_mismatch",
            format_message("lead.intent_mismatch", "the lead's intent is not {intent}", intent=self.intent),
            expected=describe_value(self.intent),
            actual=_describe_summary_field(context, "intent"),
        )


def _describe_summary_field(context: CheckContext, field_name: str) -> Message:
    summary = context.reply.summary
    if summary is None:
        return format_message("lead.no_summary", "the reply has no summary")
    if field_name in summary:
        value = describe_value(summary[field_name])
    else:
        value = format_message("lead.field_absent", "absent")
    if context.turn.summary_inferred:
        return format_message(
            "lead.inferred_value",
            "{value}, inferred from {reply}",
            value=value,
            reply=format_value(context.reply.spoken),
        )
    return value
