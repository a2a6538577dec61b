"""Runs the VAD's inference and the echo searches of many calls in batches, in a worker process.

On the event loop they would delay every frame, and so would a thread, which competes for the GIL.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextvars import Context

from voicetestops.audio.buffer import Samples
from voicetestops.audio.echo import EchoMatch, EchoSearch, EchoSuppressor
from voicetestops.audio.vad import VadSegmenter
from voicetestops.audio.vad_model import VadModel, VadRequest, VadResult
from voicetestops.transports.base import get_loop_time
from voicetestops.utils.worker import Worker, WorkerExitError

logger = logging.getLogger(__name__)

_WORKER_MODULE = "voicetestops.call.analysis_process"
#: Between the starts of two batches. A larger batch costs less for each request.
_MIN_BATCH_INTERVAL_S = 0.025
#: The event loop of a program that uses the API may outlast its runs.
_IDLE_TIMEOUT_S = 60

type _Pending[Request, Result] = list[tuple[Request, asyncio.Future[Result | None]]]


class BatchAnalyzer:
    """Owns one worker until it is idle or its event loop ends.

    `get_batch_analyzer` returns the shared instance. While the worker starts, and if it has failed,
    the methods return with their work undone.
    """

    def __init__(self, model: VadModel, rate: int) -> None:
        #: Whether the worker takes requests.
        self.is_ready = False
        self.has_expired = False
        self._batch_arguments = (model.path, rate)
        self._vad_requests: _Pending[VadRequest, VadResult] = []
        self._searches: _Pending[EchoSearch, EchoMatch] = []
        self._has_requests = asyncio.Event()
        # The context of the first call has its log scope.
        self.task = asyncio.create_task(self._run_worker(), context=Context())

    async def advance_vad(self, segmenter: VadSegmenter, samples: Samples) -> None:
        """Does the work of `segmenter.advance`, which can also resume or overtake it."""
        while self.is_ready and (request := segmenter.advance_until_inference(samples)):
            position = segmenter.processed_sample_count
            result = await self._submit(self._vad_requests, request)
            if result and segmenter.processed_sample_count == position:
                segmenter.apply_inference(samples, result)

    async def advance_echo_suppressor(
        self, suppressor: EchoSuppressor, advance_until_search: Callable[[], EchoSearch | None]
    ) -> None:
        """Does the work of `suppressor.advance`, which can also resume or overtake it."""
        while self.is_ready and (search := advance_until_search()):
            if match := await self._submit(self._searches, search):
                suppressor.apply_match(search, match)

    def _submit[Request, Result](
        self, pending: _Pending[Request, Result], request: Request
    ) -> asyncio.Future[Result | None]:
        future: asyncio.Future[Result | None] = asyncio.Future()
        pending.append((request, future))
        self._has_requests.set()
        return future

    async def _run_worker(self) -> None:
        worker = Worker(_WORKER_MODULE)
        try:
            await self._run_batch(worker)
            self.is_ready = True
            while True:
                async with asyncio.timeout(_IDLE_TIMEOUT_S):
                    await self._has_requests.wait()
                next_batch_time = get_loop_time() + _MIN_BATCH_INTERVAL_S
                await self._run_batch(worker)
                if get_loop_time() < next_batch_time:
                    await asyncio.sleep(next_batch_time - get_loop_time())
        except TimeoutError:
            self.has_expired = True
        except (WorkerExitError, OSError) as error:
            logger.debug("The analysis worker failed (%s), so the event loop does its work.", error)
        finally:
            self.is_ready = False
            _abandon(self._vad_requests)
            _abandon(self._searches)
            await worker.close()

    async def _run_batch(self, worker: Worker) -> None:
        self._has_requests.clear()
        vad_results, matches = await worker.call(
            *self._batch_arguments,
            [request for request, _ in self._vad_requests],
            [search for search, _ in self._searches],
        )
        _resolve(self._vad_requests, vad_results)
        _resolve(self._searches, matches)


def _resolve[Request, Result](pending: _Pending[Request, Result], results: Sequence[Result]) -> None:
    """Removes as many of the oldest requests as there are `results`."""
    for (_, future), result in zip(pending, results, strict=False):
        if not future.cancelled():
            future.set_result(result)
    del pending[: len(results)]


def _abandon[Request, Result](pending: _Pending[Request, Result]) -> None:
    for _, future in pending:
        if not future.cancelled():
            future.set_result(None)
    pending.clear()


_analyzers: dict[tuple[asyncio.AbstractEventLoop, VadModel, int], BatchAnalyzer] = {}


def get_batch_analyzer(model: VadModel, rate: int) -> BatchAnalyzer:
    """Returns the analyzer of the running event loop, and starts it if it is new."""
    key = (asyncio.get_running_loop(), model, rate)
    if key not in _analyzers or _analyzers[key].has_expired:
        for stale_key in [other for other in _analyzers if other[0].is_closed()]:
            _analyzers.pop(stale_key, None)
        _analyzers[key] = BatchAnalyzer(model, rate)
    return _analyzers[key]
