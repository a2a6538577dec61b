"""Holds the scenarios whose evaluation would delay the clocks of other conversations."""

import time
from collections.abc import Iterator

from voicetestops.runner.backend.lifecycle import PendingState
from voicetestops.runner.conversation_runner import FinishedConversation
from voicetestops.runner.scoring import ScoredConversation
from voicetestops.suite.test_case import TestCase

#: With this many deferred scenarios for each worker, the workers pause, which bounds the memory.
_MAX_DEFERRED_PER_WORKER = 10
#: Each pause for deferred state fetches takes the settle time, so these are bounded by age instead.
_MAX_STATE_DEFERRAL_S = 10


#: The repeats of one scenario, some of which may await evaluation.
type Runs = list[ScoredConversation | FinishedConversation]


class Batch:
    """The scenarios whose evaluation is deferred until the workers pause."""

    def __init__(self) -> None:
        self.runs: dict[TestCase, Runs] = {}
        self._deadline: float | None = None

    def add_scenario(self, test_case: TestCase, runs: Runs, pending_state: PendingState | None) -> None:
        """Defers a scenario. A pending state fetch limits the age of the batch."""
        self.runs[test_case] = runs
        if pending_state and self._deadline is None:
            self._deadline = pending_state.end_time + _MAX_STATE_DEFERRAL_S

    def is_full(self, worker_count: int) -> bool:
        """Returns whether the workers should pause."""
        if self._deadline is not None:
            return time.monotonic() >= self._deadline
        return len(self.runs) >= _MAX_DEFERRED_PER_WORKER * worker_count


def iter_unevaluated(runs: dict[TestCase, Runs]) -> Iterator[tuple[TestCase, FinishedConversation]]:
    """Yields each repeat that awaits evaluation, with its test case."""
    for test_case, scenario_runs in runs.items():
        yield from ((test_case, run) for run in scenario_runs if isinstance(run, FinishedConversation))
