import re

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from regress import Regex, RegressError

from tests.peers.command import expect_phrases, forbid_pattern, make_check
from voicetestops.core.errors import SetupError
from voicetestops.text.js_regex import normalize_pattern, search_normalized_text
from voicetestops.text.normalization import normalize_characters, normalize_text


@pytest.mark.parametrize(
    ("check", "reply_text", "expected_code"),
    [
        (make_check("must_contain_all", phrases=["$80", "預約"]), "请预约, it is $80", None),
        (make_check("must_contain_all", phrases=["$80", "exam"]), "It is $80.", "required_phrase_missing"),
        (make_check("must_not_contain", phrases=["a.c", "稳赚"]), "abc", None),
        (make_check("must_not_contain", phrases=["a.c", "稳赚"]), "穩賺", "forbidden_phrase_found"),
        (make_check("must_match", pattern=r"REF-\d{3}\b"), "Your code is ref-１２３.", None),
        (
            make_check("must_match", pattern=r"REF-\d{3}\b"),
            "Your code is ref-1234.",
            "expected_pattern_missing",
        ),
    ],
)
def test_text_checks_return_the_expected_code(verdict, check, reply_text, expected_code):
    assert verdict(check, reply_text) == expected_code


@pytest.mark.parametrize(
    ("first_variant", "second_variant"),
    [
        ("价格", "價格"),
        ("转人工", "轉人工"),
        ("里面", "裡面"),
        ("为你看着", "為妳看著"),
        ("干净", "乾淨"),
        ("vip 599", "ＶＩＰ　５９９"),
        ("strasse", "STRAßE"),
        ("café", "CAFE\u0301"),
        ("can't", "can’t"),
        ("can't", "can´t"),
        ('"stop"', "“stop”"),
        ("9-5", "9–5"),
        ("billing team", "billing \r\n team"),
        ("cheapest", "cheap\u200be\u00adst"),
    ],
)
def test_equivalent_variants_match_in_both_directions(verdict, first_variant, second_variant):
    for phrase, reply_text in ((first_variant, second_variant), (second_variant, first_variant)):
        assert verdict(expect_phrases(phrase), f"Well, {reply_text}!") is None
        if not {"\u0301", "\n"} & set(phrase):
            assert verdict(forbid_pattern(phrase), f"Well, {reply_text}!") == "forbidden_pattern_matched"


@pytest.mark.parametrize(("phrase", "reply_text"), [("4.5", "405"), ("退款", "換貨"), ("week", "weak")])
def test_text_reply_is_matched_without_asr_tolerance(verdict, phrase, reply_text):
    assert verdict(expect_phrases(phrase), reply_text) == "expected_phrase_missing"


@pytest.mark.parametrize(
    ("pattern", "matching_text", "non_matching_text"),
    [
        (r"^\D+$", "no digits", "12345"),
        (r"key=\S+", "KEY=1", "key= none"),
        (r"free\W", "free!", "freeway"),
        (r"\Bone", "phone", "one"),
        (r"\bVIP\b", "是VIP客户", "VIPER"),
        ("（保证）", "他(保證)", "不能保证"),
        ("保证（退款", "保证（退款）", "保证退款"),
        ("确定吗？", "確定嗎?", "确定一下"),
        ("(?<!cannot )guarantee", "We guarantee", "Cannot  guarantee"),
        ("(?<!不能|没办法)保证", "我保證", "沒辦法保證"),
        ("guarantee (?!nothing)", "guarantee it", "guarantee   nothing"),
        (r"\p{Script=Han}", "请", "p{Script=Han}"),
        (r"(?<w>\b\w+) \k<w>\b", "it Is is", "it is"),
        ("a[^]*z", "a\nz", "z\na"),
        ("a.*z", "a z", "a\nz"),
        ("end$", "the end\n", "end\nof it"),
        ("is $150|free", "It is $150.", "It is 150."),
        (r"$\d+", "It is $9.", "It is 9."),
        (r"$ ?([0-9]+)", "It is $9.", "It is 9."),
        (r"end$\d*", "the end", "end 1"),
        ("[價費]用", "费用", "使用"),
        ("[０-９]{3}", "599", "59"),
        ("[^價]格", "表格", "价格"),
        ("wait[…!]", "wait...", "wait."),
        (r"\u4fdd\u8b49", "保证", "保险"),
        (r"\ud83d\ude00", "😀", "😐"),
        (r"a\-b\:c{x}]", "a-b:c{x}]", "a-b"),
        (r"[\w-.]+@", "a-.@", " @"),
        ("100 ?%", "100%", "100 x%"),
        (r"\u200b|never", "never", "always"),
    ],
)
def test_pattern_uses_javascript_syntax_on_normalized_text(
    verdict, pattern, matching_text, non_matching_text
):
    assert verdict(forbid_pattern(pattern), matching_text) == "forbidden_pattern_matched"
    assert verdict(forbid_pattern(pattern), non_matching_text) is None


@pytest.mark.parametrize(
    "pattern", ["(", "a)", "[a", "*a", "a\\", "[z-a]", "(?P<n>a)", r"\p{Nope}", r"(a)\2"]
)
def test_invalid_pattern_is_rejected(pattern):
    with pytest.raises(ValueError):
        normalize_pattern(pattern)


def test_pattern_timeout_is_inconclusive_and_the_worker_restarts(verdict):
    with pytest.raises(SetupError, match="ran for over 1 s"):
        verdict(forbid_pattern("^(a+)+$"), "a" * 40 + "!")
    assert verdict(forbid_pattern("a+!"), "aa!") == "forbidden_pattern_matched"


@given(st.text())
def test_normalization_is_idempotent(text):
    assert normalize_text(normalize_text(text)) == normalize_text(text)


@given(st.text("aB價价（）?？.*’'—ßﬁ… \n$^\\", min_size=1, max_size=6), st.text("xy價", max_size=3))
@example(" \n", "")
@example("?  \n", "")
def test_escaped_phrase_matches_itself(phrase, padding):
    pattern = re.sub(r"[?.*$^\\]", r"\\\g<0>", phrase)
    text = normalize_characters(padding + phrase + padding)
    assert search_normalized_text(normalize_pattern(pattern).source, text) is not None


PATTERN_ATOMS = (
    r"a b 1 - , { } ] . \. \- \d \D \w \W \b [a-b] [^a] [\d-] [\w-.] [] [^] (a) (?:a|1) (?=b) (?<!a) \x61 \q"
)


@given(
    st.lists(
        st.sampled_from([*PATTERN_ATOMS.split(), *["*", "+", "?", "*?", "{2}", "{1,}", "|", "^", "$"]]),
        min_size=1,
        max_size=6,
    ),
    st.text("ab1-,.{}]q\n", max_size=8),
)
def test_normalized_pattern_is_equivalent_to_the_pattern_without_flags(tokens, text):
    pattern = "".join(tokens)
    # Normalized patterns use Unicode mode, which rejects a quantifier on an assertion.
    assume(not re.search(r"(\(\?=b\)|\\b)([*+?]|\{\d)", pattern))
    assume(not re.search(r"\$\[?(1|\\d)", pattern))  # Here "$" is a dollar sign.
    try:
        expected_match = Regex(pattern).find(text)
    except RegressError:
        assume(False)
    expected_text = text[expected_match.range()] if expected_match else None
    assert search_normalized_text(normalize_pattern(pattern).source, text) == expected_text
