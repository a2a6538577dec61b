"""Tracks the details that a caller has given, and finds a question that asks for one of them again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from voicetestops.text.detail_extraction import (
    CLOSED_KINDS,
    OPEN_KINDS,
    Facts,
    GivenDetail,
    extract_details,
    list_open_slots,
)
from voicetestops.text.dialogue_acts import is_repeat_request
from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.fact_description import describe_facts
from voicetestops.text.questions.fact_matching import rank_facts
from voicetestops.text.questions.prompts import Prompt, PromptKind
from voicetestops.text.questions.replies import Signal, parse_reply
from voicetestops.text.questions.slots import TEMPORAL_TYPES, Slot
from voicetestops.text.questions.vocabulary import AnswerType, is_chinese
from voicetestops.text.slot_comparison import is_same_slot
from voicetestops.text.values.read_backs import find_read_backs

#: Bounds the time for each turn of a very long conversation.
_MAX_DETAIL_COUNT = 50
#: Stricter than for answering, since a wrong match fails the agent.
_MIN_FACT_SCORE = 0.75
_MIN_FACT_SCORE_MARGIN = 0.2

#: These stay valid when the caller's request cannot be met.
_PERSONAL_TYPES = frozenset({AnswerType.NAME, AnswerType.PHONE, AnswerType.EMAIL})

_DENIAL = KeywordPattern(
    r"^\W*(?:no|nope|nah)(?! (?:problem|worries))|(?:not|isn't) (?:\w+ )?(?:right|correct|it)|wrong|incorrect"
    r"|start (?:over|again)",
    "^不(?:是|对|行|可以)|不对|错了|重新",
)
_CORRECTION = KeywordPattern(
    r"actually|instead|rather|i meant?|make that|change|switch|second thought|scratch that|(?<=, )not"
    r"|should be|different|another|something else|some other",
    "改|换|我是说|我说的是|其实|不是.+是|另一",
)
_DECLINE = KeywordPattern(
    r"^\W*(?:no|nope|nothing|thanks?)|that(?:'s| is| will be|'ll be) (?:all|it|everything)",
    "^没有?了?|不用|不需要|就这些",
)
#: The agent cannot use what it was given.
_REJECTION = KeywordPattern(
    r"(?:\w+n't|not|unable to|cannot|failed to) (?:\w+ ){0,3}(?:find|locate|match|valid|recogni[sz]e|verify"
    r"|complete|make|exist|seem|look right|open|possible)|invalid|no (?:\w+ )?(?:record|match|result)\w*"
    r"|unfortunately|too (?:short|long|large|big|many|late|early)|in the past|went wrong|start (?:over|again)"
    r"|(?:can|we) only|(?:must|needs? to|has to|should) (?:be|have)|(?:is|are) outside",
    "找不到|查不到|没有?[找查]到|无效|不存在|不正确|失败|位数不|重新|最多|只能",
)
#: The question asks for another value or a more exact one, verifies one, or proposes one.
_OTHER_PURPOSE = KeywordPattern(
    r"(?<!or )(?<!or any )(?<!or some )(?:other|another|different)|(?<!or something )else|instead"
    r"|new|alternat\w+|backup|second|additional"
    r"|exact(?:ly)?|more specific\w*|precise(?:ly)?|of (?:those|them|these)"
    r"|(?:what|which) (?:month|year)|(?:area|country) code|(?:last|first|rest) (?:\w+ )?(?:part|digits|of)"
    r"|previous|old|former|original|also(?=\W*$)|as well|changed to"
    r"|(?:re)?confirm|verify|double.check|opinion|(?:think|feel|how|what) about|^(?:so )?(?:you|i assume)",
    "其[他它]|别的|另|换|改|备用|具体|详细|其中|确认|核对",
)
#: A read-back such as "So the address is 3405?", a clarification, or a statement with a relative clause.
_STATEMENT = LazyPattern(r"\bis \d[\w -]*\?$|^i'm asking|^(?:the|one) .*\b(?:which|where)\b.*\.$")
_FULL_NAME = KeywordPattern("full|last|complete|whole", "全名|姓名|完整")
_CHINESE_SURNAME_ONLY = LazyPattern(r"姓(?!名)|先生|女士|小姐|^.\W*$")


class RepeatedQuestion(NamedTuple):
    """A question, and the caller's earlier utterance that answers it."""

    question: str
    utterance: str


@dataclass(frozen=True, eq=False, slots=True)
class DialogueState:
    """What the caller has given so far. It is a cache key, by identity."""

    facts: Facts
    details: tuple[GivenDetail, ...] = ()
    #: The agent's latest reply, and the caller's utterance before it.
    reply: str = ""
    utterance: str = ""
    #: The caller's latest utterance corrects the agent, so any question may follow.
    is_corrected: bool = False
    #: The agent has finished a task, so a new request makes the details obsolete.
    is_task_complete: bool = False
    #: The reply before `utterance` said that the agent did not understand.
    was_repair_requested: bool = False


@lru_cache(maxsize=256)
def start_dialogue(facts: Facts) -> DialogueState:
    """Returns the state before the first turn. `facts` are a simulated caller's keys and values, if any."""
    return DialogueState(facts)


@lru_cache(maxsize=8192)
def advance_dialogue(state: DialogueState, utterance: str, reply: str) -> DialogueState:
    """Returns the state after the caller's `utterance` and the agent's `reply` to it."""
    text = normalize_text(utterance)
    previous = parse_reply(state.reply)
    kinds = {prompt.kind for prompt in previous.prompts}
    new_details = tuple(extract_details(utterance, state.reply, state.facts))
    is_task_complete = state.is_task_complete or PromptKind.FURTHER_HELP in kinds
    answers_polar_question = bool(kinds & {PromptKind.POLAR, PromptKind.OPTIONAL, PromptKind.FURTHER_HELP})
    is_denial = _DENIAL.has_match(text) and not answers_polar_question and kinds != {PromptKind.OFFER}
    is_corrected = is_denial or _CORRECTION.has_match(text)

    details = state.details
    if is_corrected:
        details = _drop_corrected(details, new_details)
    elif is_task_complete and not _DECLINE.has_match(text) and not _answers_question(previous.prompts):
        details, is_task_complete = new_details, False
    else:
        details = (*details, *new_details)[-_MAX_DETAIL_COUNT:]

    signals = parse_reply(reply).signals
    if _REJECTION.has_match(normalize_text(reply)):
        details = ()
    elif Signal.UNAVAILABILITY in signals:
        details = tuple(detail for detail in details if detail.answer_type in _PERSONAL_TYPES)
    return DialogueState(
        state.facts,
        details,
        reply,
        utterance,
        is_corrected,
        is_task_complete or Signal.COMPLETION in signals,
        _requests_repair(state.reply),
    )


@lru_cache(maxsize=8192)
def find_repeated_question(state: DialogueState) -> RepeatedQuestion | None:
    """Returns a question in the latest reply that the caller has already answered, or None."""
    if state.is_corrected or not state.details or is_repeat_request(state.utterance):
        return None
    # An agent may say once that it did not understand the latest utterance.
    is_repair = _requests_repair(state.reply) and not state.was_repair_requested
    for prompt in parse_reply(state.reply).prompts:
        if _OTHER_PURPOSE.has_match(prompt.text) and prompt.kind is not PromptKind.REPEAT:
            continue
        if _STATEMENT.has_match(normalize_text(prompt.sentence)):
            continue
        for detail in _find_answers(prompt, state):
            is_partial_name = detail.answer_type is AnswerType.NAME and _FULL_NAME.has_match(prompt.text)
            if is_partial_name and not _has_full_name(detail.utterance):
                continue
            if not (is_repair and detail.utterance == state.utterance):
                return RepeatedQuestion(prompt.sentence, detail.utterance)
    return None


def _requests_repair(reply: str) -> bool:
    parsed = parse_reply(reply)
    kinds = {prompt.kind for prompt in parsed.prompts}
    has_request = bool(kinds & {PromptKind.REPEAT, PromptKind.SPELLING}) or "repeat" in reply.lower()
    return has_request or Signal.MISUNDERSTANDING in parsed.signals


def _answers_question(prompts: tuple[Prompt, ...]) -> bool:
    return any(prompt.kind in OPEN_KINDS | CLOSED_KINDS for prompt in prompts)


def _has_full_name(utterance: str) -> bool:
    if is_chinese(utterance):
        return not _CHINESE_SURNAME_ONLY.has_match(utterance)
    words = utterance.split()
    return any(first.istitle() and first.isalpha() and second.istitle() for first, second in pairwise(words))


def _drop_corrected(
    details: tuple[GivenDetail, ...], new_details: tuple[GivenDetail, ...]
) -> tuple[GivenDetail, ...]:
    """Drops the details that a correction may concern, which are all if it does not say which."""
    types = {detail.answer_type for detail in new_details}
    if not types:
        return ()
    if types & TEMPORAL_TYPES:
        types |= TEMPORAL_TYPES
    return tuple(detail for detail in details if detail.answer_type not in types)


def _find_answers(prompt: Prompt, state: DialogueState) -> Iterator[GivenDetail]:
    for slot in list_open_slots(prompt):
        if detail := _find_answer(slot, prompt, state):
            yield detail
        elif slot.answer_type is AnswerType.WHEN:
            date, time = (
                _find_answer(replace(slot, answer_type=answer_type), prompt, state)
                for answer_type in (AnswerType.DATE, AnswerType.TIME)
            )
            if date and time:
                yield date


def _find_answer(slot: Slot, prompt: Prompt, state: DialogueState) -> GivenDetail | None:
    matches = rank_facts(slot, describe_facts(dict(state.facts))) if state.facts else ()
    score, runner_up_score = [*(match.score for match in matches), 0, 0][:2]
    is_confident = score >= _MIN_FACT_SCORE and score - runner_up_score >= _MIN_FACT_SCORE_MARGIN
    fact_key = matches[0].fact.key if is_confident else None
    if fact_key and any(item.key == fact_key for item in find_read_backs(prompt.text, dict(state.facts))):
        return None
    for detail in reversed(state.details):
        if detail.fact_key:
            is_match = detail.fact_key == fact_key
        elif detail.slot:
            is_match = is_same_slot(slot, detail.slot)
        else:
            # With several facts of this type, only their values tell which one the caller gave.
            is_match = not runner_up_score and is_same_slot(slot, Slot(detail.answer_type, (), frozenset()))
        if is_match:
            return detail
    return None
