"""Conversations in which a test chooses each turn. They are what the `voice_agent` fixture offers."""

import asyncio
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any, Unpack, cast

from voicetestops.agents.base import open_agent
from voicetestops.agents.registry import create_agent
from voicetestops.api.keywords import Keywords
from voicetestops.api.replies import Reply, create_reply
from voicetestops.api.settings import load_keyword_settings, open_media_directory
from voicetestops.api.threads import LoopThread, stop_and_wait
from voicetestops.callers.base import Caller
from voicetestops.checks.base import CheckContext, CheckDependencies, Inconclusive, Passed
from voicetestops.checks.text_match import MustContainAny
from voicetestops.core.actions import CallerAction, ListenOptions
from voicetestops.core.conversation import Capability, Conversation, ConversationTurn, History
from voicetestops.core.errors import AgentError, ConfigurationError, RunnerStallError, SetupError
from voicetestops.redaction.redactor import Redactor, create_redactor
from voicetestops.runner.backend.lifecycle import Backend
from voicetestops.runner.check_execution import evaluate_checks
from voicetestops.runner.conversation_loop import StopSignal, run_conversation
from voicetestops.runner.fallback_transcripts import FallbackTranscripts
from voicetestops.settings.model import Settings
from voicetestops.suite.loader import build_test_case
from voicetestops.suite.test_case import TestCase

#: A test reads each reply at once, so a question too ends only after the silence that ends a statement.
#: If the agent speaks again while the test runs its own code, the next turn waits for it.
_LISTEN = ListenOptions(end_of_reply_ms=2200, awaits_transcript=True, is_reactive=True)
_DTMF_PATTERN = re.compile(r"[0-9*#A-D]{1,64}")


class VoiceAgent:
    """The agent under test, as the `voice_agent` fixture gives it."""

    def __init__(self, suite_name: str, scenario_id: str, keywords: Mapping[str, Any]) -> None:
        """Only the fixture creates one."""
        self._suite_name = suite_name
        self._scenario_id = scenario_id
        self._keywords = keywords
        #: Each with the arguments that it was opened for. They stay open for `Reply.contains`.
        self._hosts: list[tuple[object, _AgentHost]] = []
        self._resources = ExitStack()
        #: Of every session so far, for the plug-in to mask.
        self._secrets: list[str] = []

    @contextmanager
    def open_session(
        self,
        *,
        metadata: Mapping[str, Any] | None = None,
        greeting: bool = True,
        **keywords: Unpack[Keywords],
    ) -> Iterator[Session]:
        """Starts a conversation, which ends with the block. Raises AgentError or SetupError.

        `metadata` and `greeting` are those of a scenario. Keywords override the settings.
        """
        settings = load_keyword_settings({**self._keywords, **keywords})
        self._secrets += settings.list_secrets()
        session = Session(self._get_host(settings, dict(metadata or {})), waits_for_greeting=greeting)
        self._resources.callback(session._abort)
        try:
            session._receive_greeting()
            yield session
        except AssertionError as error:
            session._raise_if_stalled(session._abort(), error)
            raise
        else:
            session._finish()
        finally:
            session._abort()

    def _get_host(self, settings: Settings, metadata: dict[str, Any]) -> _AgentHost:
        """Reuses an idle host, since some transports can be open only once, and models are slow to load."""
        key = (settings, getattr(settings.entry_point, "function", None), metadata)
        for host_key, host in self._hosts:
            if host_key == key and not host.is_busy:
                return host
        # With a `caller`, a call is kept alive while the next turn is unknown.
        scenario = {"id": self._scenario_id, "metadata": metadata, "caller": {"opening": "Hello."}}
        test_case = build_test_case(self._suite_name, scenario, settings.language)
        host = _AgentHost(self._resources.enter_context(open_media_directory(settings)), test_case)
        self._resources.callback(host.close)
        host.open()
        self._hosts.append((key, host))
        return host

    def _close(self) -> None:
        self._resources.close()


class _AgentHost:
    """Keeps an agent open, on an event loop that runs while the test's own code does."""

    loop: asyncio.AbstractEventLoop

    def __init__(self, settings: Settings, test_case: TestCase) -> None:
        self.settings = settings
        self.test_case = test_case
        self.is_busy = False
        self.agent = create_agent(settings)
        if not self.agent.is_live:
            raise ConfigurationError(
                "The voice_agent fixture needs a live agent, and a replay cannot answer."
            )
        self.agent.prepare([(test_case, ())], lambda notice: None)
        self._opened = Future[None]()
        self._close_request = Future[None]()
        self._thread = LoopThread(self._keep_agent_open, self._request_close)

    def open(self) -> None:
        self._thread.start()
        wait([self._opened, self._thread.future], return_when=FIRST_COMPLETED)
        if not self._opened.done():
            self._thread.future.result()

    def close(self) -> None:
        self._thread.stop()
        if self._opened.done():
            self._thread.future.result()

    def _request_close(self) -> None:
        if not self._close_request.done():
            self._close_request.set_result(None)

    async def _keep_agent_open(self) -> None:
        self.loop = asyncio.get_running_loop()
        async with open_agent(self.agent):
            self._opened.set_result(None)
            await asyncio.wrap_future(self._close_request)


class _TestCaller(Caller):
    """Takes each action from the test's thread, and passes each reply back."""

    def __init__(self, *, waits_for_greeting: bool) -> None:
        self._waits_for_greeting = waits_for_greeting
        #: None ends the conversation.
        self.action_queue = asyncio.Queue[CallerAction | None]()
        #: The greeting and then each reply. None stands for no greeting, and for the conversation's end.
        self.reply_queue = SimpleQueue[ConversationTurn | None]()
        self._actions: list[CallerAction | None] = []
        self._reply_count = 0

    def plan_greeting(self) -> ListenOptions | None:
        return replace(_LISTEN, expects_speech=False) if self._waits_for_greeting else None

    async def plan_next_turn(self, history: History) -> CallerAction | None:
        index = len(history.turns)
        if index == self._reply_count:
            self._reply_count += 1
            self.reply_queue.put(history.turns[-1] if history.turns else history.greeting)
        if index == len(self._actions):
            self._actions.append(await self.action_queue.get())
        return self._actions[index]


class Session:
    """One conversation, from `VoiceAgent.open_session`."""

    #: What the agent said before the first turn, if anything.
    greeting: Reply | None = None

    def __init__(self, host: _AgentHost, *, waits_for_greeting: bool) -> None:
        """Only `open_session` creates one."""
        self._host = host
        self._caller = _TestCaller(waits_for_greeting=waits_for_greeting)
        self._stop_signal = StopSignal()
        self._is_error_reported = False
        host.is_busy = True
        self._conversation = asyncio.run_coroutine_threadsafe(self._run_conversation(), host.loop)
        self._conversation.add_done_callback(lambda _: self._caller.reply_queue.put(None))

    @property
    def id(self) -> str:
        """The `sessionId` that the agent receives."""
        return self._agent_session.session_id

    def say(self, text: str) -> Reply:
        """Says `text` and returns the reply. Raises AgentError if there is no usable one, or SetupError."""
        if not text.strip():
            raise ConfigurationError("The text for say() is empty.")
        return self._run_turn(CallerAction(text, listen=_LISTEN))

    def send_dtmf(self, digits: str) -> Reply:
        """Like `say`, but sends DTMF `digits`, which needs a call."""
        if Capability.DTMF not in self._host.agent.capabilities:
            raise ConfigurationError(
                f"send_dtmf() needs a call, not --agent {self._host.agent.identity.kind}."
            )
        if not _DTMF_PATTERN.fullmatch(digits):
            raise ConfigurationError(f"The digits for send_dtmf() must match {_DTMF_PATTERN.pattern}.")
        return self._run_turn(CallerAction(f"[keys {digits}]", dtmf=digits, listen=_LISTEN))

    async def _run_conversation(self) -> Conversation:
        host = self._host
        try:
            self._agent_session = session = host.agent.open_session(host.test_case)
            settings = host.settings.model_copy(update={"state_url": None})
            conversation, _ = await Backend(settings, host.agent, self._stop_signal, None).wrap_conversation(
                host.test_case,
                session.session_id,
                partial(run_conversation, self._caller, session, self._stop_signal),
            )
        finally:
            host.is_busy = False
        return conversation

    def _receive_greeting(self) -> None:
        turn = self._caller.reply_queue.get()
        if turn:
            self.greeting = self._create_reply(turn)
        elif self._conversation.done():
            self._raise_error(self._conversation.result())

    def _run_turn(self, action: CallerAction) -> Reply:
        if not self._conversation.done():
            self._send_action(action)
            if turn := self._caller.reply_queue.get():
                return self._create_reply(turn)
        self._raise_error(self._conversation.result())
        raise ConfigurationError("This session has ended. Use it inside the block of open_session().")

    def _send_action(self, action: CallerAction | None) -> None:
        self._host.loop.call_soon_threadsafe(self._caller.action_queue.put_nowait, action)

    def _finish(self) -> None:
        """Ends the conversation, and raises an error that the test has not seen."""
        self._send_action(None)
        conversation = self._conversation.result()
        if not self._is_error_reported:
            self._raise_error(conversation)
        for index in conversation.audio_loss_indices:
            raise RunnerStallError(f"{conversation.runner_stalls[index]}, so a reply may be incomplete.")

    def _abort(self) -> Conversation:
        """Ends the conversation at once, unless it has ended, and waits for the hang-up."""
        stop_and_wait(self._conversation, self._stop_signal.request)
        return self._conversation.result()

    def _raise_error(self, conversation: Conversation) -> None:
        redact = create_redactor(self._host.settings).redact_text
        setup_error = conversation.setup_error or conversation.teardown_error
        self._is_error_reported = bool(setup_error or conversation.agent_error)
        if setup_error:
            raise SetupError(redact(setup_error))
        if conversation.agent_error:
            error = AgentError(redact(conversation.agent_error))
            self._raise_if_stalled(conversation, error)
            raise error

    def _raise_if_stalled(self, conversation: Conversation, failure: Exception) -> None:
        """Turns `failure` into an error if this process was too slow for a valid measurement."""
        for stall in conversation.runner_stalls.values():
            raise RunnerStallError(f"{stall}, so the agent may not be at fault: {failure}") from failure

    def _create_reply(self, turn: ConversationTurn) -> Reply:
        match_phrase = None
        if turn.is_transcribed:
            conversation = Conversation(turns=(turn,))
            fallback = FallbackTranscripts(conversation, self._agent_session.transcribe_fallback)
            match_phrase = partial(self._match_phrase, conversation, fallback)
        redact = Redactor(self._host.settings.list_secrets()).redact_text
        hides_backend = Capability.TOOLS not in self._host.agent.capabilities
        return create_reply(turn, match_phrase, redact, hides_backend=hides_backend)

    def _match_phrase(self, conversation: Conversation, fallback: FallbackTranscripts, phrase: str) -> bool:
        host, (turn,) = self._host, conversation.turns
        if not host.agent.provides_text:
            raise ConfigurationError("contains() needs a transcript, which --asr none disables.")
        if host.loop.is_closed():
            raise ConfigurationError("On a call, contains() works only until the end of the test.")
        check = MustContainAny(type="must_contain_any", phrases=[phrase])
        no_dependencies = cast(CheckDependencies, None)  # This check uses no judge and no pattern.
        context = CheckContext(
            conversation, turn, turn.caller_text, no_dependencies, language=host.test_case.language
        )
        evaluation = asyncio.run_coroutine_threadsafe(evaluate_checks([check], context, fallback), host.loop)
        (result,) = evaluation.result().results
        if isinstance(result, Inconclusive):
            raise SetupError(result.reason)
        return isinstance(result, Passed)
