"""Synthesizes what a simulated caller will probably say, so that its answers are in the voice's cache."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from voicetestops.core.errors import SetupError
from voicetestops.transports.base import get_loop_time


class SpeechPrefetcher:
    """Works before the call, and may leave a part for a time in which it can delay neither party."""

    def __init__(self, synthesize: Callable[[str], object], texts: Iterable[str]) -> None:
        """`synthesize` blocks, and runs in a thread."""
        self._synthesize = synthesize
        self._texts = deque(texts)
        self._task: asyncio.Task[None] | None = None

    async def prefetch(self, max_remaining_s: float = 0) -> None:
        """Synthesizes until the rest would take under `max_remaining_s`. Raises SetupError."""
        start_time, character_count = get_loop_time(), 0
        while self._texts:
            text = self._texts.popleft()
            await asyncio.to_thread(self._synthesize, text)
            character_count += len(text)
            seconds_per_character = (get_loop_time() - start_time) / max(1, character_count)
            if seconds_per_character * sum(map(len, self._texts)) < max_remaining_s:
                return

    def start_remaining(self) -> None:
        """Synthesizes the rest in the background, until `cancel`."""
        if self._texts and not self._task:
            self._task = asyncio.create_task(self._prefetch_remaining())

    def cancel(self) -> None:
        """Stops after the text in progress."""
        if self._task:
            self._task.cancel()

    async def _prefetch_remaining(self) -> None:
        with suppress(SetupError):  # It recurs if the caller needs that text.
            await self.prefetch()
