"""Splits English and Chinese text into words, counts them, and expands English contractions.

Import from here instead of writing a word pattern in another module:

- `count_words(text)` is for a speaking rate. `count_words(text, count_each_digit=True)` estimates how many
  words were spoken for a transcript.
- `split_words(text)` is for comparing utterances. `split_words(text, separate_numbers=True)` also keeps
  "7:30" and "2.5" whole.
- `scan_tokens(text)` yields typed tokens with their offsets, for phrase matching.
- `CONTRACTION_RULES` expands contractions without guessing, for phrase matching. `expand_contractions(text)`
  adds the guesses that keyword patterns need.

This module does not need the voice extra. Patterns are compiled on first use, to keep start-up fast.
"""

import re
from collections.abc import Callable, Iterator

from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.normalization import HAN_RANGE

#: The start of a Latin word, including after an escape such as \n in a reply that is quoted as JSON.
WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"

_HAN_CHARACTER = f"[{HAN_RANGE}]"
#: A Chinese word has about two characters.
_APPROXIMATE_HAN_WORD = f"{_HAN_CHARACTER}{{1,2}}"
_ALPHANUMERIC = rf"[^\W{HAN_RANGE}]"
_NON_DIGIT = rf"[^\W\d{HAN_RANGE}]"
_LETTER = rf"[^\W\d_{HAN_RANGE}]"
#: Combining accents, and the Indic and Thai vowel signs, which `\w` does not match.
_COMBINING_MARK = r"[\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]"

_WORD_PATTERN = LazyPattern(f"{_HAN_CHARACTER}|{_ALPHANUMERIC}+")
_WORD_OR_NUMBER_PATTERN = LazyPattern(rf"{_HAN_CHARACTER}|\d+(?:[.:]\d+)*|{_LETTER}+")
_WRITTEN_WORD_PATTERN = LazyPattern(rf"{_APPROXIMATE_HAN_WORD}|{_ALPHANUMERIC}+(?:'\w+)?")
_SPOKEN_WORD_PATTERN = LazyPattern(rf"\d|{_APPROXIMATE_HAN_WORD}|{_NON_DIGIT}+")
_TYPED_TOKEN_PATTERN = LazyPattern(
    r"(?P<ordinal>\d+th\b)"
    r"|(?P<number>\d+(?:[.:]\d+(?![.:]?\d))?)"
    rf"|(?P<han>{_HAN_CHARACTER}+)"
    rf"|(?P<word>(?:{_LETTER}|{_COMBINING_MARK}|'(?=[a-z]))+)"
)

_NEGATABLE_AUXILIARIES = "do|does|did|is|are|was|were|has|have|would|could|should|need|must"
_SUBJECTS_OF_IS = "it|that|there|here|what|who|he|she|everything|nothing"
_VERBS_BY_SUFFIX = {"ll": "will", "re": "are", "ve": "have"}
_IRREGULAR_CONTRACTIONS = {
    "cannot": "can not",
    "can't": "can not",
    "cant": "can not",
    "won't": "will not",
    "i'm": "i am",
    "gonna": "going to",
}

#: The placeholder words that `CONTRACTION_RULES` writes for 'd and 's, and their expansions, of which
#: the first is the more likely.
AMBIGUOUS_EXPANSIONS = {"wouldhad": ("would", "had"), "ishas": ("is", "has")}
#: For lowercase text, applied in order with `re.ASCII`.
CONTRACTION_RULES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (
        rf"(?<![a-z\d])(?:{'|'.join(_IRREGULAR_CONTRACTIONS)})(?![a-z'])",
        lambda match: _IRREGULAR_CONTRACTIONS[match[0]],
    ),
    (rf"\b({_NEGATABLE_AUXILIARIES}|had)n'?t\b", r"\1 not"),
    (r"\b([a-z]+)'(ll|re|ve)\b", lambda match: f"{match[1]} {_VERBS_BY_SUFFIX[match[2]]}"),
    (r"\b(i|you|we|they|he|she|it|that|there|who)'d\b", r"\1 wouldhad"),
    (rf"\b({_SUBJECTS_OF_IS})'s\b", r"\1 ishas"),
]
_CONTRACTION_PATTERNS = [
    (LazyPattern(source, re.ASCII), replacement) for source, replacement in CONTRACTION_RULES
]
#: Matches the first part of a contraction that ASR wrote without its apostrophe. The lookaheads keep the
#: words "well", "ill", "shell" and "hell".
_MISSING_APOSTROPHE = LazyPattern(
    r"\b(?:won(?=t\b)|i(?=(?:m|ve)\b)|(?:you|they)(?=re\b)|(?:we|you)(?=ve\b)|(?:you|it|they|that)(?=ll\b)"
    r"|we(?=ll (?:have|get|ask|call|check|send|be)\b)"
    r"|(?:i|she|he)(?=ll (?!and|or|with|for|in|at|since|after|health)[a-z])"
    rf"|(?<!on )(?:{_SUBJECTS_OF_IS})(?=s\b))"
)
_SPLIT_CANNOT = LazyPattern(r"\bcan not\b", re.ASCII)


def split_words(text: str, *, separate_numbers: bool = False) -> list[str]:
    """Returns the alphanumeric runs of `text`, with each Chinese character as a word of its own.

    With `separate_numbers`, a number is split from adjacent letters and keeps its inner "." and ":".
    """
    pattern = _WORD_OR_NUMBER_PATTERN if separate_numbers else _WORD_PATTERN
    return pattern.regex.findall(text)


def count_words(text: str, *, count_each_digit: bool = False) -> int:
    """Returns the number of words in `text`. Two Chinese characters count as one word.

    By default, a run of digits is one word, and so is a contraction. With `count_each_digit`, each digit is
    one word, as it is when dictated, and so is each part of a contraction.
    """
    pattern = _SPOKEN_WORD_PATTERN if count_each_digit else _WRITTEN_WORD_PATTERN
    return len(pattern.regex.findall(text))


def scan_tokens(text: str) -> Iterator[re.Match[str]]:
    """Yields the tokens of lowercase `text`. `lastgroup` is "ordinal", "number", "han" or "word".

    A "han" token is a whole run of Chinese characters.
    """
    return _TYPED_TOKEN_PATTERN.regex.finditer(text)


def expand_contractions(text: str) -> str:
    """Returns lowercase `text` with "we'll" as "we will", "dont" as "do not" and "can't" as "cannot"."""
    text = _MISSING_APOSTROPHE.regex.sub(r"\g<0>'", text)
    for pattern, replacement in _CONTRACTION_PATTERNS:
        text = pattern.regex.sub(replacement, text)
    for placeholder, expansions in AMBIGUOUS_EXPANSIONS.items():
        text = text.replace(placeholder, expansions[0])
    return _SPLIT_CANNOT.regex.sub("cannot", text)
