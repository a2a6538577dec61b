"""The check on replies that grow steadily slower."""

from collections.abc import Sequence
from itertools import combinations
from statistics import median
from typing import Literal

from pydantic import Field

from voicetestops.checks.base import (
    PASSED,
    Check,
    CheckContext,
    CheckResult,
    Failed,
    Inconclusive,
    Milliseconds,
    Scope,
    Skipped,
)
from voicetestops.checks.voice_metrics import CALL_UNCERTAINTY_HINT
from voicetestops.core.conversation import ConversationTurn
from voicetestops.core.messages import format_message, join_messages

MIN_TURNS_FOR_TREND = 3
#: The ratio of turn pairs in which the later turn must be slower, so that one slow lookup is not a trend.
_MIN_INCREASING_PAIR_RATIO = 0.8
#: Longer conversations are subsampled, because the number of pairs is quadratic.
_MAX_TREND_SAMPLE_COUNT = 200


class NoLatencyCreep(Check):
    """Latency does not rise steadily by over `maxIncreaseMs` from the first half of turns to the second."""

    type: Literal["no_latency_creep"]
    max_increase_ms: Milliseconds = Field(
        600, alias="maxIncreaseMs", description="The maximum increase in median latency between the halves."
    )

    codes = ("latency_creep",)
    scope = Scope.CONVERSATION

    @property
    def has_time_limit(self) -> bool:
        """Always true."""
        return True

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Compares the median latency of the later turns with that of the earlier ones."""
        turns = context.conversation.turns
        if context.conversation.call is None and any(turn.latency_ms is None for turn in turns):
            return Skipped(
                format_message(
                    "latency_creep.no_timestamps", "the transcript has no timestamps for these replies"
                )
            )
        latencies_ms = [
            turn.latency_ms for turn in turns if turn.latency_ms is not None and _has_speech(turn)
        ]
        if len(latencies_ms) < MIN_TURNS_FOR_TREND:
            return Inconclusive(
                format_message(
                    "latency_creep.too_few_replies",
                    "A trend needs {min_count} replies, and there were {count}.",
                    min_count=MIN_TURNS_FOR_TREND,
                    count=len(latencies_ms),
                )
            )
        half_count = len(latencies_ms) // 2
        increase_ms = round(median(latencies_ms[-half_count:]) - median(latencies_ms[:half_count]))
        if increase_ms <= self.max_increase_ms or not _is_steadily_increasing(latencies_ms):
            return PASSED
        uncertainty_ms = max(turn.timing_uncertainty_ms for turn in turns)
        if increase_ms - uncertainty_ms <= self.max_increase_ms:
            if context.conversation.call is not None:
                reason = format_message(
                    "latency_creep.call_timing_uncertain",
                    "The call's timestamps are uncertain by {uncertainty_ms} ms, so the latency trend is "
                    "unreliable.",
                    uncertainty_ms=uncertainty_ms,
                )
                return Inconclusive(join_messages([reason, CALL_UNCERTAINTY_HINT]))
            return Inconclusive(
                format_message(
                    "latency_creep.timing_uncertain",
                    "The event loop lagged by {lag_ms} ms, so the latency trend is unreliable. "
                    "Lower --concurrency.",
                    lag_ms=uncertainty_ms,
                )
            )
        return Failed(
            "latency_creep",
            format_message("latency_creep.detected", "the replies grew steadily slower"),
            expected=format_message(
                "latency_creep.expected", "at most {limit_ms} ms more", limit_ms=self.max_increase_ms
            ),
            actual=format_message(
                "latency_creep.actual",
                "{increase_ms} ms more: {latencies_ms} ms",
                increase_ms=increase_ms,
                latencies_ms=", ".join(map(str, latencies_ms)),
            ),
            at_ms=turns[-1].at_ms,
        )


def _has_speech(turn: ConversationTurn) -> bool:
    """Returns whether the agent spoke. Without ASR, only the metrics show that it did."""
    return bool(turn.reply.spoken) or "timeToFirstWordMs" in (turn.reply.voice_metrics or {})


def _is_steadily_increasing(latencies_ms: Sequence[int]) -> bool:
    step = 1 + len(latencies_ms) // _MAX_TREND_SAMPLE_COUNT
    pairs = list(combinations(latencies_ms[::step], 2))
    increasing_count = sum(second > first for first, second in pairs)
    return increasing_count >= _MIN_INCREASING_PAIR_RATIO * len(pairs)
