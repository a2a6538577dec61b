"""Tokenizes text into pronunciations and values, which do not depend on a speech recognizer's spelling.

The libraries that it uses come with the voice extra.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from voicetestops.text.inverse_normalization import inverse_normalize_text, reorder_dates_and_times
from voicetestops.text.normalization import OffsetMappedText, RewriteRule, Span, normalize_text
from voicetestops.text.numbers import CHINESE_DIGITS
from voicetestops.text.words import AMBIGUOUS_EXPANSIONS, CONTRACTION_RULES, scan_tokens


@dataclass(frozen=True)
class Token:
    """A word, a Chinese character or a number."""

    kind: Literal["word", "han", "number"]
    text: str
    #: Offsets in the normalized text. The two tokens of "can't" have the same span.
    span: Span
    #: The text between the previous token and this one.
    separator: str
    #: For a word, its spellings and homophone groups. For a Chinese character, its pinyin with tones.
    pronunciations: frozenset[str]
    #: For a Chinese character, how many characters of its dictionary word precede and follow it.
    word_extent: tuple[int, int] = (0, 0)

    @property
    def is_in_compound_word(self) -> bool:
        """Whether this is a Chinese character in a dictionary word of several characters."""
        return any(self.word_extent)


type TokenSequence = tuple[Token, ...]


class Tokenization(NamedTuple):
    """The two token sequences of one text."""

    spoken_order: TokenSequence
    #: With dates, times and ranges in one word order.
    canonical_order: TokenSequence


#: Common single-character words, which are not ASR errors: the 是用 of 是用现金 does not match 使用.
SINGLE_CHARACTER_WORDS = (
    "是的了在有就也都要会和与到把被给让请您你我他她这那可能想说去来用做再还又很为从对等问及或已将向以个"
    "吗呢吧好先只"
)

_CANONICAL_SPELLINGS = {
    "okay": "ok",
    "alright": "all right",
    "til": "till",
    # Not in `CONTRACTION_RULES`, since the judge's lexicon takes "want to" and "let us" for keywords.
    "wanna": "want to",
    "let's": "let us",
    "dr": "doctor",
    "mr": "mister",
    "ave": "avenue",
    "rd": "road",
    "blvd": "boulevard",
    "mins": "minutes",
    "hrs": "hours",
    "km": "kilometers",
    "kg": "kilograms",
    "mg": "milligrams",
}
_WORD_RULES: list[RewriteRule] = [
    (
        rf"(?<![a-z\d])(?:{'|'.join(_CANONICAL_SPELLINGS)})(?![a-z'])",
        lambda match: _CANONICAL_SPELLINGS[match[0]],
    ),
    *CONTRACTION_RULES,
    (r"\b(some|any|every) one\b", r"\1one"),
    (r"\b(?:u[hm]+|erm)\b,?", " "),
    ("&", " and "),
]
# Only words that are homophones in every accent, and no pair that could invert a meaning, such as no/know.
_HOMOPHONE_GROUPS = """
    to/too their/there hour/our week/weak wait/weight right/write sale/sail fare/fair here/hear
    buy/by/bye cent/sent/scent whole/hole piece/peace suite/sweet pair/pear plain/plane mail/male meet/meat
    brake/break check/cheque site/sight/cite weather/whether wear/where waive/wave waived/waved waiver/waver
    principal/principle allowed/aloud due/dew board/bored complimentary/complementary aisle/isle cell/sell
    loan/lone heal/heel pain/pane root/route steak/stake rain/reign flu/flew cash/cache council/counsel
    patients/patience residents/residence assistants/assistance higher/hire passed/past billed/build
    gray/grey jewelry/jewellery tire/tyre program/programme inquiry/enquiry adviser/advisor
    st/street st/saint
"""
_BRITISH_SUFFIX_PATTERN = re.compile(
    r"(?<=[a-z]{4})is(?=(?:e[ds]?|ing|ation)$)|(?<=[a-z]{3})our(?!c)|(?<=[a-z]{2}[bt])re(?=s?$)"
    r"|(?<=[a-z]{3}e)ll(?=(?:ed|ing|ers?)$)|(?<=[a-z]{3}l)ogue(?=s?$)|(?<=[a-z]{2}[cf]en)ce(?=s?$)"
)
_AMERICAN_SUFFIXES = {"is": "iz", "our": "or", "re": "er", "ll": "l", "ogue": "og", "ce": "se"}
_ACCENT_TABLE = {ord(letter): unicodedata.normalize("NFD", letter)[0] for letter in "éèï"}
_NUMERALS_BY_NUMBER = {
    **{str(value): numeral for value, numeral in enumerate(CHINESE_DIGITS)},
    "2": "二两",
    "10": "十",
}
_NEUTRAL_TONE = "5"


@lru_cache(maxsize=2048)
def tokenize_speech(text: str) -> Tokenization:
    """Normalizes `text`, rewrites its numbers in digits, and returns its tokens."""
    mapped_text = OffsetMappedText(normalize_text(text))
    mapped_text.apply_rules(_WORD_RULES)
    inverse_normalize_text(mapped_text)
    spoken_order = _build_tokens(mapped_text)
    reorder_dates_and_times(mapped_text)
    return Tokenization(spoken_order, _build_tokens(mapped_text))


def get_syllables(token: Token) -> frozenset[str]:
    """Returns the possible pinyin of `token`, with tone numbers, or an empty set for a non-Chinese word.

    The numbers 0 to 10 have syllables too, since a recognizer may write 一生 for 医生.
    """
    if token.kind == "number" and token.text in _NUMERALS_BY_NUMBER:
        return frozenset().union(*_convert_to_pinyin(_NUMERALS_BY_NUMBER[token.text]))
    return token.pronunciations if token.kind == "han" else frozenset()


def get_toneless_syllables(token: Token) -> set[str]:
    """Returns `get_syllables(token)` without the tone numbers."""
    return {syllable[:-1] for syllable in get_syllables(token)}


def is_homophone(token: Token, other_token: Token) -> bool:
    """Returns whether the tokens share a Mandarin syllable and its tone. The neutral tone matches any."""
    return any(
        syllable == other or (syllable[:-1] == other[:-1] and _NEUTRAL_TONE in (syllable[-1], other[-1]))
        for syllable in get_syllables(token)
        for other in get_syllables(other_token)
    )


def _build_tokens(mapped_text: OffsetMappedText) -> TokenSequence:
    tokens: list[Token] = []
    previous_end = 0
    for match in scan_tokens(mapped_text.text):
        start, end = match.span()
        separator = mapped_text.text[previous_end:start]
        previous_end = end
        if match["han"]:
            tokens += _build_han_tokens(mapped_text, match, separator)
        elif match["number"]:
            tokens.append(
                Token("number", match[0], mapped_text.get_source_span(start, end), separator, frozenset())
            )
        else:
            tokens.append(_build_word_token(match[0], mapped_text.get_source_span(start, end), separator))
    return tuple(tokens)


def _build_han_tokens(mapped_text: OffsetMappedText, match: re.Match[str], separator: str) -> Iterator[Token]:
    characters = match[0]
    properties = zip(characters, _convert_to_pinyin(characters), _list_word_extents(characters), strict=True)
    for offset, (character, syllables, word_extent) in enumerate(properties, start=match.start()):
        span = mapped_text.get_source_span(offset, offset + 1)
        yield Token("han", character, span, separator, syllables, word_extent)
        separator = ""


def _build_word_token(word: str, span: Span, separator: str) -> Token:
    spellings = AMBIGUOUS_EXPANSIONS.get(word) or (_canonicalize_spelling(word),)
    groups_by_word = _index_homophone_groups()
    pronunciations = frozenset(spellings).union(*(groups_by_word.get(spelling, ()) for spelling in spellings))
    return Token("word", spellings[0], span, separator, pronunciations)


def _canonicalize_spelling(word: str) -> str:
    """Returns `word` in American spelling, without apostrophes or a single accent such as that of "café"."""
    if not word.isascii() and sum(not letter.isascii() for letter in word) == 1:
        word = word.translate(_ACCENT_TABLE)
    return _BRITISH_SUFFIX_PATTERN.sub(lambda match: _AMERICAN_SUFFIXES[match[0]], word.replace("'", ""))


@cache
def _index_homophone_groups() -> dict[str, set[str]]:
    groups_by_word: dict[str, set[str]] = {}
    for group in _HOMOPHONE_GROUPS.split():
        for word in group.split("/"):
            groups_by_word.setdefault(word, set()).add(group)
    return groups_by_word


def _list_word_extents(characters: str) -> list[tuple[int, int]]:
    import rjieba

    words = rjieba.cut(characters, hmm=False)
    return [(index, len(word) - index - 1) for word in words for index in range(len(word))]


@lru_cache(maxsize=4096)
def _convert_to_pinyin(characters: str) -> tuple[frozenset[str], ...]:
    """Returns each character's pinyin in context and in isolation, since ASR may have split its word."""
    from pypinyin import Style, lazy_pinyin

    def look_up_pinyin(text: str) -> list[str]:
        return lazy_pinyin(text, style=Style.TONE3, neutral_tone_with_five=True, errors="ignore")

    isolated_syllables = []
    for character in characters:
        syllables = look_up_pinyin(character)
        isolated_syllables.append(syllables[0] if syllables else f"{character}0")
    contextual_syllables = look_up_pinyin(characters)
    if len(contextual_syllables) != len(isolated_syllables):  # Some characters have no pinyin.
        contextual_syllables = isolated_syllables
    return tuple(frozenset(pair) for pair in zip(isolated_syllables, contextual_syllables, strict=True))
