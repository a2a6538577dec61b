"""Finds and compares absolute, partial and relative dates. Nothing here depends on the current date."""

import calendar
import re
from collections.abc import Iterator

from voicetestops.text.calendar_dates import parse_month, scan_calendar_dates
from voicetestops.text.intents import MONTH_PATTERN, WEEKDAY_PATTERN
from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.normalization import Span
from voicetestops.text.quantities import find_quantities
from voicetestops.text.values.model import Agreement, PartialDate, Value, ValueKind, to_agreement

_WEEKDAY_PREFIXES = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_CHINESE_WEEKDAYS = "一二三四五六日"
_OFFSETS = {"last": -1, "this": 0, "next": 1, "上": -1, "这": 0, "本": 0, "下": 1, "下下": 2}
#: In the order in which they are looked for in a match.
_DAY_OFFSETS = {
    "after": 2,
    "before": -2,
    "tomorrow": 1,
    "yesterday": -1,
    "大后": 3,
    "后": 2,
    "明": 1,
    "昨": -1,
}
_ORDINAL = (
    r"(?:\d\d?(?:st|nd|rd|th)|(?:(?:twenty|thirty)[ -])?"
    r"(?:first|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|[a-z]{3,5}teen|twentie"
    r"|thirtie)th))"
)
_ENGLISH_PART = LazyPattern(
    r"\b(?:(?:(?P<week>this|next|last) (?:week(?:'s|,? on|,)? )?|(?:this |the )?(?:up)?coming )?"
    rf"(?P<weekday>{WEEKDAY_PATTERN}|(?:mon|tues?|wed|thu(?:rs?)?|fri)\b|^s(?:at|un)$"
    r"|(?<=: )s(?:at|un)|(?<=\bon )s(?:at|un)|s(?:at|un)(?=[.,]"
    r"| \d))s?"
    r"(?:,? (?:of )?(?P<trailing_week>this|next|last) week)?"
    r"|(?P<relative>(?:the )?day (?:after tomorrow|before yesterday)|tomorrow|yesterday|today|tonight"
    r"|this (?=morning|afternoon|evening))"
    rf"|(?P<article>the )?(?P<day>{_ORDINAL})(?: (?:day )?(?:of )?(?P<month_offset>this|next|the) month)?"
    r"|(?<![\d/])(?P<month>\d\d?)/(?P<numeric_day>\d\d?)(?![\d/])"
    rf"|(?P<year_month>{MONTH_PATTERN}),? (?:of )?(?P<year>(?:19|20)\d\d))\b",
    re.ASCII,
)
_CHINESE_PART = LazyPattern(
    r"(?:(?P<week>下下|(?<![晚早马])上|(?<!一)下|[这本])个?)?(?:周|星期"
    r"|礼拜)(?P<weekday>[一二三四五六日天1-7])"
    r"|(?P<relative>大?后天|[今明昨](?:[天日]|(?=[早晚])))"
    r"|(?:(?P<month_offset>[这本下])个?月)?(?<![\d第])(?P<day>\d\d?|[一二三]?十[一二三四五六七八九]?"
    r"|[一二三四五六七八九])"
    r" ?[号日](?![线楼桌房厅门院店床窗馆口游])"
)
#: What may follow an ordinal that is a day. That of "the 2nd floor" or "the first one" is not.
_DAY_END = LazyPattern(
    r" ?(?:[^\w ]|$)| (?:at|for|and|to|in|on|or|is|from|with|until|till|through|then|please|right|correct"
    r"|instead|works?|would|will|around|by|but|so|under|you|that)\b"
)
#: The 11 of "March 9th, 11 days" is not a year.
_SHORT_YEAR_END = LazyPattern(r"$|[.,;?!](?!\d)")
#: The second day of "March 4 to 8".
_RANGE_END = LazyPattern(
    r" ?(?:-|to|through) ?([12]?[1-9]|[123]0|31)(?=$|[.,;?!](?!\d)| (?:for|in|at|with)\b)"
)
_PART_SEPARATOR = LazyPattern(r"[.,]? ?(?:\( ?)?(?:which is |that's |that is )?(?:the )?")
_DAYS_PER_WEEK = 7


def scan_dates(text: str) -> list[Value]:
    """Returns the dates in normalized `text`. Adjacent parts, as in "Friday, March 8th", are one date."""
    parts = list(_scan_absolute_dates(text))
    absolute_offsets = {offset for span, _ in parts for offset in range(*span)}
    for pattern in (_ENGLISH_PART,) if text.isascii() else (_ENGLISH_PART, _CHINESE_PART):
        for match in pattern.regex.finditer(text):
            if absolute_offsets.isdisjoint(range(*match.span())) and (date := _parse_part(match)):
                parts.append((match.span(), date))
    values: list[Value] = []
    for span, date in sorted(parts, key=lambda part: part[0]):
        if values and (merged := _merge_parts(text, values[-1], span, date)):
            values[-1] = merged
        else:
            values.append(Value(ValueKind.DATE, span, date=date))
    return values


def _scan_absolute_dates(text: str) -> Iterator[tuple[Span, PartialDate]]:
    for found in scan_calendar_dates(text):
        year, end = found.year, found.end
        if (
            year is not None
            and year < 100
            and found.day_end < end
            and not _SHORT_YEAR_END.regex.match(text, end)
        ):
            year, end = None, found.day_end
        if text.endswith(" may", 0, end) and text.startswith((" be", " i ", " not", " have"), end):
            continue
        # The period after a month's full name ends the sentence.
        end -= text[end - 1] == "."
        date = PartialDate(year, found.month, found.day, is_order_ambiguous=found.is_order_ambiguous)
        yield (found.start, end), date
        if last_day := _RANGE_END.regex.match(text, end):
            yield last_day.span(1), date._replace(day=int(last_day[1]))


def _parse_part(match: re.Match[str]) -> PartialDate | None:
    fields = match.groupdict("")
    if weekday := fields["weekday"]:
        week_offset = _OFFSETS.get(fields["week"] or fields.get("trailing_week", ""))
        return PartialDate(weekday=_parse_weekday(weekday), week_offset=week_offset)
    if relative := fields["relative"]:
        return PartialDate(
            day_offset=next((days for word, days in _DAY_OFFSETS.items() if word in relative), 0)
        )
    if fields["day"]:
        return _parse_day(match)
    if fields["year"]:
        return PartialDate(int(fields["year"]), parse_month(fields["year_month"]))
    month, day = int(fields["month"]), int(fields["numeric_day"])
    if month > 12:
        month, day = day, month
    is_valid = 1 <= month <= 12 and 1 <= day <= 31 and match[0] != "24/7"
    return PartialDate(month=month, day=day, is_order_ambiguous=day <= 12) if is_valid else None


def _parse_weekday(text: str) -> int:
    if text.isdigit():
        return int(text) - 1
    if text.isascii():
        return _WEEKDAY_PREFIXES.index(text[:3])
    return _CHINESE_WEEKDAYS.index(text.replace("天", "日"))


def _parse_day(match: re.Match[str]) -> PartialDate | None:
    is_english = match.re is _ENGLISH_PART.regex
    if is_english and not match["month_offset"]:
        has_date_form = match["article"] or match["day"][0].isdigit()
        if not has_date_form or not _DAY_END.regex.match(match.string, match.end()):
            return None
    quantities = find_quantities(match["day"])
    day = int(quantities[0].values[0].removesuffix("th")) if quantities else 0
    return PartialDate(day=day, month_offset=_OFFSETS.get(match["month_offset"])) if 1 <= day <= 31 else None


def _merge_parts(text: str, previous: Value, span: Span, date: PartialDate) -> Value | None:
    """Returns one date for two adjacent parts that specify different components, or else None."""
    if previous.date is None or not _PART_SEPARATOR.regex.fullmatch(text, previous.span[1], span[0]):
        return None
    # In "born March 3, 1985, Tuesday at 10", the weekday belongs to another date.
    if previous.date.year and "(" not in text[previous.span[1] : span[0]]:
        return None
    components = {name: value for name, value in date._asdict().items() if value is not None}
    components["is_order_ambiguous"] |= previous.date.is_order_ambiguous
    if any(getattr(previous.date, name) is not None for name in components if name != "is_order_ambiguous"):
        return None
    return previous._replace(span=(previous.span[0], span[1]), date=previous.date._replace(**components))


def compare_dates(first: PartialDate, second: PartialDate) -> Agreement:
    """Compares the components that both dates specify."""
    if second.is_order_ambiguous and not first.is_order_ambiguous:
        first, second = second, first
    agreement = _compare_components(first, second)
    # Two numeric dates in one conversation have the same order.
    if first.is_order_ambiguous and not second.is_order_ambiguous:
        return max(agreement, _compare_components(first._replace(month=first.day, day=first.month), second))
    return agreement


def _compare_components(first: PartialDate, second: PartialDate) -> Agreement:
    identifying_pairs = [
        (first.day, second.day),
        (_get_weekday(first), _get_weekday(second)),
        (first.day_offset, second.day_offset),
    ]
    has_century = min(first.year or 0, second.year or 0) >= 100
    other_pairs = [
        (first.year, second.year)
        if has_century
        else (first.year and first.year % 100, second.year and second.year % 100),
        (first.month, second.month),
    ]
    if first.day is None or second.day is None or first.month is None or second.month is None:
        other_pairs += [(first.week_offset, second.week_offset), (first.month_offset, second.month_offset)]
    if any(None not in pair and pair[0] != pair[1] for pair in identifying_pairs + other_pairs):
        return Agreement.DIFFERENT
    if any(None not in pair for pair in identifying_pairs):
        return Agreement.SAME
    if first.day is None and second.day is None and first.month and second.month:
        return to_agreement(first.month == second.month)
    if _is_in_other_week(first, second) or _is_in_other_week(second, first):
        return Agreement.DIFFERENT
    return Agreement.UNKNOWN


def _get_weekday(date: PartialDate) -> int | None:
    if date.weekday is None and date.year and date.year >= 100 and date.month and date.day:
        first_weekday, _ = calendar.monthrange(date.year, date.month)
        return (first_weekday + date.day - 1) % _DAYS_PER_WEEK
    return date.weekday


def _is_in_other_week(first: PartialDate, second: PartialDate) -> bool:
    """Returns whether `first` is today and `second` is a day of another week, such as "next Friday"."""
    return first.day_offset == 0 and bool(second.week_offset)
