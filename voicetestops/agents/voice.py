"""An agent that is reached by a call over any transport. Each session is one call."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from uuid import uuid4

from voicetestops.agents.base import Agent, AgentSession, PlannedConversation
from voicetestops.agents.voice_session import VoiceSession
from voicetestops.agents.voice_setup import CallSetup, DurationLimit, build_dial_request
from voicetestops.audio.buffer import AudioBuffer
from voicetestops.audio.vad_model import VadModel
from voicetestops.call.caller_audio import AudioSource, CallerAudio
from voicetestops.call.outbound import build_pickup_audio
from voicetestops.call.turn_plan import TurnPlanner
from voicetestops.core.conversation import Capability
from voicetestops.core.errors import (
    Problem,
    SetupError,
    SuiteError,
)
from voicetestops.settings.options import VoiceOptions
from voicetestops.speech.asr.registry import RecognizerPool
from voicetestops.speech.asr.whisper import is_language_supported
from voicetestops.speech.models import ModelStore
from voicetestops.speech.tts.voices import VoiceSet, build_caller_voices, build_scenario_voices
from voicetestops.suite.test_case import TestCase
from voicetestops.text.language import get_base_language
from voicetestops.transports.base import Transport
from voicetestops.transports.rate_limiter import RateLimiter
from voicetestops.utils.files import make_directory

#: A digit is a word in every language.
_WARM_UP_TEXT = "1"


class VoiceAgent(Agent):
    """Calls the agent through `transport`, with synthesized speech, and transcribes its replies."""

    #: Some agents take only one call at a time.
    default_concurrency = 1

    def __init__(
        self, transport: Transport, options: VoiceOptions, duration_limit: DurationLimit | None = None
    ) -> None:
        self.identity = transport.identity
        self.capabilities = transport.capabilities | {
            Capability.GREETING,
            Capability.RECORDED_AUDIO,
            Capability.CALL,
            Capability.HANG_UP,
        }
        self.provides_text = options.asr_engine != "none"
        self.transport = transport
        self.options = options
        self.duration_limit = duration_limit
        self._dial_limiter = RateLimiter()
        self._concurrency = self.default_concurrency
        self._setups: dict[TestCase, CallSetup] = {}

    def prepare(self, planned: Iterable[PlannedConversation], notify: Callable[[str], None]) -> None:
        """Downloads the speech models, and synthesizes the planned actions."""
        models = ModelStore(self.options, notify)
        default_voices = build_caller_voices(self.options, models)
        build_voices = cache(partial(build_scenario_voices, self.options, models))
        make_directory(self.options.media_dir)
        load_vad_model = cache(lambda: VadModel(models.fetch_vad_model()))
        caller_audio = CallerAudio()
        sources: list[AudioSource] = []
        validated = []
        for test_case, actions in planned:
            asr_language = self._get_asr_language(test_case)
            voices = _load_scenario_voice(test_case, build_voices) or default_voices
            planner = TurnPlanner(test_case, voices, caller_audio, self.options.sip_call_timeout_ms)
            if test_case.scenario.caller:  # Loading a voice holds the GIL, which would stall a call.
                planner.synthesize_utterance(_WARM_UP_TEXT)
            self.transport.validate_request(build_dial_request(test_case, str(uuid4())))
            sources += [source for action in actions for source in planner.list_audio_sources(action)]
            validated.append((test_case, actions, asr_language, voices, planner))
        caller_audio.preload(sources, notify)
        for test_case, actions, asr_language, voices, planner in validated:
            plans = {
                (index, action): planner.plan_turn(index, action) for index, action in enumerate(actions)
            }
            self._setups[test_case] = CallSetup(
                test_case,
                self.transport,
                self._dial_limiter,
                self.options,
                self.duration_limit,
                load_vad_model(),
                planner,
                plans,
                asr_language,
                self._build_pickup_audio(test_case, voices),
            )
        languages = [setup.asr_language for setup in self._setups.values()]
        self._recognizers = RecognizerPool(self.options, models, languages)

    def _get_asr_language(self, test_case: TestCase) -> str:
        asr_language = get_base_language(self.options.whisper_language or test_case.language)
        if self.provides_text and not is_language_supported(asr_language):
            cause = f'speech in "{asr_language}" cannot be recognized'
            hint = 'Set "language" to a code such as en or zh, and check VOICE_TESTOPS_WHISPER_LANGUAGE.'
            raise SuiteError([Problem(test_case.locate("language"), cause, hint)])
        return asr_language

    def _build_pickup_audio(self, test_case: TestCase, voices: VoiceSet) -> AudioBuffer | None:
        if Capability.OUTBOUND not in self.capabilities:
            return None
        answer_as = test_case.scenario.answer_as or "person"
        return build_pickup_audio(answer_as, get_base_language(test_case.language), voices.synthesize)

    def get_caller_id(self, test_case: TestCase) -> str | None:
        """Returns the caller's number or user name as the transport sends it."""
        return self.transport.get_caller_id(test_case.scenario.caller_id) or super().get_caller_id(test_case)

    async def open(self, concurrency: int) -> None:
        """Opens the transport, and loads the first-pass recognizer."""
        self._concurrency = concurrency
        await self.transport.open(concurrency)
        await self._recognizers.load()

    async def close(self) -> None:
        """Closes the transport and the recognizers."""
        await self.transport.close()
        await self._recognizers.close()

    async def verify_recognizers(self) -> None:
        """Loads and closes the first-pass recognizer, without the transport. Raises SetupError."""
        try:
            await self._recognizers.load()
        finally:
            await self._recognizers.close()

    def open_session(self, test_case: TestCase) -> AgentSession:
        """Returns a session that dials when it connects. `test_case` must have been prepared."""
        setup = self._setups[test_case]
        recognizers = self._recognizers.get_passes(setup.asr_language)
        return VoiceSession(setup, recognizers, is_only_call=self._concurrency == 1)


def _load_scenario_voice(
    test_case: TestCase, build_voices: Callable[[str, str], VoiceSet]
) -> VoiceSet | None:
    """Returns None unless the scenario names a `voice`. Only speaking shows that such a voice exists."""
    if not test_case.scenario.voice:
        return None
    try:
        voices = build_voices(test_case.scenario.voice, test_case.language)
        voices.synthesize_private(_WARM_UP_TEXT, test_case.language)
    except SetupError as error:
        hint = (
            "Use a voice such as en_US-amy-medium, af_heart or zm_yunxi, or one of the API that --tts names."
        )
        raise SuiteError([Problem(test_case.locate("voice"), str(error).rstrip("."), hint)]) from error
    return voices
