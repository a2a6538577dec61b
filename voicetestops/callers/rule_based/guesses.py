"""Limits the facts that are said without a clear question, since an agent may take any that it hears.

An agent that forgets to ask for a fact would then pass.
"""

from voicetestops.callers.rule_based.classifier.model import get_prediction
from voicetestops.callers.rule_based.memory import Uncertainty
from voicetestops.callers.rule_based.phrasing import Line
from voicetestops.callers.rule_based.response import Response
from voicetestops.text.questions.prompts import OPEN_KINDS, PromptKind

#: Several facts are stated for the agent to pick from only after it has rejected this many answers.
_MIN_REJECTIONS_FOR_LIST = 2
#: Until the agent rejects an answer, a fact with a lower probability is not guessed.
_MIN_PROBABILITY = 0.3
#: A fact with a lower probability is not added to a certain answer that the agent has rejected once.
_MIN_ADDITION_PROBABILITY = 0.03
_MIN_REQUEST_PROBABILITY = 0.7


def limit_guesses(response: Response) -> None:
    """Replaces a list of facts by the likeliest one, and withdraws an answer that was hardly asked for."""
    memory = response.memory
    if response.listed_keys and memory.rejection_count < _MIN_REJECTIONS_FOR_LIST:
        _narrow_list(response)
    if memory.rejection_count or response.line or memory.given_keys.issuperset(response.answers):
        return
    if (memory.has_received_summary and not response.reply.prompts) or is_remark_after_summary(response):
        response.discard_uncertain_answer()
    elif (uncertainty := response.uncertainty) and _is_improbable(response, uncertainty):
        prompt = uncertainty.prompt
        if memory.count_event("improbable guess", prompt.text) == 1:
            keys = (*response.answers, *uncertainty.candidate_keys)
            response.discard_uncertain_answer()
            line = Line.REPHRASE if prompt.kind in OPEN_KINDS else Line.PROBABLY_NOT
            response.report_unanswered(
                prompt, line=line, candidates=map(memory.facts_by_key.__getitem__, keys)
            )


def is_remark_after_summary(response: Response) -> bool:
    """Returns whether the reply asks for nothing, although it may resemble a request for a fact.

    "Sign in when you get there" is an example.
    """
    has_question = any(
        prompt.kind is not PromptKind.FRAGMENT or "?" in prompt.text for prompt in response.reply.prompts
    )
    if has_question or not response.memory.has_received_summary:
        return False
    return get_prediction(response).request_probability < _MIN_REQUEST_PROBABILITY


def _narrow_list(response: Response) -> None:
    probabilities = get_prediction(response).probabilities
    untried_keys = [key for key in response.listed_keys if key not in response.memory.rejected_keys]
    key = max(untried_keys or response.listed_keys, key=probabilities.__getitem__)
    if response.answers and response.is_certain and probabilities[key] < _MIN_ADDITION_PROBABILITY:
        response.listed_keys = []  # The agent has more probably misheard the answer.
    else:
        response.guess_listed_fact(key)


def _is_improbable(response: Response, uncertainty: Uncertainty) -> bool:
    """Returns whether `response` is a guess that neither the words nor the classifier support."""
    key = uncertainty.key
    if key is None or response.answers.keys() != {key} or not response.answers[key].is_guess:
        return False
    matches = response.memory.selector.select_facts(uncertainty.prompt).answers
    has_match = any(answer.fact.key == key for answer in matches)
    return not has_match and get_prediction(response).probabilities[key] < _MIN_PROBABILITY
