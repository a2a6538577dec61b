"""The keyword-pattern engine, and the consistency of the lexicon files."""

import re
import tomllib
from importlib.resources import files

import pytest

from voicetestops.text.lexicon import (
    KEYWORD_MASK,
    KeywordPattern,
    LazyPattern,
    find_keywords,
    has_keyword,
    mask_keywords,
)


def read_entry_names(language):
    source = (files("voicetestops.text") / f"{language}.toml").read_text(encoding="utf-8")
    return set(tomllib.loads(source))


def test_pattern_is_compiled_on_first_use():
    pattern = LazyPattern("(")
    with pytest.raises(re.PatternError):
        pattern.has_match("text")


@pytest.mark.parametrize(
    ("text", "expected_matches"),
    [
        ("book it", ["book"]),
        ("my notebook", []),
        ("我想book一下", ["book"]),
        ("我要预约吗", ["预约"]),
        ("us$5 to book", ["$5", "book"]),
    ],
)
def test_only_english_keywords_require_word_boundaries(text, expected_matches):
    pattern = KeywordPattern("book", "预约", unbounded=r"\$\d")
    assert [match[0] for match in pattern.find_all(text)] == expected_matches
    assert pattern.has_match(text) is bool(expected_matches)


@pytest.mark.parametrize("pattern", [KeywordPattern(english="book"), KeywordPattern(chinese="预约")])
def test_omitted_language_does_not_match_empty_string(pattern):
    assert not pattern.has_match("hello 你好")


def test_entry_matches_both_languages():
    assert [match[0] for match in find_keywords("person", "经理 or a manager")] == ["manager", "经理"]
    assert mask_keywords("person", "经理 or a manager") == f"{KEYWORD_MASK} or a {KEYWORD_MASK}"


def test_wildcard_skips_at_most_five_words():
    assert has_keyword("self_verification", "we have one two three four five nurses")
    assert not has_keyword("self_verification", "we have one two three four five six nurses")


@pytest.mark.parametrize("text", ["hello", "你好"])
def test_unknown_entry_raises_key_error(text):
    with pytest.raises(KeyError, match="misspelled"):
        has_keyword("misspelled", text)


def test_every_entry_compiles_and_exists_in_english():
    entry_names = read_entry_names("english")
    assert read_entry_names("chinese") <= entry_names
    for entry_name in entry_names:
        assert all(match[0] for match in find_keywords(entry_name, "xyz 龘")), entry_name
