"""Parses the dates that have a day and a month, in digits or in words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from voicetestops.text.dictation import NUMBER_WORD_SOURCE, NUMBER_WORDS
from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.name_words import can_match, split_keywords
from voicetestops.text.numbers import DIGITS_BY_WORD, parse_dictated_digits

#: The first three letters of each month, in English and Russian.
_MONTH_PREFIXES = split_keywords(
    """
        jan feb mar apr may jun jul aug sep oct nov dec янв фев мар апр мая июн июл авг сен окт ноя
        дек
        """
)
_ORDINALS = {
    word: value
    for value, word in enumerate(
        split_keywords(
            """
            first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth
            thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth
            """
        ),
        start=1,
    )
} | {"thirtieth": 30}
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|(?:янв|фев|мар|апр|июн"
    r"|июл|авг|сен|окт|ноя|дек)[а-я]{1,5}|мая)\b\.?"
)
_DAY = (
    rf"(?:\d\d?(?:st|nd|rd|th)?|(?:(?:twenty|thirty)[ -])?(?:{'|'.join(_ORDINALS)}|{NUMBER_WORD_SOURCE}))\b"
)
_YEAR = (
    rf"(?:(?:19|20)\d\d|'?\d\d(?![:\d]| ?[ap]\.?m)|(?:nineteen|twenty|two thousand(?: and)?)"
    rf"(?:[ -](?:o|{NUMBER_WORD_SOURCE})\b){{1,2}}|two thousand"
    r"|(?:fif|six|seven|eigh|nine)ty(?:[ -](?:one|two|three|four|five|six|seven|eight|nine))?)\b"
)
_HAN_NUMBER = r"[\d〇零一二三四五六七八九十]"
_FIRST_LETTER_PAIRS = sorted({word[:2] for word in (*_MONTH_PREFIXES, *_ORDINALS, *NUMBER_WORDS)})
_DATE = LazyPattern(
    # The lookahead rejects most offsets with one test.
    rf"(?={_HAN_NUMBER}|\b(?:{'|'.join(_FIRST_LETTER_PAIRS)}))(?:"
    rf"\b(?:(?P<month1>{_MONTH}),? (?:the )?(?P<day1>{_DAY})"
    # Neither the 30 of "7:30 March 9th" nor the 4 of "for 4 March 9th" is a day.
    rf"|(?<!\d:)(?P<day2>{_DAY})[ -](?:of )?(?P<month2>{_MONTH})(?! \d\d?(?:st|nd|rd|th)))"
    rf"(?:,?[ -](?:of |in )?(?P<year1>{_YEAR}))?"
    r"|(?<![\d.:/-])(?:(?P<year2>(?:19|20)\d\d)[/.-](?P<month3>\d\d?)[/.-](?P<day3>\d\d?)"
    r"|(?P<month4>\d\d?)(?P<separator>[/. -])(?P<day4>\d\d?)(?P=separator)(?P<year3>(?:19"
    r"|20)\d\d|(?<! )\d\d))"
    r"(?![./-]?\d)"
    rf"|(?:(?P<year4>{_HAN_NUMBER}{{2,4}}) ?年 ?)?(?P<month5>{_HAN_NUMBER}{{1,2}}) ?月 ?"
    rf"(?P<day5>{_HAN_NUMBER}{{1,3}}) ?[日号號]?"
    r"|(?P<day6>\d\d?) tháng (?P<month6>\d\d?)(?:,? (?:năm )?(?P<year5>\d{4}))?)"
)
_DIGITS = re.compile(r"\d+")
_NUMERIC_DATE_PREFILTER = re.compile(r"\d[/. -]\d\d?[/. -]\d\d")
_MONTH_KEYWORDS = frozenset(
    (
        *_MONTH_PREFIXES,
        *split_keywords("january february march april june july august september october november december"),
        "sept",
        "月",
    )
)


class CalendarDate(NamedTuple):
    """A date in a text."""

    start: int
    end: int
    #: The offset at which the date would end without a trailing year.
    day_end: int
    month: int
    day: int
    #: As it is written, so below 100 if it has no century.
    year: int | None
    #: Whether `month` and `day` may be swapped, as in 3/4/2020.
    is_order_ambiguous: bool


def scan_calendar_dates(folded_text: str) -> Iterator[CalendarDate]:
    """Yields the dates in lowercase text, in order."""
    if not can_match(folded_text, _MONTH_KEYWORDS) and not _NUMERIC_DATE_PREFILTER.search(folded_text):
        return
    for match in _DATE.regex.finditer(folded_text):
        fields = {name[:-1]: value for name, value in match.groupdict().items() if value}
        month, day = parse_month(fields["month"]), _parse_number(fields["day"])
        if month > 12:
            month, day = day, month
        if 1 <= month <= 12 and 1 <= day <= 31:
            year = _parse_year(fields["year"]) if "year" in fields else None
            day_end = max(match.end("day1"), match.end("month2")) if match["year1"] else match.end()
            yield CalendarDate(*match.span(), day_end, month, day, year, bool(match["month4"]) and day <= 12)


def parse_month(text: str) -> int:
    """Returns the number of a month that is given by its name or as a number."""
    if text[:3] in _MONTH_PREFIXES:
        return _MONTH_PREFIXES.index(text[:3]) % 12 + 1
    return _parse_number(text)


def _parse_number(text: str) -> int:
    """Parses a number below 100: "21st", "twenty-first" or 二十一."""
    if digits := _DIGITS.match(text):
        return int(digits[0])
    if "十" in text:
        tens, _, units = text.partition("十")
        return int(DIGITS_BY_WORD.get(tens, 1)) * 10 + int(DIGITS_BY_WORD.get(units, 0))
    return sum(_ORDINALS.get(word) or int(DIGITS_BY_WORD.get(word, 0)) for word in re.split("[ -]", text))


def _parse_year(text: str) -> int:
    if text.startswith("two thousand"):
        return 2000 + _parse_number(text.removeprefix("two thousand"))
    tokens = re.findall(r"[a-z]+|\d+|\w", text)
    return int(parse_dictated_digits(tokens).digits or 0)
