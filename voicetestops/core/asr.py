"""The requests and results of fallback ASR passes. Each Whisper worker imports this module."""

from dataclasses import dataclass

#: Scoring abandons a phrase at this `log_ratio`, which therefore rules it out.
MIN_LOG_RATIO = -8.0


@dataclass(frozen=True, slots=True)
class PhraseScore:
    """How probable a transcript becomes, for the same audio, with `phrase` in place of a part of it."""

    phrase: str
    #: The natural logarithm of that probability divided by the transcript's own.
    log_ratio: float
    #: The part of the normalized transcript for which `log_ratio` is highest.
    replaced_text: str = ""


@dataclass(frozen=True, slots=True)
class FallbackRequest:
    """What a recognizer does with the audio of a reply that already has a transcript."""

    #: 0 is the recognizer of the first pass, and 1 that of the first fallback pass.
    recognizer_index: int
    #: The phrases to score.
    phrases: tuple[str, ...] = ()
    #: If it is set, `phrases` are scored against this text, and the audio is not transcribed again.
    known_text: str | None = None


@dataclass(frozen=True, slots=True)
class FallbackResult:
    """The result of one fallback pass."""

    text: str
    #: Empty if no score was requested, or if the engine reports only text.
    phrase_scores: tuple[PhraseScore, ...] = ()
