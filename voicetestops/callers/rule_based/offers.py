"""Compares the values and options that an agent offers with the caller's facts and opening."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.slots import TEMPORAL_TYPES
from voicetestops.text.questions.vocabulary import (
    AnswerType,
    Term,
    collect_features,
    extract_terms,
    list_options,
)
from voicetestops.text.values.comparison import is_same_value
from voicetestops.text.values.extraction import find_values
from voicetestops.text.values.model import ValueKind

_VALUE_KINDS = {
    AnswerType.DATE: {ValueKind.DATE, ValueKind.DATE_TIME},
    AnswerType.TIME: {ValueKind.TIME, ValueKind.DATE_TIME},
    AnswerType.WHEN: {ValueKind.DATE, ValueKind.TIME, ValueKind.DATE_TIME},
}
_NUMERIC_TYPES = frozenset(
    {AnswerType.COUNT, AnswerType.DURATION, AnswerType.AMOUNT, AnswerType.AGE, AnswerType.TIME}
)
_OPTION_SEPARATOR = LazyPattern(r",? or |,|、|还是|或者?")
_OPTION_LEAD = LazyPattern(
    r"^(?:(?:and|so|is|are|would|will|do|did|you|this|that|it|for|about|like|want|prefer|calling|looking|to"
    r"|be|need) )+|^(?:请问|[您你]|是|想|要)+"
)
#: An opening that makes a booking is about a new one.
_EXISTING_BOOKING_FEATURES = frozenset({"#cancellation", "#replacement", "#previous"})


class OfferedValues(NamedTuple):
    """The values in a text that have the type of one fact."""

    value_count: int
    includes_fact: bool


def compare_offered_values(text: str, fact: FactDescription, value: str) -> OfferedValues:
    """Counts the dates or times in `text` that are comparable with `value`, a date or time."""
    kinds = _VALUE_KINDS.get(fact.slot.answer_type) if fact.slot.answer_type else None
    if not text or not kinds:
        return OfferedValues(0, includes_fact=False)
    results = [is_same_value(found.text, value) for found in find_values(text) if found.kind in kinds]
    return OfferedValues(sum(result is not None for result in results), any(results))


def find_mentioned_facts(
    text: str, facts: Sequence[FactDescription], values: Mapping[str, str]
) -> list[FactDescription]:
    """Returns the facts whose values occur in `text`, possibly in other words."""
    features = extract_features(text)
    mentioned_facts = []
    for fact in facts:
        value = values[fact.key]
        if fact.slot.answer_type in TEMPORAL_TYPES and find_values(value):
            is_mentioned = compare_offered_values(text, fact, value).includes_fact
        else:
            stems = _extract_stems(value)
            is_synonym = not features.isdisjoint(fact.value_features & {"#indoors", "#outdoors"})
            is_mentioned = is_synonym or (bool(stems) and stems <= _extract_stems(text))
        if is_mentioned and fact.slot.answer_type is not AnswerType.BOOLEAN:
            mentioned_facts.append(fact)
    return mentioned_facts


def find_abbreviated_facts(
    text: str, facts: Sequence[FactDescription], values: Mapping[str, str]
) -> list[FactDescription]:
    """Returns the free-text facts with a word that occurs in `text`, as "king" does for "king suite"."""
    return [
        fact
        for fact in facts
        if fact.slot.answer_type in (None, AnswerType.KIND, AnswerType.REASON)
        and not _extract_stems(values[fact.key]).isdisjoint(_extract_stems(text))
    ]


def find_confusable_options(
    text: str, facts: Sequence[FactDescription], values: Mapping[str, str]
) -> list[FactDescription]:
    """Returns the facts whose values are of the sort that `text` offers, as "Bosch" is for "LG or GE?"."""
    option_sets = list_options(normalize_text(text)).keys()
    return [fact for fact in facts if option_sets & list_options(normalize_text(values[fact.key])).keys()]


def find_offered_numbers(
    text: str, facts: Sequence[FactDescription], values: Mapping[str, str]
) -> list[FactDescription]:
    """Returns the numeric facts that are among the values of `text`, or else those that have their unit.

    6 is in "Six or sixteen?", and "5 hours" has the unit of "Three hours or four?".
    """
    offered = find_values(text)
    numeric_facts = [fact for fact in facts if fact.slot.answer_type in _NUMERIC_TYPES]
    units = {unit for found in offered for unit in found.units}
    facts_with_unit = [
        fact
        for fact in numeric_facts
        if any(units.intersection(own.units) for own in find_values(values[fact.key]))
    ]
    return [
        fact
        for fact in facts_with_unit or numeric_facts
        if any(is_same_value(found.text, values[fact.key]) for found in offered)
    ] or facts_with_unit


def score_relevance(option: str, opening: str) -> float:
    """Returns how well an `option`, such as "to cancel a booking", agrees with the caller's `opening`."""
    features = extract_features(opening)
    if "#reservation" in features and features.isdisjoint(_EXISTING_BOOKING_FEATURES):
        features |= {"new", "make", "schedul"}
    terms = [term for term in extract_terms(normalize_text(option)) if term.features]
    return sum(_score_option_term(term, features) for term in terms)


def choose_option(question: str, opening: str) -> str | None:
    """Returns the option of a normalized "A or B?" `question` that alone agrees best with `opening`."""
    options = [
        _OPTION_LEAD.regex.sub("", part.strip(" ?.。")) for part in _OPTION_SEPARATOR.regex.split(question)
    ]
    scores = [score_relevance(option, opening) for option in options]
    best_score = max(scores)
    return options[scores.index(best_score)] if best_score > 0 and scores.count(best_score) == 1 else None


def _score_option_term(term: Term, opening_features: frozenset[str]) -> float:
    if term.features.isdisjoint(opening_features):
        # "To cancel a reservation" is no way to make one.
        return -1 if term.features & _EXISTING_BOOKING_FEATURES and term.stem != "new" else 0
    return (1 if term.stem in opening_features else 0.8) * (0.6 if term.is_generic else 1)


@lru_cache(maxsize=4096)
def extract_features(text: str) -> frozenset[str]:
    """Returns the topics and stems of `text`."""
    return collect_features(extract_terms(normalize_text(text)))


@lru_cache(maxsize=4096)
def _extract_stems(text: str) -> frozenset[str]:
    return frozenset(term.stem for term in extract_terms(normalize_text(text)) if not term.is_function_word)
