"""The interval between a reply and a simulated caller's answer, in which the agent may go on or hang up."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from voicetestops.call.analysis import build_provisional_turn
from voicetestops.call.segmentation import AgentTurn, segment_last_turn
from voicetestops.call.transcription import CallTranscriber
from voicetestops.call.turn_plan import TurnPlan
from voicetestops.call.turn_taking import TurnTaker
from voicetestops.core.actions import CallerAction
from voicetestops.core.asr import FallbackRequest
from voicetestops.core.conversation import ConversationTurn, EndReason
from voicetestops.text.questions.replies import has_open_question
from voicetestops.transports.base import get_loop_time

#: After a shorter silence, the agent has probably paused within its reply.
_MIN_REPROMPT_TIMEOUT_S = 3
#: The caller starts this long before the agent is expected to reprompt again.
_REPROMPT_MARGIN_S = 1
#: After this many reprompts the caller keeps its action, since it may never plan within the agent's timeout.
_MAX_REPROMPT_COUNT = 2
#: The silence that a fallback pass may cause. The first is below the usual reprompt timeouts, and the second
#: applies if the caller was unsure of the previous reply too.
_FALLBACK_SILENCE_S = 3
_REPEATED_FALLBACK_SILENCE_S = 12
#: The first fallback pass takes at least this many times as long as the first pass.
_MIN_FALLBACK_COST_RATIO = 2
#: A fallback pass is consulted for any action on a transcript with a lower confidence, and for a
#: tentative action if a single word has one.
_MIN_CONFIDENCE = 0.5


class ReplyTracker:
    """Keeps the provisional turn of the latest reply current until the caller's next action starts."""

    def __init__(self, turn_taker: TurnTaker, transcriber: CallTranscriber | None) -> None:
        self._turn_taker = turn_taker
        self._call = turn_taker.call
        self._transcriber = transcriber
        #: The silence after which this agent has reprompted.
        self._reprompt_timeout_s: float | None = None
        self._was_previous_action_tentative = False
        self._plan: TurnPlan | None = None

    @property
    def is_reactive(self) -> bool:
        """Whether the next action is chosen from the latest reply."""
        return self._plan is not None and self._plan.is_reactive

    async def track_reply(self, caller_text: str, plan: TurnPlan) -> ConversationTurn:
        """Returns the reply that has just ended, with its text and latency. Raises SetupError."""
        self._plan, self._caller_text = plan, caller_text
        self._reprompt_count = 0
        #: The first answer that was so late that the agent did not wait for it.
        self._overdue_action: CallerAction | None = None
        return await self._build_turn()

    async def confirm_action(
        self,
        action: CallerAction | None,
        prepare_audio: Callable[[CallerAction], Awaitable[TurnPlan]],
        final_plan: TurnPlan,
    ) -> ConversationTurn | None:
        """Returns None once `action` has started, or else the changed reply to plan from again.

        If `action` is None, the caller is about to hang up, and first listens as `final_plan` requires.
        """
        if self._turn.end_reason:
            return None
        turn_taker = self._turn_taker
        next_plan = await self._call.poll_during(prepare_audio(action)) if action else None
        preparation_s = get_loop_time() - self._ready_time
        may_go_on = await turn_taker.endpointer.wait_for_deferred_silence(self._active_plan)
        if not may_go_on and await self._consult_fallback(action):
            return self._turn
        if self._overdue_action and not _includes_action(action, self._overdue_action):
            turn_taker.last_turn.timed_out_waiting_for_caller = True
        if not action:
            segments = self._segment_reply().segments
            await turn_taker.wait_before_hang_up(final_plan)
            if self._segment_reply().segments != segments:
                return await self._build_turn()
        while await turn_taker.has_agent_resumed(self._active_plan) or (
            next_plan and not await turn_taker.start_action(next_plan)
        ):
            if await self._handle_resumption(action, preparation_s):
                return await self._build_turn()
        self._was_previous_action_tentative = action is not None and action.is_tentative
        turn_taker.last_turn.is_answer_due |= self._is_answer(action)
        return None

    @property
    def _active_plan(self) -> TurnPlan:
        assert self._plan, "no reply is being tracked"
        return self._plan

    async def _handle_resumption(self, action: CallerAction | None, preparation_s: float) -> bool:
        """Listens to more speech, or takes the end of the call. Returns False if `action` still stands."""
        call, turn_taker, plan = self._call, self._turn_taker, self._active_plan
        caller_turn = turn_taker.last_turn
        silence_s = turn_taker.record_caller_delay()
        max_silence_s = None
        if silence_s is not None:
            self._reprompt_count += 1
            if self._is_answer(action):
                self._overdue_action = self._overdue_action or action
                caller_turn.is_answer_due = True
                if silence_s >= _MIN_REPROMPT_TIMEOUT_S or self._reprompt_count > 1:
                    self._reprompt_timeout_s = silence_s
                    # A reprompt usually repeats the question, so a new plan is not worth another one.
                    max_silence_s = silence_s - preparation_s - _REPROMPT_MARGIN_S
            if action and self._reprompt_count > _MAX_REPROMPT_COUNT:
                max_silence_s = 0
        await turn_taker.resume_listening(replace(plan, max_transcript_silence_s=max_silence_s))
        if call.is_over:
            caller_turn.timed_out_waiting_for_caller |= self._overdue_action is not None
            return True
        if max_silence_s is None:
            return True
        return turn_taker.endpointer.has_transcript and max_silence_s >= plan.end_of_reply_s

    def _is_answer(self, action: CallerAction | None) -> bool:
        """Returns whether the agent needs `action` to go on, so that its delay could explain a failure."""
        if action is None or not action.listen.expects_speech:
            return False
        return action.is_tentative or bool(action.dtmf) or has_open_question(self._turn.reply.spoken)

    def _segment_reply(self) -> AgentTurn:
        """Returns the reply as far as the caller has listened to it."""
        agent_turn = segment_last_turn(self._turn_taker.get_recording())
        segments = self._turn_taker.speech.select_consumed(agent_turn.segments)
        return replace(agent_turn, segments=segments)

    async def _build_turn(self) -> ConversationTurn:
        """Omits the metrics other than latency, which would delay the caller's next turn."""
        agent_turn = self._segment_reply()
        self._transcription = None
        if self._active_plan.awaits_transcript and self._transcriber and agent_turn.segments:
            first_pass = self._transcriber.start_first_pass(agent_turn.segments)
            await self._turn_taker.endpointer.wait_for_transcript(first_pass)
            self._transcription = first_pass.result()
        spoken = self._transcription.text if self._transcription else ""
        turn = build_provisional_turn(self._turn_taker.get_recording(), agent_turn, self._caller_text, spoken)
        # The pytest fixture matches phrases on provisional turns.
        pass_count = self._transcriber.fallback_pass_count if self._transcriber and turn.sample_ranges else 0
        self._turn = replace(turn, end_reason=self._get_end_reason(), fallback_pass_count=pass_count)
        self._ready_time = get_loop_time()
        return self._turn

    def _get_end_reason(self) -> EndReason | None:
        """Leaves an ending that the caller's delay may have caused to `confirm_action`, which judges that."""
        call, turn_taker, plan = self._call, self._turn_taker, self._active_plan
        if not call.is_over or (plan.is_reactive and turn_taker.has_pending_delay):
            return None
        if call.transfer:
            return "transferred"
        has_said_farewell = plan.is_simulated and not (plan.expects_speech or turn_taker.was_action_cut_off)
        return "agent_hung_up" if call.ended and not has_said_farewell else "completed"

    async def _consult_fallback(self, action: CallerAction | None) -> bool:
        """Waits for a fallback pass if `action` is uncertain and there is time. Returns True on new text."""
        turn, first_pass, transcriber = self._turn, self._transcription, self._transcriber
        if not (first_pass and transcriber and transcriber.fallback_pass_count) or turn.fallback_transcripts:
            return False
        is_tentative = action.is_tentative if action else self._was_previous_action_tentative
        is_unsure_again = is_tentative and self._was_previous_action_tentative
        may_be_misheard = min((word.confidence for word in first_pass.words), default=0) < _MIN_CONFIDENCE
        is_garbled = (first_pass.confidence or 1) < _MIN_CONFIDENCE
        if not (is_garbled or is_unsure_again or (is_tentative and may_be_misheard)):
            return False
        max_silence_s: float = _FALLBACK_SILENCE_S
        if self._reprompt_timeout_s is not None:
            max_silence_s = self._reprompt_timeout_s - _REPROMPT_MARGIN_S
        elif is_unsure_again:
            max_silence_s = _REPEATED_FALLBACK_SILENCE_S
        timeout_s = self._turn_taker.speech.get_reply_end_time() + max_silence_s - get_loop_time()
        if timeout_s < _MIN_FALLBACK_COST_RATIO * first_pass.latency_ms / 1000:
            return False
        fallback = transcriber.start_fallback_pass(turn.sample_ranges, FallbackRequest(1))
        await self._call.wait_until(lambda: fallback.done() or self._turn_taker.speech.has_new, timeout_s)
        self._ready_time = get_loop_time()
        text = fallback.result().text if fallback.done() else ""
        if not text or text == first_pass.text:
            return False
        reply = turn.reply.model_copy(update={"spoken": text})
        self._turn = replace(turn, reply=reply, fallback_transcripts=(text,))
        return True


def _includes_action(action: CallerAction | None, other: CallerAction) -> bool:
    return action is not None and other.text.casefold().rstrip(".。") in action.text.casefold()
