"""The table of English and Chinese number words, with the patterns and the digit parser derived from it.

Import from here instead of listing number words in another module:

- `ENGLISH_NUMBER_WORD_PATTERN` matches one word of a quantity: "seven", "forty", "million".
- `CHINESE_NUMBER_PATTERN` matches a whole Chinese quantity: 两千五百.
- `CHINESE_DICTATED_DIGITS` and the other strings of characters go inside a character class.
- `is_digit_token` tests one token, `extract_digits` keeps only the digits of a text, and
  `parse_dictated_digits` converts number words to digits.
- `parse_cardinal` returns the value of one English or Chinese number.

The patterns are source strings without word boundaries or capturing groups, for lowercase text. This module
does not need the voice extra, and neither does `quantities`, which finds the numbers in written text. Inverse
normalization of transcripts, which does, is in `inverse_normalization`.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

#: Indexed by value.
ENGLISH_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
ENGLISH_TEENS = (
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
)
ENGLISH_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
#: Words that repeat the next digit, as in "double five".
REPEAT_COUNTS = {"double": 2, "triple": 3}
#: The power of ten by which each word multiplies the number before it.
SCALE_EXPONENTS = {
    "hundred": 2,
    "thousand": 3,
    "k": 3,
    "grand": 3,
    "million": 6,
    "billion": 9,
    "千": 3,
    "万": 4,
    "亿": 8,
}
#: The canonical word that follows an amount, by currency symbol.
CURRENCY_NAMES = {"$": "dollar", "£": "pound", "€": "euro", "¥": "元"}

#: Indexed by value.
CHINESE_DIGITS = "零一二三四五六七八九"
#: Alternative characters, each mapped to its standard form in `CHINESE_DIGITS`.
CHINESE_DIGIT_VARIANTS = {"〇": "零", "幺": "一", "两": "二"}
#: The characters of a number that is dictated digit by digit. 两 occurs only in quantities.
CHINESE_DICTATED_DIGITS = f"〇幺{CHINESE_DIGITS}"
#: The anti-fraud forms of 1 to 9, which financial documents use.
_CHINESE_FINANCIAL_DIGITS = "壹贰叁肆伍陆柒捌玖"

#: The digits that each word contributes to a dictated sequence: "eight hundred" is "8" + "00".
DIGITS_BY_WORD = {
    **{word: str(value) for value, word in enumerate(ENGLISH_DIGITS + ENGLISH_TEENS)},
    **{word: str(tens * 10) for tens, word in enumerate(ENGLISH_TENS, start=2)},
    "oh": "0",
    "o": "0",
    "hundred": "00",
    **{character: str(value) for value, character in enumerate(CHINESE_DIGITS)},
    **{variant: str(CHINESE_DIGITS.index(digit)) for variant, digit in CHINESE_DIGIT_VARIANTS.items()},
    "兩": "2",
    **{character: str(value) for value, character in enumerate(_CHINESE_FINANCIAL_DIGITS, start=1)},
}

_ENGLISH_QUANTITY_WORDS = (
    *ENGLISH_DIGITS[1:],
    *ENGLISH_TEENS,
    *ENGLISH_TENS,
    "hundred",
    "thousand",
    "million",
)
ENGLISH_NUMBER_WORD_PATTERN = f"(?:{'|'.join(_ENGLISH_QUANTITY_WORDS)})"
CHINESE_NUMBER_PATTERN = f"[〇两{CHINESE_DIGITS}十百千万]{{1,12}}"

#: The powers of ten that `parse_cardinal` reads.
_MULTIPLIER_EXPONENTS = {**SCALE_EXPONENTS, "十": 1, "百": 2, "m": 6, "b": 9, "bn": 9}
_SINGLE_DIGIT_WORDS = frozenset(("oh", *ENGLISH_DIGITS, "幺", *CHINESE_DIGITS))


class DictatedDigits(NamedTuple):
    """The result of `parse_dictated_digits`."""

    digits: str
    #: The largest number of consecutive digits that were spoken one at a time. It is low for a list of
    #: prices or times.
    max_single_digit_run: int


def is_digit_token(token: str) -> bool:
    """Returns whether the non-empty, lowercase `token` starts with a digit or is the word for one digit."""
    return token[0].isdigit() or token in _SINGLE_DIGIT_WORDS


def extract_digits(text: str) -> str:
    """Returns the decimal digits of `text`, in any script, as ASCII digits."""
    if text.isascii() and text.isdigit():
        return text
    return "".join(str(int(character)) for character in text if character.isdecimal())


def parse_dictated_digits(tokens: Iterable[str]) -> DictatedDigits:
    """Concatenates the digits of `tokens`: "double", "five", "forty", "two", "07" is "554207".

    Each token is a key of `DIGITS_BY_WORD` or `REPEAT_COUNTS`, or a run of digits.
    """
    groups: list[str] = []
    repeat_count = 1
    run_length = 0
    max_run_length = 0
    follows_tens_word = False
    for token in tokens:
        if token in REPEAT_COUNTS:
            repeat_count = REPEAT_COUNTS[token]
            continue
        digits = DIGITS_BY_WORD.get(token) or extract_digits(token)
        if follows_tens_word and token in ENGLISH_DIGITS[1:]:
            groups[-1] = groups[-1][0] + digits
        else:
            groups.append(digits * repeat_count)
            run_length = run_length + repeat_count if len(digits) == 1 else 0
            max_run_length = max(max_run_length, run_length)
        repeat_count = 1
        follows_tens_word = token in ENGLISH_TENS
    return DictatedDigits("".join(groups), max_run_length)


def parse_cardinal(tokens: Sequence[str]) -> Decimal:
    """Returns the value of one number: "two", "hundred", "five" is 205, and "1", "万", "2" is 12000.

    Each token is a multiplier such as "million" or "百", a key of `DIGITS_BY_WORD`, or a decimal number.
    """
    terms: list[Decimal] = []
    for token in tokens:
        if token not in _MULTIPLIER_EXPONENTS:
            terms.append(Decimal(DIGITS_BY_WORD.get(token, token)))
            continue
        # A multiplier applies to all the smaller terms before it, as in "two hundred five thousand".
        multiplier = Decimal(10) ** _MULTIPLIER_EXPONENTS[token]
        factor = terms.pop() if len(terms) == 1 and token != "十" else Decimal(0)
        while terms and terms[-1] < multiplier:
            factor += terms.pop()
        terms.append((factor or 1) * multiplier)
    if len(tokens) > 1 and tokens[-2] in ("百", "千", "万", "亿") and terms[-1] < 10:
        # 三百五 omits the 十 of 三百五十.
        terms[-1] = terms[-1].scaleb(_MULTIPLIER_EXPONENTS[tokens[-2]] - 1)
    return sum(terms, Decimal(0))


def format_decimal(value: Decimal) -> str:
    """Returns `value` without an exponent or trailing zeros after the point."""
    return f"{value.normalize():f}"
