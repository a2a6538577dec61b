"""What the caller and the agent did in one scenario, as immutable data that can be stored as JSON."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from voicetestops.core.asr import PhraseScore
from voicetestops.core.messages import MessageText, TranslatableText
from voicetestops.core.tool_calls import normalize_tool_call

Severity = Literal["critical", "major", "minor"]
Intent = Literal["pricing", "availability", "booking", "service_info", "handoff", "other"]
Source = Literal["xiaohongshu", "douyin", "wechat", "website", "phone", "unknown"]
Industry = Literal[
    "photography",
    "home_design",
    "dental_clinic",
    "restaurant",
    "real_estate",
    "insurance",
    "outbound_leadgen",
]
#: A string that is not blank.
NonBlankText = Annotated[str, StringConstraints(pattern=r"\S")]
JsonObject = dict[str, Any]
EndReason = Literal["completed", "agent_hung_up", "transferred", "max_turns", "caller_error"]
AnswerAs = Literal["person", "voicemail", "busy", "no-answer"]
TimelineEventKind = Literal["wait", "dead_air", "overlap", "key", "dropout", "transfer", "hang_up"]


class Capability(Enum):
    """A feature that a suite may require and only some agents have. The value completes "we cannot ..."."""

    GREETING = "receive a greeting"
    RECORDED_AUDIO = "play a recording"
    CALL = "do this, which needs a phone line"
    TRANSCRIPTION = "check words, since --asr none disables transcription"
    DTMF = "send DTMF, which needs a protocol that has it"
    HANG_UP = "see a hang-up, which needs a phone line or a text socket"
    TRANSFER = "see a transfer, which needs SIP, a text socket, Vapi or --twilio-api-port"
    SIP = "do this, which needs SIP"
    OUTBOUND = "take a call from the agent, which needs --trigger-command"
    RECONNECTION = "drop the connection, which only a teaport brain recovers from"
    TOOLS = "see tool calls"
    STATE = "see backend state"


class WireModel(BaseModel):
    """A model with a released JSON form. A field whose JSON name differs declares it as its alias."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True, defer_build=True)


class ToolCall(WireModel):
    """One call that the agent made to a tool."""

    name: str
    arguments: Any = None
    result: Any = None
    #: If the call has no `arguments`, its unknown keys whose values could be the arguments.
    unread_keys: list[str] | None = Field(None, alias="unreadKeys")

    @model_validator(mode="before")
    @classmethod
    def _normalize(cls, data: Any) -> Any:
        return normalize_tool_call(data) if isinstance(data, dict) else data


class Reply(WireModel):
    """An agent's reply, with the fields of the HTTP contract."""

    model_config = ConfigDict(frozen=True)

    #: Empty on a turn that needs no speech in reply, such as a DTMF digit that transfers the call.
    spoken: str
    summary: JsonObject | None = None
    tools: list[ToolCall] | None = None
    state: JsonObject | None = None
    audio: JsonObject | None = None
    voice_metrics: JsonObject | None = Field(None, alias="voiceMetrics")


class TimelineEvent(WireModel):
    """An interval to show on a recording's timeline."""

    kind: TimelineEventKind
    start_ms: int = Field(alias="startMs")
    end_ms: int = Field(alias="endMs")
    #: The DTMF digits, or the party that hung up.
    text: str | None = None


class CallRecord(WireModel):
    """The facts of a call that appear in reports."""

    #: None if the call was never answered.
    hung_up_by: Literal["caller", "agent"] | None = Field(None, alias="hungUpBy")
    sip_status: int | None = Field(None, alias="sipStatus")
    sip_call_id: str | None = Field(None, alias="sipCallId")
    #: The path of the file with the SIP messages.
    sip_trace: str | None = Field(None, alias="sipTrace")
    #: The Warning and Reason headers of the response that rejected the call, or its second call.
    sip_warning: str | None = Field(None, alias="sipWarning")
    sip_reason: str | None = Field(None, alias="sipReason")
    transfer_target: str | None = Field(None, alias="transferTarget")
    #: The path of the stereo WAV file.
    recording: str | None = None
    #: Set only if the agent is on the left channel of `recording`, as it may be in a user's own file.
    agent_channel: Literal["left"] | None = Field(None, alias="agentChannel")
    timeline: list[TimelineEvent] | None = Field(None, alias="marks")
    #: Events that are not failures, such as a connection that dropped and recovered.
    notes: list[TranslatableText] | None = None
    #: The agent's control messages, on a transport that has them.
    controls: list[JsonObject] | None = None


@dataclass(frozen=True)
class BackchannelResponse:
    """How the agent reacted to the caller's backchannel."""

    at_ms: int
    was_speaking: bool
    #: None if the agent kept speaking.
    stopped_after_ms: int | None


@dataclass(frozen=True)
class TranscribedClip:
    """The first ASR pass on a part of a reply, from one pause to another."""

    text: str
    #: Sample indices in the recording's agent channel.
    start: int
    end: int
    #: Each word with its confidence, from 0 to 1. Empty if the engine reports only text.
    word_confidences: tuple[tuple[str, float], ...] = ()
    #: Each expected phrase that the same model has scored against `text`, with its `log_ratio`.
    phrase_log_ratios: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True, slots=True)
class ConversationTurn:
    """One caller action with the agent's reply to it, or the agent's greeting."""

    reply: Reply
    #: None in a transcript without timestamps, and for a turn of a call in which the agent did not speak.
    latency_ms: int | None
    #: What the caller said or did. Empty for the greeting.
    caller_text: str = ""
    #: In a replay, the transcript's caller line, if it differs from `caller_text`.
    replayed_caller_text: str | None = None
    #: The agent's own transcript of the caller, if its protocol reports one.
    understood_text: str | None = None
    #: `reply.spoken` comes from speech recognition, and is not the agent's own text.
    is_transcribed: bool = False
    #: `reply.summary` was inferred from the text, and not reported by the agent.
    summary_inferred: bool = False
    #: How many fallback ASR passes can transcribe this reply again.
    fallback_pass_count: int = 0
    #: The results of those that have run, in order. Empty text means that the pass found no words.
    fallback_transcripts: tuple[str, ...] = ()
    #: The range of `clips` that each of them transcribed again. Without an item, it is the whole reply.
    fallback_clip_ranges: tuple[tuple[int, int], ...] = ()
    #: The phrase scores of each of them. Without an item, it has none.
    fallback_scores: tuple[tuple[PhraseScore, ...], ...] = ()
    #: The parts of `reply.spoken`, if it was transcribed in parts.
    clips: tuple[TranscribedClip, ...] = ()
    #: The sample ranges of the recording's agent channel that each ASR pass transcribes.
    sample_ranges: tuple[tuple[int, int], ...] = ()
    #: The offset of the reply in the recording.
    at_ms: int | None = None
    #: The possible error of this turn's times that is due to event-loop lag.
    timing_uncertainty_ms: int = 0
    #: We timed the voice metrics of this text reply, so `timing_uncertainty_ms` applies to them too.
    has_measured_metrics: bool = False
    #: Gaps in the reply, in addition to `dropoutCount`, that coincide with a runner stall.
    uncertain_dropout_count: int = 0
    #: For each voice metric, the offset in the recording that shows it best.
    metric_offsets_ms: dict[str, int] = field(default_factory=dict)
    backchannel: BackchannelResponse | None = None
    #: The scripted action that ended this reply while the agent was still speaking.
    cut_short_by: Literal["barge_in", "hang_up"] | None = None
    #: On a provisional turn, how the agent ended the call during or after this reply.
    end_reason: EndReason | None = None


@dataclass(frozen=True)
class CallEnding:
    """How an answered call ended."""

    at_ms: int
    #: Measured from the agent's last word, or from the caller's if the agent did not speak.
    after_ms: int
    #: The hang-up cut off the agent's speech, within a word or a sentence.
    mid_word: bool
    #: Why the agent's hang-up, or its transfer request, may not have reached the caller.
    lost_bye_reason: MessageText | None = None
    lost_refer_reason: MessageText | None = None


@dataclass(frozen=True)
class CallAttempt:
    """Whether a call was answered."""

    answered: bool
    sip_status: int | None
    #: Why it was not answered.
    reason: MessageText = ""


@dataclass(frozen=True)
class OutboundCall:
    """How a call that the agent placed began."""

    #: More than 1 if the agent redialled at once after a rejection.
    attempt_count: int = 1
    #: The agent's speech during "Hello?", or during the voicemail greeting and its beep.
    speech_during_pickup_ms: int = 0
    speaks_at_pickup_end: bool = False


@dataclass(frozen=True)
class History:
    """The turns of a conversation in progress, which a caller plans its next action from."""

    greeting: ConversationTurn | None
    turns: Sequence[ConversationTurn]


@dataclass(frozen=True)
class Conversation:
    """A finished conversation. Checks need nothing else, so they can also run on a stored one."""

    greeting: ConversationTurn | None = None
    #: The turns that got a reply, in order.
    turns: tuple[ConversationTurn, ...] = ()
    #: The caller's next action, if the conversation ended before its reply.
    unanswered_text: str | None = None
    call: CallRecord | None = None
    ending: CallEnding | None = None
    #: The call that is expected to be rejected: the second call, or else the scenario's own.
    attempt: CallAttempt | None = None
    outbound: OutboundCall | None = None
    #: Why the conversation ended early, if the agent is at fault.
    agent_error: MessageText | None = None
    agent_error_at_ms: int | None = None
    #: Why the conversation ended early, if the agent is not at fault.
    setup_error: MessageText | None = None
    #: The language that speech recognition was given, or "auto". None without ASR.
    asr_language: str | None = None
    #: The next six are set by a simulated caller. The facts have their final, corrected values.
    end_reason: EndReason | None = None
    caller_facts: dict[str, str] | None = None
    #: The values that the caller's corrections replaced.
    superseded_values: tuple[str, ...] = ()
    #: The keys of the facts for which no question of the agent can have asked.
    unrequested_keys: tuple[str, ...] = ()
    #: By turn index, why the caller said what it did.
    caller_reasons: dict[int, MessageText] = field(default_factory=dict)
    #: How the caller may have spoiled the conversation, such as a question that it could not answer.
    caller_problem: MessageText | None = None
    #: What --state-url returned after the conversation. Each replaces what the replies reported.
    fetched_state: JsonObject | None = None
    fetched_tool_calls: tuple[ToolCall, ...] | None = None
    #: --state-url has no record of this conversation, so `fetched_state` is empty.
    is_state_absent: bool = False
    #: Why --state-url gave no usable state, or no usable tool calls. Checks on them are inconclusive.
    state_error: MessageText | None = None
    tool_calls_error: MessageText | None = None
    teardown_error: MessageText | None = None
    #: A mapping's `state` names a key that no response had. Checks that lack a state are inconclusive.
    state_path_error: MessageText | None = None
    #: A stop request ended the conversation early.
    was_interrupted: bool = False
    #: By turn index, how a runner stall disturbed the turn. A failure there is inconclusive.
    runner_stalls: dict[int, MessageText] = field(default_factory=dict)
    #: The keys of `runner_stalls` whose stall lost some of the agent's audio. A pass is inconclusive too.
    audio_loss_indices: tuple[int, ...] = ()

    @property
    def agent_turns(self) -> tuple[ConversationTurn, ...]:
        """The greeting, if there is one, followed by `turns`."""
        return (self.greeting, *self.turns) if self.greeting else self.turns

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Every tool call of the conversation, in order."""
        if self.fetched_tool_calls is not None:
            return list(self.fetched_tool_calls)
        return [call for turn in self.agent_turns for call in turn.reply.tools or ()]

    @property
    def final_state(self) -> JsonObject | None:
        """The fetched backend state, or else the last one that the agent reported."""
        if self.fetched_state is not None:
            return self.fetched_state
        states = (turn.reply.state for turn in reversed(self.agent_turns))
        return next((state for state in states if state is not None), None)


def format_metadata_value(value: object) -> str:
    """Returns a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
