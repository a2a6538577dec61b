"""Selects a voice for each language, and normalizes and caches the synthesized speech."""

import logging
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

import numpy as np

from voicetestops import __version__
from voicetestops.audio.buffer import SPEECH_SAMPLE_RATE, AudioBuffer
from voicetestops.core.errors import ConfigurationError, OutputError
from voicetestops.settings.speech import TtsOptions
from voicetestops.speech.integrity import is_intact, record_checksum
from voicetestops.speech.models import ModelStore
from voicetestops.speech.tts.base import SpeechSynthesizer
from voicetestops.speech.tts.embedded import get_voice_language, load_embedded_synthesizer
from voicetestops.speech.tts.text_normalization import normalize_for_tts
from voicetestops.text.sentences import split_sentences
from voicetestops.utils.files import replace_atomically

logger = logging.getLogger(__name__)

CALLER_VOICES = {"en": "en_US-john-medium", "zh": "zf_xiaoxiao"}
_ANY_LANGUAGE = "*"
_DEFAULT_API_VOICE = "alloy"
#: Gives an active speech level of about -20 dBFS, which is typical of a telephone call.
_PEAK_AMPLITUDE = 0.6
#: A synthesizer may pause for much longer, which an agent would detect as the end of the turn.
_MAX_PAUSE_S = 0.2
#: About 50 MB of speech.
_MAX_CACHED_SENTENCES = 1000


class VoiceSet:
    """One voice for each language, with a disk cache of synthesized speech. Its methods block."""

    def __init__(
        self,
        models: ModelStore,
        voices_by_language: Mapping[str, str],
        synthesizers: Mapping[str, SpeechSynthesizer] = {},
        *,
        speed: float = 1,
    ) -> None:
        """`voices_by_language` maps a language code, or "*" for any language, to a voice name.

        `synthesizers` maps a voice name to its engine. Any other name must be a Piper or Kokoro voice,
        which speaks at `speed`.
        """
        self._models = models
        self._speed = speed
        self._voices_by_language = voices_by_language
        self._external_synthesizers = synthesizers
        self._synthesizers = dict(synthesizers)
        self._load_lock = threading.Lock()
        self._get_sentence = lru_cache(_MAX_CACHED_SENTENCES)(self._run_synthesizer)

    def supports_language(self, language: str) -> bool:
        """Returns whether there is a voice for `language`."""
        return language in self._voices_by_language or _ANY_LANGUAGE in self._voices_by_language

    def load_voice_if_needed(self, text: str, language: str) -> bool:
        """Downloads and loads the embedded voice, unless `text` is cached. Returns False for another engine.

        After True, `synthesize` waits for neither the network nor a command.
        """
        voice = self._get_voice(language)
        if voice in self._external_synthesizers:
            return False
        if voice not in self._synthesizers:
            text = _normalize_text(text, language)
            if re.search(r"\w", text) and not is_intact(self._get_cache_path(voice, text)):
                self._load_synthesizer(voice)
        return True

    def synthesize(self, text: str, language: str) -> AudioBuffer:
        """Returns `text` as speech at SPEECH_SAMPLE_RATE. The result is empty if nothing is audible."""
        voice, text = self._get_voice(language), _normalize_text(text, language)
        if not re.search(r"\w", text):
            return AudioBuffer(np.zeros(0, np.int16), SPEECH_SAMPLE_RATE)
        cache_path = self._get_cache_path(voice, text)
        if is_intact(cache_path):
            return AudioBuffer.read_wav(cache_path)
        audio = self._run_synthesizer(voice, text)
        if len(audio.samples):
            with suppress(OSError, OutputError):  # A cache that cannot be written costs only time.
                with replace_atomically(cache_path) as temporary_path:
                    audio.write_wav(temporary_path)
                record_checksum(cache_path)
        return audio

    def synthesize_private(self, text: str, language: str) -> AudioBuffer:
        """Like `synthesize`, but caches each sentence, and only in memory, since it may be personal data."""
        voice = self._get_voice(language)
        pause = np.zeros(round(_MAX_PAUSE_S * SPEECH_SAMPLE_RATE), np.int16)
        parts = [pause[:0]]
        for sentence in split_sentences(_normalize_text(text, language)):
            if re.search(r"\w", sentence):
                parts += [self._get_sentence(voice, sentence.strip()).samples, pause]
        return AudioBuffer(np.concatenate(parts[:-1] or parts), SPEECH_SAMPLE_RATE)

    def _get_voice(self, language: str) -> str:
        return self._voices_by_language.get(language) or self._voices_by_language[_ANY_LANGUAGE]

    def _get_cache_path(self, voice: str, text: str) -> Path:
        if self._speed != 1:
            voice = f"{voice} {self._speed}"
        cache_key = sha256(f"{__version__}\n{voice}\n{text}".encode()).hexdigest()[:32]
        return self._models.cache_directory / "speech" / f"{cache_key}.wav"

    def _load_synthesizer(self, voice: str) -> SpeechSynthesizer:
        with self._load_lock:
            if voice not in self._synthesizers:
                self._synthesizers[voice] = load_embedded_synthesizer(self._models, voice, self._speed)
        return self._synthesizers[voice]

    def _run_synthesizer(self, voice: str, text: str) -> AudioBuffer:
        logger.debug("Speech cache miss; synthesizing %d characters", len(text))
        return _normalize_audio(self._load_synthesizer(voice).synthesize(text))


def build_caller_voices(options: TtsOptions, models: ModelStore) -> VoiceSet:
    """Returns the caller's voices for the engine that `options` selects."""
    if "://" in options.tts_engine:
        from voicetestops.speech.api import ApiSynthesizer

        api_voice = options.tts_voice or _DEFAULT_API_VOICE
        # The voice name is part of the cache key, so it includes everything that affects the audio.
        voice = f"{options.tts_engine} {options.tts_model} {api_voice}"
        return VoiceSet(models, {_ANY_LANGUAGE: voice}, {voice: ApiSynthesizer(options, api_voice)})
    if options.tts not in (None, "embedded"):
        raise ConfigurationError("--tts: should be embedded or the URL of an OpenAI-compatible API.")
    if options.tts_engine == "command" and options.tts_command:
        from voicetestops.speech.command import CommandSynthesizer

        synthesizer = CommandSynthesizer(options.tts_command, options.asr_timeout_ms)
        return VoiceSet(models, {_ANY_LANGUAGE: options.tts_command}, {options.tts_command: synthesizer})
    if not options.tts_voice:
        return VoiceSet(models, CALLER_VOICES, speed=options.tts_speed)
    language = get_voice_language(options.tts_voice)
    if language is None:
        raise ConfigurationError(
            "VOICE_TESTOPS_TTS_VOICE: should be a voice name such as de_DE-thorsten-medium or af_heart."
        )
    return VoiceSet(models, CALLER_VOICES | {language: options.tts_voice}, speed=options.tts_speed)


def build_scenario_voices(options: TtsOptions, models: ModelStore, voice: str, language: str) -> VoiceSet:
    """Returns the voices for a scenario's `voice`. Raises ConfigurationError if that is unusable."""
    if options.tts_engine == "command":
        raise ConfigurationError("a voice cannot be passed to VOICE_TESTOPS_TTS_COMMAND")
    if "://" not in options.tts_engine:
        voice_language = get_voice_language(voice)
        if voice_language is None:
            raise ConfigurationError(f'"{voice}" is not the name of a Piper or Kokoro voice')
        if voice_language != language:
            raise ConfigurationError(
                f'"{voice}" speaks "{voice_language}", but the scenario is in "{language}"'
            )
    return build_caller_voices(options.model_copy(update={"tts_voice": voice}), models)


def _normalize_text(text: str, language: str) -> str:
    return normalize_for_tts(text, language) if language in CALLER_VOICES else text


def _normalize_audio(audio: AudioBuffer) -> AudioBuffer:
    """Resamples, trims silence, shortens pauses, and scales the peak to _PEAK_AMPLITUDE."""
    trimmed = audio.resample(SPEECH_SAMPLE_RATE).trim_silence().limit_pauses(_MAX_PAUSE_S)
    if not len(trimmed.samples):
        return trimmed
    floats = trimmed.to_floats()
    return AudioBuffer.from_floats(floats * (_PEAK_AMPLITUDE / np.abs(floats).max()), SPEECH_SAMPLE_RATE)
