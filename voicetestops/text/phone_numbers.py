"""Scans text for digit sequences, and selects the phone numbers among them.

`scan_written_numbers` and `scan_dictated_numbers` yield every `DigitSequence`, including card numbers, IDs
and short numbers. The cost of a false positive depends on the use, so each caller has a filter of its own:

    find_numbers(text, lambda number: number.group_lengths == [3, 3, 4])

`find_phone_numbers` applies the filter for a conversation. This module does not need the voice extra.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from voicetestops.text.lexicon import LazyPattern, contains_any
from voicetestops.text.normalization import Span
from voicetestops.text.numbers import (
    DIGITS_BY_WORD,
    ENGLISH_DIGITS,
    REPEAT_COUNTS,
    DictatedDigits,
    parse_dictated_digits,
)
from voicetestops.text.words import WORD_START

#: The length of a local number, without its area code.
MIN_PHONE_DIGITS = 7
#: The length of a North American number, with its area code and without its country code.
NATIONAL_PHONE_DIGITS = 10
#: The limit of E.164, with the country code.
_MAX_PHONE_DIGITS = 15
_MAX_SEPARATOR_LENGTH = len(" - ")

YEAR_PATTERN = r"(?:19|20)\d\d"
_MONTH = r"(?:0?\d|1[0-2])"
_DAY = r"(?:[0-2]?\d|3[01])"

#: A Chinese mobile number or a North American number, each with an optional country code.
_NATIONAL_NUMBER_SOURCE = r"(?:(?:86)?1[3-9]\d{9}|1?[2-9]\d\d-?[2-9]\d\d-?\d{4})"
_NATIONAL_NUMBER = LazyPattern(_NATIONAL_NUMBER_SOURCE)
#: URLs bypass the scanner, since their punctuation delimits fields. It would take "3,415" in
#: "?to=3,415-555-0134" for an amount and leave the URL unredacted, and it needs 2.5 times the CPU time.
_NUMBER_IN_URL = LazyPattern(rf"\+\d{{8}}|(?<![a-z\d]){_NATIONAL_NUMBER_SOURCE}(?![a-z\d])")

_OTHER_NUMERIC_FORMATS = (
    rf"(?:{YEAR_PATTERN}[-/.]{_MONTH}[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.]{YEAR_PATTERN})(?!\d)"  # Date
    r"|\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?!\d)"  # Time
    r"|(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)\.){3}\d{1,3}(?::\d{1,5})?(?!\.?\d)"  # IPv4 address
    r"|\d{1,3}(?:,\d{3})++(?:\.\d+)?(?!\d)"  # Amount with thousands separators
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # UUID
)
_GROUP_SEPARATOR = (
    r"(?:[ \u00a0]?[-‐‑–—－][ \u00a0]?|[ .\u00a0\u3000]| ?[(（]|[)）][ -]?| \[pause \w{1,8}\] )"
)
_DIGIT_GROUP_SOURCE = r"(?:[+＋]|%2[Bb])?(?:[(（](?=\d{2,4}[)）]))?\d++"
_WRITTEN_NUMBER = LazyPattern(
    # The other formats are consumed whole, so that no match starts inside one of them.
    rf"(?=[\da-f+＋%(（])(?<!\d)(?:(?P<other>{_OTHER_NUMERIC_FORMATS})"
    r"|(?P<decimal>\d{1,6}\.\d++(?![.-]\d{3}))"
    r"|\d{17}[Xx](?![A-Za-z])"  # A Chinese resident ID with the check character X.
    r"|\d{3}, \d{3}, \d{4}(?!\d)|1[3-9]\d[,，、] ?\d{4}[,，、] ?\d{4}(?!\d)"
    rf"|{_DIGIT_GROUP_SOURCE}"
    rf"(?:{_GROUP_SEPARATOR}(?!{YEAR_PATTERN}-{_MONTH}-\d)\d++(?!:\d|,\d{{3}})){{0,18}})"
)
_DIGIT_GROUP = LazyPattern(_DIGIT_GROUP_SOURCE)
_DIGITS = LazyPattern(r"\d+")
#: The digits in a pause tag and in a percent-encoded "+" are not part of a number.
_MARKUP = LazyPattern(r"\[pause \w+\]|%2[Bb]")

_ENGLISH_WORDS = "|".join(word for word in (*DIGITS_BY_WORD, *REPEAT_COUNTS) if word.isascii())
_CHINESE_DIGIT = f"[{''.join(word for word in DIGITS_BY_WORD if not word.isascii())}]"
_DICTATED_TOKEN_SOURCE = (
    rf"(?:{WORD_START}(?:{_ENGLISH_WORDS})(?![a-z'])|{_CHINESE_DIGIT}|(?<!\d)\d++(?!:\d))"
)
_DICTATED_SEPARATOR = r"(?:[\s,.，、…–—-]|\\n|dash|\[pause \w{1,8}\]){0,4}+"
_DICTATED_TOKEN = LazyPattern(_DICTATED_TOKEN_SOURCE, re.IGNORECASE)
_DICTATED_NUMBER = LazyPattern(
    rf"{_DICTATED_TOKEN_SOURCE}(?:{_DICTATED_SEPARATOR}{_DICTATED_TOKEN_SOURCE}){{2,}}+", re.IGNORECASE
)

# Prefilters, which skip the slower patterns for most texts.
_SEVEN_DIGITS = re.compile(r"\d(?:\D{0,3}\d){6}|\d \[pause")
_DICTATED_NUMBER_PREFILTER = re.compile(
    rf"{_CHINESE_DIGIT}[\s,，、-]*+{_CHINESE_DIGIT}|\d[,，、.] ?\d[,，、.] ?\d[,，、.]"
)
_DICTATED_NUMBER_KEYWORDS = ENGLISH_DIGITS[2:]

_CURRENCY_SYMBOLS = tuple("$£€¥")
_CURRENCY_SUFFIX = LazyPattern(r"\s*(?:[元块万]|dollars|pounds|euros|yuan)")
_ROUND_PRICE_RANGE = LazyPattern(r"\d{2,4}0 ?- ?\d{2,3}0(?![\d-])")
_PLACEHOLDER = LazyPattern(r"\[phone(?:_\d+)?\]")


class DigitSequence(NamedTuple):
    """The location of digits or number words in `source`, with any leading "+" or "("."""

    source: str
    start: int
    end: int

    @property
    def text(self) -> str:
        """The sequence as it is written."""
        return self.source[self.start : self.end]

    @property
    def groups(self) -> list[str]:
        """The runs of written digits: "415", "555" and "0134" for "(415) 555-0134"."""
        return _DIGITS.regex.findall(_MARKUP.regex.sub("", self.text))

    @property
    def group_lengths(self) -> list[int]:
        """The number of digits in each of `groups`."""
        return [len(group) for group in self.groups]

    @property
    def separators(self) -> list[str]:
        """The text between consecutive `groups`."""
        return _DIGITS.regex.split(_MARKUP.regex.sub("", self.text))[1:-1]

    @property
    def dictated_digits(self) -> DictatedDigits:
        """The digits that the number words and written digits stand for."""
        tokens = _DICTATED_TOKEN.regex.findall(_MARKUP.regex.sub("", self.text.casefold()))
        return parse_dictated_digits(tokens)

    @property
    def has_words(self) -> bool:
        """Whether the sequence has a word, rather than only digits and punctuation."""
        return any(character.isalpha() or character == "〇" for character in self.text)

    @property
    def is_price(self) -> bool:
        """Whether a currency symbol precedes the sequence, or the name of a currency follows it."""
        has_currency_suffix = _CURRENCY_SUFFIX.regex.match(self.source, self.end) is not None
        return has_currency_suffix or self.is_preceded_by(*_CURRENCY_SYMBOLS)

    def is_preceded_by(self, *prefixes: str) -> bool:
        """Returns whether one of `prefixes` is directly before the sequence."""
        return self.source.endswith(prefixes, 0, self.start)


def scan_written_numbers(text: str) -> Iterator[DigitSequence]:
    """Yields each maximal sequence of digit groups that has at least `MIN_PHONE_DIGITS` characters.

    Dates, times, decimals, IP addresses, UUIDs and amounts with thousands separators are skipped.
    """
    if _SEVEN_DIGITS.search(text):
        for match in _WRITTEN_NUMBER.regex.finditer(text):
            if match.lastgroup is None and len(match[0]) >= MIN_PHONE_DIGITS:
                yield DigitSequence(text, *match.span())


def scan_dictated_numbers(text: str, lowercase_text: str) -> Iterator[DigitSequence]:
    """Yields each sequence of three or more number words, which may be mixed with written digits."""
    if contains_any(lowercase_text, _DICTATED_NUMBER_KEYWORDS) or _DICTATED_NUMBER_PREFILTER.search(text):
        for match in _DICTATED_NUMBER.regex.finditer(text):
            yield DigitSequence(text, *match.span())


def find_numbers(text: str, is_match: Callable[[DigitSequence], bool]) -> Iterator[DigitSequence]:
    """Yields the leftmost, longest sequences of written digit groups that satisfy `is_match`, in order.

    A result may be part of a longer sequence, as the phone number in "415-555-0134 24 hours a day" is.
    """
    for spans in _list_adjacent_groups(text):
        first_index = 0
        while first_index < len(spans):
            start = spans[first_index][0]
            end_index = min(len(spans), first_index + _MAX_PHONE_DIGITS)
            for last_index in reversed(range(first_index, end_index)):
                number = DigitSequence(text, start, spans[last_index][1])
                if is_match(number):
                    yield number
                    first_index = last_index
                    break
            first_index += 1


def find_phone_numbers(normalized_text: str) -> list[DigitSequence]:
    """Returns the written and dictated phone numbers, and placeholders such as "[phone_1]", in order."""
    # Dictation must not continue past a period, or a postal code that is said twice would be a phone number.
    text_without_periods = normalized_text.replace(".", ";")
    numbers = [
        number._replace(source=normalized_text)
        for number in scan_dictated_numbers(text_without_periods, text_without_periods)
        if number.has_words and number.dictated_digits.max_single_digit_run >= MIN_PHONE_DIGITS
    ]
    if _SEVEN_DIGITS.search(normalized_text):
        numbers += find_numbers(normalized_text, _is_written_phone_number)
    for match in _PLACEHOLDER.regex.finditer(normalized_text):
        numbers.append(DigitSequence(normalized_text, *match.span()))
    return sorted(numbers)


def has_phone_number(normalized_text: str) -> bool:
    """Returns whether `find_phone_numbers` finds any."""
    return bool(find_phone_numbers(normalized_text))


def has_phone_number_in_url(decoded_url: str) -> bool:
    """Returns whether `decoded_url` has "+" and 8 digits, or a national number outside an identifier."""
    return _NUMBER_IN_URL.has_match(decoded_url)


def is_national_phone_number(digits: str) -> bool:
    """Returns whether `digits` is a Chinese mobile number or a North American number."""
    return _NATIONAL_NUMBER.regex.fullmatch(digits) is not None


def _list_adjacent_groups(text: str) -> list[list[Span]]:
    """Returns the spans of the digit groups, in one list for each run that only separators interrupt."""
    runs: list[list[Span]] = []
    for match in _WRITTEN_NUMBER.regex.finditer(text):
        # A decimal is kept, since "555.0134" may be a phone number.
        if match.lastgroup == "other":
            continue
        for group in _DIGIT_GROUP.regex.finditer(text, *match.span()):
            if runs and group.start() - runs[-1][-1][1] <= _MAX_SEPARATOR_LENGTH:
                runs[-1].append(group.span())
            else:
                runs.append([group.span()])
    return runs


def _is_written_phone_number(number: DigitSequence) -> bool:
    group_lengths = number.group_lengths
    if not MIN_PHONE_DIGITS <= sum(group_lengths) <= _MAX_PHONE_DIGITS:
        return False
    if number.is_price or number.is_preceded_by(".") or _ROUND_PRICE_RANGE.regex.match(number.text):
        return False
    for separator, next_group_length in zip(number.separators, group_lengths[1:], strict=True):
        if separator == ", ":
            # Two-digit numbers between commas are a list of days, ages or prices.
            if next_group_length == 2:
                return False
        elif len(separator) > 2 or separator.strip(" ().-"):
            return False
    return True
