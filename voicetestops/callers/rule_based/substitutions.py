"""Finds the free-text facts for which a summary seems to state another value.

A date or a number shows its type, but any word may replace "cleaning". So the evidence is a word of the
summary that no fact explains, while the fact's own value is absent.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.name_words import WordClass, classify_word
from voicetestops.text.names import find_names
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.slots import PLACE_TYPES
from voicetestops.text.questions.vocabulary import (
    AnswerType,
    Term,
    extract_terms,
    is_chinese,
    list_options,
    stem_word,
)
from voicetestops.text.word_data import is_given_name

TEXT_TYPES = frozenset(
    {None, AnswerType.KIND, AnswerType.REASON, AnswerType.PLACE, AnswerType.CITY, AnswerType.PERSON}
)
_PHRASE_END = r"(?=,| (?:for|with|on|at|under|in|to)\b|\.(?: |$))"
_PROPER_NOUN = LazyPattern(r"(?<=[a-z,:] )[A-Z][a-z]+(?:(?:'s|(?<=Dr)\.)? [A-Z][a-z]+)*\b(?! #?\d)")
#: A noun phrase that makes up an item of a list, or the object of a preposition. Matches may overlap.
_NOUN_PHRASE = LazyPattern(
    r"(?:^|(?<=[,:] )|\b(?:an?|for|with|about|of|in|on|the|your|said|that's) )"
    rf"(?=((?:[a-z-]+ ){{0,2}}?[a-z-]+){_PHRASE_END})"
)
_NAME_ITEM = LazyPattern(r"(?:^|(?<=[,:.] )|(?<=[，：。]))(?:[A-Z][a-z]+ [A-Z][a-z]+|[一-鿿]{2,3})(?=[,，])")
#: Two capitalized words after one that introduces the caller, and not a place or the staff.
_CALLER_NAME = LazyPattern(
    r"(?i:\b(?:for|under|have|got|show|showing|see|meet|welcome|name(?: of)?|is|that's|it's|as|says|so"
    r"|okay|to|guest|patient|customer|client|owner|holder)[,:]? )\**(?=([A-Z][a-z]+ [A-Z][a-z]+)\b)"
)
_NAME_CLASSES = (WordClass.NAME, WordClass.AMBIGUOUS, WordClass.RARE)
#: A Chinese name after a role, such as 联系人 or 车主.
_CHINESE_CALLER_NAME = LazyPattern(r"(?<=[人主户客者名字是为:])(?=([一-鿿]{2,3})[,，。、])")
_STREET_ADDRESS = LazyPattern(
    r"\b\d+ (?:[A-Z][a-z]+ [A-Z][a-z]+|[a-z]+ (?:street|avenue|road|drive|lane|boulevard|court)\b)"
)
_CHINESE_ITEM = LazyPattern(
    r"(?:^|(?<=[,:、。])|(?<=的是|[搬送寄]到))(?:(?!的是|[搬送寄]到)[一-鿿]){2,8}(?=[,、。])"
)
#: Words with a common prefix of this length may be forms of one word, as "limp" and "limping" are.
_MIN_PREFIX_LENGTH = 4


class Substitution(NamedTuple):
    """A text that seems to stand for a fact."""

    fact: FactDescription
    text: str
    #: It follows the key, has the head noun of the value, or is another option or name. Otherwise it only
    #: has the form of the value.
    is_evident: bool


@lru_cache(maxsize=4096)
def find_substitutions(
    summary: str, absent_items: tuple[tuple[FactDescription, str], ...], known_text: str
) -> tuple[Substitution, ...]:
    """Returns the evidence for each fact and value of `absent_items`.

    `known_text` has the words that need no explanation: the opening, and every key and value.
    """
    text = normalize_text(summary)
    known_text = normalize_text(known_text)
    substitutions = []
    for fact, value in absent_items:
        expected = normalize_text(value)
        if fact.slot.answer_type is AnswerType.NAME:
            evident_text = None if _is_mentioned(expected, text) else _find_other_name(summary, known_text)
        else:
            evident_text = None
        if evident_text := evident_text or _find_by_meaning(text, fact, expected, known_text):
            substitutions.append(Substitution(fact, evident_text, is_evident=True))
        elif similar_text := _find_by_form(summary, fact, value, known_text):
            substitutions.append(Substitution(fact, similar_text, is_evident=False))
    return tuple(substitutions)


def _find_other_name(summary: str, known_text: str) -> str | None:
    """Returns a person's name that is an item of the summary by itself."""
    for match in _NAME_ITEM.find_all(summary):
        name = normalize_text(match[0])
        if _is_personal_name(name) and _is_unexplained(name, known_text):
            return match[0]
    return None


def _is_personal_name(name: str) -> bool:
    if is_chinese(name):
        return any(match.start == 0 for match in find_names(f"{name}先生", "agent"))
    return is_given_name(name.split()[0])


def _find_possible_name(summary: str, expected: str, known_text: str) -> str | None:
    """Returns what may be the caller's name by its position, if `summary` lacks the expected surname."""
    if expected.split()[-1] in summary:
        return None
    if is_chinese(expected):
        names = list(filter(_is_personal_name, _CHINESE_CALLER_NAME.regex.findall(summary)))
    else:
        names = [
            name
            for name in _CALLER_NAME.regex.findall(summary)
            if all(classify_word(word) in _NAME_CLASSES for word in name.split())
        ]
    return next((name for name in names if name.split()[-1].lower() not in known_text), None)


def _has_same_option(expected: str, text: str) -> bool:
    stated_options = list_options(text)
    return any(
        not options.isdisjoint(stated_options.get(index, ()))
        for index, options in list_options(expected).items()
    )


def _find_by_meaning(text: str, fact: FactDescription, expected: str, known_text: str) -> str | None:
    stated_options, known_options = list_options(text), list_options(known_text)
    for option_set, options in list_options(expected).items():
        others = stated_options.get(option_set, frozenset())
        if others.isdisjoint(options) and (
            new_options := others - known_options.get(option_set, frozenset())
        ):
            return min(new_options)
    label = re.escape(fact.label.lower())
    if (match := re.search(rf"{label}(?:: ?| is |[是为])([^,.;?、。]+)", text)) and not (
        _is_mentioned(expected, text) or not _has_new_word(match[1], known_text)
    ):
        return match[1]
    return _find_other_modifier(text, expected, known_text)


def _find_other_modifier(text: str, expected: str, known_text: str) -> str | None:
    """Returns "Swedish massage" for "deep tissue massage", and 李医生 for 王医生."""
    if is_chinese(expected):
        for length in (2, 1):
            modifier, head = expected[:-length], expected[-length:]
            if 0 < len(modifier) <= 3 and head in text and not _is_mentioned(modifier, text):
                matches = re.findall(f"[一-鿿]{re.escape(head)}", text)
                return next((item for item in matches if _is_new_compound(item, known_text)), None)
        return None
    modifier, _, head = expected.rpartition(" ")
    if not modifier or _is_mentioned(modifier, text):
        return None
    matches = re.findall(rf"([a-z]+) {re.escape(head)}{_PHRASE_END}", text)
    return next((f"{word} {head}" for word in matches if _has_new_word(word, known_text)), None)


def _is_new_compound(compound: str, known_text: str) -> bool:
    terms = extract_terms(compound)
    is_word = len(terms) == 1 and terms[0].is_listed
    return compound not in known_text and not is_word and not any(term.is_function_word for term in terms)


def _find_by_form(summary: str, fact: FactDescription, value: str, known_text: str) -> str | None:
    text, expected = normalize_text(summary), normalize_text(value)
    if fact.slot.answer_type is AnswerType.ADDRESS and value[0].isdigit():
        addresses = _STREET_ADDRESS.regex.findall(summary)
        return next((item for item in addresses if item.split()[1].lower() not in known_text), None)
    if fact.slot.answer_type is AnswerType.NAME:
        return _find_possible_name(summary, value, known_text)
    if _is_mentioned(expected, text) or _has_same_option(expected, text):
        return None
    if is_chinese(value):
        phrases = _CHINESE_ITEM.regex.findall(text)
    elif value[0].isupper():
        # "At Maple Dental" names the business, and replaces no person or brand.
        phrases = [
            match[0]
            for match in _PROPER_NOUN.find_all(summary)
            if fact.slot.answer_type in PLACE_TYPES
            or not summary.endswith(("at ", "calling ", "via "), 0, match.start())
        ]
    else:
        phrases = _NOUN_PHRASE.regex.findall(text)
    return next((phrase for phrase in phrases if _is_unexplained(normalize_text(phrase), known_text)), None)


def _is_unexplained(phrase: str, known_text: str) -> bool:
    terms = extract_terms(phrase)
    is_noun_phrase = not any(term.is_function_word or term.value_type or term.answer_type for term in terms)
    return is_noun_phrase and _has_new_word(phrase, known_text) and not _is_mentioned(phrase, known_text)


def _has_new_word(phrase: str, known_text: str) -> bool:
    return any(not _is_mentioned(term.stem, known_text) for term in _iterate_content_terms(phrase))


def _is_mentioned(phrase: str, text: str) -> bool:
    """Returns whether `text` has a form of any content word of `phrase`."""
    if is_chinese(phrase):
        characters = phrase.replace(" ", "")
        return any(characters[index : index + 2] in text for index in range(max(1, len(characters) - 1)))
    stems = {stem_word(word) for word in re.findall("[a-z0-9]+", text)}
    return any(
        word in stems or (len(word) >= _MIN_PREFIX_LENGTH and word[:_MIN_PREFIX_LENGTH] in text)
        for term in extract_terms(phrase)
        if not term.is_function_word
        for word in term.stem.split()
    )


def _iterate_content_terms(phrase: str) -> Iterator[Term]:
    return (
        term for term in extract_terms(phrase) if term.features and not (term.is_generic or term.value_type)
    )
