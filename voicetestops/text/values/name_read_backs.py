"""Finds the read-backs of a person's name, whole, in part or spelled."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from voicetestops.text.dictation import can_contain_spelling, scan_codes
from voicetestops.text.han_names import HAN_TITLES
from voicetestops.text.intents import MONTH_PATTERN
from voicetestops.text.lexicon import LazyPattern, contains_any
from voicetestops.text.name_cues import Referent
from voicetestops.text.name_words import STOP_WORDS
from voicetestops.text.names import find_names
from voicetestops.text.normalization import Span
from voicetestops.text.values.code_read_backs import Match
from voicetestops.text.values.extraction import PreparedText, prepare_text
from voicetestops.text.values.kinds import Fact
from voicetestops.text.values.model import Agreement, to_agreement
from voicetestops.text.values.phrases import (
    find_phrase,
    list_phrase_words,
    split_canonical_words,
)
from voicetestops.text.values.similarity import measure_similarity, sounds_similar
from voicetestops.text.values.units import FUNCTION_WORDS
from voicetestops.text.word_data import is_given_name

#: A name follows a "strong" cue in any case, an unnamed one if capitalized, and a "weak" one if it is listed.
_NAME_CUE = LazyPattern(
    r"\b(?:(?P<strong>under the name(?: of)?|in the name of|(?:your|the) (?:(?P<part>first|last) "
    r"|full )?name(?: is| as|'s| was)"
    r"|(?<!\w )name:)|under|(?<!with )(?<!see )(?<!by )(?<!to )m(?:rs?|s|iss)\.?|(?:i'm|i am"
    r"|am i) (?:speaking|talking) (?:with|to)"
    r"|(?P<weak>(?:table|reservation|booking|booked|appointment|order|people|guests|[ap]m|\d),? for"
    r"|thanks,?|thank you,?)) ",
    re.ASCII,
)
_HAN_CUES = (*HAN_TITLES, "姓", "名字", "您叫")
_HAN_TITLE = LazyPattern("|".join(HAN_TITLES))
_NAME_WORD = LazyPattern(r"[^\W\d_]++(?!\d)(?:['-](?!s\b)[^\W\d_]+)*")
_NON_NAME_WORDS = frozenset((*STOP_WORDS, *FUNCTION_WORDS, "i'll", "i'm", "i've", "i'd", "we'll", "you're"))
_MONTH = LazyPattern(MONTH_PATTERN)
_TITLES = frozenset(("mr", "mrs", "ms", "miss", "dr"))
_SELF_INTRODUCTIONS = ("this is ", "i'm ", "i am ", "my name is ")
_MAX_NAME_WORDS = 4
_MIN_SPELLING_SIMILARITY = 0.65
_MIN_SPELLED_LENGTH = 3


def find_name(
    reply_text: str, fact: Fact, other_facts: Sequence[Fact], *, is_transcribed: bool
) -> Match | None:
    """Returns the read-back of a `NAME` fact, or None."""
    reply = prepare_text(reply_text)
    expected_words = _list_name_words(prepare_text(fact.text).normalized)
    spelling = _find_spelling(reply.normalized, expected_words)
    if spelling and spelling[1] is Agreement.DIFFERENT:
        return spelling[0], Agreement.UNCERTAIN if is_transcribed else Agreement.DIFFERENT
    if span := find_phrase(reply.normalized, expected_words):
        return span, Agreement.SAME
    matches = [spelling] if spelling else []
    for span in _scan_names(reply, fact, expected_words):
        actual = reply.normalized[slice(*span)]
        words = _list_name_words(actual)
        # A fact may be only a part of the name, and so may a read-back.
        if set(words) <= set(expected_words) or set(expected_words) <= set(words):
            matches.append((span, Agreement.SAME))
        elif not is_other_fact(actual, other_facts):
            is_uncertain = is_transcribed and _is_similar_name(words, expected_words)
            matches.append((span, Agreement.UNCERTAIN if is_uncertain else Agreement.DIFFERENT))
    return min(matches, key=lambda match: match[1], default=None)


def is_other_fact(normalized: str, other_facts: Sequence[Fact]) -> bool:
    """Returns whether all the words of `normalized` are in the value of one of `other_facts`."""
    words = set(list_phrase_words(normalized))
    return any(
        words.issubset(list_phrase_words(prepare_text(other.text).normalized)) for other in other_facts
    )


@lru_cache(maxsize=1024)
def _list_name_words(normalized: str) -> tuple[str, ...]:
    return tuple(
        word for word in list_phrase_words(_HAN_TITLE.regex.sub("", normalized)) if word not in _TITLES
    )


def _is_similar_name(words: tuple[str, ...], expected_words: tuple[str, ...]) -> bool:
    if not "".join(words).isascii():
        return len(words) in (1, len(expected_words))
    differing = "".join(word for word in words if word not in expected_words)
    missing = [word for word in expected_words if word not in words]
    return any(sounds_similar(differing, word) for word in ("".join(missing), *missing))


def _find_spelling(text: str, expected_words: tuple[str, ...]) -> Match | None:
    targets = (*expected_words, "".join(expected_words))
    for code in scan_codes(text) if targets[-1] and can_contain_spelling(text) else ():
        letters = code.characters
        if letters.isalpha() and len(letters) >= _MIN_SPELLED_LENGTH:
            similarity = max(measure_similarity(letters, target) for target in targets)
            if similarity >= _MIN_SPELLING_SIMILARITY:
                return (code.start, code.end), to_agreement(letters in targets)
    return None


def _scan_names(reply: PreparedText, fact: Fact, expected_words: tuple[str, ...]) -> Iterator[Span]:
    """Yields the spans that follow a cue for the caller's name, or that contain a part of that name."""
    text = reply.normalized
    if not text.isascii() and contains_any(text, _HAN_CUES):
        yield from (
            (name.start, name.end) for name in find_names(text, "agent") if name.referent is Referent.CALLER
        )
    for cue in _NAME_CUE.regex.finditer(text):
        # A fact that is one part of a name says nothing about the other part.
        part = cue["part"] or ("last" if cue[0][0] == "m" else "first" if cue["weak"] else "")
        if (
            part
            and len(expected_words) == 1
            and (part == "last") is fact.stems.isdisjoint(("last", "surnam", "family"))
        ):
            continue
        span = read_proper_name(reply, cue.end(), allows_lowercase=bool(cue["strong"]))
        if span and (not cue["weak"] or _is_person(text, span, expected_words)):
            yield span
    words, spans = split_canonical_words(text)
    for index, word in enumerate(words):
        start = spans[index][0]
        if word in expected_words and len(word) > 2 and reply.original[start].isupper():
            previous_start, previous_end = spans[index - 1]
            follows_given_name = (
                word != expected_words[0]
                and previous_end + 1 == start
                and reply.original[previous_start].isupper()
                and words[index - 1] not in _NON_NAME_WORDS
            )
            span = read_proper_name(reply, previous_start if follows_given_name else start)
            if span and not text.endswith(_SELF_INTRODUCTIONS, 0, span[0]):
                yield span


def _is_person(text: str, span: Span, expected_words: tuple[str, ...]) -> bool:
    first_word, *other_words = text[slice(*span)].split()
    if first_word in expected_words:
        return True
    return (
        len(other_words) <= 1
        and not (_MONTH.regex.fullmatch(first_word) or text.startswith("'s", span[1]))
        and is_given_name(first_word)
    )


def read_proper_name(reply: PreparedText, start: int, *, allows_lowercase: bool = False) -> Span | None:
    """Returns the span of the capitalized words at `start`, or None.

    With `allows_lowercase`, any words qualify if the reply is a transcript without capitals.
    """
    has_case = not allows_lowercase or reply.original[1:] != reply.normalized[1:]
    offset = end = start
    for _ in range(_MAX_NAME_WORDS):
        word = _NAME_WORD.regex.match(reply.normalized, offset)
        if not word or word[0] in _NON_NAME_WORDS or (has_case and not reply.original[offset].isupper()):
            break
        if offset > start and _MONTH.regex.fullmatch(word[0]):
            break
        end = word.end()
        separator = ". " if word[0] in _TITLES and reply.normalized.startswith(".", end) else " "
        if not reply.normalized.startswith(separator, end):
            break
        offset = end + len(separator)
    return (start, end) if end > start and reply.normalized[start:end] not in _TITLES else None
