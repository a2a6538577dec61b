"""Describes a reply, the caller's state and the rules' response as the features of each candidate."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from functools import lru_cache

from voicetestops.callers.rule_based.classifier.segments import Role, Segment, split_segments
from voicetestops.callers.rule_based.response import Response
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.fact_matching import rank_facts
from voicetestops.text.questions.vocabulary import extract_terms

#: Pairs of a row of the weight table and the columns that count in it.
type Features = list[tuple[str, Sequence[str]]]

#: Stems with a common prefix of this length may be forms of one word.
_PREFIX_LENGTH = 4


class Act(StrEnum):
    """What a reply wants from the caller."""

    ONE_FACT = auto()
    SEVERAL_FACTS = auto()
    #: A yes to a read-back.
    CONFIRMATION = auto()
    #: A no, if the read-back is right.
    OBJECTION = auto()
    AMENDMENT = auto()
    #: An offer or a side question, which no fact answers.
    OPTIONAL = auto()
    HOLD = auto()
    RESULT = auto()
    OTHER = auto()


def extract_act_features(response: Response) -> list[str]:
    """Returns the features by which the act of the reply is chosen."""
    memory, reply = response.memory, response.reply
    new_count = len(memory.facts) - len(memory.given_keys)
    state = f"read backs {min(len(response.read_backs), 3)}, new {min(new_count, 2)}"
    outcome = _describe_outcome(response)
    features = [state, outcome, f"{state}, {outcome}", f"answers {min(len(response.answers), 3)}"]
    features.append(f"prompts {min(len(reply.prompts), 3)}, answers {min(len(response.answers), 3)}")
    features += [f"signal {signal.name}" for signal in reply.signals]
    for prompt in reply.prompts:
        features += [f"kind {prompt.kind.name}", f"kind {prompt.kind.name}, {state}"]
        features.append(f"typed slots {min(sum(bool(slot.answer_type) for slot in prompt.slots), 3)}")
    segments = split_segments(response.turn.reply.spoken)
    features += sorted(
        {
            name
            for fact in memory.list_new_facts()
            for segment in segments
            for name in _list_matches(segment, fact, memory.values[fact.key])
        }
    )
    for segment in segments:
        features += () if segment.role is Role.BEFORE else segment.ngrams
    return features


def extract_fact_features(response: Response) -> dict[str | None, Features]:
    """Returns the features of each fact by its key, and under None those of "no fact answers this"."""
    memory = response.memory
    segments = split_segments(response.turn.reply.spoken)
    ngrams = [name for segment in segments for name in _select_ngrams(segment)]
    keywords = [name for segment in segments if segment.role is Role.QUESTION for name in segment.keywords]
    new_counts = Counter(fact.slot.answer_type for fact in memory.list_new_facts())
    slots = [slot for prompt in response.reply.prompts for slot in prompt.slots]
    slot_types = sorted({f"asks for {slot.answer_type}" for slot in slots})
    scores = defaultdict[str, float](float)
    for slot in slots:
        for match in rank_facts(slot, memory.facts):
            scores[match.fact.key] = max(scores[match.fact.key], match.score)
    outcome = [_describe_outcome(response), f"new {min(new_counts.total(), 3)}"]
    candidates: dict[str | None, Features] = {None: [("no fact", [*outcome, *slot_types, *keywords])]}
    for fact in memory.facts:
        value, fact_type = memory.values[fact.key], fact.slot.answer_type
        status = "given" if fact.key in memory.given_keys else "new"
        selection = _describe_selection(response, fact)
        state = [
            status,
            selection,
            f"{status}, {selection}",
            f"{status}, {min(new_counts[fact_type], 3)} alike",
        ]
        state += [f"{selection}, kind {prompt.kind.name}" for prompt in response.reply.prompts]
        state += [name for segment in segments for name in _list_matches(segment, fact, value)]
        state.append(f"score {min(math.ceil(scores[fact.key] * 3), 5)}")
        if fact.slot.direction:
            state += [f"{fact.slot.direction} for {slot.direction}" for slot in slots]
        if fact.key in response.read_backs:
            state.append(f"{status}, read back")
        candidates[fact.key] = [
            ("fact", state),
            (f"@{fact_type}", [*state, *slot_types, *ngrams]),
            *((row, keywords) for row in _list_rows(fact, value)),
        ]
    return candidates


def _select_ngrams(segment: Segment) -> tuple[str, ...]:
    return segment.keywords if segment.role is Role.BEFORE else segment.ngrams


def _describe_outcome(response: Response) -> str:
    line = response.line.name if response.line else "no line"
    uncertainty = response.uncertainty.kind.name if response.uncertainty else "certain"
    return f"{line}, {uncertainty}, {'answers' if response.answers else 'no answers'}"


def _describe_selection(response: Response, fact: FactDescription) -> str:
    if answer := response.answers.get(fact.key):
        return "guessed" if answer.is_guess else "topical" if answer.is_topical else "typed"
    return "listed" if fact.key in response.listed_keys else "not selected"


@lru_cache(maxsize=4096)
def _list_rows(fact: FactDescription, value: str) -> tuple[str, ...]:
    """Returns the topics and words of the key, and the form of a value without a type."""
    rows = {*fact.slot.features, *fact.value_features}
    if fact.slot.direction:
        rows.add(f"direction {fact.slot.direction}")
    if fact.slot.answer_type is None:
        has_digit = any(map(str.isdigit, value))
        rows.add(
            "value with digits" if has_digit else "value with capital" if value[0].isupper() else "value"
        )
    return tuple(f"key {row}" for row in sorted(rows))


@lru_cache(maxsize=16384)
def _list_matches(segment: Segment, fact: FactDescription, value: str) -> tuple[str, ...]:
    """Returns what `segment` has in common with the key, the type and the value of `fact`."""
    matches = [*_compare_words("key", fact.label, segment), *_compare_words("value", value, segment)]
    if not segment.concepts.isdisjoint(fact.slot.features):
        matches.append("key topic")
    if not segment.concepts.isdisjoint(fact.value_features):
        matches.append("value topic")
    if f"@{fact.slot.answer_type}" in segment.concepts:
        matches.append("type word")
    if f"={fact.slot.answer_type}" in segment.concepts:
        matches.append("type value")
    return tuple(f"{segment.role} has {name}" for name in (*matches, " and ".join(matches) or "nothing"))


def _compare_words(name: str, text: str, segment: Segment) -> Iterator[str]:
    terms = [term for term in extract_terms(normalize_text(text)) if not term.is_function_word]
    found_terms = [term for term in terms if segment.stems.issuperset(_split_term(term.stem))]
    if found_terms and len(found_terms) == len(terms):
        yield f"whole {name}"
    elif any(term.features and not term.is_generic for term in found_terms):
        yield f"specific {name} word"
    elif found_terms:
        yield f"generic {name} word"
    elif {stem[:_PREFIX_LENGTH] for term in terms for stem in _split_term(term.stem)} & {
        stem[:_PREFIX_LENGTH] for stem in segment.stems
    }:
        yield f"{name} prefix"


def _split_term(stem: str) -> list[str]:
    """An unlisted Chinese term has no spaces between its characters."""
    return stem.split() if stem.isascii() else list(stem.replace(" ", ""))
