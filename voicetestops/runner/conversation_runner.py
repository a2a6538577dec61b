"""Runs each conversation of a run within its limits: outage detection, admission, and the backend."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from voicetestops.agents.base import Agent, AgentSession
from voicetestops.callers.base import Caller
from voicetestops.core.actions import CallerAction
from voicetestops.core.asr import FallbackRequest, FallbackResult
from voicetestops.core.conversation import Capability, Conversation, ConversationTurn
from voicetestops.core.events import (
    EventHandler,
    TurnStarted,
)
from voicetestops.core.results import GREETING_INDEX, StopReason
from voicetestops.redaction.redactor import Redactor
from voicetestops.runner.adaptive_concurrency import AdaptiveConcurrency
from voicetestops.runner.backend.lifecycle import Backend, PendingState
from voicetestops.runner.conversation_loop import StopSignal, run_conversation
from voicetestops.runner.fallback_transcripts import TranscribeFallback
from voicetestops.runner.load_step import LoadStepBarrier
from voicetestops.runner.outage import OutageDetector
from voicetestops.runner.protocol_mismatch import ProtocolEvidence
from voicetestops.runner.scoring import record_internal_error
from voicetestops.runner.time_limits import get_time_limit_ms
from voicetestops.runner.turn_timing import TurnTiming
from voicetestops.suite.test_case import TestCase
from voicetestops.utils.log_context import LogScope, enter_log_scope

logger = logging.getLogger(__name__)


type CallerFactory = Callable[[TestCase], Caller]


@dataclass
class FinishedConversation:
    """A conversation that has not been evaluated."""

    conversation: Conversation
    transcribe_fallback: TranscribeFallback | None = None
    #: One for each turn, if the concurrency is adaptive.
    timings: list[TurnTiming] = field(default_factory=list)
    pending_state: PendingState | None = None
    #: Set after a call, on which the caller may have acted on a wrong transcript.
    caller: Caller | None = None


class ConversationRunner:
    """Runs conversations for the workers of one run, and evaluates none."""

    #: Set once the run has opened it.
    backend: Backend

    def __init__(
        self,
        agent: Agent,
        create_caller: CallerFactory,
        last_test_case: TestCase,
        *,
        secrets: Sequence[str],
        redactor: Redactor,
        protocol_evidence: ProtocolEvidence,
        adaptive_concurrency: AdaptiveConcurrency | None,
        load_barrier: LoadStepBarrier | None,
        on_event: EventHandler,
        user_stop_signal: StopSignal,
    ) -> None:
        """`last_test_case` is run ahead of its turn if an outage must be confirmed."""
        self._agent = agent
        self._create_caller = create_caller
        self._last_test_case = last_test_case
        self._secrets = secrets
        self._redactor = redactor
        self._protocol_evidence = protocol_evidence
        self._adaptive_concurrency = adaptive_concurrency
        self._load_barrier = load_barrier
        self._on_event = on_event
        self._user_stop_signal = user_stop_signal
        #: Also requested for `stop_reason`, which must not cancel the fallback ASR that a verdict needs.
        self.stop_signal = user_stop_signal.create_child()
        self.stop_reason: StopReason | None = None
        self._outage = OutageDetector(
            is_enabled=agent.is_live and not load_barrier,
            starts_serially=bool(adaptive_concurrency and adaptive_concurrency.ramps_up),
        )
        #: The conversation that was run ahead of its turn to confirm an outage.
        self._probes: dict[TestCase, FinishedConversation] = {}

    async def run_unless_down(self, test_case: TestCase) -> FinishedConversation:
        """Runs a conversation, but first stops the run if the agent turns out to be down."""
        await self._outage.wait_for_attempts()
        if self._outage.is_suspected and not self.stop_signal.is_requested:
            # Neighbors, such as the rows of `each`, may share a fault that the last scenario lacks.
            last_test_case = self._last_test_case
            if not self._outage.was_attempted(last_test_case):
                probe = self._probes[last_test_case] = await self._run_conversation(last_test_case)
                await self.add_pending_state(last_test_case, probe)
            if self._outage.is_confirmed:
                self.stop_run("agent_unavailable")
        return self._probes.pop(test_case, None) or await self._run_conversation(test_case)

    def stop_run(self, reason: StopReason) -> None:
        """Ends the conversations, but not their evaluation. The first reason is kept."""
        if not self.stop_signal.is_requested:
            logger.debug("Stopping the run: %s", reason)
            self.stop_reason = reason
            self.stop_signal.request()

    async def add_pending_state(self, test_case: TestCase, finished: FinishedConversation) -> None:
        """Completes a deferred state fetch, if `finished` has one."""
        if not finished.pending_state:
            return
        try:
            finished.conversation = await self.backend.add_state(
                test_case, finished.conversation, finished.pending_state
            )
        except Exception as error:
            finished.conversation = record_internal_error(error)
        finished.pending_state = None

    async def _run_conversation(self, test_case: TestCase) -> FinishedConversation:
        if self.stop_signal.is_requested and not self._load_barrier:
            return FinishedConversation(Conversation(was_interrupted=True))
        on_turn_start = partial(self._emit_turn_started, test_case)
        timings: list[TurnTiming] = []

        pending_barrier = self._load_barrier

        async def converse() -> Conversation:
            if Capability.CALL in self._agent.capabilities and self._agent.is_live:
                on_turn_start(GREETING_INDEX, "")
            start_time = asyncio.get_running_loop().time()
            conversation = await run_conversation(caller, session, self.stop_signal, on_turn_start, run_turn)
            self._outage.record_conversation(test_case, conversation, start_time)
            self._protocol_evidence.record_conversation(conversation)
            return conversation

        async def converse_in_load_step() -> Conversation:
            nonlocal pending_barrier
            barrier, pending_barrier = pending_barrier, None
            assert barrier
            async with barrier.synchronize():
                return await converse()

        try:
            caller, session = self._create_caller(test_case), self._agent.open_session(test_case)
            run_turn = self._limit_concurrency(test_case, session, timings)
            log_scope = LogScope(test_case.scenario.id, self._secrets, self._agent.known_values)
            with enter_log_scope(log_scope), self._outage.track_attempt(test_case):
                conversation, pending_state = await self.backend.wrap_conversation(
                    test_case, session.session_id, converse_in_load_step if pending_barrier else converse
                )
        except Exception as error:
            return FinishedConversation(record_internal_error(error))
        finally:
            if pending_barrier:  # The conversation never started, as after a failed set-up.
                async with pending_barrier.synchronize():
                    pass
        return FinishedConversation(
            conversation,
            partial(self._transcribe_fallback, session),
            timings,
            pending_state,
            caller if conversation.call else None,
        )

    def _limit_concurrency(
        self, test_case: TestCase, session: AgentSession, timings: list[TurnTiming]
    ) -> Callable[[CallerAction], Awaitable[ConversationTurn]]:
        """Returns `session.run_turn`, which at adaptive concurrency awaits admission and fills `timings`."""
        concurrency = self._adaptive_concurrency
        if not concurrency:
            return session.run_turn
        scenario_limit_ms = min(
            get_time_limit_ms(test_case.scenario.expect), self._agent.turn_timeout_ms or math.inf
        )

        def run_turn(action: CallerAction) -> Awaitable[ConversationTurn]:
            limit_ms = min(scenario_limit_ms, get_time_limit_ms(test_case.get_checks(len(timings))))
            return concurrency.run_turn(session, action, limit_ms, timings)

        return run_turn

    def _emit_turn_started(self, test_case: TestCase, index: int, caller_text: str) -> None:
        if index > 0:
            self._outage.record_answer()
        scenario = test_case.scenario
        # Only the whole conversation shows which words are personal, such as a bare PIN.
        text = "" if self._redactor.redacts_personal_data else self._redactor.redact_text(caller_text)
        self._on_event(
            TurnStarted(scenario.id, index, None if scenario.caller else len(scenario.turns), text)
        )

    async def _transcribe_fallback(
        self, session: AgentSession, turn: ConversationTurn, request: FallbackRequest
    ) -> FallbackResult:
        async with self._user_stop_signal.open_scope():
            return await session.transcribe_fallback(turn, request)
