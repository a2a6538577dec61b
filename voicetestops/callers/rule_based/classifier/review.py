"""Replaces the rules' response where the classifier is sure enough of another one."""

from voicetestops.callers.rule_based.candidates import FREE_TEXT_TYPES, list_yes_no_candidates
from voicetestops.callers.rule_based.classifier.fact_review import review_facts
from voicetestops.callers.rule_based.classifier.features import Act
from voicetestops.callers.rule_based.classifier.model import combine_predictions, predict_act, predict_facts
from voicetestops.callers.rule_based.memory import UncertaintyKind
from voicetestops.callers.rule_based.phrasing import AGREEING_LINES, Line
from voicetestops.callers.rule_based.response import Response
from voicetestops.core.messages import format_message
from voicetestops.text.questions.prompts import PromptKind
from voicetestops.text.questions.vocabulary import AnswerType

#: The probability of an act that replaces a response of which the rules are unsure, and a certain one.
_LIKELY = 0.6
_NEARLY_CERTAIN = 0.9
#: A fact that had this probability, and was not given, is stated if the summary lacks it.
_SUSPECT = 0.5
#: With a lower probability, a reply is taken for no request.
_POSSIBLE = 0.2
#: A fact of these types may answer a side question, as `memo` does "Want to add a note?".
_SIDE_ANSWER_TYPES = FREE_TEXT_TYPES | {AnswerType.BOOLEAN}
#: The classifier has no act for these.
_EXCLUDED_KINDS = frozenset({PromptKind.SPELLING, PromptKind.REPEAT})


def review_response(response: Response) -> None:
    """Compares `response`, which has the rules' answer to the reply's prompts, with the prediction."""
    reply, memory = response.reply, response.memory
    if not _needs_review(response):
        return
    acts = predict_act(response)
    request_probability = acts[Act.ONE_FACT] + acts[Act.SEVERAL_FACTS]
    min_probability = _NEARLY_CERTAIN if response.is_certain else _LIKELY
    # The keys in a summary resemble a list of requests.
    is_summary = response.line in AGREEING_LINES and (
        len(response.read_backs) > 1 or (bool(response.read_backs) and PromptKind.CONFIRMATION in reply.kinds)
    )
    probabilities = (
        predict_facts(response) if response.uncertainty or request_probability >= _POSSIBLE else {}
    )
    if probabilities:
        response.prediction = combine_predictions(acts, probabilities)
    if not is_summary and request_probability >= (min_probability if reply.prompts else _LIKELY):
        review_facts(response, probabilities, acts)
    elif response.read_backs and acts[Act.CONFIRMATION] >= min_probability:
        if response.line not in (Line.CONFIRM, Line.CONSENT):
            _replace_line(response, Line.CONFIRM)
    elif response.read_backs and acts[Act.OBJECTION] >= min_probability:
        _replace_line(response, Line.NO_CHANGE)
    elif acts[Act.OPTIONAL] >= min_probability:
        _withdraw_answers(response, is_certain=acts[Act.OPTIONAL] >= _NEARLY_CERTAIN)
    elif acts[Act.HOLD] >= _NEARLY_CERTAIN and response.uncertainty:
        response.discard_uncertain_answer()
        response.set_line(Line.WAIT, format_message("caller.reason.wait", "waits for the promised action"))
    elif not (reply.prompts or reply.offer) and request_probability < _POSSIBLE and response.answers:
        response.discard_uncertain_answer()  # "Sign in when you get there" asks for no time.
    # "Will you need a courtesy car?" is not about the caller's car.
    is_side_question = bool(reply.prompts) and reply.kinds <= {PromptKind.POLAR, PromptKind.OFFER}
    if response.prediction and not (response.answers or is_summary or is_side_question):
        for key, probability in response.prediction.probabilities.items():
            if probability >= _SUSPECT:
                memory.suspect_prompts[key] = response.get_last_prompt()


def _needs_review(response: Response) -> bool:
    reply, memory = response.reply, response.memory
    is_misread = any(prompt.text in memory.misread_prompt_texts for prompt in reply.prompts)
    if response.corrections or is_misread or not reply.kinds.isdisjoint(_EXCLUDED_KINDS):
        return False
    if memory.has_received_summary and not reply.prompts and not response.read_backs:
        return False  # A result may come with any advice, such as "The code arrives the day before".
    if not response.is_certain:
        return True
    if response.answers:
        return not _has_exact_answers(response)
    if response.read_backs:
        return reply.kinds != {PromptKind.CONFIRMATION}
    return bool(memory.list_new_facts())


def _has_exact_answers(response: Response) -> bool:
    """Returns whether each part of the reply's questions names a type, and got the only fact of that type."""
    slot_types = [slot.answer_type for prompt in response.reply.prompts for slot in prompt.slots]
    facts = [fact for fact in response.memory.facts if fact.slot.answer_type in slot_types]
    return (
        None not in slot_types
        and len(facts) == len(slot_types)
        and response.answers.keys() == {fact.key for fact in facts} - response.memory.given_keys
    )


def _replace_line(response: Response, line: Line) -> None:
    response.discard_uncertain_answer()
    response.set_line(line, format_message("caller.reason.confirm", "confirms the read-back"))


def _withdraw_answers(response: Response, *, is_certain: bool) -> None:
    """Declines an offer or a side question, for which the rules guessed facts or matched only a topic."""
    answers = response.answers.values()
    is_guess = bool(response.listed_keys) or any(answer.is_guess for answer in answers)
    is_coincidence = (
        is_certain
        and bool(answers)
        and response.line is None
        and all(answer.fact.slot.answer_type not in _SIDE_ANSWER_TYPES for answer in answers)
    )
    if not (is_guess or is_coincidence):
        return
    prompt = response.get_last_prompt()
    response.discard_uncertain_answer()
    candidates = list_yes_no_candidates(response.memory, prompt)
    if prompt.kind in (PromptKind.REQUEST, PromptKind.CHOICE):
        response.report_unanswered(prompt, candidates=candidates)
    else:
        response.set_line(Line.DECLINE, format_message("caller.reason.decline", "declines an offer"))
        response.set_uncertainty(UncertaintyKind.DEFAULT, prompt, candidates)
