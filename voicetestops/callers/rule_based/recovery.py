"""Notices that the agent did not accept an answer, and then widens the answer step by step.

It needs no understanding of the question, so it also recovers from one that was confidently misread.
"""

from voicetestops.callers.rule_based.candidates import EXACT_TYPES, get_answer_type, list_fallback_tiers
from voicetestops.callers.rule_based.classifier.model import get_prediction
from voicetestops.callers.rule_based.memory import Exchange, UncertaintyKind
from voicetestops.callers.rule_based.phrasing import AGREEING_LINES, Line
from voicetestops.callers.rule_based.response import Response
from voicetestops.core.messages import format_message
from voicetestops.text.lexicon import KeywordPattern
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.prompts import OPEN_KINDS, Prompt, PromptKind
from voicetestops.text.questions.replies import Signal
from voicetestops.text.questions.vocabulary import extract_terms

#: The agent goes on, with or without the answer.
_ACCEPTANCE = KeywordPattern(
    r"no (?:problem|worries)|(?:that's|that is|it's) (?:ok|okay|fine|alright|all right)|not a problem|skip"
    r"|without|never mind|optional|later"
    r"|^(?:ok|okay|alright|got it|understood|thanks|thank you|great|perfect|noted|lovely|wonderful)",
    "没关系|没事|不要紧|^好的|^收到|记下",
)
#: An agent that clearly asks this often for a fact that it was given is at fault for a stalled conversation.
_LOOP_LENGTH = 2
_MIN_REQUEST_PROBABILITY = 0.4
#: These ask for the last utterance again, or for nothing.
_REPAIR_KINDS = frozenset({PromptKind.REPEAT, PromptKind.SPELLING, PromptKind.PRESENCE})


def is_acceptance(reply_text: str) -> bool:
    """Returns whether the agent goes on, with or without the answer to its last question."""
    return _ACCEPTANCE.has_match(normalize_text(reply_text))


def recover_from_rejection(response: Response) -> None:
    """Counts a reply that does not accept the last answer, and adds what has not been tried yet."""
    memory = response.memory
    if _is_repair_request(response):
        return
    prompt = response.uncertainty.prompt if response.uncertainty else response.get_last_prompt()
    is_exact = _has_exact_answer(response, prompt)
    if is_exact and not response.corrections and memory.given_keys.issuperset(response.answers):
        memory.is_agent_looping |= memory.count_event("asked again", *response.answers) >= _LOOP_LENGTH
    if not _is_rejection(response):
        memory.rejection_count = 0
        memory.rejected_keys.clear()
        memory.rejected_prompt_texts.clear()
        return
    memory.rejection_count += 1
    memory.given_keys.difference_update(memory.guessed_keys & {memory.last_exchange.guessed_key})
    if response.uncertainty and memory.rejection_count == 1 and memory.last_exchange.is_clear:
        # "I didn't get that. What do you go by?" asks again for what was just given.
        response.discard_uncertain_answer()
        response.add_answers(memory.last_answers)
        return
    is_first_rejection = memory.rejection_count == 1
    if is_first_rejection and response.answers and memory.last_exchange.guessed_key:
        is_untried = memory.rejected_keys.isdisjoint(response.answers)
        if response.is_certain or is_untried:
            return  # The agent has rephrased the question that got a guess, or it gets the next guess.
    is_agreement = response.line in AGREEING_LINES and not response.uncertainty
    if is_agreement:
        response.line = Line.REAFFIRM
    is_understood = is_exact or is_agreement
    answer_types = {answer.fact.slot.answer_type for answer in response.answers.values()}
    has_confusable_fact = any(fact.slot.answer_type in answer_types for fact in memory.list_new_facts())
    if not is_first_rejection or has_confusable_fact or not is_understood:
        _widen_answer(response, prompt)


def _widen_answer(response: Response, prompt: Prompt) -> None:
    """Tries the missing facts, then all facts, and then a yes."""
    memory = response.memory
    tiers = list_fallback_tiers(memory, prompt)
    memory.guessed_keys |= memory.last_exchange.answer_keys
    is_repeated = prompt.text in memory.last_exchange.prompt_texts or bool(
        response.uncertainty or response.answers
    )
    if response.uncertainty and response.read_backs:
        # The question may be a tag of the read-back before it.
        response.set_line(Line.CONFIRM, format_message("caller.reason.confirm", "confirms the read-back"))
    for facts in (
        tiers if is_repeated and not (response.line is Line.REAFFIRM and response.read_backs) else tiers[:1]
    ):
        others = [fact for fact in facts if fact.key not in response.answers]
        if any(fact.key not in memory.rejected_keys for fact in others):
            response.list_facts(others)
            return
    if (
        response.uncertainty
        and response.uncertainty.kind is UncertaintyKind.GUESS
        and memory.rejection_count > 1
    ):
        response.answers.clear()
        response.report_unanswered(prompt)
    may_want_consent = "yes or no" in response.turn.reply.spoken.lower() or (
        prompt.kind is not PromptKind.REQUEST and not prompt.has_typed_slot
    )
    if (
        response.is_stuck
        and response.is_miss
        and response.remarks
        and may_want_consent
        and memory.count_event("yes", prompt.text) == 1
    ):
        reason = format_message("caller.reason.agree", "agrees")
        response.replace_unknown_line(response.phrasing.get_line(Line.YES), reason)


def record_exchange(response: Response) -> None:
    """Stores what `recover_from_rejection` compares the next reply with."""
    memory, uncertainty = response.memory, response.uncertainty
    memory.reply_count += 1
    if response.corrections:
        memory.last_exchange = Exchange(is_correction=True)  # The agent may well ask its question again.
    elif not _is_repair_request(response):
        prompt_texts = frozenset(
            prompt.text for prompt in response.reply.prompts or [response.get_last_prompt()]
        )
        memory.rejected_keys.update(response.answers, response.listed_keys)
        memory.rejected_prompt_texts.update(prompt_texts)
        memory.last_exchange = Exchange(
            response.turn.reply.spoken,
            prompt_texts,
            frozenset(response.answers),
            guessed_key=uncertainty.key if uncertainty else None,
            is_clear=bool(response.answers) and not uncertainty,
            is_unclear=_is_unclear(response) and not response.listed_keys,
            is_refusal=_is_no_after_read_back(response),
        )


def _is_no_after_read_back(response: Response) -> bool:
    # An answer that only repeats a part of the summary is taken for an objection too.
    has_new_answer = any(
        len(response.read_backs) < 3 or key not in response.read_backs for key in response.answers
    )
    is_asked = bool(response.read_backs and response.reply.prompts) and not has_new_answer
    is_yes = (
        response.line in (*AGREEING_LINES, Line.YES, Line.REAFFIRM) and response.line is not Line.NO_CHANGE
    )
    return is_asked and not is_yes and response.line is not Line.WAIT


def _is_repair_request(response: Response) -> bool:
    return not (response.uncertainty or response.reply.kinds.isdisjoint(_REPAIR_KINDS))


def _is_rejection(response: Response) -> bool:
    memory, reply, text = response.memory, response.reply, response.turn.reply.spoken
    last = memory.last_exchange
    is_waiting = response.is_empty and reply.signals & (Signal.PROMISE | Signal.FAREWELL | Signal.TRANSFER)
    is_new = any(not a.is_guess and key not in memory.given_keys for key, a in response.answers.items())
    if not last.reply_text or response.corrections or is_waiting or is_new or response.is_refusal:
        return False
    is_closing = memory.is_task_complete or (
        memory.has_received_summary and not reply.prompts and not reply.signals
    )
    if not response.answers and (is_closing or reply.kinds == {PromptKind.FURTHER_HELP}):
        return False
    if Signal.MISUNDERSTANDING in reply.signals and reply.prompts:
        return True
    if response.line in AGREEING_LINES:
        return last.reply_text in text or text in last.reply_text
    if response.get_last_prompt().text in memory.rejected_prompt_texts:
        return True
    is_asked_again = bool(response.answers) and last.answer_keys.issuperset(response.answers)
    is_open = response.get_last_prompt().kind in OPEN_KINDS
    is_still_unclear = is_open and last.is_unclear and _is_unclear(response) and not is_acceptance(text)
    # A side question, such as "Do you have other pets?", may follow any answer.
    return (is_asked_again or is_still_unclear) and (
        get_prediction(response).request_probability >= _MIN_REQUEST_PROBABILITY
    )


def _is_unclear(response: Response) -> bool:
    if response.uncertainty:
        return response.uncertainty.kind is not UncertaintyKind.AMBIGUOUS
    return response.is_empty and Signal.PROMISE not in response.reply.signals


def _has_exact_answer(response: Response, prompt: Prompt) -> bool:
    """Returns whether the answer has the type or the key that `prompt` names, so that it may be right."""
    if response.uncertainty or not response.answers:
        return False
    stems = {term.stem for term in extract_terms(prompt.text)}
    return get_answer_type(prompt) in EXACT_TYPES or (
        prompt.has_only_known_words
        and any(
            answer.fact.slot.answer_type is get_answer_type(prompt) is not None
            or stems.issuperset(term.stem for term in answer.fact.slot.focus)
            for answer in response.answers.values()
        )
    )
