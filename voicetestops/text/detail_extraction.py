"""Finds the details that a caller gives in one utterance."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from voicetestops.text.dialogue_acts import is_question, is_repeat_request
from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.names import find_names
from voicetestops.text.normalization import normalize_text
from voicetestops.text.phone_numbers import has_phone_number
from voicetestops.text.questions.fact_description import describe_facts
from voicetestops.text.questions.fact_matching import MIN_CONFIDENT_SCORE, rank_facts
from voicetestops.text.questions.prompts import Prompt, PromptKind
from voicetestops.text.questions.replies import parse_reply
from voicetestops.text.questions.slots import PLACE_TYPES, Slot
from voicetestops.text.questions.vocabulary import AnswerType, is_chinese
from voicetestops.text.sentences import split_sentences
from voicetestops.text.slot_comparison import get_topics, list_modifiers
from voicetestops.text.values.extraction import find_values
from voicetestops.text.values.model import Agreement, Value, ValueKind
from voicetestops.text.values.read_backs import find_read_backs
from voicetestops.text.values.units import PERSON, get_unit_group

type Facts = tuple[tuple[str, str], ...]

_MIN_PHONE_DIGIT_COUNT = 7
#: A longer reply without a value more probably changes the subject than answers.
_MAX_ANSWER_LENGTH = 100
_MAX_VALUE_RATIO = 0.3

OPEN_KINDS = frozenset({PromptKind.REQUEST, PromptKind.FRAGMENT, PromptKind.OPTIONAL, PromptKind.REPEAT})
CLOSED_KINDS = frozenset({PromptKind.CHOICE, PromptKind.POLAR})
#: The kinds of value that an answer of each type must have. Other answers are free text.
_VALUE_KINDS = {
    AnswerType.DATE: {ValueKind.DATE},
    AnswerType.TIME: {ValueKind.TIME, ValueKind.COUNT},
    AnswerType.WHEN: {ValueKind.DATE, ValueKind.TIME},
    AnswerType.COUNT: {ValueKind.COUNT},
    AnswerType.AGE: {ValueKind.COUNT, ValueKind.DURATION},
    AnswerType.DURATION: {ValueKind.DURATION, ValueKind.COUNT},
    AnswerType.AMOUNT: {ValueKind.AMOUNT, ValueKind.COUNT},
    AnswerType.PHONE: {ValueKind.CODE},
    AnswerType.EMAIL: {ValueKind.EMAIL},
    AnswerType.IDENTIFIER: {ValueKind.CODE, ValueKind.COUNT},
    AnswerType.POSTCODE: {ValueKind.CODE, ValueKind.COUNT},
}

_NON_ANSWER = KeywordPattern(
    r"(?:don't|do not|can't|cannot|didn't|haven't) (?:\w+ )?(?:know|have|remember|recall|find|say|think|care"
    r"|decided?|understand)|not (?:\w+ )?(?:sure|certain|yet)|no (?:idea|clue)|rather not|forgot|unsure"
    r"|(?:hold|hang) on|(?:one|a) (?:moment|second|sec|minute)|let me (?:check|see|think|look|ask|find|get)"
    r"|wait|depends|whatever|whenever|doesn't matter|never ?mind|maybe|either|why|good question|sometime|or",
    "不知道|不清楚|不确定|不记得|没想好|想一?[想下]|等一?[等下]|稍等|随便|都行|都可以|或者|为什么",
    unbounded=r"^\[(?!keys)",
)
#: It answers a yes-or-no question, but no other.
_ACKNOWLEDGMENT = KeywordPattern(
    unbounded=r"(?u:^\W*(?:(?:u+[hm]+|hm+|er|oh|well|so|okay|ok|yes|yeah|sure|hi|hello|thanks|thank you|sorry"
    r"|please|i do|好的|可以|[嗯啊哦呃喂好是对有])\W*)*$)"
)
#: With one of these, a sentence in the form of a question states what the caller wants.
_REQUEST_FOR_ACTION = KeywordPattern(
    r"book|reserve|schedule|(?:can|could|may) (?:i|we) (?:please )?(?:get|have|make|come|do)"
    r"|i(?:'d| would) like|(?:can|could|would) you (?:please )?(?:find|search|look|make|put|do)"
    r"|(?:how|what) about",
    "[订约]|我想|我要|帮我",
)
_PARTY_SIZE = KeywordPattern(r"(?:table|reservation|booking|party) (?:for|of)|of us")
_IDENTIFIER_LABEL = KeywordPattern("id|order|account|policy|member|reference|card", "单号|账号|卡号|会员")
_HOUSE_NUMBER = LazyPattern(
    r"(?i)\b(?:\d{1,5}[a-z]?|one|two|three|four|five|six|seven|eight|nine|ten|\w+teen|\w+ty) [a-z]+ [a-z]"
)
_PLACE_NAME = LazyPattern(r"\b(?:in|near|around) (?:the )?[A-Z]")


class GivenDetail(NamedTuple):
    """Something that the caller has said, and the kind of question that it answers."""

    #: The question that it answered. None if it was volunteered, or is the fact `fact_key`.
    slot: Slot | None
    answer_type: AnswerType | None
    utterance: str
    fact_key: str | None = None


def extract_details(utterance: str, previous_reply: str, caller_facts: Facts) -> Iterator[GivenDetail]:
    """Yields the details in `utterance`, which answer `previous_reply` or are volunteered."""
    # A value in a question, as in "Are you open on Friday?", is not the caller's choice.
    statement = " ".join(filter(_is_statement, split_sentences(utterance)))
    if not statement or _NON_ANSWER.has_match(normalize_text(statement)):
        return
    values = find_values(statement)
    asked_slots = [slot for prompt in parse_reply(previous_reply).prompts for slot in list_open_slots(prompt)]
    answered_types = set()
    facts = dict(caller_facts)
    stated_keys = [item.key for item in find_read_backs(statement, facts) if item.agreement is Agreement.SAME]
    for slot in asked_slots:
        if stated_keys and not _asks_for_any(slot, stated_keys, facts):
            continue  # A simulated caller has guessed, so the agent is right to ask again.
        for answer_type in _list_answered_types(slot, statement, values, asked_slots):
            answered_types.add(answer_type)
            yield GivenDetail(replace(slot, answer_type=answer_type), answer_type, utterance)
    if AnswerType.IDENTIFIER in answered_types or _IDENTIFIER_LABEL.has_match(normalize_text(statement)):
        answered_types.add(AnswerType.PHONE)  # A long number is then no phone number.
    for answer_type in _list_volunteered_types(statement, values):
        if answer_type not in answered_types:
            yield GivenDetail(None, answer_type, utterance)
    types = {fact.key: fact.slot.answer_type for fact in describe_facts(facts)}
    for key in stated_keys:
        yield GivenDetail(None, types[key], utterance, key)


def _asks_for_any(slot: Slot, keys: list[str], facts: dict[str, str]) -> bool:
    matches = rank_facts(slot, describe_facts(facts))
    return any(match.fact.key in keys and match.score >= MIN_CONFIDENT_SCORE for match in matches)


def _is_statement(sentence: str) -> bool:
    text = normalize_text(sentence)
    return _REQUEST_FOR_ACTION.has_match(text) or not (is_question(text) or is_repeat_request(sentence))


def list_open_slots(prompt: Prompt) -> list[Slot]:
    """Returns the slots that `prompt` asks for. A read-back, or an offer of values, asks for none."""
    values = find_values(prompt.text)
    if prompt.kind in CLOSED_KINDS:
        features = frozenset[str]().union(*(slot.features for slot in prompt.slots))
        is_specific = any(list_modifiers(slot) for slot in prompt.slots)
        return [] if values or not is_specific else [Slot(AnswerType.BOOLEAN, (), features)]
    # After "a name or an account number", it is open which of the two the caller gives.
    has_alternatives = any(
        slot.is_alternative and slot.answer_type not in (None, AnswerType.KIND, previous.answer_type)
        for previous, slot in pairwise(prompt.slots)
    )
    if prompt.kind not in OPEN_KINDS or has_alternatives:
        return []
    return [
        _resolve_person(slot)
        for slot in prompt.slots
        if (slot.answer_type or (slot.focus and prompt.kind is not PromptKind.FRAGMENT))
        and not slot.is_alternative
        and not _has_value(slot.answer_type, values, is_strict=True)
    ]


def _resolve_person(slot: Slot) -> Slot:
    """Treats "Who is the booking under?" as a question for the name, unlike "Who is your doctor?"."""
    is_own_name = slot.answer_type is AnswerType.PERSON and not (get_topics(slot) or slot.direction)
    return replace(slot, answer_type=AnswerType.NAME) if is_own_name else slot


def _has_value(answer_type: AnswerType | None, values: tuple[Value, ...], *, is_strict: bool) -> bool:
    """With `is_strict`, a bare number counts only as a count."""
    kinds = _VALUE_KINDS.get(answer_type, set()) if answer_type else set()
    for value in values:
        if value.kind is ValueKind.COUNT and answer_type is not AnswerType.COUNT:
            if value.kind in kinds and not (is_strict or value.units):
                return True
        elif value.kind is ValueKind.CODE and answer_type is AnswerType.PHONE:
            if len(value.forms[0]) >= _MIN_PHONE_DIGIT_COUNT:
                return True
        elif value.kind in kinds:
            return True
    return False


def _list_answered_types(
    slot: Slot, statement: str, values: tuple[Value, ...], asked_slots: list[Slot]
) -> list[AnswerType | None]:
    answer_type = slot.answer_type
    if answer_type is AnswerType.WHEN:
        candidates = (AnswerType.WHEN, AnswerType.DATE, AnswerType.TIME)
        return [candidate for candidate in candidates if _has_value(candidate, values, is_strict=True)]
    if sum(other.answer_type is answer_type for other in asked_slots) > 1:
        return []  # The caller may have answered either one.
    if answer_type in _VALUE_KINDS:
        return [answer_type] if _has_value(answer_type, values, is_strict=len(asked_slots) > 1) else []
    if len(asked_slots) > 1:
        return [answer_type] if answer_type in PLACE_TYPES and _PLACE_NAME.has_match(statement) else []
    if answer_type is AnswerType.BOOLEAN:
        return [answer_type]
    if answer_type is AnswerType.ADDRESS:
        is_answer = _HOUSE_NUMBER.has_match(statement) or is_chinese(statement)
    else:
        # A statement of only some other detail, as in "Four people", does not answer.
        other_length = sum(len(value.text) for value in values)
        is_answer = len(statement) <= _MAX_ANSWER_LENGTH and other_length < _MAX_VALUE_RATIO * len(statement)
        is_answer &= all(value.kind is not ValueKind.CODE for value in values)
    is_answer &= all(value.kind is not ValueKind.EMAIL for value in values)
    return [answer_type] if is_answer and not _ACKNOWLEDGMENT.has_match(normalize_text(statement)) else []


def _list_volunteered_types(statement: str, values: tuple[Value, ...]) -> Iterator[AnswerType]:
    for answer_type in (AnswerType.DATE, AnswerType.TIME, AnswerType.EMAIL):
        if _has_value(answer_type, values, is_strict=True):
            yield answer_type
    if any(value.units and get_unit_group(value.units[0]) == PERSON for value in values) or (
        _PARTY_SIZE.has_match(normalize_text(statement))
        and any(value.kind is ValueKind.COUNT for value in values)
    ):
        yield AnswerType.COUNT
    if has_phone_number(normalize_text(statement)):
        yield AnswerType.PHONE
    if any(True for _ in find_names(statement)):
        yield AnswerType.NAME
