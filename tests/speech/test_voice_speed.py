"""VOICE_TESTOPS_TTS_SPEED."""

import os

from voicetestops.settings.model import Settings
from voicetestops.speech.models import ModelStore
from voicetestops.speech.tts.voices import build_caller_voices


def test_faster_voice_is_shorter_and_has_its_own_cache_entry():
    durations_s = []
    for speed in ("1", "1.5"):
        settings = Settings.load({}, os.environ | {"VOICE_TESTOPS_TTS_SPEED": speed})
        voices = build_caller_voices(settings, ModelStore(settings, print))
        durations_s.append(voices.synthesize("What are your opening hours?", "en").duration_s)
    assert 0.6 < durations_s[1] / durations_s[0] < 0.9
