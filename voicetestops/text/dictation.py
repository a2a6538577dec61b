"""Scans text for codes: numbers and identifiers that are written, dictated or spelled.

"48 19", "four eight one nine" and "forty-eight nineteen" are one code, as are "Nora" and "N-O-R-A".
"""

import re
import string
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.name_words import can_match, collect_tokens, split_keywords
from voicetestops.text.numbers import DIGITS_BY_WORD, ENGLISH_DIGITS, REPEAT_COUNTS, extract_digits

_DIGITS_BY_WORD = {
    **DIGITS_BY_WORD,
    "thousand": "000",
    **{
        word: str(digit)
        for digit, word in enumerate(
            split_keywords(
                """
            ноль один два три четыре пять шесть семь восемь девять
            """
            )
        )
    },
    **{
        word: str(digit)
        for digit, word in enumerate(
            split_keywords(
                """
        không một hai ba bốn năm sáu bảy tám chín
        """
            )
        )
    },
}
#: A single "o" is a letter unless it stands among digits.
del _DIGITS_BY_WORD["o"]
NUMBER_WORDS = frozenset(word for word in _DIGITS_BY_WORD if len(word) > 1)
NUMBER_WORD_SOURCE = f"(?:{'|'.join(sorted(filter(str.isascii, NUMBER_WORDS), key=len, reverse=True))})"
_NATO_WORDS = frozenset(
    split_keywords(
        """
        alpha alfa bravo charlie delta echo foxtrot golf hotel india juliet juliett kilo lima mike
        november oscar papa quebec romeo sierra tango uniform victor whiskey whisky xray yankee zulu
        """
    )
)
_CONNECTORS = frozenset(("dash", "hyphen", "capital", "uh", "um", "uhm", "er"))
_SYMBOL_WORDS = frozenset((*NUMBER_WORDS, *_NATO_WORDS, *_CONNECTORS, *REPEAT_COUNTS))
_HAN_DIGIT = f"[{''.join(word for word in _DIGITS_BY_WORD if len(word) == 1)}]"
_TOKEN = LazyPattern(
    rf"\\[nrt]|\[[a-z][a-z_ ]{{1,20}}(?:\d{{1,9}}m?s?)?\]|<\w+>|{_HAN_DIGIT}|[^\W\u3000-\u9fff]+(?:'[a-z]+)?"
)
# Prefilters. A text without any of these has no code of three characters, and no two spelled letters.
_DIGIT_SEQUENCE = re.compile(
    r"\d(?:[^\w:]{0,5}\d[^\w:]{0,5}\d|[ -][b-z]\b(?!\.m|')|(?!(?:st|nd|rd|th|[ap]m)\b)[a-z]"
    r"|(?<=[a-z]\d)|(?<=\b[b-z][ -]\d)| \[p)"
)
_SHORT_NUMBER = LazyPattern(r"\d(?<=[a-z]{2} \d)\d{0,3}(?=[.,?!]?(?:$| [a-z]{2}))")
_HAN_DIGIT_SEQUENCE = LazyPattern(rf"{_HAN_DIGIT}\W?(?:\d|{_HAN_DIGIT})")
_LETTER_SEQUENCE = LazyPattern(r"(?<![\w'])[a-z](?:[ ,.-]{1,3}[a-z](?![\w'])|,? (?:as in|like|for) )")
_KEYWORDS = NUMBER_WORDS - {"oh"}
_WORD = re.compile(r"[\w']+")
#: These four occur alone in most texts, as words or after an apostrophe.
_LETTERS = frozenset(string.ascii_lowercase) - {"a", "i", "s", "t"}
_SEPARATOR = LazyPattern(r"(?:[\s,.，、…‐-—()-]|\\n|\[[a-z][^\]\[]{1,24}\]|<\w+>){0,5}")
_ID_PREFIX = LazyPattern(r"[a-z]{2,4}-\d{3}")
_SPELLING_AID = LazyPattern(r",? (?:as in|like in|like|for) ([a-z]+)")
_UNIT = (
    r"dollars?|bucks|cents?|euros?|pounds?|usd|percent|people|persons?|guests?|tickets?|seats?|items?|points"
    r"|miles?|ms|seconds?|minutes?|mins?|hours?|days?|nights?|weeks?"
    r"|months?|years?|[ap]\.? ?m|o'clock|рубл\w+"
)
#: Amounts, times, dates, versions and addresses of hosts, none of which is a code.
_QUANTITY = LazyPattern(
    # The lookahead rejects most offsets with one test.
    r"(?=[$€£¥￥\d.]|\b(?:[otfsenz][nwheoil]|hu))(?:[$€£¥￥] ?\d[\d,.]*+|(?<![\d.])(?:\d\d?:\d\d(?::\d\d)?"
    r"|\d{1,3}(?:,\d{3}){1,8}+(?!\d)|\d{1,6}\.\d\d?(?!\.?\d)"
    r"|\d{4}-\d\d-\d\d(?!\d)(?:t[\d:.]+z?)?|\d\d?/\d\d?/\d{2,4}|(?:\d{1,3}\.){3}\d{1,3}(?::\d+)?)"
    rf"|\b(?:\d{{1,9}} ?|(?:{NUMBER_WORD_SOURCE}[ -](?:and )?){{1,6}})(?:{_UNIT})\b"
    r"|(?<!\d)(?:\d{1,6}[-~到至])?\d{1,9} ?[%元块塊点點年月日位人个分]|\.(?:ya?ml|json):\d+)"
    # In "4628,五月", the numeral starts a date and does not end the code.
    r"|(?<=[,、])[一二两三四五六七八九十]{1,3}[点點月位人个]"
)


class Symbol(NamedTuple):
    """One token of a code, with the characters that it stands for."""

    start: int
    end: int
    characters: str


class Code(NamedTuple):
    """A maximal sequence of digit groups, number words, single letters and alphanumeric tokens."""

    symbols: Sequence[Symbol]

    @property
    def start(self) -> int:
        """The offset of the first symbol."""
        return self.symbols[0].start

    @property
    def end(self) -> int:
        """The offset after the last symbol."""
        return self.symbols[-1].end

    @property
    def characters(self) -> str:
        """The canonical form: lowercase letters and ASCII digits."""
        return "".join([symbol.characters for symbol in self.symbols])

    @property
    def is_dictated(self) -> bool:
        """Whether the code is given one character at a time."""
        return all(len(symbol.characters) == 1 for symbol in self.symbols)


@lru_cache(maxsize=32768)  # A report is scanned once to learn its values, and again to mask them.
def scan_codes(folded_text: str) -> tuple[Code, ...]:
    """Returns the codes in a result of `fold_case_keeping_offsets`. It may omit those of two digits."""
    return _scan_codes(folded_text) if can_contain_code(folded_text) else ()


def can_contain_long_code(folded_text: str) -> bool:
    """Returns whether the text may have a code other than a number of up to four digits."""
    return can_contain_code(_SHORT_NUMBER.regex.sub("", folded_text))


def can_contain_spelling(folded_text: str) -> bool:
    """Returns whether the text may have a code of letters only."""
    tokens = collect_tokens(folded_text)
    return len(tokens & _NATO_WORDS) > 1 or (
        not _LETTERS.isdisjoint(tokens) and _LETTER_SEQUENCE.regex.search(folded_text) is not None
    )


def can_contain_code(folded_text: str) -> bool:
    """Returns whether `scan_codes` may find a code. It is a prefilter."""
    return bool(
        _DIGIT_SEQUENCE.search(folded_text)
        or (can_match(folded_text, _KEYWORDS) and _has_adjacent_symbols(folded_text))
        or can_contain_spelling(folded_text)
        or (not folded_text.isascii() and _HAN_DIGIT_SEQUENCE.regex.search(folded_text))
    )


def _has_adjacent_symbols(folded_text: str) -> bool:
    """Returns whether two words in a row can be symbols. In "a table for two at seven", none are."""
    is_previous_symbol = False
    for word in _WORD.findall(folded_text):
        is_symbol = word in _SYMBOL_WORDS or word.isdigit() or (len(word) == 1 and word not in "ai")
        if is_symbol and is_previous_symbol:
            return True
        is_previous_symbol = is_symbol
    return False


def _scan_codes(folded_text: str) -> tuple[Code, ...]:
    text, quantity_count = _QUANTITY.regex.subn(lambda match: "~" * len(match[0]), folded_text)
    if quantity_count and not can_contain_code(text):
        return ()
    groups: list[list[Symbol]] = []
    is_previous_whole = False
    previous_end = 0
    for symbol, is_whole in _scan_symbols(text):
        is_adjacent = groups and _SEPARATOR.regex.fullmatch(text, previous_end, symbol.start)
        # Two long tokens in a row are two values, such as an account id and an order number.
        if not is_adjacent or ((is_whole or is_previous_whole) and text[previous_end : symbol.start] != "-"):
            groups.append([])
        if symbol.characters:
            groups[-1].append(symbol)
        previous_end = symbol.end
        is_previous_whole = is_whole
    codes = (_trim_code(text, group) for group in groups)
    return tuple(code for code in codes if len(code.characters) > 1)


def _scan_symbols(text: str) -> Iterator[tuple[Symbol, bool]]:
    """Yields each symbol, and whether it is a code by itself. A connector has no characters."""
    tokens = list(_TOKEN.regex.finditer(text))
    words = ["", *(token[0] for token in tokens), ""]
    end = 0
    for index, token in enumerate(tokens, start=1):
        word = words[index]
        is_ordinary = len(word) > 1 and word.isalpha() and word not in _SYMBOL_WORDS
        if (is_ordinary and not _ID_PREFIX.regex.match(text, token.start())) or token.start() < end:
            continue
        start, end = token.span()
        repeat_count = REPEAT_COUNTS.get(words[index - 1], 1)
        if is_ordinary:
            yield Symbol(start, end, word), False
        elif word in _DIGITS_BY_WORD:
            digits = _DIGITS_BY_WORD[word]
            if word.endswith("ty") and words[index + 1] in ENGLISH_DIGITS[1:]:
                digits = digits[0] + _DIGITS_BY_WORD[words[index + 1]]
                end = tokens[index].end()
            yield Symbol(start, end, digits * repeat_count), False
        elif word in _CONNECTORS or word in REPEAT_COUNTS:
            yield Symbol(start, end, ""), False
        elif word.isdecimal():
            yield Symbol(start, end, extract_digits(word) * repeat_count), len(word) > 6
        elif len(word) == 1 and word.isalpha() and word < "\u3000":
            if (aid := _SPELLING_AID.regex.match(text, end)) and aid[1][0] == word:
                end = aid.end()
            neighbors = (words[index - 1], words[index + 1])
            is_zero = word == "o" and any(neighbor in NUMBER_WORDS for neighbor in neighbors)
            yield Symbol(start, end, "0" if is_zero else word * repeat_count), False
        elif word in _NATO_WORDS and not _NATO_WORDS.isdisjoint((words[index - 1], words[index + 1])):
            yield Symbol(start, end, word[0]), False
        elif not word.isalpha() and word[0].isalnum() and any(map(str.isdecimal, word)):
            yield Symbol(start, end, word), len(word) > 4


def _trim_code(text: str, symbols: list[Symbol]) -> Code:
    """Removes the words "a", "I" and "oh" from the ends, unless they belong to the code."""
    for edge, neighbor in ((0, 1), (-1, -2)):
        if len(symbols) < 2:
            break
        start, end, _ = symbols[edge]
        is_word = text[start:end] in ("a", "i", "я", "и", "в", "с", "à", "ạ", "ở") and not (
            symbols[neighbor].characters.isalpha() or "-" in text[max(0, start - 1) : end + 1]
        )
        if is_word or (edge == 0 and text.startswith("oh,", start)):
            del symbols[edge]
    return Code(symbols)
