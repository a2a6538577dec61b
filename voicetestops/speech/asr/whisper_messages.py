"""The messages between a Whisper recognizer and its worker processes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from voicetestops.core.asr import PhraseScore
from voicetestops.speech.asr.base import Word

#: Kana and Chinese characters, which are written without spaces.
_UNSPACED_CHARACTER = re.compile("[\u3040-\u9fff]")


@dataclass(frozen=True, kw_only=True)
class DecodeRequest:
    """One clip of at most 30 s, at 16 kHz. Empty `samples` only load the model."""

    model_path: Path
    thread_count: int
    niceness: int
    language: str
    samples: NDArray[np.float32]
    #: The worker abandons the request once this file has been deleted.
    lease_path: Path
    #: The phrases to score, once the clip has been transcribed without them.
    spellings_by_phrase: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: If it is set, they are scored against this text, and the result has no tokens.
    known_text: str | None = None


@dataclass(frozen=True)
class DecodedToken:
    """A text token. Its bytes may be only a part of a UTF-8 character."""

    content: bytes
    start_s: float
    end_s: float
    probability: float


@dataclass(frozen=True)
class DecodedSegment:
    """The text tokens between two of Whisper's timestamps."""

    tokens: tuple[DecodedToken, ...]
    end_s: float

    @property
    def content(self) -> bytes:
        """The text, in UTF-8."""
        return b"".join(token.content for token in self.tokens)


@dataclass(frozen=True)
class DecodeResult:
    """The text tokens of a clip, and the language in which they were decoded."""

    tokens: tuple[DecodedToken, ...]
    language: str
    phrase_scores: tuple[PhraseScore, ...] = ()

    @property
    def text(self) -> str:
        """The transcript, with any sound tags."""
        return _join_tokens(self.tokens).strip()

    def list_words(self) -> list[Word]:
        """Groups the tokens into words. A word's confidence is the probability of its least likely token."""
        groups: list[list[DecodedToken]] = []
        for token in self.tokens:
            if not groups or _starts_word(token, _join_tokens(groups[-1])):
                groups.append([])
            groups[-1].append(token)
        return [
            Word(
                _join_tokens(group).strip(),
                group[0].start_s,
                group[-1].end_s,
                # The choice between a comma and a period says nothing about the word.
                min((token.probability for token in group if not _is_punctuation(token)), default=1.0),
            )
            for group in groups
        ]


def _join_tokens(tokens: list[DecodedToken] | tuple[DecodedToken, ...]) -> str:
    return b"".join(token.content for token in tokens).decode(errors="replace")


def _starts_word(token: DecodedToken, previous_text: str) -> bool:
    if token.content.startswith(b" "):
        return True
    if previous_text.endswith("\ufffd") or _is_punctuation(token):
        return False
    return _UNSPACED_CHARACTER.search(previous_text) is not None


def _is_punctuation(token: DecodedToken) -> bool:
    return re.search(r"[\w\ufffd]", _join_tokens([token])) is None
