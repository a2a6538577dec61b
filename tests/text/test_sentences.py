"""Sentence boundaries, and the clauses that limit the scope of a negation."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voicetestops.text.sentences import (
    split_at_commas,
    split_at_contrasts,
    split_clauses,
    split_sentences,
    strip_terminator,
)


@pytest.mark.parametrize(
    ("text", "expected_sentences"),
    [
        ("dr. li is 2.5.ok? yes", ["dr. li is 2.5.", "ok?", "yes"]),
        ("see a.com. ok? 好。", ["see a.com.", "ok?", "好。"]),
        ("Dr. Li, 3 p.m. today. Ok", ["Dr. Li, 3 p.m. today.", "Ok"]),
        ("come at 3 p.m. you are approved", ["come at 3 p.m.", "you are approved"]),
        ("One moment, Mrs. Doe.", ["One moment, Mrs. Doe."]),
        ("it is 2.5. ok?", ["it is 2.5.", "ok?"]),
        ("yes. ok\n好。行", ["yes.", "ok", "好。", "行"]),
        ("好吗？好！行；对", ["好吗？", "好！", "行；", "对"]),
        ("Sure.Let me see... What?!", ["Sure.", "Let me see...", "What?!"]),
        ("I can't.I will", ["I can't.", "I will"]),
        ("Mail pat.doe@mail.example.org. Ok", ["Mail pat.doe@mail.example.org.", "Ok"]),
        ("See https://www.example.com/a.html?b=1. Ok", ["See https://www.example.com/a.html?b=1.", "Ok"]),
        (" \n", []),
    ],
)
def test_sentences_keep_their_terminators(text, expected_sentences):
    assert split_sentences(text) == expected_sentences


@given(st.text("apm.dr1 ?;。\n@/", max_size=40))
def test_splitting_drops_only_whitespace(text):
    assert "".join("".join(split_sentences(text)).split()) == "".join(text.split())


def test_strip_terminator_keeps_inner_punctuation():
    assert strip_terminator("is it 2.5 ?!") == "is it 2.5"


def test_contrasts_subdivide_sentences():
    assert split_at_contrasts("no, sorry but 1.2. ok") == ["no, sorry", "1.2", "ok"]
    assert split_at_contrasts("不记得但是五月") == ["不记得", "是五月"]


def test_commas_subdivide_contrasts_except_before_please_or_in_a_number():
    assert split_at_commas("no, agent, please but ok, $1,200") == ["no", "agent, please", "ok", "$1,200"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Um, I can't say. We'll call?", ["i cannot say", "we will call"]),
        ("i cant promise a date you will be approved", ["i cannot promise a date", "you will be approved"]),
        ("i cant promise you will be approved", ["i cannot promise you will be approved"]),
        ("不能保證但會盡力", ["不能保证", "但会尽力"]),
        ("?!", []),
    ],
)
def test_clauses_are_canonicalized_and_need_no_punctuation(text, expected):
    assert [clause.text for clause in split_clauses(text)] == expected


def test_contrast_ends_clause_context():
    first, second, third = split_clauses("Usually, it takes a week, but yours is ready.")
    assert first.following_text == "it takes a week"
    assert second.preceding_text == "usually"
    assert second.following_text == ""
    assert third.preceding_text == ""
    assert third.is_after_contrast


@pytest.mark.parametrize(("text", "match_count"), [("not guaranteed", 0), ("no problem guaranteed", 1)])
def test_idiomatic_negation_has_no_scope(text, match_count):
    [clause] = split_clauses(text)
    assert len(clause.find_keywords("certainty", unless_after=("negation",))) == match_count
