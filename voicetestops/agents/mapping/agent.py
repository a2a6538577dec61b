"""Holds a conversation through the steps of a mapping."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path
from types import MappingProxyType

from aiohttp import CookieJar

from voicetestops.agents.base import AgentSession
from voicetestops.agents.http_endpoint import EndpointAgent, RequestRejectedError, get_origin
from voicetestops.agents.http_response import HttpResponse
from voicetestops.agents.mapping.model import HttpMapping, Step
from voicetestops.agents.mapping.requests import RequestBuilder
from voicetestops.agents.mapping.responses import ResponseReader
from voicetestops.agents.protocol_mismatch import ProtocolMismatchError
from voicetestops.agents.request_templates import RequestTemplates
from voicetestops.agents.text import TextSession, TurnRequest
from voicetestops.checks.tool_calls import ToolCalled, ToolNotCalled
from voicetestops.core.actions import ListenOptions
from voicetestops.core.conversation import Capability, Conversation, ConversationTurn, JsonObject, Reply
from voicetestops.core.errors import AgentError, Location, SetupError
from voicetestops.core.messages import format_message
from voicetestops.settings.base import find_named_secrets
from voicetestops.settings.options import AgentOptions
from voicetestops.suite.document import Document, is_extension_key
from voicetestops.suite.template_values import has_template_syntax
from voicetestops.suite.test_case import TestCase
from voicetestops.suite.validation import validate_document
from voicetestops.utils.urls import strip_credentials

logger = logging.getLogger(__name__)

#: The timeout of `end` after an error or a stop request, so that an agent that hangs delays neither.
_ABORT_TIMEOUT_S = 5


@dataclass(frozen=True)
class _CompiledStep:
    name: str
    location: Location
    builder: RequestBuilder
    reader: ResponseReader


class MappedAgent(EndpointAgent):
    """The agent of --http-mapping."""

    capability_hints = MappingProxyType(
        {
            Capability.GREETING: 'Add "greeting" to "start" in the file of --http-mapping.',
            Capability.TOOLS: 'Add "tools" to "turn" in the file of --http-mapping.',
            Capability.STATE: 'Add "state" to "turn" in the file of --http-mapping.',
        }
    )

    def __init__(self, options: AgentOptions) -> None:
        """Raises InputError if the mapping is invalid."""
        super().__init__(options)
        assert options.http_mapping
        document, self.mapping = _load_mapping(options.http_mapping)
        mapping = self.mapping
        self.saved_names = [*(mapping.start.save if mapping.start else ()), *mapping.turn.save]
        self.templates = RequestTemplates(document, mapping.variables, self.saved_names)
        headers = list(mapping.headers.items())
        self.steps: dict[str, _CompiledStep] = {}
        capabilities = {Capability.GREETING} if mapping.start and mapping.start.greeting else set()
        for name in ("start", "turn", "end"):
            step: Step | None = getattr(mapping, name)
            if step is None:
                continue
            headers += step.headers.items()
            builder = RequestBuilder(name, mapping, self.templates, self)
            reader = ResponseReader(name, step, document)
            self.steps[name] = _CompiledStep(name, document.locate((name,)), builder, reader)
            # Without an expression, a negative check on these would always pass.
            if step.tools:
                capabilities.add(Capability.TOOLS)
            if step.state:
                capabilities.add(Capability.STATE)
        self.capabilities = frozenset(capabilities)
        literal_headers = [(name, value) for name, value in headers if not has_template_syntax(value)]
        self.secrets = (*self.templates.secrets, *find_named_secrets(literal_headers))

    def open_session(self, test_case: TestCase) -> AgentSession:
        """Returns a session with its own saved values and cookies."""
        return _MappedSession(self, test_case)


class _MappedSession(TextSession):
    def __init__(self, agent: MappedAgent, test_case: TestCase) -> None:
        super().__init__(agent, test_case)
        self._agent = agent
        self._saved_values: JsonObject = {}
        self._cookie_jar: CookieJar | None = None
        self._greeting: ConversationTurn | None = None
        self._end_reply = Reply(spoken="")
        self._end_error: str | None = None
        #: By step, the error of its `state` path, or None once a response has had that path.
        self._state_path_errors: dict[str, str | None] = {}
        #: Some request has succeeded, so the server may hold a session.
        self._has_started = False
        #: The checked tools that no reply has called yet. After a call, the state may repeat it.
        self._uncalled_tool_names = {
            check.name
            for _, _, check in test_case.iter_checks()
            if isinstance(check, ToolCalled | ToolNotCalled)
        }

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        timeout_s: float | None = _ABORT_TIMEOUT_S
        try:
            if "start" in self._agent.steps:
                await self._start_session()
            yield
            timeout_s = None
        finally:
            if self._should_end_session():
                await self._end_session(timeout_s)

    async def receive_greeting(self, listen: ListenOptions) -> ConversationTurn | None:
        return self._greeting

    async def respond(self, request: TurnRequest) -> ConversationTurn:
        turn = await self._run_step("turn", request, requires_text=True)
        return replace(turn, caller_text=request.text)

    async def finalize_conversation(self, conversation: Conversation) -> Conversation:
        errors = map(self._state_path_errors.get, ("turn", "end"))
        conversation = replace(conversation, state_path_error=next(filter(None, errors), None))
        if "end" not in self._agent.steps:
            return conversation
        end, reply = self._agent.mapping.end, self._end_reply
        assert end
        return replace(
            conversation,
            fetched_state=reply.state,
            fetched_tool_calls=None if reply.tools is None else tuple(reply.tools),
            state_error=self._end_error if end.state else None,
            tool_calls_error=self._end_error if end.tools else None,
            teardown_error=None if conversation.agent_error or conversation.setup_error else self._end_error,
        )

    async def _start_session(self) -> None:
        test_case = self.test_case
        needs_greeting = bool(test_case.scenario.greeting_checks) or not test_case.has_first_utterance
        turn = await self._run_step("start", self.build_request(""), requires_text=needs_greeting)
        if turn.reply.spoken:
            self.add_message("assistant", turn.reply.spoken)
        if turn.reply.spoken or turn.reply.tools or turn.reply.state:
            self._greeting = turn

    def _should_end_session(self) -> bool:
        end = self._agent.mapping.end
        if not (end and self._has_started):
            return False
        # Without its id, DELETE /sessions/{{ id }} would address every session.
        unsaved_names = [name for name in self._agent.saved_names if self._saved_values.get(name, "") == ""]
        if self._agent.templates.uses_any_name(end.url or "", unsaved_names):
            if end.state or end.tools:
                self._end_error = format_message(
                    "mapping.end_skipped",
                    'The mapping\'s "end" was not sent, since its URL lacks a saved value.',
                )
            return False
        return True

    async def _end_session(self, timeout_s: float | None) -> None:
        """After an abort, which `timeout_s` implies, an error of its own would only repeat the first."""
        try:
            async with asyncio.timeout(timeout_s):
                self._end_reply = (await self._run_step("end", self.build_request(""))).reply
        except (AgentError, SetupError, TimeoutError) as error:
            logger.debug('The mapping\'s "end" failed with %s', type(error).__name__)
            if timeout_s is None and not isinstance(error, TimeoutError) and not self._is_gone(error):
                self._end_error = format_message(
                    "mapping.end_failed", 'The mapping\'s "end" failed: {cause}', cause=error.message
                )

    def _is_gone(self, error: Exception) -> bool:
        """Returns whether the agent has ended the session itself, and `end` has nothing to read from it."""
        end, cause = self._agent.mapping.end, error.__cause__
        assert end
        is_not_found = (
            isinstance(cause, RequestRejectedError) and cause.response.status == HTTPStatus.NOT_FOUND
        )
        return is_not_found and not (end.state or end.tools)

    async def _run_step(
        self, name: str, request: TurnRequest, *, requires_text: bool = False
    ) -> ConversationTurn:
        step = self._agent.steps[name]
        http_request = step.builder.build_request(request, self._saved_values, self._cookie_jar)
        try:
            response = await self._agent.send_request(http_request)
        except RequestRejectedError as error:
            hint = format_message(
                "mapping.request_rejected",
                'The endpoint rejected {method} {url}. Check "{step}" at {location}.',
                method=http_request.method,
                url=strip_credentials(str(http_request.url)),
                step=name,
                location=str(step.location),
            )
            cause = f"{error.response.status_line}: {self._agent.quote_excerpt(error.response)}"
            raise ProtocolMismatchError(cause, hint) from error
        self._has_started = True
        self._store_cookies(response)
        turn = step.reader.read_response(
            response,
            self._saved_values,
            requires_text=requires_text,
            checked_tool_names=self._uncalled_tool_names,
        )
        if turn.reply.state is not None:
            self._state_path_errors[name] = None
        elif name not in self._state_path_errors or self._state_path_errors[name]:
            self._state_path_errors[name] = step.reader.find_state_path_error(response)
        self._uncalled_tool_names -= {call.name for call in turn.reply.tools or ()}
        return turn

    def _store_cookies(self, response: HttpResponse) -> None:
        url, headers = response.exchange.url, response.exchange.headers
        if "Set-Cookie" in headers and get_origin(url) == self._agent.origin:
            if self._cookie_jar is None:
                # Test servers have IP addresses, and set Secure cookies without TLS.
                origin = url.origin()
                self._cookie_jar = CookieJar(unsafe=True, quote_cookie=False, treat_as_secure_origin=origin)
            self._cookie_jar.update_cookies_from_headers(headers.getall("Set-Cookie"), url)


def _load_mapping(path: Path) -> tuple[Document, HttpMapping]:
    document = Document(path)
    if isinstance(document.data, dict):
        document.data = {key: value for key, value in document.data.items() if not is_extension_key(key)}
    return document, validate_document(document, HttpMapping)
