"""The implementation of `baresip_driver.py`: one call for one turn, by the driver contract."""

import asyncio
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from voicetestops.agents.base import Agent, open_agent
from voicetestops.callers.scripted import ScriptedCaller
from voicetestops.cli.signals import SignalHandler
from voicetestops.core.conversation import Conversation, JsonObject
from voicetestops.core.errors import AgentError, DependencyError, SetupError
from voicetestops.runner.conversation_loop import StopSignal, run_conversation
from voicetestops.settings.model import Settings
from voicetestops.suite.loader import build_test_case
from voicetestops.suite.test_case import TestCase
from voicetestops.utils.dependencies import require_voice_extra

_SETTINGS_BY_REQUEST_FIELD = {
    "uri": "sip_uri",
    "proxy": "sip_proxy",
    "from": "sip_from",
    "mediaDir": "media_dir",
    "callTimeoutMs": "sip_call_timeout_ms",
}
#: The runner cannot ask a driver for a fallback ASR pass, so the first pass uses the larger model.
_DEFAULT_WHISPER_MODEL = "small"


def build_driver_settings(settings: Settings) -> Settings:
    """Returns the settings with which the driver places its call. Retries are left to the runner."""
    overrides: JsonObject = {"sip_driver_retries": 0, "sip_driver_command": None}
    if "whisper_model" not in settings.model_fields_set:
        overrides["whisper_model"] = _DEFAULT_WHISPER_MODEL
    return settings.model_copy(update=overrides)


def run_single_turn(request: JsonObject) -> JsonObject:
    """Places the call for a driver's input, and returns its output. Raises AgentError or SetupError."""
    require_voice_extra()
    from voicetestops.agents.voice import VoiceAgent
    from voicetestops.agents.voice_setup import DurationLimit
    from voicetestops.transports.sip.transport import SipTransport

    sip_fields = request.get("sip", {})
    flags = {
        name: sip_fields[field] for field, name in _SETTINGS_BY_REQUEST_FIELD.items() if sip_fields.get(field)
    }
    settings = build_driver_settings(Settings.load(flags, os.environ))
    scenario = {"id": request["scenarioId"], "turns": [{"user": request["customerText"]}]}
    language = request.get("language") or settings.language
    test_case = build_test_case(request.get("suiteName", "Turn"), scenario, language)
    media_directory = settings.media_dir / f"{test_case.scenario.id}-turn-{int(request['turnIndex']) + 1}"
    agent = VoiceAgent(
        SipTransport(settings),
        settings.model_copy(update={"media_dir": media_directory}),
        DurationLimit(settings.baresip_call_seconds, "VOICE_TESTOPS_BARESIP_CALL_SECONDS"),
    )
    with _limit_preparation_time(settings.sip_call_timeout_ms / 1000 / 2):
        actions = ScriptedCaller(test_case).list_planned_actions()
        agent.prepare([(test_case, actions)], lambda notice: print(notice, file=sys.stderr))
    with SignalHandler() as signals:
        conversation = asyncio.run(
            _place_call(agent, test_case, request.get("sessionId"), signals.stop_signal)
        )

    if conversation.setup_error:
        raise SetupError(conversation.setup_error)
    if not conversation.turns:
        raise AgentError(conversation.agent_error or "The call was stopped before the reply had come.")
    (turn,) = conversation.turns
    return turn.reply.model_dump(exclude_none=True) | {"recognised": True, "latencyMs": turn.latency_ms}


async def _place_call(
    agent: Agent, test_case: TestCase, session_id: str | None, stop_signal: StopSignal
) -> Conversation:
    async with open_agent(agent):
        session = agent.open_session(test_case)
        if session_id:  # The calls for all turns of a conversation share its id.
            session.session_id = session_id
        return await run_conversation(ScriptedCaller(test_case), session, stop_signal)


@contextmanager
def _limit_preparation_time(timeout_s: float) -> Iterator[None]:
    """Keeps a first download from using up the turn's timeout, which would count against the agent."""

    def raise_timeout(*_: object) -> None:
        raise DependencyError(
            "Preparing the speech models took over half of --sip-call-timeout-ms. "
            "Run `voice-agent-testops doctor` once with the same flags, to download them."
        )

    signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, timeout_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
