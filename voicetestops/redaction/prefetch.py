"""Detects personal data on an idle core while a run goes on, so that its redaction ends sooner."""

import asyncio
import logging
from collections import deque

from voicetestops.core.results import ScenarioResult
from voicetestops.redaction import detection_worker
from voicetestops.redaction.redactor import Redactor
from voicetestops.redaction.report import extract_dialogue
from voicetestops.utils.worker import Worker, WorkerExitError

logger = logging.getLogger(__name__)

#: Unpickling the results of this many turns blocks the event loop for about 3 ms.
_BATCH_TURN_COUNT = 128
#: The worker must delay neither the event loop nor an agent on this machine.
_WORKER_NICENESS = 19


class DetectionPrefetcher:
    """Fills the detector of a redactor, whose output is the same without it. The owner must call `close`."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._worker = Worker(detection_worker.__name__, niceness=_WORKER_NICENESS)
        self._jobs: deque[detection_worker.DetectionJob] = deque()
        self._queued_turn_count = 0
        self._sender: asyncio.Task[None] | None = None
        self._has_failed = False

    def add_scenario(self, scenario: ScenarioResult) -> None:
        """Queues each run of `scenario`."""
        for run in scenario.runs:
            turns = self._redactor.mask_dialogue(extract_dialogue(run))
            # The results of a longer conversation would block the event loop.
            if len(turns) <= _BATCH_TURN_COUNT and not self._has_failed:
                self._jobs.append((turns, (self._redactor.mask_secrets(run.title),)))
                self._queued_turn_count += len(turns)
        if self._queued_turn_count >= _BATCH_TURN_COUNT and (self._sender is None or self._sender.done()):
            self._sender = asyncio.create_task(self._send_batches())

    async def drain_queue(self) -> None:
        """Processes the queue from its end, while the worker goes on from its start."""
        while self._jobs:
            job = self._jobs.pop()
            self._queued_turn_count -= len(job[0])
            self._redactor.detector.precompute(*job)
            await asyncio.sleep(0)

    async def close(self) -> None:
        """Stops the worker without awaiting its last batch, since it may get no CPU time."""
        if self._sender:
            self._sender.cancel()
            await asyncio.wait([self._sender])
        await self._worker.close()

    async def _send_batches(self) -> None:
        detector = self._redactor.detector
        try:
            while self._queued_turn_count >= _BATCH_TURN_COUNT:
                detector.merge_results(
                    await self._worker.call(self._take_batch(), detector.redact_recording_urls)
                )
        except (WorkerExitError, OSError) as error:
            logger.debug("The detection worker failed with %s", error)
            self._has_failed = True
            self._jobs.clear()
            self._queued_turn_count = 0

    def _take_batch(self) -> list[detection_worker.DetectionJob]:
        jobs = []
        remaining_turn_count = self._queued_turn_count - _BATCH_TURN_COUNT
        while self._queued_turn_count > remaining_turn_count:
            jobs.append(job := self._jobs.popleft())
            self._queued_turn_count -= len(job[0])
        return jobs
