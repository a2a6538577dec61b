"""Restates a fact that a summary lacks, if the summary has a value of its type that no fact explains."""

from voicetestops.callers.rule_based.response import Response
from voicetestops.core.messages import format_message
from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.vocabulary import AnswerType
from voicetestops.text.values.extraction import find_values
from voicetestops.text.values.kinds import extract_code
from voicetestops.text.values.mentions import list_mentions
from voicetestops.text.values.model import Value, ValueKind
from voicetestops.text.values.roles import Role
from voicetestops.text.values.units import is_known_unit

_WORD = LazyPattern(r"[a-z]+|\d+")
_KINDS_BY_TYPE = {
    AnswerType.DATE: ValueKind.DATE,
    AnswerType.TIME: ValueKind.TIME,
    AnswerType.EMAIL: ValueKind.EMAIL,
}
_NUMBER_TYPES = (AnswerType.COUNT, AnswerType.AGE, AnswerType.DURATION)
_CODE_TYPES = (AnswerType.PHONE, AnswerType.IDENTIFIER, AnswerType.POSTCODE)
#: A longer number without a unit is a code or a year.
_MAX_COUNT_LENGTH = 2


def review_unexplained_values(response: Response) -> None:
    """Amends the summary once for each fact that such a value may stand for."""
    memory = response.memory
    absent_facts = [
        fact
        for fact in memory.facts
        if fact.key in memory.given_keys
        and fact.key not in response.read_backs.keys() | response.corrections.keys()
    ]
    if len(response.read_backs) < 2 or not absent_facts:
        return
    for value in _list_unexplained_values(response, absent_facts):
        for fact in absent_facts:
            is_comparable = _has_same_type(value, fact, memory.values[fact.key])
            if is_comparable and memory.count_event("uncertain value", fact.key) == 1:
                reason = format_message(
                    "caller.reason.restate",
                    'restates {key}, to be sure of "{text}"',
                    key=fact.key,
                    text=value.text,
                )
                response.amend_summary(fact, reason)


def _list_unexplained_values(response: Response, absent_facts: list[FactDescription]) -> list[Value]:
    memory, summary = response.memory, response.turn.reply.spoken
    # "Party of three" is the total of two adults and one child.
    counts = [memory.values[fact.key] for fact in absent_facts if fact.slot.answer_type is AnswerType.COUNT]
    total = sum(int(count) for count in counts if count.isdecimal() and len(count) <= _MAX_COUNT_LENGTH)
    known_texts = [str(total), *memory.values.values(), *(item.text for item in response.read_backs.values())]
    known_text = normalize_text(" ; ".join(known_texts))
    known_words = set(_WORD.regex.findall(known_text))
    known_values = [value for text in memory.values.values() for value in find_values(text)]
    mentions = list_mentions(summary)
    stated_spans = {item.value.span for item in mentions if item.role is not Role.PREVIOUS}
    replaced_spans = {item.value.span for item in mentions} - stated_spans
    values = []
    for value in find_values(summary):
        text = normalize_text(value.text)
        if value.kind is ValueKind.COUNT:
            is_known = not known_words.isdisjoint({text, *value.forms[:1]})
        else:
            is_known = text in known_text or any(_is_equal(value, other) for other in known_values)
        # A bare number or "today" may be about anything, so its context must say that it is stated.
        is_vague = value.kind is ValueKind.COUNT or (value.date and value.date.day_offset == 0)
        if not is_known and (value.span in stated_spans if is_vague else value.span not in replaced_spans):
            values.append(value)
    return values


def _is_equal(first: Value, second: Value) -> bool:
    if first.date and second.date:
        return (first.date.day, first.date.weekday) == (second.date.day, second.date.weekday)
    if first.time and second.time:
        return first.time[:2] == second.time[:2]
    return not set(first.forms).isdisjoint(second.forms)


def _has_same_type(value: Value, fact: FactDescription, fact_value: str) -> bool:
    answer_type = fact.slot.answer_type
    if answer_type in _CODE_TYPES:
        return value.kind is ValueKind.CODE and len(value.forms[0]) == len(extract_code(fact_value))
    if answer_type in _NUMBER_TYPES and value.kind in (ValueKind.COUNT, ValueKind.DURATION):
        units = {unit for own_value in find_values(fact_value) for unit in own_value.units}
        is_bare = not any(map(is_known_unit, value.units))
        return len(value.forms[0]) <= _MAX_COUNT_LENGTH and (is_bare or not units.isdisjoint(value.units))
    is_birth_date = "#birth" in fact.slot.features
    return answer_type is not None and _KINDS_BY_TYPE.get(answer_type) is value.kind and not is_birth_date
