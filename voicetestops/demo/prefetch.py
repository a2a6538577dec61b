"""Downloads every model that the default options and the demo use."""

from collections.abc import Callable

from voicetestops.settings.model import Settings
from voicetestops.text.language import get_base_language
from voicetestops.utils.dependencies import require_voice_extra

#: Synthesizing any text downloads the voice's model files.
_SAMPLE_TEXT_BY_LANGUAGE = {"en": "Hello.", "zh": "你好。"}


def fetch_models(settings: Settings, notify: Callable[[str], None]) -> None:
    """Downloads the VAD, ASR and TTS models for --language, or else for English and Mandarin."""
    require_voice_extra()
    from voicetestops.demo.voice_agent import AGENT_VOICES
    from voicetestops.speech.asr.registry import RecognizerPool
    from voicetestops.speech.models import ModelStore
    from voicetestops.speech.tts.voices import CALLER_VOICES, VoiceSet

    languages = [get_base_language(settings.language)] if settings.language else [*_SAMPLE_TEXT_BY_LANGUAGE]
    models = ModelStore(settings, notify)
    models.fetch_vad_model()
    RecognizerPool(settings, models, languages)  # Construction downloads the models, and starts no process.
    for language in languages:
        if language not in _SAMPLE_TEXT_BY_LANGUAGE:
            continue
        for voices_by_language in (CALLER_VOICES, AGENT_VOICES):
            VoiceSet(models, voices_by_language).synthesize(_SAMPLE_TEXT_BY_LANGUAGE[language], language)
    notify(f"The models are in {models.cache_directory}")
