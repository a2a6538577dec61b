"""The word tokenizer and the contraction rules."""

import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voicetestops.text.normalization import OffsetMappedText
from voicetestops.text.words import (
    CONTRACTION_RULES,
    count_words,
    expand_contractions,
    scan_tokens,
    split_words,
)

TEXTS = st.text("ab1 2.:,'你好é", max_size=20)


def test_numbers_are_separated_only_on_request():
    assert split_words("b12 at 7:30, 你好") == ["b12", "at", "7", "30", "你", "好"]
    assert split_words("b12 at 7:30, 你好", separate_numbers=True) == ["b", "12", "at", "7:30", "你", "好"]


@given(TEXTS)
def test_splitting_preserves_all_alphanumeric_characters(text):
    assert "".join(split_words(text)) == "".join(filter(str.isalnum, text))


@pytest.mark.parametrize(
    ("text", "expected_count", "expected_count_per_digit"),
    [("", 0, 0), ("call 555-0134", 3, 8), ("I can't", 2, 3), ("请问您贵姓", 3, 3)],
)
def test_digits_and_contractions_are_counted_by_mode(text, expected_count, expected_count_per_digit):
    assert count_words(text) == expected_count
    assert count_words(text, count_each_digit=True) == expected_count_per_digit


@given(TEXTS, TEXTS, st.booleans())
def test_word_count_is_additive(first_text, second_text, count_each_digit):
    first_count, second_count, total_count = (
        count_words(text, count_each_digit=count_each_digit)
        for text in (first_text, second_text, f"{first_text} {second_text}")
    )
    assert total_count == first_count + second_count


def test_scanned_tokens_have_types():
    assert [(match.lastgroup, match[0]) for match in scan_tokens("o'clock 4th 7:30你好")] == [
        ("word", "o'clock"),
        ("ordinal", "4th"),
        ("number", "7:30"),
        ("han", "你好"),
    ]


@pytest.mark.parametrize(
    ("text", "expected_heuristic_text", "expected_lossless_text"),
    [
        ("i can't, we won't", "i cannot, we will not", "i can not, we will not"),
        ("it's ok, we'd go", "it is ok, we would go", "it ishas ok, we wouldhad go"),
        ("we'll call, dont wait", "we will call, do not wait", "we will call, do not wait"),
        ("im sure thats it, youll see", "i am sure that is it, you will see", "im sure thats it, youll see"),
        ("on its own", "on its own", "on its own"),
        ("well call you", "we will call you", "well call you"),
        ("well, dana's ill at home", "well, dana's ill at home", "well, dana's ill at home"),
    ],
)
def test_contractions_are_expanded(text, expected_heuristic_text, expected_lossless_text):
    assert expand_contractions(text) == expected_heuristic_text
    mapped_text = OffsetMappedText(text)
    mapped_text.apply_rules(CONTRACTION_RULES)
    assert mapped_text.text == expected_lossless_text


def test_expanded_contraction_maps_to_its_source_span():
    mapped_text = OffsetMappedText("i won't go")
    mapped_text.apply_rules(CONTRACTION_RULES)
    assert mapped_text.get_source_span(*re.search("not", mapped_text.text).span()) == (2, 7)
    assert mapped_text.get_source_span(*re.search("go", mapped_text.text).span()) == (8, 10)


def test_shared_text_modules_do_not_import_the_voice_extra():
    script = "import sys; from voicetestops.text import numbers, phone_numbers, words; print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert {"numpy", "text_to_num", "cn2an", "pypinyin", "rjieba"}.isdisjoint(result.stdout.split())
