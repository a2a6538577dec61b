"""Measures event-loop lag, so that it is not attributed to the agent."""

import asyncio
from types import TracebackType
from typing import Self

from voicetestops.core.errors import REDUCE_LOAD_HINT, RunnerStallError
from voicetestops.core.messages import format_message, join_messages

_POLL_INTERVAL_S = 0.02
_TIMER_HORIZON_S = 2 * _POLL_INTERVAL_S
#: Any timer can fire this late, so a lag up to this is not counted as a stall.
_MAX_NORMAL_LAG_MS = 5


class LoopLagMonitor:
    """Polls the running event loop from construction until `close`, which the owner must call."""

    def __init__(self) -> None:
        #: One sample for each poll interval. A long lag is repeated for every interval that it spans.
        self.lags_ms: list[int] = []
        self._total_stall_ms = 0
        self._time_limits: set[TimeLimit] = set()
        self.loop = asyncio.get_running_loop()
        self._timer = self.loop.call_later(_POLL_INTERVAL_S, self._record_lag)

    @property
    def total_stall_ms(self) -> int:
        """The total time for which the event loop has stalled, including a stall that has just ended."""
        lag_ms = 1000 * (self.loop.time() - self._timer.when())
        if lag_ms > _MAX_NORMAL_LAG_MS:
            return self._total_stall_ms + round(lag_ms)
        return self._total_stall_ms

    def limit_time(self, timeout_ms: int) -> TimeLimit:
        """Cancels the block, and raises TimeoutError, after `timeout_ms` in which the loop was not stalled.

        Raises RunnerStallError if the block ends after `timeout_ms`, but within that extended time, since
        it is then unknown whether the block would have ended in time.
        """
        return TimeLimit(self, timeout_ms, self._time_limits)

    def close(self) -> None:
        """Stops polling."""
        self._timer.cancel()

    def _record_lag(self) -> None:
        lag_ms = max(0, round(1000 * (self.loop.time() - self._timer.when())))
        self._total_stall_ms = self.total_stall_ms
        interval_count = 1 + int(lag_ms / 1000 / _POLL_INTERVAL_S)
        self.lags_ms += [lag_ms] * interval_count
        self._timer = self.loop.call_later(_POLL_INTERVAL_S, self._record_lag)
        for time_limit in self._time_limits:
            time_limit.set_timer_if_due()


class TimeLimit:
    """The context manager of `LoopLagMonitor.limit_time`. Most blocks end too soon to need a timer."""

    def __init__(self, monitor: LoopLagMonitor, timeout_ms: int, active_limits: set[TimeLimit]) -> None:
        self._monitor = monitor
        self._timeout_ms = timeout_ms
        self._active_limits = active_limits
        self._timeout = asyncio.Timeout(None)
        self._timer: asyncio.TimerHandle | None = None
        self._end_time = monitor.loop.time() + timeout_ms / 1000
        self._initial_stall_ms = monitor.total_stall_ms

    @property
    def stall_ms(self) -> int:
        """The time for which the event loop has stalled since the start of the block."""
        return self._monitor.total_stall_ms - self._initial_stall_ms

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self._active_limits.add(self)
        if self._timeout_ms / 1000 <= _TIMER_HORIZON_S:
            self.set_timer_if_due()
        return self

    async def __aexit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._active_limits.remove(self)
        if self._timer:
            self._timer.cancel()
        await self._timeout.__aexit__(error_type, error, traceback)
        if error is None and self._monitor.loop.time() > self._end_time and self.stall_ms > 0:
            cause = format_message(
                "agent.timeout_after_stall",
                "The event loop stalled for {stall_ms} ms, so it is unknown whether the reply came within "
                "the timeout of {timeout_ms} ms.",
                stall_ms=self.stall_ms,
                timeout_ms=self._timeout_ms,
            )
            raise RunnerStallError(join_messages([cause, REDUCE_LOAD_HINT]))

    def set_timer_if_due(self) -> None:
        """Sets the timer if the deadline could precede the monitor's next poll."""
        loop = self._monitor.loop
        if self._timer is None and self._end_time - loop.time() <= _TIMER_HORIZON_S:
            self._timer = loop.call_at(self._end_time, self._expire_unless_stalled)

    def _expire_unless_stalled(self) -> None:
        loop = self._monitor.loop
        deadline = self._end_time + self.stall_ms / 1000
        if deadline > loop.time():
            self._timer = loop.call_at(deadline, self._expire_unless_stalled)
        else:
            self._timeout.reschedule(deadline)
