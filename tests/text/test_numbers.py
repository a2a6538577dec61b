"""The number-word table, its patterns and the digit parser."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from text_to_num import text2num

from voicetestops.text.numbers import (
    CHINESE_NUMBER_PATTERN,
    DIGITS_BY_WORD,
    ENGLISH_DIGITS,
    ENGLISH_NUMBER_WORD_PATTERN,
    extract_digits,
    is_digit_token,
    parse_dictated_digits,
)


def test_english_values_agree_with_text2num():
    words = [word for word in DIGITS_BY_WORD if word.isascii() and word not in ("o", "oh", "hundred")]
    assert len(words) == 28
    assert [DIGITS_BY_WORD[word] for word in words] == [str(text2num(word, "en")) for word in words]


@pytest.mark.parametrize(
    ("pattern", "matching_words", "non_matching_words"),
    [
        (ENGLISH_NUMBER_WORD_PATTERN, ["one", "eighteen", "forty", "million"], ["zero", "oh", "fourty"]),
        (CHINESE_NUMBER_PATTERN, ["两千五百", "二〇二七", "十"], ["幺", "两个"]),
    ],
)
def test_patterns_match_only_their_number_words(pattern, matching_words, non_matching_words):
    assert [
        word for word in matching_words + non_matching_words if re.fullmatch(pattern, word)
    ] == matching_words
    assert re.compile(pattern).groups == 0


@pytest.mark.parametrize(
    ("text", "expected_digits", "expected_run_length"),
    [
        ("", "", 0),
        ("double five forty two 07", "554207", 2),
        ("one eight hundred triple oh", "1800000", 3),
        ("nineteen ninety nine", "1999", 0),
        ("twenty zero", "200", 1),
        ("幺 三 〇 两 兩 玖 ５", "1302295", 7),
    ],
)
def test_dictated_digits_are_concatenated(text, expected_digits, expected_run_length):
    assert parse_dictated_digits(text.split()) == (expected_digits, expected_run_length)


@given(st.text("0123456789", max_size=20))
def test_dictated_digits_round_trip(digits):
    for digit_words in (ENGLISH_DIGITS, "零幺二三四五六七八九", "0123456789"):
        tokens = [digit_words[int(digit)] for digit in digits]
        assert all(map(is_digit_token, tokens))
        assert parse_dictated_digits(tokens) == (digits, len(digits))


@pytest.mark.parametrize("token", ["ten", "double", "十", "两", "phone"])
def test_other_words_are_not_digit_tokens(token):
    assert not is_digit_token(token)


def test_digits_of_any_script_are_extracted_as_ascii():
    assert extract_digits("(４1) ٥-x²") == "415"
