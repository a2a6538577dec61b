"""The base class of agents that exchange text, and the request format that they share."""

from abc import abstractmethod
from functools import lru_cache
from typing import NamedTuple

from voicetestops.agents.base import Agent, AgentSession, TurnTimeoutError
from voicetestops.core.actions import CallerAction
from voicetestops.core.conversation import Capability, ConversationTurn, JsonObject
from voicetestops.core.messages import format_message
from voicetestops.core.timestamps import format_current_timestamp
from voicetestops.suite.test_case import TestCase

#: Constant, so that an agent gets the same merchant on every run.
_MERCHANT_TIMESTAMP = "2026-05-03T00:00:00.000Z"

PROVIDER = "voice-agent-testops"
#: Sent to agents that may be a bare language model, which must be told what to return.
OUTPUT_CONTRACT = {
    "spoken": "Required. The words that the customer hears.",
    "summary": "Optional. The lead: source, intent, need, questions, level, nextAction and transcript.",
    "tools": "Optional. The tool calls of this turn, each with name, arguments and result.",
    "state": "Optional. An object with the backend's state after this turn.",
    "audio": "Optional. The reply's recording: url, label, mimeType and durationMs.",
    "voiceMetrics": "Optional. Numbers by name, such as timeToFirstWordMs.",
}


class TurnRequest(NamedTuple):
    """One caller turn, with its context."""

    test_case: TestCase
    #: Unique to the conversation.
    session_id: str
    turn_index: int
    text: str
    #: The conversation so far, ending with `text`.
    messages: list[dict[str, str]]
    caller_id: str | None = None

    def to_json_object(self) -> JsonObject:
        """Returns the request body of the HTTP contract."""
        body: JsonObject = {
            "suiteName": self.test_case.suite.name,
            "scenarioId": self.test_case.scenario.id,
            "sessionId": self.session_id,
            "turnIndex": self.turn_index,
            "customerText": self.text,
            "source": self.test_case.scenario.source,
        }
        if self.caller_id:
            body["callerId"] = self.caller_id
        if metadata := self.test_case.scenario.metadata:
            body["metadata"] = metadata
        if self.test_case.merchant:
            body["merchant"] = _build_merchant(self.test_case)
        body["messages"] = self.messages
        return body


class TextAgent(Agent):
    """An agent that needs no connection for a conversation. A subclass implements `respond`."""

    capabilities = frozenset({Capability.TOOLS, Capability.STATE})

    @abstractmethod
    async def respond(self, request: TurnRequest) -> ConversationTurn:
        """Returns the agent's reply, with its latency. Raises AgentError or SetupError."""

    def open_session(self, test_case: TestCase) -> AgentSession:
        """Returns a session that keeps the message history."""
        return _StatelessSession(self, test_case)


class TextSession(AgentSession):
    """A session that keeps the message history. A subclass implements `respond`."""

    def __init__(self, agent: Agent, test_case: TestCase) -> None:
        self.test_case = test_case
        self.messages: list[dict[str, str]] = []
        self._caller_id = agent.get_caller_id(test_case)
        self._turn_count = 0

    @abstractmethod
    async def respond(self, request: TurnRequest) -> ConversationTurn:
        """Returns the agent's reply, with its latency. Raises AgentError or SetupError."""

    async def run_turn(self, action: CallerAction) -> ConversationTurn:
        """Passes the action's text to `respond`, and adds both sides to `messages`."""
        self.add_message("customer", action.text)
        turn = await self.respond(self.build_request(action.text))
        self.add_message("assistant", turn.reply.spoken)
        self._turn_count += 1
        return turn

    def build_request(self, text: str) -> TurnRequest:
        """Returns the request of the current turn."""
        return TurnRequest(
            self.test_case, self.session_id, self._turn_count, text, self.messages, self._caller_id
        )

    def add_message(self, role: str, text: str) -> None:
        """Appends a message to the history."""
        self.messages.append({"role": role, "text": text, "at": format_current_timestamp()})


class _StatelessSession(TextSession):
    def __init__(self, agent: TextAgent, test_case: TestCase) -> None:
        super().__init__(agent, test_case)
        self._agent = agent

    async def respond(self, request: TurnRequest) -> ConversationTurn:
        return await self._agent.respond(request)


def create_timeout_error(timeout_ms: int) -> TurnTimeoutError:
    """Returns the error of a turn that exceeded --timeout-ms."""
    return TurnTimeoutError(
        format_message(
            "agent.timeout", "No reply within {timeout_ms} ms (--timeout-ms).", timeout_ms=timeout_ms
        )
    )


@lru_cache(maxsize=256)
def _build_merchant(test_case: TestCase) -> JsonObject | None:
    if test_case.merchant is None:
        return None
    return test_case.merchant.model_dump(by_alias=True) | {
        "id": f"test_{test_case.scenario.id}",
        "createdAt": _MERCHANT_TIMESTAMP,
        "updatedAt": _MERCHANT_TIMESTAMP,
    }
