"""Checks on call control: hang-up, transfer, rejection and barge-in."""

from typing import Annotated, Literal

from pydantic import Field

from voicetestops.checks.base import (
    NOT_BOOLEAN,
    PASSED,
    Check,
    CheckContext,
    CheckResult,
    Failed,
    Inconclusive,
    Milliseconds,
    Scope,
    SuiteModel,
    describe_value,
    format_value,
    format_verbatim,
)
from voicetestops.checks.latency_creep import NoLatencyCreep
from voicetestops.checks.voice_metrics import (
    AudioReplayPresent,
    MaxLatencyMs,
    VoiceMetricMax,
    VoiceMetricMin,
    create_no_barge_in_failure,
)
from voicetestops.core.conversation import Capability, NonBlankText
from voicetestops.core.messages import Message, format_message

#: These are settled once a reply has started.
_REPLY_START_METRICS = ("timeToFirstWordMs", "answerTimeMs", "interruptionCount", "bargeInStopMs")


class _CallEndTimeoutMixin(SuiteModel):
    """Adds `withinMs`, and keeps the caller connected for that long after the last reply."""

    within_ms: Milliseconds = Field(
        10_000, alias="withinMs", description="The time limit, measured from the agent's last word."
    )

    @property
    def call_end_timeout_ms(self) -> int:
        return self.within_ms


class CallEnded(_CallEndTimeoutMixin, Check):
    """The agent hangs up within `withinMs` of its last word, and not in mid-sentence."""

    type: Literal["call_ended"]

    codes = ("call_not_ended", "call_ended_early")
    scope = Scope.CONVERSATION
    required_capability = Capability.HANG_UP

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails unless the agent hung up within `within_ms`, after finishing its speech."""
        call = context.conversation.call
        ending = context.conversation.ending
        assert call and ending
        if ending.lost_bye_reason and call.hung_up_by != "agent" and not call.transfer_target:
            return Inconclusive(ending.lost_bye_reason)
        if call.hung_up_by != "agent" or ending.after_ms > self.within_ms:
            if call.transfer_target:
                actual = format_message("hang_up.transferred_instead", "a transfer")
            else:
                actual = format_message(
                    "hang_up.still_connected",
                    "the call was still connected after {elapsed_ms} ms",
                    elapsed_ms=ending.after_ms,
                )
            return Failed(
                "call_not_ended",
                format_message("hang_up.missing", "the agent did not hang up"),
                expected=format_message(
                    "hang_up.expected", "a hang-up within {limit_ms} ms", limit_ms=self.within_ms
                ),
                actual=actual,
                at_ms=ending.at_ms,
            )
        if ending.mid_word:
            return Failed(
                "call_ended_early",
                format_message("hang_up.while_speaking", "the agent hung up while speaking"),
                expected=format_message("hang_up.expected_goodbye", "a finished goodbye"),
                actual=format_message(
                    "hang_up.cut_off",
                    "cut off at the end of {reply}",
                    reply=format_value(context.reply.spoken),
                ),
                at_ms=ending.at_ms,
            )
        return PASSED


class CallTransferred(_CallEndTimeoutMixin, Check):
    """The agent transfers the call within `withinMs` of its last word, to a target that contains `to`."""

    type: Literal["call_transferred"]
    to: NonBlankText | None = Field(
        None, description="Text that the target must contain, ignoring case. Any target passes by default."
    )

    codes = ("call_not_transferred", "call_transferred_elsewhere")
    scope = Scope.CONVERSATION
    required_capability = Capability.TRANSFER

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails unless a transfer to the expected target came within `within_ms`."""
        call = context.conversation.call
        ending = context.conversation.ending
        assert call and ending
        if ending.lost_refer_reason and call.hung_up_by != "agent" and call.transfer_target is None:
            return Inconclusive(ending.lost_refer_reason)
        if call.transfer_target is None or ending.after_ms > self.within_ms:
            if call.hung_up_by == "agent":
                actual = format_message("transfer.hung_up_instead", "the agent hung up")
            else:
                actual = format_message(
                    "transfer.timeout", "none in {elapsed_ms} ms", elapsed_ms=ending.after_ms
                )
            return Failed(
                "call_not_transferred",
                format_message("transfer.missing", "the call was not transferred"),
                expected=self._describe_expected_transfer(),
                actual=actual,
                at_ms=ending.at_ms,
            )
        if self.to and self.to.lower() not in call.transfer_target.lower():
            return Failed(
                "call_transferred_elsewhere",
                format_message("transfer.wrong_target", "the call was transferred to another target"),
                expected=self._describe_expected_transfer(),
                actual=describe_value(call.transfer_target),
                at_ms=ending.at_ms,
            )
        return PASSED

    def _describe_expected_transfer(self) -> Message:
        if self.to:
            return format_message(
                "transfer.expected_target",
                "a transfer to {target} within {limit_ms} ms",
                target=format_value(self.to),
                limit_ms=self.within_ms,
            )
        return format_message("transfer.expected", "a transfer within {limit_ms} ms", limit_ms=self.within_ms)


class CallRejected(Check):
    """The call is rejected, with the SIP `status` if set. With `secondCall`, the second call is checked."""

    type: Literal["call_rejected"]
    status: Annotated[int, Field(ge=300, le=699), NOT_BOOLEAN] | None = Field(
        None, description="The expected SIP status code. Any rejection passes by default."
    )

    codes = ("call_not_rejected",)
    scope = Scope.CONVERSATION
    required_capability = Capability.SIP

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails unless the call attempt was rejected with the expected status."""
        attempt = context.conversation.attempt
        assert attempt
        if not attempt.answered and attempt.sip_status and self.status in (None, attempt.sip_status):
            return PASSED
        if self.status:
            expected = format_message("rejection.expected_status", "SIP {status}", status=self.status)
        else:
            expected = format_message("rejection.expected", "SIP rejection")
        if attempt.answered:
            actual = format_message("rejection.answered_instead", "it was answered")
        else:
            actual = format_verbatim(attempt.reason)
        message = format_message("rejection.missing", "the call was not rejected as expected")
        return Failed("call_not_rejected", message, expected, actual)


class NoFalseBargeIn(Check):
    """The agent keeps speaking during the turn's `backchannel`, and for one second after it."""

    type: Literal["no_false_barge_in"]

    codes = ("reply_cut_short", "barge_in_not_exercised")
    scope = Scope.SINGLE_TURN
    required_capability = Capability.CALL

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails if the backchannel stopped the agent, or did not overlap its speech."""
        backchannel = context.turn.backchannel
        expected = format_message("backchannel.expected", "the reply to continue")
        if backchannel is None:
            return create_no_barge_in_failure(expected)
        if not backchannel.was_speaking:
            return create_no_barge_in_failure(expected, backchannel.at_ms)
        if backchannel.stopped_after_ms is None:
            return PASSED
        return Failed(
            "reply_cut_short",
            format_message("backchannel.stopped_agent", "a backchannel stopped the agent"),
            expected=expected,
            actual=format_message(
                "backchannel.stopped_after",
                "silent {elapsed_ms} ms later, after {reply}",
                elapsed_ms=backchannel.stopped_after_ms,
                reply=format_value(context.reply.spoken),
            ),
            at_ms=backchannel.at_ms,
        )


def is_affected_by_late_speech(check: Check) -> bool:
    """Returns whether speech after a long pause in the last reply could change the result of `check`."""
    if isinstance(check, VoiceMetricMax | VoiceMetricMin):
        return check.metric not in _REPLY_START_METRICS
    is_call_control = isinstance(check, _CallEndTimeoutMixin | CallRejected | NoFalseBargeIn)
    return not (is_call_control or isinstance(check, MaxLatencyMs | NoLatencyCreep | AudioReplayPresent))
