"""Lists the ways in which Whisper may write a phrase, since it finds any other spelling improbable."""

import re
import warnings
from collections.abc import Sequence

from voicetestops.text.normalization import normalize_text
from voicetestops.text.tokenizer import tokenize_speech

#: Letters, or a time, a whole amount or a short number. Other numbers and symbols have too many spellings.
_PLAIN_WORD_PATTERN = re.compile(r"[a-z]+|\d\d?:\d\d|\$?\d{1,3}", re.IGNORECASE)


def list_spellings(phrases: Sequence[str], language: str) -> dict[str, tuple[str, ...]]:
    """Maps each phrase to its spellings. It omits a phrase whose spellings cannot all be listed."""
    return {phrase: spellings for phrase in phrases if (spellings := _spell_phrase(phrase, language))}


def _spell_phrase(phrase: str, language: str) -> tuple[str, ...]:
    text = normalize_text(phrase).strip()
    spellings: list[str] = []
    if language == "zh":
        import cn2an

        with warnings.catch_warnings(action="ignore"):  # It warns of numerals that form no number.
            spellings = [text, cn2an.transform(text, "an2cn"), cn2an.transform(text, "cn2an")]
    elif language == "en" and _is_plain_english(text):
        spellings = [
            cased_text.replace(":", separator)
            for cased_text in (phrase.strip(), text, text.capitalize(), text.title())
            for separator in (":", ".", "")
        ]
    return tuple(dict.fromkeys(spellings))


def _is_plain_english(text: str) -> bool:
    """The tokenizer rewrites what has another spelling, such as a number in words or an abbreviation."""
    words = text.split()
    token_texts = {token.text for token in tokenize_speech(text).spoken_order}
    return all(
        _PLAIN_WORD_PATTERN.fullmatch(word) and (word in token_texts or not word.isalpha()) for word in words
    )
