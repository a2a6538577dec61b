"""Scores how well each fact answers a slot, by its type and by the meaning of its key."""

from functools import lru_cache
from typing import NamedTuple

from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.slots import (
    TEMPORAL_TYPES,
    THIRD_PERSON_FEATURE,
    WISH_FEATURE,
    Slot,
)
from voicetestops.text.questions.vocabulary import (
    AnswerType,
    Term,
    collect_features,
    get_qualifiers,
)

#: For the type of a question, the other types of fact that can answer it, and how well.
_COMPATIBLE_TYPES: dict[AnswerType, dict[AnswerType | None, float]] = {
    AnswerType.DATE: {AnswerType.WHEN: 0.9},
    AnswerType.TIME: {AnswerType.WHEN: 0.9},
    AnswerType.WHEN: {AnswerType.DATE: 1, AnswerType.TIME: 0.9},
    AnswerType.PLACE: {AnswerType.CITY: 1, AnswerType.ADDRESS: 0.9, AnswerType.POSTCODE: 0.5},
    AnswerType.CITY: {AnswerType.PLACE: 0.9, AnswerType.ADDRESS: 0.6},
    AnswerType.POSTCODE: {AnswerType.ADDRESS: 0.6},
    AnswerType.ADDRESS: {AnswerType.PLACE: 0.8},
    AnswerType.CONTACT: {AnswerType.PHONE: 1, AnswerType.EMAIL: 0.9},
    AnswerType.NAME: {AnswerType.PERSON: 0.9},
    AnswerType.PERSON: {AnswerType.NAME: 1},
}
#: As above, but only if the question and the key share a topic. None is a fact without a type.
_TOPICAL_TYPES: dict[AnswerType, set[AnswerType | None]] = {
    AnswerType.KIND: {None, AnswerType.NAME, AnswerType.REASON},
    AnswerType.NAME: {None, AnswerType.PLACE, AnswerType.KIND},
    AnswerType.PERSON: {None},
    AnswerType.REASON: {None, AnswerType.KIND},
    AnswerType.IDENTIFIER: {None, AnswerType.COUNT, AnswerType.PHONE},
    AnswerType.COUNT: {None, AnswerType.DURATION, AnswerType.IDENTIFIER},
    AnswerType.AMOUNT: {None, AnswerType.COUNT},
    AnswerType.DURATION: {None, AnswerType.COUNT, AnswerType.DATE, AnswerType.WHEN},
    AnswerType.PLACE: {None, AnswerType.NAME},
    AnswerType.WHEN: {None, AnswerType.DURATION},
    AnswerType.DATE: {None},
    AnswerType.TIME: {None},
    AnswerType.CITY: {None},
}
#: Facts of these types differ only by their modifiers: an order number is not a policy number.
_MODIFIED_TYPES = frozenset(
    {AnswerType.NAME, AnswerType.PERSON, AnswerType.IDENTIFIER, AnswerType.COUNT, AnswerType.KIND}
)
#: A question without a type, such as "Which doctor?", is rarely about facts of other types.
_NOMINAL_TYPES = frozenset({None, AnswerType.KIND, AnswerType.NAME, AnswerType.REASON, AnswerType.PERSON})
#: A name with only these modifiers is still the caller's own.
_OWN_NAME_FEATURES = frozenset(
    {"#first_name", "#last_name", "#account", "#card", "#insurance", "#membership", "#identity"}
)
#: The topics that "where" can ask for, although they are no places.
_VENUE_FEATURES = frozenset(
    {"#seating", "#request", "#pharmacy", "#hotel", "#restaurant", "#company", "#department"}
)
#: The topics whose kinds a key such as "category" may stand for.
_KIND_FEATURES = frozenset(
    {
        "#interest",
        "#event",
        "#work",
        "#service",
        "#product",
        "#vehicle",
        "#cuisine",
        "#provider",
        "#size",
        "#account",
    }
)
_OPPOSITE_FEATURES = (("#first_name", "#last_name"), ("#previous", "#replacement"))
_AGENT_NOUN = LazyPattern("...(?:er|ist|ant|ent|ee)$")
#: Above the score of the caller's own name or age.
_DEPENDENT_SCORE = 1.5
#: A match with a lower score is a guess.
MIN_CONFIDENT_SCORE = 0.45


class FactMatch(NamedTuple):
    """A fact that can answer a slot."""

    fact: FactDescription
    score: float
    #: A word of the question agrees with the key, and not only the type.
    is_topical: bool = False


@lru_cache(maxsize=8192)
def rank_facts(slot: Slot, facts: tuple[FactDescription, ...]) -> tuple[FactMatch, ...]:
    """Returns the facts that can answer `slot`, the best first."""
    matches = [match for fact in facts if (match := _match_fact(slot, fact))]
    return tuple(sorted(matches, key=lambda match: -match.score))


def _match_fact(slot: Slot, fact: FactDescription) -> FactMatch | None:
    key = fact.slot
    if _is_about_dependent(slot, key):
        return FactMatch(fact, _DEPENDENT_SCORE, is_topical=True)
    if _has_conflict(slot, key) or (slot.answer_type is AnswerType.PERSON and "#method" in key.features):
        return None
    focus_features = collect_features(slot.focus)
    modifiers = [term for term in key.focus if term.features]
    overlap = sum(_score_term(term, slot, focus_features) for term in modifiers)
    if not fact.value_features.isdisjoint(slot.features):
        overlap += 0.5
    has_same_direction = slot.direction is not None and slot.direction == key.direction
    is_topical = overlap >= 0.4
    unmatched_count = sum(
        not term.is_generic and term.features.isdisjoint(slot.features) for term in modifiers
    )
    if slot.answer_type is None:
        base_score = _score_untyped(slot, fact, focus_features, is_topical=is_topical)
    else:
        base_score = _score_typed(slot, fact, is_topical=is_topical or has_same_direction)
    if not base_score:
        return None
    # Without a direction, a question is about the start of a period, or the destination of a trip.
    is_secondary = not slot.direction and key.direction == "#end" and key.answer_type in TEMPORAL_TYPES
    tie_break = 0.05 * (not key.features.isdisjoint(slot.context - slot.features))
    if WISH_FEATURE in slot.context and key.answer_type in TEMPORAL_TYPES and "#previous" in key.features:
        tie_break -= 0.05  # "What day is better?" asks for the new date.
    score = base_score + 0.4 * overlap + 0.5 * has_same_direction + tie_break - 0.1 * is_secondary
    if slot.answer_type is AnswerType.CONTACT and "send" in slot.features and "text" not in slot.features:
        score += 0.2 * (key.answer_type is AnswerType.EMAIL)
    score -= 0.03 * unmatched_count + 0.1 * ("#refinement" in key.features)
    return FactMatch(fact, max(0.01, score), is_topical or has_same_direction)


def _is_about_dependent(slot: Slot, key: Slot) -> bool:
    """Returns whether `slot`, such as "her name", asks for `key`, a fact about a child or a pet."""
    topics = {name for name in key.features if name.startswith("#")}
    if topics not in ({"#child"}, {"#pet"}):
        return False
    asks_for_patient = "patient" in slot.features and slot.features.isdisjoint({"bring", "owner", "parent"})
    if asks_for_patient and slot.answer_type in (AnswerType.NAME, AnswerType.PERSON):
        return key.answer_type is AnswerType.NAME
    if any(term.features for term in slot.focus):
        return False
    if slot.answer_type is AnswerType.AGE:
        return key.answer_type is AnswerType.AGE and THIRD_PERSON_FEATURE in slot.context
    is_name = key.answer_type in (None, AnswerType.NAME)
    return slot.answer_type is AnswerType.NAME and is_name and THIRD_PERSON_FEATURE in slot.context


def _score_term(term: Term, slot: Slot, focus_features: frozenset[str]) -> float:
    """Returns how strongly a term of a key occurs in the question."""
    if term.features.isdisjoint(slot.features):
        return 0
    score = 1.0 if term.stem in slot.features else 0.8
    if term.features.isdisjoint(focus_features):
        return score * (0.1 if term.is_generic else 0.6)
    return score * (0.5 if term.is_generic else 1)


def _has_conflict(slot: Slot, key: Slot) -> bool:
    if slot.direction and key.direction and slot.direction != key.direction:
        # A car is picked up in the city that the caller travels to.
        return not (
            key.answer_type is AnswerType.CITY and "pickup" in key.features and "#motion" in slot.features
        )
    for first, second in _OPPOSITE_FEATURES:
        asked, described = slot.features & {first, second}, key.features & {first, second}
        if len(asked) == len(described) == 1 and asked != described:
            return True
    qualifiers = get_qualifiers()
    asked = collect_features(slot.focus) & qualifiers
    if slot.answer_type in TEMPORAL_TYPES:
        qualifiers = frozenset({"#birth", "#expiry"})
        # In "a date and your date of birth", the context says nothing about the first.
        return slot.features & qualifiers != key.features & qualifiers
    if slot.answer_type is AnswerType.AGE and not (asked and key.features & qualifiers):
        return False  # The only age may be a child's, whether the question or the key says so.
    if slot.answer_type is AnswerType.COUNT and not any(term.features for term in slot.focus):
        return False  # A bare "How many?" can be about anything.
    described = key.features & qualifiers
    if "#bathroom" in asked ^ described:
        return True
    return bool(asked and asked.isdisjoint(described)) or not described <= slot.features | slot.context


def _score_typed(slot: Slot, fact: FactDescription, *, is_topical: bool) -> float:
    key = fact.slot
    assert slot.answer_type
    score = 1 if key.answer_type is slot.answer_type else 0.0
    score = score or _COMPATIBLE_TYPES.get(slot.answer_type, {}).get(key.answer_type, 0)
    if score:
        if slot.answer_type in _MODIFIED_TYPES and not is_topical:
            is_role = fact.is_role and all(
                not term.features or term.features & _OWN_NAME_FEATURES for term in slot.focus
            )
            is_role = is_role and slot.answer_type is AnswerType.NAME
            return score * max(_score_unrelated_modifiers(slot, key), 0.7 * is_role)
        # The only date is that of the return, and the question is about the departure, or the reverse.
        is_other_end = slot.direction == "#end" and not key.direction and slot.answer_type in TEMPORAL_TYPES
        if is_other_end and not is_topical:
            return 0.35 if "#departure" in key.features else 0.3  # `leave` follows `arrive`.
        return score
    if slot.answer_type is AnswerType.DURATION and key.direction == "#end":
        return 0.3 if key.answer_type is AnswerType.DATE else 0  # "How long?" "Until Friday."
    if (
        slot.answer_type in TEMPORAL_TYPES
        and slot.direction == "#end"
        and key.answer_type is AnswerType.DURATION
    ):
        return 0.2  # "Until when?" "Three nights."
    if slot.answer_type is AnswerType.REASON and "#service" in key.features | fact.value_features:
        return 0.5 if key.answer_type in _NOMINAL_TYPES else 0
    if slot.answer_type is AnswerType.KIND and key.answer_type is None and not is_topical:
        return 0.2 * all(term.is_generic or not term.features for term in slot.focus)  # "What kind?"
    if slot.answer_type is AnswerType.PERSON and not slot.direction and fact.label.lower() in ("to", "for"):
        return 0.2
    if (
        slot.answer_type is AnswerType.PLACE
        and "send" in slot.features
        and key.answer_type is AnswerType.EMAIL
    ):
        return 0.3
    if not is_topical or key.answer_type not in _TOPICAL_TYPES.get(slot.answer_type, ()):
        return 0
    is_named = not key.features.isdisjoint(collect_features(slot.focus))
    if slot.answer_type is AnswerType.NAME and key.answer_type is None and not is_named:
        return 0.5  # "Whose name will the room be in?" mentions the room only in passing.
    if slot.answer_type is AnswerType.AMOUNT and not key.features.isdisjoint({"#baggage", "#weight"}):
        return 0.8
    if slot.answer_type in (AnswerType.KIND, AnswerType.NAME, AnswerType.PERSON, AnswerType.REASON):
        return 0.8 if key.answer_type is None else 0.25
    # "When would you like to eat?" does not ask for a cuisine, though it mentions one's topic.
    shared_features = key.features & slot.features
    is_venue = slot.answer_type is AnswerType.PLACE and not _VENUE_FEATURES.isdisjoint(
        shared_features | (fact.value_features & slot.features)
    )
    has_same_direction = slot.direction is not None and slot.direction == key.direction
    if is_venue:
        return 0.9 if not slot.features.isdisjoint({"#seating", "#request"}) else 0.3
    return 0.4 if is_named or has_same_direction or any(name[0] != "#" for name in shared_features) else 0


def _score_unrelated_modifiers(slot: Slot, key: Slot) -> float:
    """Returns a factor for a question and a key of the same type that share no topic."""
    if slot.answer_type in (AnswerType.NAME, AnswerType.PERSON):
        is_recipient = key.direction == "#end" and slot.features.isdisjoint({"#provider", "#insurance"})
        if is_recipient and (slot.answer_type is AnswerType.PERSON or "#contact" in slot.features):
            return 0.5
        is_about_other = not slot.features.isdisjoint(
            {"#provider", "#insurance", "#transfer", "#payment", "#end", "#referral"}
        )
        if slot.answer_type is AnswerType.PERSON and is_about_other:
            return 0
        names_role = any(term.stem == "人" for term in slot.focus)
        if names_role and not any(term.features for term in key.focus):
            return 0.9  # A bare `姓名` may be that of any role, as in 体检人姓名.
        terms = (*slot.focus, *key.focus)
        return all(
            term.is_generic or not term.features or term.features & _OWN_NAME_FEATURES for term in terms
        )
    is_count = slot.answer_type is AnswerType.COUNT
    is_kind = slot.answer_type is AnswerType.KIND
    asked = [term for term in slot.focus if term.features and not (term.is_generic and is_kind)]
    described = [term for term in key.focus if term.features and not (term.is_generic and is_kind)]
    if is_count and all(term.is_generic for term in asked):
        # A bare "How many?" is most often about people.
        return 1 if "#people" in key.features or not described else 0.8
    if is_count and "#people" in key.features and all(_AGENT_NOUN.has_match(term.stem) for term in asked):
        return 0.8  # "How many paddlers?"
    if asked and described:
        return 0
    if slot.answer_type is AnswerType.KIND:
        return 0.8 if described else 1
    return 0.4 if asked and slot.answer_type is AnswerType.IDENTIFIER else 1


def _score_untyped(
    slot: Slot, fact: FactDescription, focus_features: frozenset[str], *, is_topical: bool
) -> float:
    answer_type = fact.slot.answer_type
    if is_topical:
        if answer_type in _NOMINAL_TYPES or answer_type is AnswerType.BOOLEAN:
            return 0.8
        is_named = any(term.features & focus_features and not term.is_generic for term in fact.slot.focus)
        if is_named or "#people" in focus_features & fact.slot.features:
            return 0.7 if fact.has_inferred_type else 0.3
    if slot.direction and slot.direction == fact.slot.direction and not slot.focus[1:]:
        return 0.3 if answer_type not in TEMPORAL_TYPES else 0.2
    value_types = {term.value_type for term in slot.focus if term.value_type}
    if value_types and (answer_type in value_types or answer_type is AnswerType.WHEN):
        return 0.5
    if "#contact" in slot.features and answer_type in (AnswerType.PHONE, AnswerType.EMAIL):
        return 0.6 if answer_type is AnswerType.PHONE else 0.5
    if "#service" in focus_features and answer_type is AnswerType.REASON:
        return 0.5
    # A key such as "type" or "category" names no topic, so it may answer "What are you interested in?".
    is_bare_kind = answer_type is AnswerType.KIND and all(
        term.is_generic or not term.features for term in fact.slot.focus
    )
    topics = {name for name in focus_features if name.startswith("#")}
    if is_bare_kind and topics <= _KIND_FEATURES:
        return 0.3
    is_vague = "#interest" in slot.features and all(term.is_generic for term in slot.focus)
    return 0.2 if is_vague and (answer_type is None or "#event" in fact.slot.features) else 0
