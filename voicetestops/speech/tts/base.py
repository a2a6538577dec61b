"""The interface of a speech synthesizer."""

from typing import Protocol

from voicetestops.audio.buffer import AudioBuffer


class SpeechSynthesizer(Protocol):
    """Converts text to audio in one voice."""

    def synthesize(self, text: str) -> AudioBuffer:
        """Returns `text` as speech, at any sample rate and level. Raises SetupError on failure.

        It blocks, and may be called from any thread. `VoiceSet` trims, normalizes and caches the result.
        """
