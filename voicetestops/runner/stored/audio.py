"""Runs a fallback ASR pass on the recording of a stored call. Requires the voice extra."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path

import numpy as np

from voicetestops.audio.buffer import AudioBuffer
from voicetestops.audio.vad_model import VadModel
from voicetestops.core.asr import FallbackRequest, FallbackResult
from voicetestops.core.conversation import CallRecord, Conversation, ConversationTurn
from voicetestops.core.errors import ConfigurationError, InputError
from voicetestops.recordings.decoding import open_recording
from voicetestops.recordings.speech_detection import detect_speech
from voicetestops.settings.options import VoiceOptions
from voicetestops.speech.asr.base import SpeechRecognizer, run_fallback_pass
from voicetestops.speech.asr.registry import RecognizerPool
from voicetestops.speech.models import ModelStore


class RecordingTranscriber:
    """Transcribes the replies of stored calls. `stack` closes the recognizers."""

    def __init__(self, options: VoiceOptions, notify: Callable[[str], None], stack: AsyncExitStack) -> None:
        self._options = options
        self._models = ModelStore(options, notify)
        self._stack = stack
        self._passes_by_language: dict[str, list[SpeechRecognizer]] = {}
        #: The latest call's agent channel, which its other replies and passes need too.
        self._latest_audio: tuple[CallRecord, AudioBuffer] | None = None
        self._audio_lock = asyncio.Lock()

    async def transcribe_reply(
        self, conversation: Conversation, turn: ConversationTurn, request: FallbackRequest
    ) -> FallbackResult:
        """Returns the result of that fallback pass. Raises SetupError."""
        call, language = conversation.call, conversation.asr_language or "en"
        if not (call and call.recording and Path(call.recording).is_file()):
            raise InputError(
                "This check needs a fallback transcript, and the call's recording is missing. "
                "Run the scenario again."
            )
        passes = self._get_passes(language)
        if len(passes) != 1 + turn.fallback_pass_count:
            raise ConfigurationError(
                "This check needs a fallback transcript. Give rescore the --asr and "
                "VOICE_TESTOPS_WHISPER_MODEL of the run, or run the scenario again."
            )
        audio = await self._load_agent_channel(call, Path(call.recording))
        if turn.sample_ranges[-1][1] > len(audio.samples):
            raise InputError(f"{call.recording} is shorter than the stored call. Run the scenario again.")
        samples = np.concatenate([audio.samples[start:end] for start, end in turn.sample_ranges])
        return await run_fallback_pass(
            passes[request.recognizer_index], AudioBuffer(samples, audio.rate), language, request
        )

    @cached_property
    def _vad_model(self) -> VadModel:
        return VadModel(self._models.fetch_vad_model())

    def _get_passes(self, language: str) -> list[SpeechRecognizer]:
        if language not in self._passes_by_language:
            pool = RecognizerPool(self._options, self._models, [language])
            self._stack.push_async_callback(pool.close)
            self._passes_by_language[language] = pool.get_passes(language)
        return self._passes_by_language[language]

    async def _load_agent_channel(self, call: CallRecord, path: Path) -> AudioBuffer:
        """Returns it without the echo of the caller, whose words must not be taken for the agent's."""
        async with self._audio_lock:
            if self._latest_audio is None or self._latest_audio[0] is not call:
                with open_recording(path) as file:
                    columns = file.read(dtype="int16").T
                    left, right = (AudioBuffer(column.copy(), file.samplerate) for column in columns)
                channels = (right, left) if call.agent_channel == "left" else (left, right)
                _, agent_channel = await detect_speech(*channels, self._vad_model)
                self._latest_audio = call, agent_channel.audio
            return self._latest_audio[1]
