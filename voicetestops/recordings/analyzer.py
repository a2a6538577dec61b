"""Runs speech detection and recognition on recordings, and returns their conversations."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from voicetestops.audio.buffer import AudioBuffer
from voicetestops.audio.dtmf import DtmfTone, find_dtmf_tones
from voicetestops.audio.vad_model import VadModel
from voicetestops.call.recording_marks import RecordingMarks
from voicetestops.core.asr import FallbackRequest, FallbackResult
from voicetestops.core.conversation import Conversation, ConversationTurn
from voicetestops.core.errors import ConfigurationError, InputError
from voicetestops.core.messages import format_message
from voicetestops.recordings.conversation import build_recorded_conversation
from voicetestops.recordings.decoding import read_channels
from voicetestops.recordings.reconstruction import reconstruct_call
from voicetestops.recordings.speech_detection import Channel, detect_speech
from voicetestops.recordings.transcription import (
    AUTO_LANGUAGE,
    ProgressHandler,
    RecordingTranscriber,
    identify_spoken_language,
)
from voicetestops.recordings.utterances import group_segments
from voicetestops.settings.transcripts import TranscriptOptions
from voicetestops.speech.asr.base import SpeechRecognizer, run_fallback_pass
from voicetestops.speech.asr.registry import RecognizerPool
from voicetestops.speech.asr.whisper import is_language_supported
from voicetestops.speech.models import ModelStore
from voicetestops.text.language import get_base_language
from voicetestops.text.words import count_words

logger = logging.getLogger(__name__)

_TONE_MARGIN_S = 0.02


@dataclass(frozen=True)
class AnalyzedCall:
    """The conversation in a recording. It holds the agent's audio, for fallback ASR passes."""

    conversation: Conversation
    agent_audio: AudioBuffer


class RecordingAnalyzer:
    """Shares the speech models between recordings. The owner must call `aclose`."""

    def __init__(
        self, options: TranscriptOptions, language: str | None, notify: Callable[[str], None]
    ) -> None:
        """Without `language`, each recording's is identified. Downloads missing models; raises SetupError."""
        self._options = options
        self._models = ModelStore(options, notify)
        self._vad_model = VadModel(self._models.fetch_vad_model())
        self._language = get_base_language(options.whisper_language or language or AUTO_LANGUAGE)
        if not is_language_supported(self._language):
            raise ConfigurationError(
                f'--language: speech in "{self._language}" cannot be recognized. Use a code such as en or zh.'
            )
        self._pools: dict[str, RecognizerPool] = {}
        self._get_recognizers(self._language)

    async def aclose(self) -> None:
        """Stops the recognizers. `transcribe_fallback` starts new ones, in any event loop."""
        while self._pools:
            await self._pools.popitem()[1].close()

    async def transcribe_fallback(
        self, call: AnalyzedCall, turn: ConversationTurn, request: FallbackRequest
    ) -> FallbackResult:
        """Runs the fallback ASR pass of `request` on a turn of `call`."""
        samples = np.concatenate([call.agent_audio.samples[start:end] for start, end in turn.sample_ranges])
        language = call.conversation.asr_language or AUTO_LANGUAGE
        recognizer = self._get_recognizers(language)[request.recognizer_index]
        return await run_fallback_pass(
            recognizer, AudioBuffer(samples, call.agent_audio.rate), language, request
        )

    async def analyze(self, path: Path, on_progress: ProgressHandler | None = None) -> AnalyzedCall:
        """Raises InputError if the file is unusable, and another SetupError if a program or model fails."""
        caller_channel, agent_channel, tones, marks = await self._detect_speech(path)
        rate = agent_channel.audio.rate
        caller_segments, agent_segments = caller_channel.activity.segments, agent_channel.activity.segments
        caller = group_segments(caller_segments, agent_segments, rate)
        agent = group_segments(agent_segments, caller_segments, rate)
        utterances = [(caller_channel.audio, part) for part in caller]
        utterances += [(agent_channel.audio, part) for part in agent]

        language, recognizers = self._language, self._get_recognizers(self._language)
        if language == AUTO_LANGUAGE and utterances and recognizers:
            language = await identify_spoken_language(recognizers[0], utterances)
            recognizers = self._get_recognizers(language)
        transcriber = RecordingTranscriber(recognizers[0], language) if recognizers else None
        if transcriber:
            transcribed = await transcriber.transcribe_utterances(utterances, on_progress)
            # Sound without words, such as a cough, is not speech.
            agent = [part for part in transcribed[len(caller) :] if count_words(part.text)]
            caller = [part for part in transcribed[: len(caller)] if count_words(part.text)]
        if not (caller or agent or tones):
            raise InputError(
                format_message("recording.no_speech", "The recording has no speech in either channel.")
            )

        call = await asyncio.to_thread(reconstruct_call, agent_channel, caller, agent, tones, marks)
        transcriptions = [
            await transcriber.transcribe_reply(agent_channel.audio, turn.segments, agent)
            if transcriber
            else None
            for turn in call.agent_turns
        ]
        conversation = await asyncio.to_thread(
            build_recorded_conversation, call, transcriptions, path, len(recognizers[1:])
        )
        logger.debug(
            "Found %d turns in a recording of %.0f s", len(conversation.turns), call.recording.end_time
        )
        return AnalyzedCall(
            self._annotate(conversation, language, has_agent_speech=bool(agent)), agent_channel.audio
        )

    async def _detect_speech(self, path: Path) -> tuple[Channel, Channel, list[DtmfTone], RecordingMarks]:
        caller_audio, agent_audio, marks = await asyncio.to_thread(read_channels, path)
        if self._options.agent_channel == "left":
            caller_audio, agent_audio = agent_audio, caller_audio
        tones = await asyncio.to_thread(find_dtmf_tones, caller_audio)
        margin = round(_TONE_MARGIN_S * caller_audio.rate)
        for tone in tones:  # The VAD may take a tone for speech.
            caller_audio.samples[max(0, tone.segment.start - margin) : tone.segment.end + margin] = 0
        caller_channel, agent_channel = await detect_speech(caller_audio, agent_audio, self._vad_model)
        return caller_channel, agent_channel, tones, marks

    def _annotate(self, conversation: Conversation, language: str, *, has_agent_speech: bool) -> Conversation:
        assert conversation.call
        channel = self._options.agent_channel
        error = format_message(
            "recording.silent_agent",
            "The agent never spoke: its channel has no speech. If both parties are in the other channel, "
            "export the call with each on its own.",
        )
        return replace(
            conversation,
            call=conversation.call.model_copy(
                update={"agent_channel": channel if channel == "left" else None}
            ),
            asr_language=language if self._get_recognizers(language) else None,
            agent_error=None if has_agent_speech else error,
        )

    def _get_recognizers(self, language: str) -> list[SpeechRecognizer]:
        """Returns the ASR passes. Those for "auto" have no fallback, whose models are a large download."""
        if language not in self._pools:
            has_fallback = language != AUTO_LANGUAGE
            self._pools[language] = RecognizerPool(
                self._options, self._models, [language], has_fallback=has_fallback
            )
        return self._pools[language].get_passes(language)
