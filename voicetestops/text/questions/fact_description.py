"""Describes what a fact is about, from its key and its value."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from voicetestops.text.han_names import HAN_FULL_NAME
from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.name_words import WordClass, classify_word
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.slots import (
    TEMPORAL_TYPES,
    Slot,
    assign_type,
    parse_key,
)
from voicetestops.text.questions.vocabulary import (
    AnswerType,
    collect_features,
    extract_terms,
)
from voicetestops.text.values.kinds import BOOLEANS, classify_fact
from voicetestops.text.values.model import ValueKind
from voicetestops.text.values.units import split_key
from voicetestops.text.word_data import is_given_name

_TYPES_BY_VALUE_KIND = {
    ValueKind.DATE: AnswerType.DATE,
    ValueKind.TIME: AnswerType.TIME,
    ValueKind.DATE_TIME: AnswerType.WHEN,
    ValueKind.COUNT: AnswerType.COUNT,
    ValueKind.DURATION: AnswerType.DURATION,
    ValueKind.AMOUNT: AnswerType.AMOUNT,
    ValueKind.PHONE: AnswerType.PHONE,
    ValueKind.CODE: AnswerType.IDENTIFIER,
    ValueKind.EMAIL: AnswerType.EMAIL,
    ValueKind.NAME: AnswerType.NAME,
    ValueKind.ADDRESS: AnswerType.ADDRESS,
}
#: A key such as "owner" or "收件人" holds a name, if its value looks like one.
_PERSON_ROLE = LazyPattern(
    r"(?:\b(?:owner|customer|client|patient|guest|caller|passenger|driver|student|tenant|parent|contact"
    r"|donor|learner|applicant|attendee|member|renter|travell?er|visitor|participant|resident|buyer|claimant)"
    r"|holder|人|患者|客户|乘客|车主)$"
)
#: A personal name under a key with one of these topics is not the caller's.
_OTHER_NAME_FEATURES = frozenset(
    f"#{name}"
    for name in "provider staff performer referral child pet company restaurant hotel vehicle product".split()  # noqa: SIM905
)
_DAY_PARTS = frozenset({"morn", "afternoon", "evening", "上 午", "下 午", "晚 上", "早 上", "中 午"})
_LAST_DIGITS_KEY = LazyPattern("^last ?(?:4|four)$")
_TRIP_END = LazyPattern("^(?:出发|到达|抵达|departure|arrival)$")
_NAME = LazyPattern(r"^(?:[A-Z][\w.'-]*(?: [^\W\d][\w.'-]*){0,3}|[一-鿿]{2,4})$")


@dataclass(frozen=True, eq=False, slots=True)
class FactDescription:
    """What a fact is about. It is compared by identity, which makes it a cheap cache key."""

    key: str
    #: The key as words: "check in date" for `check_in_date`.
    label: str
    slot: Slot
    #: The type comes from the value, as for `bedrooms: 2`.
    has_inferred_type: bool
    #: The topics of the value, such as seating for "outside".
    value_features: frozenset[str]
    #: The key may name the caller's role, as `driver` and `insured` do.
    is_role: bool = False

    def __deepcopy__(self, memo: object) -> FactDescription:
        """Returns the immutable instance itself, since a copy would miss every cache."""
        return self


def describe_facts(facts: Mapping[str, str]) -> tuple[FactDescription, ...]:
    """Returns a description of each fact, in order."""
    return tuple(_describe_fact(key, value) for key, value in facts.items())


@lru_cache(maxsize=4096)
def _describe_fact(key: str, value: str) -> FactDescription:
    normalized_value = normalize_text(value)
    value_type = _TYPES_BY_VALUE_KIND.get(classify_fact(key, value))
    is_role = _names_role(key, value)
    if normalized_value in BOOLEANS:
        value_type = AnswerType.BOOLEAN
    elif value_type is None and is_role:
        value_type = AnswerType.NAME
    terms = [term for term in extract_terms(normalized_value) if not term.is_function_word]
    if value_type is None and len(terms) == 1 and terms[0].stem in _DAY_PARTS:
        value_type = AnswerType.TIME
    features = collect_features(terms) if value_type is None else frozenset()
    if value_type is None and _TRIP_END.has_match(key.lower()) and _NAME.has_match(value):
        value_type = AnswerType.PLACE
    features -= {"#previous", "#replacement"}
    if _LAST_DIGITS_KEY.has_match(split_key(key).lower()):
        return replace(_build_description("digits", None, frozenset()), key=key, label="last four digits")
    if key.lower() in ("first", "last"):
        return replace(_build_description(f"{key} name", None, frozenset()), key=key)
    return _build_description(
        key, value_type, frozenset(name for name in features if name[0] == "#"), is_role
    )


def _names_role(key: str, value: str) -> bool:
    """Returns whether `value` is the name of a person who may be the caller."""
    if not _NAME.has_match(value):
        return False
    text = normalize_text(split_key(key))
    if _PERSON_ROLE.has_match(text):
        return True
    slot = parse_key(text)
    return (
        slot.answer_type in (None, AnswerType.NAME, AnswerType.PERSON)
        and slot.features.isdisjoint(_OTHER_NAME_FEATURES)
        and text != "name"
        and _is_full_name(value)
    )


def _is_full_name(value: str) -> bool:
    if HAN_FULL_NAME.regex.fullmatch(value):
        return True
    words = value.lower().split()
    return (
        len(words) in (2, 3) and is_given_name(words[0]) and classify_word(words[-1]) >= WordClass.AMBIGUOUS
    )


@lru_cache(maxsize=4096)
def _build_description(
    key: str, value_type: AnswerType | None, value_features: frozenset[str], is_role: bool = False
) -> FactDescription:
    """Cached apart from the value, so that the rows of a data file share their matches."""
    label = " ".join(split_key(key).split())
    text = normalize_text(label)
    slot = parse_key(text)
    answer_type = slot.answer_type
    is_refined = (
        answer_type is None
        or value_type is AnswerType.BOOLEAN
        or (is_role and answer_type is AnswerType.PLACE)  # `site contact`
        # "时间" and "time" may hold a date, and "when" may hold only one of the two.
        or (answer_type in TEMPORAL_TYPES and value_type in TEMPORAL_TYPES)
        or (answer_type in (AnswerType.COUNT, AnswerType.DATE) and value_type is AnswerType.DURATION)
        or (answer_type is AnswerType.PHONE and value_type is AnswerType.EMAIL)
    )
    if is_refined and value_type:
        slot = assign_type(slot, value_type, text)
    return FactDescription(key, label, slot, answer_type is None, value_features, is_role)
