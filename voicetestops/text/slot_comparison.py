"""Decides whether two questions ask for the same detail."""

from voicetestops.text.questions.slots import Slot
from voicetestops.text.questions.vocabulary import (
    AnswerType,
    Term,
    collect_features,
    get_qualifiers,
)

_NAME_PARTS = frozenset({"#first_name", "#last_name"})
#: These say why a detail is needed, or how it is used, and not which detail it is.
_INCIDENTAL_FEATURES = frozenset(
    {
        "#reservation",
        "#contact",
        "#people",
        "#motion",
        "#interest",
        "#arrival",
        "#size",
        "#cuisine",
        "#service",
    }
)


def is_same_slot(slot: Slot, other: Slot) -> bool:
    """Returns whether one answer would serve both slots."""
    types = {slot.answer_type, other.answer_type}
    is_same_type = len(types) == 1 or types == {None, AnswerType.KIND}
    if not is_same_type or slot.direction != other.direction:
        return False
    if (slot.features ^ other.features) & (get_qualifiers() | _NAME_PARTS):
        return False
    topics, other_topics = get_topics(slot), get_topics(other)
    if slot.answer_type is AnswerType.BOOLEAN:
        return slot.features == other.features or topics == other_topics != frozenset()
    modifiers, other_modifiers = list_modifiers(slot), list_modifiers(other)
    if slot.answer_type is AnswerType.COUNT and modifiers:
        # Children and high chairs share a topic, but are counted separately.
        return {term.stem for term in modifiers} == {term.stem for term in other_modifiers}
    if modifiers or other_modifiers or not types.isdisjoint({None, AnswerType.KIND}):
        return _covers_terms(modifiers, other_modifiers) and _covers_terms(other_modifiers, modifiers)
    if slot.answer_type is AnswerType.PLACE and not slot.direction:
        return topics == other_topics
    return not (topics and other_topics and topics.isdisjoint(other_topics))


def list_modifiers(slot: Slot) -> list[Term]:
    """Returns the terms that tell a slot from others of its type, such as "policy" in "policy number"."""
    terms = [term for term in slot.focus if term.features]
    if slot.answer_type in (AnswerType.KIND, AnswerType.IDENTIFIER):
        return terms
    if slot.answer_type is None:
        return [term for term in terms if not term.is_generic]
    return [term for term in terms if not (term.is_generic or term.features & _INCIDENTAL_FEATURES)]


def _covers_terms(terms: list[Term], other_terms: list[Term]) -> bool:
    features = collect_features(terms)
    return (
        bool(terms)
        and all(term.is_generic or term.features & features for term in other_terms)
        and any(term.features & features for term in other_terms)
    )


def get_topics(slot: Slot) -> frozenset[str]:
    """Returns the topic features that say which detail `slot` asks for."""
    return frozenset(feature for feature in slot.features if feature[0] == "#") - _INCIDENTAL_FEATURES
