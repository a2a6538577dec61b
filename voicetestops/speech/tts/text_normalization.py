"""Rewrites phone numbers, prices and times that a speech synthesizer would otherwise mispronounce."""

import re

from voicetestops.text.numbers import CHINESE_DIGITS, extract_digits
from voicetestops.text.phone_numbers import MIN_PHONE_DIGITS, DigitSequence, find_numbers

_PHONE_NUMBER_PREFILTER = re.compile(r"\d{3}|\+\d")
_MIN_INTERNATIONAL_LENGTH = len("+1 555013")
#: The digit groups that may follow an area code in parentheses.
_LOCAL_GROUP_LENGTHS = {(3, 4), (4, 4), (7,), (8,)}
_PRICE_PATTERN = re.compile(r"([$£€¥])\s?(\d+(?:,\d{3})*)(?:\.(\d\d?))?(\s(?:thousand|million|billion)\b)?")
_TIME_PATTERN = re.compile(r"(?<!\d)(\d\d?):([0-5]\d)(?!\d)")
_THOUSANDS_SEPARATOR_PATTERN = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_CURRENCY_NAMES = {
    "en": {"$": "dollars", "£": "pounds", "€": "euros", "¥": "yuan"},
    "zh": {"$": "美元", "£": "英镑", "€": "欧元", "¥": "元"},
}


def normalize_for_tts(text: str, language: str) -> str:
    """Returns `text` with its numbers in spoken form. `language` is "en" or "zh"."""
    if _PHONE_NUMBER_PREFILTER.search(text):
        text = _verbalize_phone_numbers(text, language)
    text = _PRICE_PATTERN.sub(lambda match: _verbalize_price(match, language), text)
    text = _TIME_PATTERN.sub(lambda match: _verbalize_time(int(match[1]), int(match[2]), language), text)
    return _THOUSANDS_SEPARATOR_PATTERN.sub("", text)


def is_formatted_phone_number(number: DigitSequence) -> bool:
    """Returns whether `number` is written so that it must be read one digit at a time."""
    if number.is_price or number.is_preceded_by(".", ","):
        return False
    text = number.text
    separators = number.separators
    if text.startswith("+"):
        return len(text) >= _MIN_INTERNATIONAL_LENGTH and not "".join(separators).strip(" ()-")

    group_lengths = number.group_lengths
    if text.startswith("("):  # (415) 555-0134
        is_known_grouping = tuple(group_lengths[1:]) in _LOCAL_GROUP_LENGTHS
        return is_known_grouping and set(separators) <= {" ", "-", ")", ") ", ")-"}
    has_leading_zero = text.startswith("0")
    match group_lengths:
        case [length]:  # 4155550134, or the extension 042
            return length >= MIN_PHONE_DIGITS or (has_leading_zero and length >= 3)
        case [3, 4]:  # 555-0134. A price range such as 599-1299 also matches.
            return separators[0] in (" ", "-")
        case [3 | 4, 7 | 8]:  # 010-12345678
            return has_leading_zero and separators[0] in (" ", "-")
        case [*prefix_lengths, 3 | 4, 4] if 1 <= len(prefix_lengths) <= 3:  # 415.555.0134
            return max(prefix_lengths) <= 4 and set(separators) <= {" ", "-", "."}
        case _:
            return False


def _verbalize_phone_numbers(text: str, language: str) -> str:
    parts = []
    offset = 0
    for number in find_numbers(text, is_formatted_phone_number):
        parts += [text[offset : number.start], _verbalize_phone_number(number, language)]
        offset = number.end
    return "".join(parts) + text[offset:]


def _verbalize_phone_number(number: DigitSequence, language: str) -> str:
    """Returns the digits one at a time, with a comma for the pause between groups."""
    groups = [extract_digits(group) for group in number.groups]
    if language == "zh":
        return ", ".join("".join(CHINESE_DIGITS[int(digit)] for digit in group) for group in groups)
    return ", ".join(" ".join(group) for group in groups)


def _verbalize_price(match: re.Match[str], language: str) -> str:
    symbol, integer_part, fraction, scale = match.groups(default="")
    currency = _CURRENCY_NAMES[language][symbol]
    if language == "en" and not scale and len(fraction) == 2:
        cents = fraction.lstrip("0")
        return f"{integer_part} {currency} {cents}".strip()
    amount = f"{integer_part}.{fraction}" if fraction else integer_part
    return f"{amount}{scale} {currency}"


def _verbalize_time(hour: int, minute: int, language: str) -> str:
    if language == "zh":
        hour_text = "两点" if hour == 2 else f"{hour}点"
        if minute == 0:
            return hour_text
        return f"{hour_text}零{minute}分" if minute < 10 else f"{hour_text}{minute}分"
    if minute == 0:
        return str(hour)
    return f"{hour} oh {minute}" if minute < 10 else f"{hour} {minute}"
