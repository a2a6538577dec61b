"""One conversation over a call: dials, takes each turn, and analyzes the recording."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from itertools import count
from typing import Protocol, runtime_checkable

from voicetestops.agents.base import AgentSession
from voicetestops.agents.sip_trace import add_sip_trace
from voicetestops.agents.voice_setup import CallSetup, DurationLimit, build_dial_request
from voicetestops.audio.impairment import Impairment
from voicetestops.audio.speakerphone import SpeakerphoneEcho
from voicetestops.call.agent_reports import attach_agent_log
from voicetestops.call.analysis import TurnText, build_conversation
from voicetestops.call.call import Call
from voicetestops.call.outbound import describe_outbound_call
from voicetestops.call.reaction import ReplyTracker
from voicetestops.call.recording import CallRecording, save_recording
from voicetestops.call.segmentation import AgentTurn, segment_turns
from voicetestops.call.speech_prefetch import SpeechPrefetcher
from voicetestops.call.transcription import CallTranscriber
from voicetestops.call.turn_plan import TurnPlan
from voicetestops.call.turn_taking import TurnTaker
from voicetestops.core.actions import CallerAction, ListenOptions
from voicetestops.core.asr import FallbackRequest, FallbackResult
from voicetestops.core.conversation import CallAttempt, CallRecord, Conversation, ConversationTurn
from voicetestops.core.errors import (
    AgentError,
    ConfigurationError,
    RunInterruptedError,
    SetupError,
)
from voicetestops.core.messages import format_message
from voicetestops.core.results import GREETING_INDEX
from voicetestops.speech.asr.base import SpeechRecognizer, Transcription
from voicetestops.transports.agent_log import HasAgentLog
from voicetestops.transports.base import Connection, SupportsEcho

logger = logging.getLogger(__name__)

_REDIAL_DELAY_S = 1
#: Many handshakes at once would stall the calls that are answered first.
_MIN_DIAL_INTERVAL_S = 0.01
_SIP_OK = 200
#: The share of the caller's opening in which its later answers may be synthesized.
_PREFETCH_RATIO = 0.7


@runtime_checkable
class ReportsSignaling(Protocol):
    """Implemented by a connection whose signaling can be lost. Read it after the call has been released."""

    @property
    def hang_up_warning(self) -> str | None:
        """Set if the remote party never confirmed the local hang-up."""

    @property
    def lost_bye_reason(self) -> str | None:
        """Why a hang-up by the remote party may not have arrived."""

    @property
    def lost_refer_reason(self) -> str | None:
        """Why its transfer request may not have arrived."""


class VoiceSession(AgentSession):
    """One call, which is dialled when the session connects."""

    def __init__(self, setup: CallSetup, recognizers: list[SpeechRecognizer], *, is_only_call: bool) -> None:
        """`recognizers` has the first ASR pass and then the fallback passes, or none without ASR."""
        self._test_case = test_case = setup.test_case
        self._setup = setup
        self._recognizers = recognizers
        timeout_ms = (
            test_case.get_limits(GREETING_INDEX).answer_timeout_ms or setup.options.sip_call_timeout_ms
        )
        self._answer_timeout_s = timeout_ms / 1000
        #: None until the transport has dialled.
        self._turn_taker: TurnTaker | None = None
        #: Why the latest call was not answered. It stands if a stop prevents the redial.
        self._dial_error: str | None = None
        self._attempt: CallAttempt | None = None
        #: Every call that was dialled, including redials and the second call.
        self._connections: list[Connection] = []
        self._greeting_plan: TurnPlan | None = None
        #: The caller's text and plan for each turn that was started.
        self._started_turns: list[tuple[str, TurnPlan]] = []
        #: Like those of `setup`, for the actions that were not known in advance.
        self._plans: dict[tuple[int, CallerAction], TurnPlan] = {}
        self._prefetcher = SpeechPrefetcher(setup.planner.synthesize_utterance, ())
        # Beside other calls, synthesis would delay their speech recognition.
        self._prefetch_window_s = _PREFETCH_RATIO * setup.get_opening_duration_s() if is_only_call else 0

    @property
    def _active_turn_taker(self) -> TurnTaker:
        assert self._turn_taker, "connect() has not dialled"
        return self._turn_taker

    def expect_speech(self, list_texts: Callable[[], Sequence[str]]) -> None:
        self._prefetcher = SpeechPrefetcher(self._setup.planner.synthesize_utterance, list_texts())

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        await self._prefetcher.prefetch(self._prefetch_window_s)
        async with await self._dial_with_retries() as call_stack:
            call_stack.callback(self._prefetcher.cancel)
            if not self._test_case.scenario.second_call:
                yield
                return
            second_call = asyncio.create_task(self._attempt_second_call())
            try:
                yield
                await self._active_turn_taker.call.wait_until(second_call.done, self._answer_timeout_s)
                self._attempt = await second_call
            finally:
                if not second_call.done():
                    second_call.cancel()
                    await asyncio.wait([second_call])

    async def _dial_with_retries(self) -> AsyncExitStack:
        """Redials only an unanswered call, which cannot have had any effect on the agent."""
        retry_counts = count()
        while True:
            try:
                return await self._dial()
            except AgentError as error:
                self._dial_error = error.message
                if next(retry_counts) == self._setup.options.sip_driver_retries:
                    raise
            logger.debug("Scenario %s was not answered. Redialling.", self._test_case.scenario.id)
            await asyncio.sleep(_REDIAL_DELAY_S)

    async def _dial(self) -> AsyncExitStack:
        """Dials and waits for the answer. Closing the returned stack hangs up."""
        await self._setup.dial_limiter.wait(_MIN_DIAL_INTERVAL_S)
        self._turn_taker = self._dial_error = None
        async with AsyncExitStack() as stack:
            request = build_dial_request(self._test_case, self.session_id)
            request = replace(request, pickup_audio=self._setup.pickup_audio)
            connection = await stack.enter_async_context(self._setup.transport.dial(request))
            self._connections.append(connection)
            self._start_echo(connection)
            call = Call(connection, self._setup.vad_model, self._create_impairment())
            stack.callback(call.mark_hung_up)
            self._transcriber = CallTranscriber(call, self._recognizers, self._setup.asr_language)
            transcriber = self._transcriber if self._recognizers else None
            self._turn_taker = TurnTaker(call, transcriber.start_first_pass if transcriber else None)
            self._reply_tracker = ReplyTracker(self._turn_taker, transcriber)
            limit = self._setup.duration_limit
            answer_timeout_s = min(self._answer_timeout_s, limit.seconds) if limit else self._answer_timeout_s
            if self._test_case.expects_rejection:
                self._attempt = await _observe_attempt(self._turn_taker, answer_timeout_s)
            else:
                await self._turn_taker.wait_for_answer(answer_timeout_s)
            if limit:
                await stack.enter_async_context(_limit_duration(limit))
            return stack.pop_all()

    def _start_echo(self, connection: Connection) -> None:
        line = self._test_case.scenario.line
        if line is None or line.echo_db is None:
            return
        if not isinstance(connection, SupportsEcho):
            raise ConfigurationError(f"--agent {self._setup.transport.identity.kind} cannot simulate echoDb.")
        delay_s = line.echo_delay_ms / 1000
        connection.start_echo(
            SpeakerphoneEcho(connection.rate, attenuation_db=abs(line.echo_db), delay_s=delay_s)
        )

    def _create_impairment(self) -> Impairment | None:
        scenario = self._test_case.scenario
        if scenario.line is None:
            return None
        return Impairment(
            noise_snr_db=scenario.line.noise_snr_db,
            packet_loss_percent=scenario.line.packet_loss_percent,
            seed=scenario.line.seed,
            scenario_id=scenario.id,
        )

    async def _attempt_second_call(self) -> CallAttempt:
        request = build_dial_request(self._test_case, f"{self.session_id}-second")
        async with self._setup.transport.dial(request) as connection:
            self._connections.append(connection)
            turn_taker = TurnTaker(Call(connection, self._setup.vad_model))
            return await _observe_attempt(turn_taker, self._answer_timeout_s)

    async def receive_greeting(self, listen: ListenOptions) -> ConversationTurn | None:
        planner = self._setup.planner
        self._greeting_plan = planner.plan_listening(listen)
        await self._active_turn_taker.receive_greeting(
            self._greeting_plan, planner.get_greeting_timeout_s(listen)
        )
        greeting = await self._reply_tracker.track_reply("", self._greeting_plan)
        return greeting if greeting.sample_ranges or self._active_turn_taker.call.transfer else None

    async def wait_for_action(
        self, planning: Awaitable[CallerAction | None]
    ) -> CallerAction | ConversationTurn | None:
        if not self._test_case.scenario.caller:
            return await planning
        action = await self._active_turn_taker.call.poll_during(planning)
        self._prefetcher.start_remaining()
        if not self._reply_tracker.is_reactive:
            return action
        final_plan = self._setup.planner.plan_ending(len(self._started_turns) - 1)
        return await self._reply_tracker.confirm_action(action, self._plan_turn, final_plan) or action

    async def run_turn(self, action: CallerAction) -> ConversationTurn:
        plan = self._get_plan(action) or await self._active_turn_taker.call.poll_during(
            self._plan_turn(action)
        )
        self._started_turns.append((action.text, plan))
        await self._active_turn_taker.take_turn(plan)
        return await self._reply_tracker.track_reply(action.text, plan)

    def _get_plan(self, action: CallerAction) -> TurnPlan | None:
        key = (len(self._started_turns), action)
        return self._setup.plans.get(key) or self._plans.get(key)

    async def _plan_turn(self, action: CallerAction) -> TurnPlan:
        """Returns the plan of the next turn, which is synthesized in a thread unless it is ready."""
        index = len(self._started_turns)
        plan = self._get_plan(action) or await asyncio.to_thread(self._setup.planner.plan_turn, index, action)
        self._plans[index, action] = plan
        return plan

    async def finalize_conversation(self, conversation: Conversation) -> Conversation:
        if self._dial_error:
            conversation = replace(conversation, agent_error=self._dial_error)
        if self._turn_taker is None:
            return conversation
        call = self._turn_taker.call
        recording = self._turn_taker.get_recording()
        final = replace(conversation, call=CallRecord())
        if recording.caller_turns:
            final = await self._analyze_recording(recording, conversation)
        remarks = [note for note in call.notes if isinstance(note, str)]
        control_messages = [note for note in call.notes if not isinstance(note, str)]
        connection, ending = call.connection, final.ending
        if isinstance(connection, HasAgentLog) and connection.agent_log:
            start_times = [turn.span.start for turn in recording.caller_turns[1:]]
            final = attach_agent_log(final, connection.agent_log, start_times)
        assert final.call
        if isinstance(connection, ReportsSignaling):
            remarks += filter(None, [connection.hang_up_warning])
            ending = ending and replace(
                ending,
                lost_bye_reason=connection.lost_bye_reason,
                lost_refer_reason=connection.lost_refer_reason,
            )
        signalling = {
            "sip_status": call.sip_status,
            "notes": [*remarks, *(final.call.notes or [])] or None,
            "controls": control_messages or None,
        }
        record = final.call.model_copy(update=signalling)
        options, scenario_id = self._setup.options, self._test_case.scenario.id
        return replace(
            final,
            call=add_sip_trace(record, connection, self._connections, options, scenario_id),
            ending=ending,
            attempt=self._attempt,
            outbound=describe_outbound_call(connection, recording),
            asr_language=self._setup.asr_language,
        )

    async def transcribe_fallback(self, turn: ConversationTurn, request: FallbackRequest) -> FallbackResult:
        return await self._transcriber.start_fallback_pass(turn.sample_ranges, request)

    async def _analyze_recording(self, recording: CallRecording, provisional: Conversation) -> Conversation:
        agent_error, setup_error = provisional.agent_error, provisional.setup_error
        path = None
        try:
            path = save_recording(recording, self._setup.options.media_dir, self._test_case.scenario.id)
        except (SetupError, OSError) as error:  # A full disk costs the file, but not the transcript.
            setup_error = str(error)

        agent_turns = segment_turns(recording)
        texts = []
        planned_turns = [("", self._greeting_plan), *self._started_turns]
        try:
            for agent_turn, (caller_text, plan) in zip(agent_turns, planned_turns, strict=False):
                if not agent_turn.caller_turn.is_complete:
                    break
                transcription = await self._transcribe_turn(agent_turn, plan, provisional.was_interrupted)
                texts.append(TurnText(transcription, caller_text, plan.synthesis_ms if plan else None))
        except RunInterruptedError:
            pass
        except AgentError as error:
            agent_error = error.message
        except (SetupError, OSError) as error:
            setup_error = str(error)

        fallback_pass_count = self._transcriber.fallback_pass_count
        final = build_conversation(
            recording, agent_turns, texts, recording_path=path, fallback_pass_count=fallback_pass_count
        )
        unanswered_turns = self._started_turns[len(final.turns) :]
        return replace(
            final,
            greeting=final.greeting and self._apply_min_uncertainty(final.greeting),
            turns=tuple(map(self._apply_min_uncertainty, final.turns)),
            unanswered_text=unanswered_turns[0][0] if unanswered_turns else provisional.unanswered_text,
            agent_error=agent_error,
            setup_error=setup_error,
            was_interrupted=provisional.was_interrupted,
        )

    def _apply_min_uncertainty(self, turn: ConversationTurn) -> ConversationTurn:
        min_uncertainty_ms = self._setup.transport.min_timing_uncertainty_ms
        return replace(turn, timing_uncertainty_ms=max(turn.timing_uncertainty_ms, min_uncertainty_ms))

    async def _transcribe_turn(
        self, agent_turn: AgentTurn, plan: TurnPlan | None, was_interrupted: bool
    ) -> Transcription | None:
        """Returns the reply's transcript. Raises AgentError if words were expected and no model finds any."""
        if plan and plan.expects_speech and agent_turn.ignored_segments and not agent_turn.segments:
            # The live call took this speech for the reply, as it does when it barges in.
            raise AgentError(
                format_message(
                    "call.only_ignored_speech", "No reply: the speech was hold audio or too quiet."
                )
            )
        if not (self._recognizers and agent_turn.segments):
            return None
        transcription = await self._transcriber.start_first_pass(agent_turn.segments)
        if transcription.text or plan is None or not plan.expects_speech:
            return transcription
        was_cut_short = plan.barge_in_after_s is not None or plan.hang_up_after_s is not None
        turn_taker = self._active_turn_taker
        ended_call = plan.is_simulated and agent_turn.caller_turn is turn_taker.last_turn
        if was_cut_short or (ended_call and turn_taker.call.ended):
            return transcription
        if was_interrupted:  # Further passes would delay the stop, and without them there is no verdict.
            raise RunInterruptedError
        audio = self._active_turn_taker.call.extract_speech(agent_turn.segments)
        for recognizer in self._recognizers[1:]:
            if recognizer.capabilities.detects_non_speech:
                transcription = await recognizer.transcribe(audio, self._setup.asr_language)
                if transcription.text:
                    return transcription
        raise AgentError(
            format_message("call.no_words", "The agent made a sound, but no words could be recognized in it.")
        )


async def _observe_attempt(turn_taker: TurnTaker, timeout_s: float) -> CallAttempt:
    try:
        await turn_taker.wait_for_answer(timeout_s)
    except AgentError as rejection:
        ended = turn_taker.call.ended
        return CallAttempt(
            answered=False, sip_status=ended.sip_status if ended else None, reason=rejection.message
        )
    return CallAttempt(answered=True, sip_status=_SIP_OK)


@asynccontextmanager
async def _limit_duration(limit: DurationLimit) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(limit.seconds):
            yield
    except TimeoutError:
        raise AgentError(
            f"No whole reply within the call's {limit.seconds:g} s ({limit.setting_name})."
        ) from None
