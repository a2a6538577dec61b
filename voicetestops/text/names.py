"""Finds personal names in an utterance.

A cue, such as "my name is" or a request for the name, gives the offset at which a name may start. The
strength of the cue and the class of each following word decide whether one does, and where it ends.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from voicetestops.text.han_names import HAN_ANSWER, HAN_PATTERNS
from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.name_cues import CUE_KEYWORDS, CUE_PATTERNS, CUES, NAME_QUESTION, Referent, Speaker
from voicetestops.text.name_reader import (
    CLAUSE_END,
    NAME_PREFIX,
    NOISE_SOURCE,
    WORD_SOURCE,
    Evidence,
    can_start_name,
    is_plausible_name,
    read_name,
)
from voicetestops.text.name_words import (
    STOP_WORDS,
    TOKEN,
    WordClass,
    classify_word,
    collect_tokens,
    fold_case_keeping_offsets,
    has_foreign_letter,
    split_keywords,
)
from voicetestops.text.normalization import Span, normalize_text
from voicetestops.text.word_data import is_given_name, is_listed_name


class NameMatch(NamedTuple):
    """The span of a name, without its title."""

    start: int
    end: int
    referent: Referent
    #: Whether the cue also precedes places and products.
    is_tentative: bool = False


_CAPITALIZED_AFTER_WORD = re.compile(r" (?<![.?!] )(?:[A-Z][a-z'A-Z]|\[(?:CUSTOMER_)?NAME)")

_MAX_UNIT_LENGTH = 3
_CLAUSE_START = LazyPattern(r"^|[,.;:!?|/\n]\s*|\s\s+|(?<=\d)\s| and ")
#: Transcripts join a speaker's consecutive messages, so a name may follow the previous one without a period.
_CAPITALIZED_PAIR = LazyPattern(r"(?<=[\w?] )[A-Z][a-z]+ [A-Z][a-z]")
#: A capitalized pair after one of these words is a product, a place or a performer.
_OBJECT_MARKER = LazyPattern(
    r"(?:\b(?:a|an|the|my|your|some|these|those|of|by|from|in|at|on|to|near|with|about|like|is|or|and|called)"
    r"|\b[A-Z][a-z.']*|\b(?:watch|see|play|hear|visit|try|prefer|buy"
    r"|bought|ordered|featuring|starring|around)) $"
)
#: What may precede the answer to a question.
ANSWER_PREFIX = LazyPattern(
    rf"(?:[\s,.!?:…-]|{NOISE_SOURCE}|(?:sure(?: thing)?|yes|yeah|yea|yep|ok"
    r"|okay|oh|well|so|hi|hello|sorry|of course"
    r"|certainly|no problem|i think|i believe|it['’]?s|it is|that['’]?s"
    r"|(?:it|that) was|that is|(?:it|that) (?:would|should|will) be"
    r"|use|put|to|for|from|my name(?=\?)|да|конечно|это|dạ|vâng|là)\b){0,24}+",
    re.IGNORECASE,
)
_SELF_INTRODUCTION_SUFFIX = LazyPattern(r",? (?:here|speaking|calling|is (?:my|the) name)\b")
_ACCOUNT_OWNER = LazyPattern(rf"\b({WORD_SOURCE})['’]s (?:checking|savings|account)")
_SELF_INTRODUCTION_KEYWORDS = frozenset(("here", "speaking", "calling", "name"))
_PAYMENT_KEYWORDS = frozenset(
    split_keywords(
        """
        send sending sent transfer transferring transferred wire payment money recipient receiver payee
        pay paying owe request requesting requested
        """
    )
)
#: Applies only in an utterance about a payment.
_PAYEE_CUE = LazyPattern(
    r"\b(?:to|account of|send(?:ing)?|pay(?:ing)?|owe|(?:recipient|receiver|payee)(?: is)?)\b"
    r"|\brequest\w*(?: [\w$.,]{1,12}){0,5}?(?:(?<=\d)| (?:dollars|bucks|money|payment|funds|it)) from\b"
)
_ACCOUNT_KEYWORDS = frozenset(("checking", "savings", "account"))
_ALL_KEYWORDS = CUE_KEYWORDS[None] | _SELF_INTRODUCTION_KEYWORDS | _PAYMENT_KEYWORDS | _ACCOUNT_KEYWORDS
_PREDICATE = LazyPattern(
    r"['’]s\b| (?:is|are|was|has|costs?|starts|takes|works|comes|opens)\b(?! (?:it|that|this|there|you))"
)
_VOCATIVE = LazyPattern(r"(?:^|[.?!] )([A-Z][a-z]+), (?=[a-zI])| [a-z]+, ([A-Z][a-z]+)(?:[.?!]|$)")
_TRAILING_TITLE = LazyPattern(r"M(?:[rs]|rs|iss)\.? $")
_MAX_MARKER_LENGTH = 16


_FULL_NAME_PREFILTER = LazyPattern(r"[A-ZÀ-ÞА-Я][^\W\d]+ [A-ZÀ-ÞА-Я]")
_NON_LATIN_RUN = LazyPattern("[^ -ɏ]+")


def find_names(text: str, speaker: Speaker | None = None) -> Iterator[NameMatch]:
    """Yields the names that a cue in `text` marks. Without a `speaker`, only explicit cues count."""
    folded_text = fold_case_keeping_offsets(text)
    # Keywords are English, so a text in another alphabetic language passes every prefilter.
    is_foreign = not text.isascii() and has_foreign_letter(folded_text)
    tokens = _ALL_KEYWORDS if is_foreign else collect_tokens(folded_text)
    if not tokens.isdisjoint(CUE_KEYWORDS[speaker]) or (speaker and _CAPITALIZED_AFTER_WORD.search(text)):
        for cue_match in CUE_PATTERNS[speaker].regex.finditer(folded_text):
            cue = CUES[speaker][(cue_match.lastindex or 0) - 1]
            span = read_name(text, _skip(NAME_PREFIX, text, cue_match.end()), cue.evidence)
            # In "Great, Botox is $200" the word is a subject, and addresses nobody.
            is_vocative = cue.referent is Referent.CALLER and cue.evidence is Evidence.MEDIUM
            if span and not (is_vocative and _PREDICATE.regex.match(text, span[1])):
                yield NameMatch(*span, cue.referent, cue.evidence is Evidence.WEAK)
    if speaker == "agent" and "," in text:
        for match in _VOCATIVE.regex.finditer(text):
            word = match[match.lastindex or 0]
            if classify_word(word) is WordClass.NAME and is_given_name(word.lower()):
                yield NameMatch(*match.span(match.lastindex or 0), Referent.CALLER, is_tentative=True)
    if speaker == "caller" and not tokens.isdisjoint(_SELF_INTRODUCTION_KEYWORDS):
        yield from _find_leading_introduction(text)
    if speaker and not tokens.isdisjoint(_PAYMENT_KEYWORDS):
        for match in _PAYEE_CUE.regex.finditer(folded_text):
            if span := read_name(text, _skip(NAME_PREFIX, text, match.end()), Evidence.MEDIUM):
                yield NameMatch(*span, Referent.THIRD_PARTY, is_tentative=True)
    if speaker and "'s " in folded_text and not tokens.isdisjoint(_ACCOUNT_KEYWORDS):
        for match in _ACCOUNT_OWNER.regex.finditer(text):
            if can_start_name(match[1], Evidence.MEDIUM) and (
                match[1].istitle() or classify_word(match[1]) >= WordClass.RARE
            ):
                yield NameMatch(*match.span(1), Referent.THIRD_PARTY)
    if not text.isascii():
        for match in HAN_PATTERNS[speaker].regex.finditer(text):
            referent = Referent.SPEAKER if match[0].startswith("我") else Referent.CALLER
            yield NameMatch(*match.span(match.lastindex or 0), referent)


def find_answered_names(text: str, *, is_requested: bool) -> Iterator[Span]:
    """Yields the names that form a clause of the caller's `text`.

    Args:
        text: One utterance.
        is_requested: Whether the preceding reply asked for a name. Otherwise only a full name counts.
    """
    if not text.isascii() and is_requested and (match := HAN_ANSWER.regex.match(text)):
        yield match.span(1)
    if not is_requested and collect_tokens(fold_case_keeping_offsets(text)) <= STOP_WORDS:
        return
    end = 0
    bare_text = text.strip(" .!?")
    offsets = {clause.end() for clause in _CLAUSE_START.regex.finditer(text)}
    for pair in _CAPITALIZED_PAIR.regex.finditer(text):
        if not _OBJECT_MARKER.regex.search(text, max(0, pair.start() - _MAX_MARKER_LENGTH), pair.start()):
            offsets.add(pair.start())
    for index, offset in enumerate(sorted(offsets)):
        if offset < end:
            continue
        start = _skip(NAME_PREFIX, text, _skip(ANSWER_PREFIX, text, offset))
        evidence = Evidence.WEAK
        if is_requested:
            evidence = Evidence.MEDIUM if index else Evidence.STRONG
        span = read_name(text, start, evidence)
        if span is None:
            continue
        words = text[span[0] : span[1]].split()
        if _is_unit(words, text[: span[0]]):
            continue
        is_clause = CLAUSE_END.regex.match(text, span[1]) is not None
        if not is_requested:
            is_name = (is_clause and len(words) > 1) or bare_text == words[0]
        elif classify_word(words[0]) >= WordClass.RARE:
            is_name = is_clause or len(words) > 1 or classify_word(words[0]) is WordClass.NAME
        else:
            is_name = len(words) > 1 or (is_clause and is_plausible_name(words[0]))
        if is_name:
            end = span[1]
            yield span


def _is_unit(words: list[str], preceding_text: str) -> bool:
    """Returns whether `words` start with an abbreviation after a number, such as "pm" or "kg"."""
    is_abbreviation = len(words[0]) <= _MAX_UNIT_LENGTH and not words[0].istitle()
    return is_abbreviation and preceding_text.rstrip()[-1:].isdigit() and not is_listed_name(words[0].lower())


def find_full_names(text: str, name_words: frozenset[str]) -> Iterator[Span]:
    """Yields each pair of words in which one of the lowercase `name_words` stands next to another name."""
    if name_words.isdisjoint(collect_tokens(fold_case_keeping_offsets(text))):
        return
    for first, second in pairwise(TOKEN.regex.finditer(text)):
        if text[first.end() : second.start()] != " " or not (first[0] + second[0]).isalpha():
            continue
        if text.endswith(("'", "’"), 0, first.start()) or min(len(first[0]), len(second[0])) < 2:
            continue  # The "m" of "I'm".
        for known, other in ((first[0], second[0]), (second[0], first[0])):
            if known.lower() not in name_words or not other.isascii() or other.isupper():
                continue
            is_surname = other == second[0]
            min_class = WordClass.AMBIGUOUS if is_surname and other.istitle() else WordClass.RARE
            if classify_word(other) >= min_class and other.islower() == known.islower():
                yield first.start(), second.end()


def has_capitalized_pair(text: str) -> bool:
    """Returns whether `text` has two capitalized words in a row, or is short enough to be only a name."""
    return text.count(" ") <= 2 or _FULL_NAME_PREFILTER.has_match(text)


def find_caller_names(text: str, speaker: Speaker | None, previous_utterance: str) -> Iterator[str]:
    """Yields each mention of the caller's name in `text`, with its title if it has one.

    Args:
        text: One utterance.
        speaker: Who said `text`, or None if it could be either party.
        previous_utterance: What the other party said last.
    """
    spans = [
        (start, end)
        for start, end, referent, _ in find_names(text, speaker or "agent")
        if referent is Referent.CALLER or (referent is Referent.SPEAKER and speaker == "caller")
    ]
    if speaker == "caller" and is_name_question(fold_case_keeping_offsets(previous_utterance)):
        spans += list(find_answered_names(text, is_requested=True))[:1]
    elif speaker is None and not is_agent_greeting(text):
        spans += [name[:2] for name in find_names(text) if name.referent is Referent.SPEAKER]
    for start, end in sorted(set(spans)):
        title = _TRAILING_TITLE.regex.search(text, max(0, start - len("Miss. ")), start)
        yield text[title.start() if title else start : end]


@lru_cache(maxsize=1024)
def is_name_question(folded_text: str) -> bool:
    """Returns whether `folded_text`, a result of `fold_case_keeping_offsets`, asks for a person's name."""
    if folded_text.isascii() and not any(word in folded_text for word in ("name", "who", "nombre", "llama")):
        return False
    return NAME_QUESTION.has_match(folded_text)


def normalize_keeping_case(text: str) -> str:
    """Returns `text` normalized except for the case of Latin letters, which distinguishes names."""
    if text.isascii() and text.isprintable():
        return text
    composed_text = unicodedata.normalize("NFKC", text)
    return _NON_LATIN_RUN.regex.sub(lambda run: normalize_text(run[0]), composed_text)


def is_agent_greeting(text: str) -> bool:
    """Returns whether `text` has words that only an agent introduces itself with."""
    return (
        re.search(
            r"(?i)for calling|i (?:can |may )?(?:help|assist)|assistant|receptionist|这里是|帮您|助手|客服",
            text,
        )
        is not None
    )


def _skip(pattern: LazyPattern, text: str, offset: int) -> int:
    match = pattern.regex.match(text, offset)
    return match.end() if match else offset


def _find_leading_introduction(text: str) -> Iterator[NameMatch]:
    """Yields the name in "Pat Doe here"."""
    if _SELF_INTRODUCTION_SUFFIX.has_match(text):
        span = read_name(text, _skip(ANSWER_PREFIX, text, 0), Evidence.MEDIUM)
        if span and _SELF_INTRODUCTION_SUFFIX.regex.match(text, span[1]):
            yield NameMatch(*span, Referent.SPEAKER)
