"""The interface of a speech recognizer. This module imports nothing from the `voice` extra."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from voicetestops.core.asr import FallbackRequest, FallbackResult, PhraseScore

if TYPE_CHECKING:
    from voicetestops.audio.buffer import AudioBuffer
    from voicetestops.core.conversation import TranscribedClip
    from voicetestops.settings.speech import AsrOptions
    from voicetestops.speech.models import ModelStore

#: ASR processes yield to the calls, and a fallback pass yields to the first passes that calls wait for.
FIRST_PASS_NICENESS = 5
FALLBACK_NICENESS = 19


@dataclass(frozen=True)
class Word:
    """A word of a transcript with its punctuation, or a character of a language that has no spaces."""

    text: str
    #: Estimates, in seconds from the start of the audio.
    start_s: float
    end_s: float
    #: From 0 to 1.
    confidence: float


@dataclass(frozen=True)
class Transcription:
    """The result of one ASR pass."""

    text: str
    #: From 0 to 1. None if `text` is empty, or if the engine reports no confidence.
    confidence: float | None
    latency_ms: int
    #: Empty if the engine reports only text.
    words: tuple[Word, ...] = ()
    #: The code of the language that was transcribed, if the engine reports it and `text` is not empty.
    language: str | None = None
    #: On a call, the parts that were transcribed separately. A recognizer leaves it empty.
    clips: tuple[TranscribedClip, ...] = ()
    #: Set only by a `PhraseScorer`. Audio that was transcribed in parts has a phrase's score for each.
    phrase_scores: tuple[PhraseScore, ...] = ()

    @classmethod
    def from_parts(cls, parts: Sequence[Transcription]) -> Transcription:
        """Returns the concatenation of `parts`, with their mean confidence and total latency."""
        confidences = [part.confidence for part in parts if part.confidence is not None]
        return cls(
            text=" ".join(part.text for part in parts if part.text),
            confidence=math.fsum(confidences) / len(confidences) if confidences else None,
            latency_ms=sum(part.latency_ms for part in parts),
            words=tuple(word for part in parts for word in part.words),
            language=next((part.language for part in parts if part.language), None),
            clips=tuple(clip for part in parts for clip in part.clips),
            phrase_scores=tuple(score for part in parts for score in part.phrase_scores),
        )

    def shift_times(self, offset_s: float) -> Transcription:
        """Returns a copy in which `offset_s` is added to the times of the words."""
        words = (
            replace(word, start_s=word.start_s + offset_s, end_s=word.end_s + offset_s) for word in self.words
        )
        return replace(self, words=tuple(words))


@dataclass(frozen=True, kw_only=True)
class RecognizerCapabilities:
    """What a recognizer's output can be relied on for."""

    #: It returns no words for noise, tones or music, instead of hallucinating some.
    detects_non_speech: bool = True
    #: A short clip costs less than a long one, so a reply is transcribed in parts while it is spoken.
    is_incremental: bool = True


class SpeechRecognizer(Protocol):
    """Converts audio to text. The owner must call `close`."""

    @property
    def capabilities(self) -> RecognizerCapabilities:
        """What this recognizer's output can be relied on for."""

    async def load(self) -> None:
        """Prepares the engine before any call is placed. Raises SetupError if it does not work."""

    async def transcribe(self, audio: AudioBuffer, language: str) -> Transcription:
        """Returns the text of `audio`. `language` is a base language code, or "auto"."""

    async def close(self) -> None:
        """Releases the engine's processes and connections."""


@runtime_checkable
class PhraseScorer(Protocol):
    """A recognizer that can also tell how probable a given phrase is."""

    async def transcribe_and_score(
        self, audio: AudioBuffer, language: str, phrases: Sequence[str]
    ) -> Transcription:
        """Returns what `transcribe` does, with the scores of `phrases`. They never influence the text."""

    async def score_phrases(
        self, audio: AudioBuffer, language: str, phrases: Sequence[str], text: str
    ) -> tuple[PhraseScore, ...]:
        """Returns the scores of `phrases` against `text`, which is a transcript of `audio`."""


async def run_fallback_pass(
    recognizer: SpeechRecognizer, audio: AudioBuffer, language: str, request: FallbackRequest
) -> FallbackResult:
    """Returns the text of `audio`, and the requested scores as far as `recognizer` can compute them."""
    phrases, known_text = request.phrases, request.known_text
    if known_text is not None:
        if not isinstance(recognizer, PhraseScorer):
            return FallbackResult(known_text)
        return FallbackResult(
            known_text, await recognizer.score_phrases(audio, language, phrases, known_text)
        )
    if phrases and isinstance(recognizer, PhraseScorer):
        transcription = await recognizer.transcribe_and_score(audio, language, phrases)
    else:
        transcription = await recognizer.transcribe(audio, language)
    ascending_scores = sorted(transcription.phrase_scores, key=lambda score: score.log_ratio)
    best_scores = {score.phrase: score for score in ascending_scores}
    return FallbackResult(transcription.text, tuple(best_scores.values()))


@dataclass(frozen=True, kw_only=True)
class RecognizerConfig:
    """What a recognizer factory receives."""

    options: AsrOptions
    models: ModelStore
    #: The Whisper size or ggml path for this pass. Other engines ignore it.
    whisper_model: str
    #: False for the first pass, whose result a call in progress may be waiting for.
    is_fallback: bool


type RecognizerFactory = Callable[[RecognizerConfig], SpeechRecognizer]
