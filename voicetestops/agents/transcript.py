"""Agents that replay the replies of a past call."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from voicetestops.agents.base import Agent, AgentSession, PlannedConversation
from voicetestops.checks.call_control import NoFalseBargeIn
from voicetestops.core.actions import CallerAction, ListenOptions
from voicetestops.core.asr import FallbackRequest, FallbackResult
from voicetestops.core.conversation import (
    CallEnding,
    Capability,
    Conversation,
    ConversationTurn,
    JsonObject,
    Reply,
)
from voicetestops.core.errors import AgentError, ConfigurationError, InputError, Problem, SuiteError
from voicetestops.core.messages import format_message
from voicetestops.core.results import AgentIdentity
from voicetestops.redaction import PLACEHOLDER
from voicetestops.redaction.redactor import create_redactor
from voicetestops.settings.options import AgentOptions
from voicetestops.suite.model import PAUSE_PATTERN
from voicetestops.suite.test_case import TestCase
from voicetestops.transcripts.actions import parse_keys, parse_silence_ms
from voicetestops.transcripts.alignment import Aligner, Alignment
from voicetestops.transcripts.lead import infer_leads
from voicetestops.transcripts.model import Transcript, TranscriptTurn
from voicetestops.transcripts.reader import read_transcripts
from voicetestops.transcripts.writer import format_as_text


class ReplayAgent(Agent):
    """Answers each scripted turn with the reply to the same caller utterance in one of its transcripts."""

    is_live = False

    def __init__(self, options: AgentOptions, kind: str, known_values: Mapping[str, str] = {}) -> None:
        self.known_values = known_values
        # An export's file name often contains the call's id.
        redactor = create_redactor(options, known_values=known_values)
        self.identity = AgentIdentity(kind=kind, target=redactor.redact_text(str(options.transcript)))
        #: The language in which the transcripts were recognized, if this process did that.
        self.asr_language: str | None = None
        self._groupings: list[_Grouping] = []

    def add_transcript(self, transcript: Transcript) -> None:
        """Adds a call to those that a scenario is looked up in."""
        self._groupings.append(_Grouping(transcript))
        if unmerged_turns := transcript.unmerged_turns:
            # A suite may have a turn for what is otherwise a backchannel.
            self._groupings.append(_Grouping(replace(transcript, turns=unmerged_turns)))

    async def transcribe_fallback(self, turn: ConversationTurn, request: FallbackRequest) -> FallbackResult:
        """Needed only if a transcript has turns with a `fallback_pass_count`."""
        raise NotImplementedError

    def open_session(self, test_case: TestCase) -> AgentSession:
        """Returns a session with the scenario's turns aligned to the transcript that has most of them."""
        # Lines are aligned together, since a later one can decide where an earlier one belongs.
        lines = [test_case.get_caller_text(index) for index in range(len(test_case.scenario.turns))]
        same_id = [item for item in self._groupings if item.transcript.scenario_id == test_case.scenario.id]
        candidates = [
            (grouping, grouping.align(lines) if self.provides_text else grouping.align_by_index(len(lines)))
            for grouping in same_id or self._groupings
        ]
        grouping, alignments = max(candidates, key=lambda candidate: _rank_alignments(candidate[1]))
        return _ReplaySession(self, grouping, lines, alignments)


class TranscriptAgent(ReplayAgent):
    """Replays the transcript or the report that --transcript names."""

    def __init__(self, options: AgentOptions) -> None:
        transcripts = read_transcripts(options.transcript, options.agent_speaker)
        known_values: dict[str, str] = {}
        for transcript in transcripts:
            # The placeholders of a redacted transcript mark the suite's values as a draft's surrogates.
            placeholders = PLACEHOLDER.findall(format_as_text(transcript))
            known_values |= transcript.identifiers | dict.fromkeys(placeholders, "PLACEHOLDER")
        super().__init__(options, "transcript", known_values)
        self.capabilities = frozenset({Capability.GREETING})
        for transcript in transcripts:
            self.add_transcript(transcript)
            if transcript.can_record_tools:
                self.capabilities |= {Capability.TOOLS}
            if transcript.call:
                self.capabilities |= {Capability.CALL, Capability.DTMF, Capability.HANG_UP}

    def prepare(self, planned: Iterable[PlannedConversation], notify: Callable[[str], None]) -> None:
        """Rejects the one check on a call whose evidence a report lacks."""
        if Capability.CALL not in self.capabilities:
            return
        cause, hint = "a report does not keep backchannels", "Replay the call's recording instead."
        problems = [
            Problem(test_case.locate_turn(turn_index, "expect", check_index), cause, hint)
            for test_case, _ in planned
            for turn_index, check_index, check in test_case.iter_checks()
            if isinstance(check, NoFalseBargeIn)
        ]
        if problems:
            raise SuiteError(problems)


class _Grouping:
    """One division of a transcript into turns, with what a replay derives from it."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript

    def align(self, lines: list[str]) -> list[Alignment]:
        return self._aligner.align(self._normalize_actions(lines))

    def align_by_index(self, line_count: int) -> list[Alignment]:
        return [
            Alignment(index, is_verbatim=True) for index in range(min(line_count, len(self.transcript.turns)))
        ]

    @cached_property
    def leads(self) -> list[JsonObject]:
        return infer_leads(self.transcript)

    @cached_property
    def _aligner(self) -> Aligner:
        texts = self._normalize_actions([turn.caller for turn in self.transcript.turns])
        return Aligner(texts, is_transcribed=self.transcript.call is not None)

    def _normalize_actions(self, texts: list[str]) -> list[str]:
        return list(map(_normalize_action, texts)) if self.transcript.call else texts


def _normalize_action(text: str) -> str:
    """Drops the durations, which a recording does not reproduce, and brackets, which mark a placeholder."""
    if parse_silence_ms(text) is not None:
        return "silent caller turn"
    keys = parse_keys(text)
    return PAUSE_PATTERN.sub(" ", text) if keys is None else f"keys {keys}"


def _rank_alignments(alignments: list[Alignment]) -> tuple[int, int]:
    """Prefers more aligned lines, and then fewer that are out of order."""
    inversion_count = sum(later.index < earlier.index for earlier, later in pairwise(alignments))
    return len(alignments), -inversion_count


class _ReplaySession(AgentSession):
    def __init__(
        self, agent: ReplayAgent, grouping: _Grouping, lines: list[str], alignments: list[Alignment]
    ) -> None:
        self._agent = agent
        self._transcript = grouping.transcript
        self._leads = grouping.leads
        self._lines = lines
        self._alignments = alignments
        self._turn_index = 0

    async def receive_greeting(self, listen: ListenOptions) -> ConversationTurn | None:
        if _has_reply(self._transcript.greeting):
            return self._build_turn(self._transcript.greeting)
        if listen.expects_speech:
            raise AgentError("The transcript has no greeting: the caller speaks first.")
        return None

    async def run_turn(self, action: CallerAction) -> ConversationTurn:
        index = self._turn_index
        self._turn_index += 1
        if index >= len(self._lines) or action.text != self._lines[index]:
            raise ConfigurationError("A transcript can only replay the scripted turns of a scenario.")
        if index >= len(self._alignments):
            if self._alignments and self._alignments[-1].index == len(self._transcript.turns) - 1:
                raise AgentError("The transcript ends before this turn.")
            raise InputError(
                format_message(
                    "replay.utterance_not_found",
                    "The caller does not say turn {number} in the transcript, so there is no reply to check. "
                    "Copy the caller's words into the turn, or replay another call.",
                    number=index + 1,
                )
            )
        alignment = self._alignments[index]
        turn = self._transcript.turns[alignment.index]
        if not (_has_reply(turn) or turn.ends_call_by_tool):
            if turn.recorded and not action.listen.expects_speech:
                return self._build_turn(turn, caller_text=action.text)
            if turn.recorded:
                raise AgentError(f"The agent did not reply to: {turn.caller}")
            raise AgentError(f"The transcript ends with no reply to: {turn.caller}")
        replayed_text = None if alignment.is_verbatim else turn.caller
        return self._build_turn(turn, self._leads[alignment.index], action.text, replayed_text)

    async def finalize_conversation(self, conversation: Conversation) -> Conversation:
        call = self._transcript.call
        if call is None:
            return conversation
        unknown_ending = format_message("replay.unknown_ending", "A replay does not show how the call ended.")
        return replace(
            conversation,
            call=call.model_copy(update={"hung_up_by": None, "transfer_target": None}),
            ending=CallEnding(0, 0, mid_word=False, lost_bye_reason=unknown_ending),
            asr_language=self._agent.asr_language,
        )

    async def transcribe_fallback(self, turn: ConversationTurn, request: FallbackRequest) -> FallbackResult:
        return await self._agent.transcribe_fallback(turn, request)

    def _build_turn(
        self,
        turn: TranscriptTurn,
        summary: JsonObject | None = None,
        caller_text: str = "",
        replayed_caller_text: str | None = None,
    ) -> ConversationTurn:
        recorded = turn.recorded
        if recorded is None:
            metrics = turn.compute_voice_metrics()
            recorded = ConversationTurn(
                Reply(spoken="", voice_metrics=metrics or None), metrics.get("timeToFirstWordMs")
            )
        tools = turn.tools if self._transcript.can_record_tools else None
        return replace(
            recorded,
            reply=recorded.reply.model_copy(
                update={"spoken": turn.reply, "summary": summary, "tools": tools}
            ),
            caller_text=caller_text,
            replayed_caller_text=replayed_caller_text,
            summary_inferred=summary is not None,
        )


def _has_reply(turn: TranscriptTurn) -> bool:
    """Without ASR, only the latency shows that the agent spoke."""
    metrics = turn.recorded and turn.recorded.reply.voice_metrics
    return bool(turn.reply) or "timeToFirstWordMs" in (metrics or {})
