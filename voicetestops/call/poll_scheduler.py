"""Schedules the polls of all calls on an event loop, so that they leave it time to send and receive."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

#: Events carry their own timestamps, so the poll interval can grow with the number of calls.
_MIN_INTERVAL_S = 0.02
_INTERVAL_PER_CALL_S = 0.001
_MAX_INTERVAL_S = 0.25
#: With more calls than this, their audio is analyzed in batches, which adds to the time until each reacts.
_MAX_UNBATCHED_CALL_COUNT = 30
#: Polls run for up to this long before the event loop serves its sockets again. The minimum count keeps them
#: going if the process itself is short of CPU time.
_MAX_SLICE_S = 0.008
_MIN_SLICE_CALL_COUNT = 10
_MAX_SLICE_CALL_COUNT = 40


class PollScheduler:
    """Counts the calls that are polling. `get_poll_scheduler` returns the shared instance."""

    def __init__(self) -> None:
        self._call_count = 0
        self._semaphore = asyncio.Semaphore(_MAX_SLICE_CALL_COUNT)
        #: The polls that have started in the current loop iteration.
        self._slice_call_count = 0
        self._slice_end_time = 0.0

    @property
    def is_batching(self) -> bool:
        """Whether there are so many calls that their audio should be analyzed in batches."""
        return self._call_count > _MAX_UNBATCHED_CALL_COUNT

    @property
    def interval_s(self) -> float:
        """The time between two polls of a call."""
        return min(max(_MIN_INTERVAL_S, _INTERVAL_PER_CALL_S * self._call_count), _MAX_INTERVAL_S)

    @contextmanager
    def count_call(self) -> Iterator[None]:
        """Counts one more call during the block."""
        self._call_count += 1
        try:
            yield
        finally:
            self._call_count -= 1

    async def wait_for_admission(self) -> None:
        """Returns once a poll may run. A late poll costs less than a gap in the sent audio."""
        loop = asyncio.get_running_loop()
        async with self._semaphore:
            while self._slice_call_count >= _MIN_SLICE_CALL_COUNT and loop.time() > self._slice_end_time:
                await asyncio.sleep(0)
            if not self._slice_call_count:
                self._slice_end_time = loop.time() + _MAX_SLICE_S
                loop.call_soon(self._end_slice)
            self._slice_call_count += 1

    def _end_slice(self) -> None:
        self._slice_call_count = 0


_schedulers_by_loop: WeakValueDictionary[asyncio.AbstractEventLoop, PollScheduler] = WeakValueDictionary()


def get_poll_scheduler() -> PollScheduler:
    """Returns the scheduler of the running event loop."""
    loop = asyncio.get_running_loop()
    return _schedulers_by_loop.get(loop) or _schedulers_by_loop.setdefault(loop, PollScheduler())
