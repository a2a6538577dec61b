"""Weighs the facts that the rules selected for a request against the classifier's probabilities."""

import math
from collections.abc import Mapping

from voicetestops.callers.rule_based.candidates import (
    FREE_TEXT_TYPES,
    fits_type,
    get_answer_type,
    list_public_facts,
)
from voicetestops.callers.rule_based.classifier.features import Act
from voicetestops.callers.rule_based.memory import UncertaintyKind
from voicetestops.callers.rule_based.phrasing import AGREEING_LINES, Line
from voicetestops.callers.rule_based.response import Response
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.prompts import PromptKind
from voicetestops.text.questions.vocabulary import AnswerType
from voicetestops.text.words import count_words

#: By key, and under None for "no fact answers this".
type Probabilities = Mapping[str | None, float]

#: The probability of a fact that replaces an uncertain response, and a mere acknowledgment.
_MIN_GUESS = 0.65
_MIN_FOR_STATEMENT = 0.45
#: The probability of a fact that the rules had ruled out.
_MIN_OTHER_TYPE = 0.7
#: The probability of "no fact" that withdraws a guess.
_MIN_UNANSWERABLE = 0.7
#: An answer with a lower probability is a guess.
_MIN_CONFIDENT = 0.85
#: A fact with a lower probability is ruled out.
_MIN_POSSIBLE = 0.03
#: For a request for several facts: the odds against "no fact" that add a fact to an incomplete answer, and to
#: one that seems complete.
_MIN_ODDS_TO_COMPLETE = 1.5
_MIN_ODDS_TO_ADD = 15
#: The ratio to the likeliest fact's probability that keeps a second fact for one part of a question.
_MIN_RATIO_TO_KEEP = 0.01
_MAX_SIMPLE_WORDS = 3
_DEFAULT_LINES = frozenset({Line.NONE, Line.DECLINE})


def review_facts(response: Response, probabilities: Probabilities, acts: Mapping[Act, float]) -> None:
    """Replaces the facts of `response`, if others are likely enough."""
    memory = response.memory
    request_probability = acts[Act.ONE_FACT] + acts[Act.SEVERAL_FACTS]
    is_agreement = response.line in AGREEING_LINES and bool(response.read_backs)
    if response.is_certain and len(response.answers) > 1 and _ends_with_when(response):
        return
    if probabilities[None] >= _MIN_UNANSWERABLE and _is_guess(response):
        prompt = response.get_last_prompt()
        candidates = [memory.facts_by_key[key] for key in (*response.answers, *response.listed_keys)]
        response.discard_uncertain_answer()
        response.report_unanswered(prompt, candidates=candidates)
        return
    is_compound = acts[Act.SEVERAL_FACTS] > acts[Act.ONE_FACT] and not _is_simple_question(response)
    if is_compound or 1 < len(response.answers) <= _count_typed_slots(response):
        keys, confidence = _select_several_keys(response, probabilities), 1.0
    else:
        keys, confidence = _select_likeliest_key(response, probabilities, request_probability)
    allowed_keys = {fact.key for fact in list_public_facts(memory)} | response.answers.keys()
    if not keys or not allowed_keys.issuperset(keys):
        return
    if is_agreement and response.read_backs.keys() >= set(keys):
        return
    is_boolean = memory.facts_by_key[keys[0]].slot.answer_type is AnswerType.BOOLEAN
    if is_boolean and response.line in (Line.YES, Line.NO):
        return  # The rules know when the question is the opposite of the key.
    is_guess = confidence < _MIN_CONFIDENT
    was_guess = any(answer.is_guess for answer in response.answers.values())
    if set(keys) != response.answers.keys() or response.listed_keys or (was_guess and not is_guess):
        _replace_answers(response, keys, probabilities, is_guess=is_guess)


def _select_likeliest_key(
    response: Response, probabilities: Probabilities, request_probability: float
) -> tuple[list[str], float]:
    """Returns the likeliest key, unless its probability is too low, and that probability."""
    key = max(probabilities, key=probabilities.__getitem__)
    if key is None:
        return [], 0
    probability = request_probability * probabilities[key]
    return [key] if probability >= _get_min_probability(response, key) else [], probability


def _get_min_probability(response: Response, key: str) -> float:
    """Returns the probability that the fact `key` needs to replace `response`."""
    memory = response.memory
    has_new_answer = not memory.given_keys.issuperset(response.answers)
    if key not in response.answers and not _is_plausible(response, memory.facts_by_key[key]):
        return math.inf if has_new_answer else _MIN_OTHER_TYPE
    if response.line in _DEFAULT_LINES or response.get_last_prompt().kind is PromptKind.POLAR:
        return _MIN_CONFIDENT  # A yes/no question seldom asks for a value.
    if response.is_empty:
        return _MIN_FOR_STATEMENT
    return _MIN_CONFIDENT if response.is_certain and has_new_answer else _MIN_GUESS


def _is_plausible(response: Response, fact: FactDescription) -> bool:
    """Returns False if the question names another type or direction, or a detail that no fact is."""
    prompt = response.get_last_prompt()
    if fact.slot.direction and any(
        slot.direction not in (None, fact.slot.direction) for slot in prompt.slots
    ):
        return False
    answer_type = get_answer_type(prompt)
    if answer_type not in FREE_TEXT_TYPES:
        return fits_type(response.memory, fact, answer_type)
    return not (response.is_miss and response.uncertainty and not response.uncertainty.candidate_keys)


def _ends_with_when(response: Response) -> bool:
    """Returns whether nothing follows a "When?", which then asks for both the date and the time."""
    prompt = response.get_last_prompt()
    return get_answer_type(prompt) is AnswerType.WHEN and response.turn.reply.spoken.endswith(prompt.sentence)


def _is_simple_question(response: Response) -> bool:
    """Returns whether the reply has one question, too short to ask for two things."""
    prompts = response.reply.prompts
    return (
        len(prompts) == 1 and len(prompts[0].slots) == 1 and count_words(prompts[0].text) <= _MAX_SIMPLE_WORDS
    )


def _is_guess(response: Response) -> bool:
    is_guess = bool(response.answers) and all(answer.is_guess for answer in response.answers.values())
    return is_guess and response.get_last_prompt().kind is PromptKind.REQUEST


def _count_typed_slots(response: Response) -> int:
    return sum(bool(slot.answer_type) for prompt in response.reply.prompts for slot in prompt.slots)


def _select_several_keys(response: Response, probabilities: Probabilities) -> list[str]:
    answers = response.answers
    answered_types = {answer.fact.slot.answer_type for answer in answers.values()}
    slot_count = sum(len(prompt.slots) or 1 for prompt in response.reply.prompts)
    max_probability = max(probabilities.values())
    keys = []
    for fact in response.memory.facts:
        if fact.key in answers:
            # The rules answer "When?" with a date and a time, although the reply may narrow it.
            if len(answers) > slot_count and probabilities[fact.key] < _MIN_RATIO_TO_KEEP * max_probability:
                continue
            min_odds = 0.0
        elif not answers or (response.is_miss and _may_be_missing(response, fact)):
            min_odds = _MIN_ODDS_TO_COMPLETE
        elif slot_count > len(answers) and fact.slot.answer_type not in answered_types:
            min_odds = _MIN_ODDS_TO_ADD
        else:
            continue  # The rules have answered the part of the question that resembles this fact.
        if probabilities[fact.key] >= min_odds * probabilities[None]:
            keys.append(fact.key)
    return keys


def _may_be_missing(response: Response, fact: FactDescription) -> bool:
    """Returns False for a fact of a known type if the reply has no unanswered slot of that type."""
    fact_type = fact.slot.answer_type
    slot_count = sum(
        slot.answer_type is fact_type for prompt in response.reply.prompts for slot in prompt.slots
    )
    answer_count = sum(answer.fact.slot.answer_type is fact_type for answer in response.answers.values())
    return fact_type is None or not 0 < slot_count <= answer_count


def _replace_answers(
    response: Response, keys: list[str], probabilities: Probabilities, *, is_guess: bool
) -> None:
    memory, was_certain = response.memory, response.is_certain
    # The rules may have found that only a part of a value is asked for.
    answers = [response.answers.get(key) or memory.get_answer(memory.facts_by_key[key]) for key in keys]
    is_subset = was_certain and response.answers.keys() >= set(keys)
    # A yes or no belongs to another question of the reply.
    line = response.line if was_certain and len(response.reply.prompts) > 1 else None
    response.discard_uncertain_answer()
    response.line = line
    response.add_answers(answer._replace(is_guess=is_guess and not is_subset) for answer in answers)
    if len(keys) == 1 and not is_subset:
        candidates = [fact for fact in memory.list_new_facts() if probabilities[fact.key] >= _MIN_POSSIBLE]
        response.set_uncertainty(UncertaintyKind.GUESS, response.get_last_prompt(), candidates, keys[0])
