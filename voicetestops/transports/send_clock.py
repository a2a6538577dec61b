"""One timer for the frames of all calls, since a timer for each frame costs as much as encoding it."""

import asyncio
import heapq
from collections.abc import Callable
from contextvars import Context
from itertools import count
from weakref import WeakValueDictionary

#: Sends a frame, and returns the loop time of the next one, or None to stop.
type FrameSender = Callable[[], float | None]


class SendClock:
    """Calls each sender at the time that it last returned. `get_send_clock` returns the shared instance."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        #: A heap. The sequence number breaks ties.
        self._schedule: list[tuple[float, int, FrameSender]] = []
        self._sequence_numbers = count()
        self._timer: asyncio.TimerHandle | None = None
        self._last_run_time = loop.time()
        self._last_lag_s = 0.0

    def measure_lag(self, now: float) -> float:
        """Returns how long a message that is handled at `now` may have waited for the event loop.

        It includes the lag of the previous run, since a socket's reader wakes one iteration after the timer.
        """
        if not self._schedule:
            return 0
        return self._last_lag_s + max(0, now - max(self._schedule[0][0], self._last_run_time))

    def add_sender(self, send_time: float, sender: FrameSender) -> None:
        """Calls `sender` from `send_time` on, until it returns None or raises."""
        heapq.heappush(self._schedule, (send_time, next(self._sequence_numbers), sender))
        self._restart_timer()

    def _restart_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._schedule:
            self._timer = self._loop.call_at(self._schedule[0][0], self._run_due_senders, context=Context())

    def _run_due_senders(self) -> None:
        """Calls each sender at most once, so that the event loop reads the sockets under any load."""
        schedule = self._schedule
        now = max(self._loop.time(), schedule[0][0])  # A timer may fire early by the clock's resolution.
        self._last_lag_s = now - max(schedule[0][0], self._last_run_time)
        self._last_run_time = now
        self._timer = None
        next_entries = []
        try:
            while schedule and schedule[0][0] <= now:
                _, sequence_number, sender = heapq.heappop(schedule)
                if (send_time := sender()) is not None:
                    next_entries.append((send_time, sequence_number, sender))
        finally:
            for entry in next_entries:
                heapq.heappush(schedule, entry)
            self._restart_timer()


_clocks_by_loop: WeakValueDictionary[asyncio.AbstractEventLoop, SendClock] = WeakValueDictionary()


def get_send_clock() -> SendClock:
    """Returns the clock of the running event loop."""
    loop = asyncio.get_running_loop()
    return _clocks_by_loop.setdefault(loop, SendClock(loop))
