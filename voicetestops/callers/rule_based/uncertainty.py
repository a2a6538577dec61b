"""Follows up on answers that may have been wrong, and finds one that could explain a failure."""

from voicetestops.callers.rule_based.classifier.model import get_prediction
from voicetestops.callers.rule_based.guesses import is_remark_after_summary
from voicetestops.callers.rule_based.memory import CallerMemory, Uncertainty, UncertaintyKind
from voicetestops.callers.rule_based.problems import describe_unanswered_question
from voicetestops.callers.rule_based.recovery import is_acceptance
from voicetestops.callers.rule_based.response import Response
from voicetestops.core.conversation import EndReason
from voicetestops.text.lexicon import KeywordPattern
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.prompts import OPEN_KINDS, Prompt, PromptKind
from voicetestops.text.values.model import Agreement
from voicetestops.text.values.read_backs import find_read_backs

#: An uncertainty in this many last replies can explain why the conversation reached its turn limit.
_FINAL_REPLY_COUNT = 3
#: A guess with this probability, which the agent accepts, has answered its question.
_MIN_TRUSTED_GUESS_PROBABILITY = 0.5
#: A yes/no question is not about a fact with a lower probability.
_MIN_POSSIBLE_PROBABILITY = 0.05
_APOLOGY = KeywordPattern("sorry|i mean|i meant|apologies", "抱歉|不好意思|对不起|我是[说问]")


def review_uncertainties(response: Response) -> None:
    """Updates the earlier uncertainties by what the reply shows, and adds the uncertainty of `response`."""
    memory = response.memory
    if memory.uncertainties:
        asked_keys = {key for key, answer in response.answers.items() if not answer.is_guess}
        last_uncertainty = memory.uncertainties[-1]
        if last_uncertainty.reply_index == memory.reply_count - 1 and _is_settled(
            response, last_uncertainty, asked_keys
        ):
            memory.uncertainties.pop()
        for uncertainty in memory.uncertainties:
            is_asked_later = (
                uncertainty.key in asked_keys and uncertainty.key not in memory.last_exchange.answer_keys
            )
            uncertainty.is_refuted |= is_asked_later and not response.is_repetition
    if response.uncertainty:
        response.uncertainty.reply_index = memory.reply_count
        response.uncertainty.probabilities = get_prediction(response).probabilities
        memory.uncertainties.append(response.uncertainty)


def record_ignored_statement(response: Response) -> None:
    """Adds an uncertainty about a reply in which the caller found no request."""
    memory, text = response.memory, response.turn.reply.spoken
    if is_remark_after_summary(response):
        return
    keys = frozenset(fact.key for fact in memory.list_new_facts())
    prompt = Prompt(PromptKind.POLAR, normalize_text(text), text)
    uncertainty = Uncertainty(UncertaintyKind.STATEMENT, prompt, keys, reply_index=memory.reply_count)
    uncertainty.probabilities = get_prediction(response).probabilities
    memory.uncertainties.append(uncertainty)


def describe_open_uncertainty(memory: CallerMemory, end_reason: EndReason | None) -> str | None:
    """Returns the problem of the last uncertainty that could explain a failure, or None."""
    uncertainties = [
        uncertainty for uncertainty in memory.uncertainties if _is_open(memory, uncertainty, end_reason)
    ]
    if end_reason == "max_turns":
        if memory.is_agent_looping:
            return None
        # An agent that loops on a clear question is at fault, whatever came before.
        uncertainties = [
            uncertainty
            for uncertainty in uncertainties
            if memory.reply_count - uncertainty.reply_index <= _FINAL_REPLY_COUNT
        ]
    if not uncertainties:
        unasked_keys = memory.suspect_prompts.keys() - (memory.given_keys - memory.guessed_keys)
        if unasked_keys and memory.has_received_summary and end_reason != "max_turns":
            return describe_unanswered_question(memory.suspect_prompts[min(unasked_keys)])
        return None
    uncertainty = max(reversed(uncertainties), key=lambda item: item.kind is UncertaintyKind.MISS)
    return uncertainty.problem or describe_unanswered_question(uncertainty.prompt)


def list_unrequested_keys(memory: CallerMemory) -> tuple[str, ...]:
    """Returns the facts that an agent which reached its summary has evidently forgotten to ask for."""
    if not memory.has_received_summary:
        return ()
    said_keys = memory.given_keys | memory.listed_keys | memory.guessed_keys | memory.suspect_prompts.keys()
    return tuple(
        fact.key
        for fact in memory.facts
        if fact.key not in said_keys
        and not any(_may_ask_for(uncertainty, fact.key) for uncertainty in memory.uncertainties)
    )


def _may_ask_for(uncertainty: Uncertainty, key: str) -> bool:
    if uncertainty.is_refuted:
        return True
    if uncertainty.key is not None:
        return uncertainty.probabilities[uncertainty.key] < _MIN_TRUSTED_GUESS_PROBABILITY
    return (
        uncertainty.prompt.kind in OPEN_KINDS or uncertainty.probabilities[key] >= _MIN_POSSIBLE_PROBABILITY
    )


def _is_open(memory: CallerMemory, uncertainty: Uncertainty, end_reason: EndReason | None) -> bool:
    if uncertainty.is_refuted or uncertainty.kind in (UncertaintyKind.LIST, UncertaintyKind.MISS):
        return True
    # Once the agent has clearly asked for every other candidate, the question cannot have meant one.
    has_confusable_fact = not uncertainty.candidate_keys <= memory.given_keys - memory.guessed_keys
    if uncertainty.kind in (UncertaintyKind.DEFAULT, UncertaintyKind.STATEMENT):
        # An agent that stalls before its summary has not taken the default for a value.
        return has_confusable_fact and (memory.is_task_complete or memory.has_received_summary)
    has_ended_there = (
        not memory.is_task_complete
        and any(answer.fact.key == uncertainty.key for answer in memory.last_answers)
        and (end_reason != "completed" or uncertainty.reply_index < memory.reply_count - 1)
    )
    return uncertainty.kind is UncertaintyKind.GUESS and (has_confusable_fact or has_ended_there)


def _is_settled(response: Response, uncertainty: Uncertainty, asked_keys: set[str]) -> bool:
    """Returns whether the reply shows that the answer before it did no harm."""
    memory, text = response.memory, response.turn.reply.spoken
    if memory.rejection_count or uncertainty.key in asked_keys:
        # The agent did not take it. If the new answer is uncertain too, it has its own uncertainty.
        return bool(response.uncertainty or asked_keys) or uncertainty.kind is not UncertaintyKind.MISS
    if uncertainty.kind is UncertaintyKind.LIST:
        taken_keys = {
            read_back.key
            for read_back in find_read_backs(response.reply.restatement, memory.values)
            if read_back.key in uncertainty.candidate_keys and read_back.agreement is Agreement.SAME
        }
        memory.given_keys.update(taken_keys)
        return len(taken_keys) == 1 or (bool(asked_keys) and _APOLOGY.has_match(normalize_text(text)))
    is_rephrased = not asked_keys.isdisjoint(uncertainty.candidate_keys) and not is_acceptance(text)
    return uncertainty.kind is UncertaintyKind.MISS and is_rephrased
