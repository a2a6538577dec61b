"""Checks on latency, voice metrics and reply audio."""

import re
import sys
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
    Scope,
    Skipped,
    describe_required_text,
    describe_value,
    format_value,
    format_verbatim,
)
from voicetestops.core.errors import REDUCE_LOAD_HINT
from voicetestops.core.messages import Message, format_message, join_messages

Metric = Literal[
    "timeToFirstWordMs",
    "turnLatencyMs",
    "silenceMs",
    "interruptionCount",
    "bargeInStopMs",
    "dropoutCount",
    "wordsPerMinute",
    "answerTimeMs",
    "asrLatencyMs",
    "ttsLatencyMs",
    "asrConfidence",
]
MetricLimit = Annotated[float, Field(ge=0, allow_inf_nan=False), NOT_BOOLEAN]
_Bound = Literal["max", "min"]

#: A transcript provides these metrics only if it has timestamps.
_TIMESTAMP_METRICS = ("timeToFirstWordMs", "turnLatencyMs", "silenceMs")
#: On a call, this process measures these metrics, so event loop lag makes them uncertain.
_LAG_SENSITIVE_METRICS = (*_TIMESTAMP_METRICS, "bargeInStopMs")

_METRIC_TEXT_PATTERN = re.compile(r"(?P<number>\+?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?) ?(?P<unit>m?s)?")

CALL_UNCERTAINTY_HINT = format_message(
    "latency.call_uncertainty_causes",
    "The cause is event loop lag or, over WebRTC, the codec, network jitter or the jitter buffer. "
    "Lower --concurrency, or leave a margin to the limit.",
)
_SKIPPED_WITHOUT_TIMESTAMPS = Skipped(
    format_message("latency.no_timestamps", "the transcript has no timestamps for this reply")
)
#: These have ids of their own, so that a translation can describe the symptom as well as name the metric.
_TOO_HIGH_MESSAGES: dict[Metric, Message] = {
    "timeToFirstWordMs": format_message("metric.first_word_too_high", "timeToFirstWordMs is too high"),
    "turnLatencyMs": format_message("metric.turn_latency_too_high", "turnLatencyMs is too high"),
    "silenceMs": format_message("metric.silence_too_high", "silenceMs is too high"),
    "interruptionCount": format_message("metric.interruptions_too_high", "interruptionCount is too high"),
    "bargeInStopMs": format_message("metric.barge_in_stop_too_high", "bargeInStopMs is too high"),
    "dropoutCount": format_message("metric.dropouts_too_high", "dropoutCount is too high"),
    "wordsPerMinute": format_message("metric.speech_rate_too_high", "wordsPerMinute is too high"),
    "answerTimeMs": format_message("metric.answer_time_too_high", "answerTimeMs is too high"),
}
_TOO_LOW_MESSAGES: dict[Metric, Message] = {
    "wordsPerMinute": format_message("metric.speech_rate_too_low", "wordsPerMinute is too low"),
}


class MaxLatencyMs(Check):
    """The reply's latency is at most `value` ms. On a call, latency is the time to the first word."""

    type: Literal["max_latency_ms"]
    value: Annotated[int, Field(gt=0), NOT_BOOLEAN] = Field(description="The maximum latency, in ms.")

    codes = ("latency_exceeded", "voice_metric_missing")
    scope = Scope.EVERY_REPLY

    @property
    def has_time_limit(self) -> bool:
        """Always true."""
        return True

    @property
    def latency_limit_ms(self) -> int:
        """The check's `value`."""
        return self.value

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Compares the turn's latency with `value`."""
        latency_ms = context.turn.latency_ms
        if latency_ms is None and context.conversation.call:
            return _evaluate_missing_metric("timeToFirstWordMs", "max", self.value, context)
        if latency_ms is None:
            return _SKIPPED_WITHOUT_TIMESTAMPS
        if _is_within_timing_uncertainty(latency_ms, self.value, context):
            return _create_timing_uncertainty_result(latency_ms, self.value, context)
        if latency_ms <= self.value:
            return PASSED
        return Failed(
            "latency_exceeded",
            format_message("latency.exceeded", "the reply was too slow"),
            expected=_describe_limit("max", f"{self.value} ms"),
            actual=format_verbatim(f"{latency_ms} ms"),
            at_ms=context.turn.metric_offsets_ms.get("timeToFirstWordMs"),
        )


class VoiceMetricMax(Check):
    """The voice metric `metric` is measured, and is at most `value`."""

    type: Literal["voice_metric_max"]
    metric: Metric = Field(description="The name of the voice metric.")
    value: MetricLimit = Field(description="The maximum value, inclusive.")

    codes = ("voice_metric_missing", "voice_metric_exceeded", "barge_in_not_exercised")
    scope = Scope.EVERY_REPLY

    @property
    def has_time_limit(self) -> bool:
        """Whether the metric is a duration."""
        return self.metric.endswith("Ms")

    @property
    def latency_limit_ms(self) -> int | None:
        """The check's `value`, if the metric is timeToFirstWordMs."""
        return round(self.value) if self.metric == "timeToFirstWordMs" else None

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails if the metric is missing or above `value`."""
        return _evaluate_metric(self.metric, "max", self.value, context)


class VoiceMetricMin(Check):
    """The voice metric `metric` is measured, and is at least `value`."""

    type: Literal["voice_metric_min"]
    metric: Metric = Field(description="The name of the voice metric.")
    value: MetricLimit = Field(description="The minimum value, inclusive.")

    codes = ("voice_metric_missing", "voice_metric_below_minimum", "barge_in_not_exercised")
    scope = Scope.EVERY_REPLY

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails if the metric is missing or below `value`."""
        return _evaluate_metric(self.metric, "min", self.value, context)


class AudioReplayPresent(Check):
    """The reply has a non-blank `audio.url`. The URL is not fetched."""

    type: Literal["audio_replay_present"]

    codes = ("audio_replay_missing",)
    scope = Scope.EVERY_REPLY

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails unless the reply has a non-blank `audio.url`."""
        audio = context.reply.audio
        url = (audio or {}).get("url")
        if isinstance(url, str) and url.strip():
            return PASSED
        if audio is None:
            actual = format_message("audio_replay.no_audio", "the reply has no audio")
        else:
            actual = describe_value(audio)
        return Failed(
            "audio_replay_missing",
            format_message("audio_replay.missing", "the reply has no audio to replay"),
            expected=describe_required_text("audio.url"),
            actual=actual,
        )


def create_no_barge_in_failure(expected: Message, at_ms: int | None = None) -> Failed:
    """Returns the failure of a barge-in check on a turn in which the two parties' speech did not overlap."""
    return Failed(
        "barge_in_not_exercised",
        format_message("barge_in.not_exercised", "the caller never spoke over the agent"),
        expected=expected,
        actual=format_message(
            "barge_in.agent_not_speaking",
            "the agent was not speaking when the caller did. Speak earlier, or over a longer reply",
        ),
        at_ms=at_ms,
    )


def _evaluate_metric(metric: Metric, bound: _Bound, limit: float, context: CheckContext) -> CheckResult:
    value = _parse_metric_value(metric, (context.reply.voice_metrics or {}).get(metric))
    if value is None:
        return _evaluate_missing_metric(metric, bound, limit, context)
    is_measured = context.conversation.call is not None or context.turn.has_measured_metrics
    is_lag_sensitive = is_measured and metric in _LAG_SENSITIVE_METRICS
    if is_lag_sensitive and _is_within_timing_uncertainty(value, limit, context):
        return _create_timing_uncertainty_result(value, limit, context)
    if metric == "dropoutCount" and value <= limit < value + context.turn.uncertain_dropout_count:
        reason = format_message(
            "metric.dropouts_uncertain",
            "The event loop stalled, which may have caused the dropouts in the reply.",
        )
        return Inconclusive(join_messages([reason, REDUCE_LOAD_HINT]))
    if bound == "max" and value > limit:
        code = "voice_metric_exceeded"
        default_message = format_message("metric.too_high", "{metric} is too high", metric=metric)
        message = _TOO_HIGH_MESSAGES.get(metric, default_message)
    elif bound == "min" and value < limit:
        code = "voice_metric_below_minimum"
        default_message = format_message("metric.too_low", "{metric} is too low", metric=metric)
        message = _TOO_LOW_MESSAGES.get(metric, default_message)
    else:
        return PASSED
    return Failed(
        code,
        message,
        expected=_describe_limit(bound, _format_metric_value(metric, limit)),
        actual=format_verbatim(_format_metric_value(metric, value)),
        at_ms=context.turn.metric_offsets_ms.get(metric),
    )


def _evaluate_missing_metric(
    metric: Metric, bound: _Bound, limit: float, context: CheckContext
) -> CheckResult:
    """Returns the result for a metric that is absent from the reply, or has an unusable value."""
    metrics = context.reply.voice_metrics or {}
    value = metrics.get(metric)
    # On a turn, a boolean fails as in the npm tool. A scenario's check would pass over that failure.
    if value is not None and (context.is_scenario_check or not isinstance(value, bool)):
        return Inconclusive(
            format_message(
                "metric.unusable",
                "The agent reported {metric} as {value}. Report a number that is not negative, or omit it.",
                metric=metric,
                value=format_value(value),
            )
        )
    lacks_timestamps = context.turn.latency_ms is None and context.conversation.call is None
    if value is None and metric in _TIMESTAMP_METRICS and lacks_timestamps:
        return _SKIPPED_WITHOUT_TIMESTAMPS
    expected = _describe_limit(bound, _format_metric_value(metric, limit))
    if value is None and metric == "bargeInStopMs" and context.conversation.call:
        return create_no_barge_in_failure(expected)
    if metric in metrics:
        actual = format_message("metric.not_a_number", "not a number: {value}", value=format_value(value))
    else:
        actual = format_message("metric.not_measured", "not measured")
    message = format_message("metric.missing", "a voice metric is missing: {metric}", metric=metric)
    return Failed("voice_metric_missing", message, expected, actual)


def _parse_metric_value(metric: Metric, value: object) -> float | None:
    """Returns a finite number that is not negative, also from text such as "9000" or "9 s", or else None."""
    if isinstance(value, str):
        match = _METRIC_TEXT_PATTERN.fullmatch(value.strip())
        if match is None or (match["unit"] and not metric.endswith("Ms")):
            return None
        value = float(match["number"]) * (1000 if match["unit"] == "s" else 1)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    # Unlike math.isfinite, this does not overflow on a very large int.
    return value if 0 <= value <= sys.float_info.max else None


def _format_metric_value(metric: Metric, value: float) -> str:
    unit = " ms" if metric.endswith("Ms") else ""
    return f"{value:.10g}{unit}"


def _describe_limit(bound: _Bound, formatted_limit: str) -> Message:
    if bound == "max":
        return format_message("metric.expected_max", "at most {limit}", limit=formatted_limit)
    return format_message("metric.expected_min", "at least {limit}", limit=formatted_limit)


def _is_within_timing_uncertainty(value_ms: float, limit_ms: float, context: CheckContext) -> bool:
    """Returns whether a timing error could have moved `value_ms` to the other side of `limit_ms`."""
    if abs(value_ms - limit_ms) >= context.turn.timing_uncertainty_ms:
        return False
    # Outside a call, lag can only increase a measured duration.
    return context.conversation.call is not None or value_ms > limit_ms


def _create_timing_uncertainty_result(
    value_ms: float, limit_ms: float, context: CheckContext
) -> Inconclusive:
    if context.conversation.call is not None:
        reason = format_message(
            "latency.call_timing_uncertain",
            "The call's timestamps are uncertain by {uncertainty_ms} ms, so {value_ms} ms cannot be compared "
            "with the limit of {limit_ms} ms.",
            uncertainty_ms=context.turn.timing_uncertainty_ms,
            value_ms=round(value_ms),
            limit_ms=round(limit_ms),
        )
        return Inconclusive(join_messages([reason, CALL_UNCERTAINTY_HINT]))
    reason = format_message(
        "latency.timing_uncertain",
        "The event loop lagged by {lag_ms} ms, so {value_ms} ms cannot be compared with the limit of "
        "{limit_ms} ms.",
        lag_ms=context.turn.timing_uncertainty_ms,
        value_ms=round(value_ms),
        limit_ms=round(limit_ms),
    )
    return Inconclusive(join_messages([reason, REDUCE_LOAD_HINT]))
