"""Schedules the conversations of a run, and collects their results into a report."""

import asyncio
import logging
import os
from collections import deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import starmap

from voicetestops.agents.base import Agent, open_agent
from voicetestops.checks.base import CheckDependencies
from voicetestops.checks.bounded_search import BoundedSearch
from voicetestops.checks.judges.factory import open_judge
from voicetestops.core.conversation import Capability
from voicetestops.core.events import (
    EventHandler,
    RunFinished,
    RunStarted,
    ScenarioFinished,
)
from voicetestops.core.results import Report, ScenarioResult
from voicetestops.redaction.prefetch import DetectionPrefetcher
from voicetestops.redaction.redactor import create_redactor
from voicetestops.runner.adaptive_concurrency import AdaptiveConcurrency
from voicetestops.runner.backend.lifecycle import open_backend
from voicetestops.runner.check_cost import (
    is_slow_to_evaluate,
    prefetch_searches,
    warm_up_callers,
    warm_up_checks,
)
from voicetestops.runner.conversation_loop import StopSignal
from voicetestops.runner.conversation_runner import CallerFactory, ConversationRunner, FinishedConversation
from voicetestops.runner.deferred_batch import Batch, Runs, iter_unevaluated
from voicetestops.runner.fail_fast import ScenarioGate
from voicetestops.runner.judge_cache import JudgeCache
from voicetestops.runner.load_step import LoadStepBarrier
from voicetestops.runner.protocol_mismatch import ProtocolEvidence
from voicetestops.runner.repeats import combine_repeats
from voicetestops.runner.reporting import build_report, redact_results
from voicetestops.runner.scoring import ScoredConversation, score_conversation
from voicetestops.settings.options import RunOptions
from voicetestops.suite.test_case import TestCase

logger = logging.getLogger(__name__)

#: Takes a test case, its combined result, and its repeats in order.
type ScenarioRecorder = Callable[[TestCase, ScenarioResult, Sequence[ScoredConversation]], None]

#: With fewer conversations, starting a worker process costs about as much as it saves.
_MIN_PREFETCHED_CONVERSATION_COUNT = 300


class Runner:
    """Runs test cases against a prepared agent, once. It depends on no particular agent or transport."""

    def __init__(
        self,
        test_cases: Sequence[TestCase],
        agent: Agent,
        create_caller: CallerFactory,
        options: RunOptions,
        *,
        concurrency: int,
        on_event: EventHandler,
        stop_signal: StopSignal,
        load_test_lags_ms: list[int] | None = None,
        fail_fast_gate: ScenarioGate | None = None,
        record_scenario: ScenarioRecorder | None = None,
        baseline: Report | None = None,
    ) -> None:
        """`load_test_lags_ms` is described at `RunPlan`."""
        self._fail_fast_gate = fail_fast_gate
        self._record_scenario = record_scenario
        self._protocol_evidence = ProtocolEvidence(agent.identity.kind, baseline)
        self._test_cases = test_cases
        self._agent = agent
        self._options = options
        self._concurrency = concurrency
        self._on_event = on_event
        self._user_stop_signal = stop_signal
        self._has_unfinished_conversation = False
        self._redactor = create_redactor(options, known_values=agent.known_values)
        self._load_barrier = (
            None if load_test_lags_ms is None else LoadStepBarrier(concurrency, load_test_lags_ms)
        )
        self._prefetcher = self._create_prefetcher()
        self._search = BoundedSearch()
        self._results: dict[TestCase, ScenarioResult] = {}
        # An explicit --concurrency is the load that the user wants to test under.
        is_adaptive = options.concurrency is None and concurrency > 1
        self._adaptive_concurrency = self._create_adaptive_concurrency() if is_adaptive else None
        if self._adaptive_concurrency:
            self._concurrency = self._adaptive_concurrency.max_concurrency
        self._conversations = ConversationRunner(
            agent,
            create_caller,
            test_cases[-1],
            secrets=options.list_secrets(),
            redactor=self._redactor,
            protocol_evidence=self._protocol_evidence,
            adaptive_concurrency=self._adaptive_concurrency,
            load_barrier=self._load_barrier,
            on_event=on_event,
            user_stop_signal=stop_signal,
        )
        self._stop_signal = self._conversations.stop_signal

    async def run(self) -> Report:
        """Returns the redacted report, without comparison or gate. Raises SetupError if it cannot start."""
        start_time = datetime.now(UTC)
        identity = self._agent.identity
        identity = identity.model_copy(update={"target": self._redactor.redact_text(identity.target)})
        try:
            async with open_agent(self._agent, self._concurrency), open_judge(self._options) as judge:
                dependencies = CheckDependencies(judge, self._search)
                self._on_event(RunStarted(identity, len(self._test_cases), _count_turns(self._test_cases)))
                try:
                    async with open_backend(
                        self._options, self._agent, self._stop_signal, dependencies, self._concurrency
                    ) as self._conversations.backend:
                        scenarios = await self._run_test_cases(dependencies)
                finally:
                    self._on_event(RunFinished())
            if self._prefetcher:
                await self._prefetcher.drain_queue()
        finally:
            await self._search.close()
            if self._prefetcher:
                await self._prefetcher.close()

        redact_results(self._test_cases, scenarios, self._redactor)
        return build_report(
            scenarios,
            identity,
            start_time,
            interrupted=self._user_stop_signal.is_requested,
            stop_reason=self._conversations.stop_reason if self._has_unfinished_conversation else None,
        )

    def _create_prefetcher(self) -> DetectionPrefetcher | None:
        """Calls and load tests leave no core idle."""
        if Capability.CALL in self._agent.capabilities or self._load_barrier:
            return None
        is_long_run = len(self._test_cases) * self._options.repeat >= _MIN_PREFETCHED_CONVERSATION_COUNT
        if is_long_run and self._redactor.redacts_personal_data and (os.process_cpu_count() or 1) > 1:
            return DetectionPrefetcher(self._redactor)
        return None

    def _create_adaptive_concurrency(self) -> AdaptiveConcurrency:
        has_time_limit = "timeout_ms" in self._options.model_fields_set or any(
            check.has_time_limit for test_case in self._test_cases for _, _, check in test_case.iter_checks()
        )
        turn_count = self._options.repeat * sum(map(_estimate_turn_count, self._test_cases))
        max_concurrency = self._concurrency
        # Only turns are admitted, so other services would get the higher load without a ramp.
        if has_time_limit and not (self._options.state_url or self._options.caller_url):
            ramp_concurrency = min(self._agent.max_ramp_concurrency, len(self._test_cases))
            max_concurrency = max(max_concurrency, ramp_concurrency)
        return AdaptiveConcurrency(
            self._concurrency, max_concurrency, turn_count=turn_count, ramps_up=has_time_limit
        )

    async def _run_test_cases(self, dependencies: CheckDependencies) -> list[ScenarioResult]:
        """Alternates between conversations and their deferred evaluation, which would delay their clocks."""
        if self._concurrency > 1:
            await warm_up_checks(self._test_cases, dependencies)
            await warm_up_callers(self._test_cases)
        queue = deque(self._group_test_cases())
        deferred: dict[TestCase, Runs] = {}
        while queue:
            batch = Batch()
            await asyncio.gather(
                *(self._run_worker(queue, batch, dependencies) for _ in range(self._concurrency))
            )
            await asyncio.gather(
                *starmap(self._conversations.add_pending_state, iter_unevaluated(batch.runs))
            )
            deferred |= batch.runs
            unverified = {
                test_case
                for test_case, run in iter_unevaluated(deferred)
                if queue and self._is_unverified(test_case, run)
            }
            ready = [test_case for test_case in deferred if test_case not in unverified]
            await asyncio.gather(
                *(
                    self._finish_scenario(test_case, deferred.pop(test_case), dependencies)
                    for test_case in ready
                )
            )
        return [self._results[test_case] for test_case in self._test_cases]

    def _group_test_cases(self) -> list[list[TestCase]]:
        """Returns groups that each run sequentially, since a text agent may key its state by `scenarioId`."""
        if self._load_barrier or Capability.CALL in self._agent.capabilities:
            return [[test_case] for test_case in self._test_cases]
        groups: dict[str, list[TestCase]] = {}
        for test_case in self._test_cases:
            groups.setdefault(test_case.scenario.id, []).append(test_case)
        return list(groups.values())

    async def _run_worker(
        self, queue: deque[list[TestCase]], batch: Batch, dependencies: CheckDependencies
    ) -> None:
        # With --fail-fast, no scenario starts while an earlier one awaits its verdict.
        while queue and not (batch.is_full(self._concurrency) or (self._fail_fast_gate and batch.runs)):
            for test_case in queue.popleft():
                runs: Runs = []
                for _ in range(self._options.repeat):  # Sequential, for the same reason as a group.
                    finished = await self._conversations.run_unless_down(test_case)
                    if self._should_defer_evaluation(test_case, finished):
                        runs.append(finished)
                        batch.add_scenario(test_case, runs, finished.pending_state)
                    else:
                        runs.append(await self._evaluate(test_case, finished, dependencies))
                if test_case not in batch.runs:
                    await self._finish_scenario(test_case, runs, dependencies)

    def _is_unverified(self, test_case: TestCase, finished: FinishedConversation) -> bool:
        """Returns whether a later conversation may yet show whose fault an error or a slow reply is."""
        if self._protocol_evidence.is_undecided(test_case, finished.conversation):
            return True
        if self._adaptive_concurrency and self._adaptive_concurrency.awaits_baseline(finished.timings):
            return True
        return self._conversations.backend.is_unverified(test_case, finished.conversation)

    def _should_defer_evaluation(self, test_case: TestCase, finished: FinishedConversation) -> bool:
        if self._load_barrier or finished.pending_state:
            return True
        if self._is_unverified(test_case, finished):
            return True
        return self._concurrency > 1 and is_slow_to_evaluate(
            test_case, finished.conversation, has_llm_judge=bool(self._options.judge_url)
        )

    async def _finish_scenario(
        self, test_case: TestCase, runs: Runs, dependencies: CheckDependencies
    ) -> None:
        scored_runs = [
            run if isinstance(run, ScoredConversation) else await self._evaluate(test_case, run, dependencies)
            for run in runs
        ]
        result = self._results[test_case] = combine_repeats(test_case, [run.result for run in scored_runs])
        logger.debug("Scenario %s finished: %s", result.id, result.status)
        self._has_unfinished_conversation |= any(run.conversation.was_interrupted for run in scored_runs)
        if self._prefetcher:
            self._prefetcher.add_scenario(result)
        if self._record_scenario:
            self._record_scenario(test_case, result, scored_runs)
        # The gate reports together the scenarios that a stop has skipped.
        if not (self._conversations.stop_reason and result.status == "skipped"):
            self._on_event(ScenarioFinished(result))
        gate = self._fail_fast_gate
        if gate and not self._stop_signal.is_requested and gate.is_blocking(result):
            self._conversations.stop_run("fail_fast")

    async def _evaluate(
        self, test_case: TestCase, finished: FinishedConversation, dependencies: CheckDependencies
    ) -> ScoredConversation:
        conversation = self._protocol_evidence.attribute_mismatch(finished.conversation)
        concurrency = self._adaptive_concurrency
        caches_verdicts = self._record_scenario and self._options.judge_url
        mask_secrets = self._redactor.mask_secrets
        return await score_conversation(
            test_case,
            self._conversations.backend.mark_unverified(test_case, conversation),
            prefetch_searches(test_case, conversation, dependencies, self._search),
            transcribe_fallback=finished.transcribe_fallback,
            find_mishearing=finished.caller.find_mishearing if finished.caller else None,
            delays_ms=concurrency.consume_delays_ms(finished.timings) if concurrency else (),
            judge_cache=JudgeCache(dependencies.judge, mask_secrets) if caches_verdicts else None,
        )


def _count_turns(test_cases: Sequence[TestCase]) -> int | None:
    """Returns None if a simulated caller decides the number of turns."""
    if any(test_case.scenario.caller for test_case in test_cases):
        return None
    return sum(len(test_case.scenario.turns) for test_case in test_cases)


def _estimate_turn_count(test_case: TestCase) -> int:
    """A simulated conversation counts at its maximum, so that turns remain until it has really ended."""
    scenario = test_case.scenario
    return len(scenario.turns) + (scenario.caller.max_turns if scenario.caller else 0)
