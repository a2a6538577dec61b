"""Regular expression search with a CPU time limit. Run as a module, this is the worker process."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import batched

from voicetestops.core.errors import DependencyError, InputError
from voicetestops.core.messages import format_message
from voicetestops.text.js_regex import normalize_pattern, search_normalized_text
from voicetestops.text.normalization import normalize_characters
from voicetestops.utils.worker import Worker, WorkerExitError, serve

logger = logging.getLogger(__name__)

_MAX_CPU_TIME_S = 1
_SEARCHES_PER_BATCH = 200

#: A pattern and a text.
type Search = tuple[str, str]


class BoundedSearch:
    """Runs patterns that can backtrack in a worker process. The caller must call `close`."""

    def __init__(self) -> None:
        self._worker = Worker(__name__)
        self._batch_tasks: set[asyncio.Task[dict[Search, str | None]]] = set()

    async def __call__(self, pattern: str, text: str) -> str | None:
        """Returns the first match of `pattern` in the normalized `text`, or None.

        Raises InputError if the search exceeds the CPU time limit, and DependencyError if the worker
        exits for another reason.
        """
        normalized_search = _normalize_search(pattern, text)
        if normalize_pattern(pattern).is_linear_time:
            return search_normalized_text(*normalized_search)
        try:
            matches: list[str | None] = await self._worker.call([normalized_search])
        except WorkerExitError as error:
            logger.debug("The pattern search worker exited with %s", error)
            if error.returncode == -signal.SIGVTALRM:
                message = format_message(
                    "pattern_search.timeout",
                    "The pattern /{pattern}/ ran for over {limit_s} s on this reply. "
                    "Remove nested repetition such as (a+)+.",
                    pattern=pattern,
                    limit_s=_MAX_CPU_TIME_S,
                )
                raise InputError(message) from error
            message = format_message(
                "pattern_search.worker_exited",
                "The search for /{pattern}/ ended with {exit_status}.",
                pattern=pattern,
                exit_status=str(error),
            )
            raise DependencyError(message) from error
        return matches[0]

    def prefetch(self, searches: Iterable[Search]) -> Callable[[str, str], Awaitable[str | None]]:
        """Returns an equivalent of this object, for which the worker runs `searches` ahead, in batches."""
        tasks: dict[Search, asyncio.Task[dict[Search, str | None]]] = {}
        slow_searches = dict.fromkeys(
            search for search in searches if not normalize_pattern(search[0]).is_linear_time
        )
        for batch in batched(slow_searches, _SEARCHES_PER_BATCH, strict=False):
            task = asyncio.create_task(self._search_batch(batch))
            self._batch_tasks.add(task)
            task.add_done_callback(self._batch_tasks.discard)
            tasks |= dict.fromkeys(batch, task)

        async def search_text(pattern: str, text: str) -> str | None:
            search = (pattern, text)
            matches = await tasks[search] if search in tasks else {}
            return matches[search] if matches else await self(pattern, text)

        return search_text

    async def close(self) -> None:
        """Stops the worker process, if it was started."""
        for task in self._batch_tasks:
            task.cancel()
        await asyncio.gather(*self._batch_tasks, return_exceptions=True)
        await self._worker.close()

    async def _search_batch(self, searches: Sequence[Search]) -> dict[Search, str | None]:
        """Returns no result if the worker exits, so that the search at fault is found by running it alone."""
        try:
            matches = await self._worker.call([_normalize_search(*search) for search in searches])
        except WorkerExitError:
            return {}
        return dict(zip(searches, matches, strict=True))


def _normalize_search(pattern: str, text: str) -> Search:
    return normalize_pattern(pattern).source, normalize_characters(text).strip()


def _search_with_cpu_limit(pattern_source: str, normalized_text: str) -> str | None:
    # The regex engine cannot be interrupted, so the timer's signal terminates the process. The timer
    # counts CPU time, so load on the machine cannot cause a timeout.
    signal.setitimer(signal.ITIMER_VIRTUAL, _MAX_CPU_TIME_S)
    return search_normalized_text(pattern_source, normalized_text)


if __name__ == "__main__":
    serve(lambda searches: [_search_with_cpu_limit(*search) for search in searches])
