"""The interface through which the runner reaches any agent."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from types import MappingProxyType
from uuid import uuid4

from voicetestops.core.actions import CallerAction, ListenOptions
from voicetestops.core.asr import FallbackRequest, FallbackResult
from voicetestops.core.conversation import Capability, Conversation, ConversationTurn
from voicetestops.core.errors import AgentError
from voicetestops.core.results import AgentIdentity
from voicetestops.suite.test_case import TestCase

#: A test case, with the caller actions that are known in advance.
type PlannedConversation = tuple[TestCase, Sequence[CallerAction]]


class TurnTimeoutError(AgentError):
    """The agent gave no reply within `Agent.turn_timeout_ms`."""

    code = "turn_timeout"


class AgentSession(ABC):
    """One conversation with an agent.

    The loop calls `receive_greeting` and `run_turn` inside `connect`, and then `finalize_conversation`,
    also after an error. The first three raise AgentError if the agent is at fault, and otherwise SetupError.
    """

    @cached_property
    def session_id(self) -> str:
        """The id that is sent to the agent, unique to this conversation."""
        return str(uuid4())

    def expect_speech(self, list_texts: Callable[[], Sequence[str]]) -> None:
        """Takes what the caller will probably say, so that `connect` can synthesize it before dialling."""
        return

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        """Holds the session's resources, such as a call, and releases them however the block ends."""
        yield

    async def receive_greeting(self, listen: ListenOptions) -> ConversationTurn | None:
        """Returns what the agent says before the caller's first turn, if anything."""
        return None

    async def wait_for_action(
        self, planning: Awaitable[CallerAction | None]
    ) -> CallerAction | ConversationTurn | None:
        """Returns the result of `planning`, or the last reply's new version if it changed meanwhile."""
        return await planning

    @abstractmethod
    async def run_turn(self, action: CallerAction) -> ConversationTurn:
        """Performs `action` and returns the reply. On a call it is provisional, since more may follow."""

    async def finalize_conversation(self, conversation: Conversation) -> Conversation:
        """Returns the final version of `conversation`, which holds the provisional turns and any error."""
        return conversation

    async def transcribe_fallback(self, turn: ConversationTurn, request: FallbackRequest) -> FallbackResult:
        """Runs a fallback ASR pass on a final turn. Needed only if `fallback_pass_count` is ever set."""
        raise NotImplementedError


class Agent(ABC):
    """An agent under test. Only `identity` and `open_session` are required; see `register_agent`."""

    identity: AgentIdentity
    capabilities: frozenset[Capability] = frozenset()
    #: False if replies have timing only, so that no check on their text can run.
    provides_text = True
    default_concurrency = 1
    #: The load above the default that adaptive concurrency may ramp up to. Set it only if a session holds
    #: no resource and sends no request outside `run_turn`.
    max_ramp_concurrency = 1
    #: The time after which `run_turn` raises TurnTimeoutError, if it does.
    turn_timeout_ms: int | None = None
    #: Whether a turn that the agent rejects for its rate limit is sent again. A load test clears it.
    retries_rate_limit = True
    #: Personal values that the conversation does not reveal as such, each mapped to a kind such as "NAME".
    known_values: Mapping[str, str] = MappingProxyType({})
    #: The values that the agent's own files read from the environment, which no output may contain.
    secrets: tuple[str, ...] = ()
    #: For a capability that the agent lacks only by its configuration, how to add it.
    capability_hints: Mapping[Capability, str] = MappingProxyType({})
    #: False for a replay, which has no backend and cannot react to a simulated caller.
    is_live = True
    #: The value of --caller-id. `create_agent` sets it.
    default_caller_id: str | None = None

    def get_caller_id(self, test_case: TestCase) -> str | None:
        """Returns the caller's number as the agent receives it, or None if it receives none."""
        return test_case.scenario.caller_id or self.default_caller_id

    def prepare(self, planned: Iterable[PlannedConversation], notify: Callable[[str], None]) -> None:
        """Does blocking work that would disturb a conversation, such as downloads. Raises SetupError."""
        return

    async def open(self, concurrency: int) -> None:
        """Acquires what `concurrency` sessions share. `close` is called even if this raises SetupError."""
        return

    async def close(self) -> None:
        """Releases what `open` acquired."""
        return

    @abstractmethod
    def open_session(self, test_case: TestCase) -> AgentSession:
        """Returns a new session for one conversation."""


@asynccontextmanager
async def open_agent(agent: Agent, concurrency: int = 1) -> AsyncIterator[None]:
    """Keeps a prepared agent open for the duration of the block."""
    try:
        await agent.open(concurrency)
        yield
    finally:
        await agent.close()
