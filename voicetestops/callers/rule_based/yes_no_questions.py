"""Answers a yes/no question: from a fact if one applies, and else by a default for its kind."""

from voicetestops.callers.rule_based.candidates import (
    find_named_fact,
    is_purpose,
    list_yes_no_candidates,
    names_known_topic,
)
from voicetestops.callers.rule_based.enumerations import list_enumerated_answers
from voicetestops.callers.rule_based.memory import UncertaintyKind
from voicetestops.callers.rule_based.offers import extract_features, find_mentioned_facts, score_relevance
from voicetestops.callers.rule_based.open_questions import OPTIONAL_FEATURES, list_offered_answers
from voicetestops.callers.rule_based.phrasing import Line
from voicetestops.callers.rule_based.response import Response
from voicetestops.callers.rule_based.selection import Answer
from voicetestops.core.messages import format_message
from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.prompts import Prompt, PromptKind
from voicetestops.text.questions.replies import POLICY
from voicetestops.text.questions.vocabulary import AnswerType, extract_terms
from voicetestops.text.values.kinds import BOOLEANS

#: "Shall I book that time?" mentions a time, but does not ask for it.
_POLAR_FACT_TYPES = frozenset({None, AnswerType.BOOLEAN, AnswerType.KIND, AnswerType.REASON, AnswerType.AGE})
_CALLING_NUMBER = KeywordPattern(
    r"calling (?:from|on)|this (?:\w+ ){0,3}number|number on file", "来电|这个号码|本机"
)
_INTENT_QUESTION = KeywordPattern(
    r"calling (?:to|about|for|regarding)|(?:looking|trying) (?:to|for)", "是[想要]"
)
_OWN_BEHALF = KeywordPattern(r"for yourself|are you the (?:patient|owner|\w* ?holder)", "是您?本人")
_OWN_ITEM = LazyPattern(r"(?:\b(?:my|our|i have an?) |我的)(\w+(?: \w+)?)")
_INDEFINITE_OBJECT = KeywordPattern("an?|your", "您的")
_COMPANY_QUESTION = KeywordPattern(
    r"alone|by yourself|(?:just|only) (?:for )?you(?:rself)?|any\w+ (?:\w+ ){0,2}(?:with|joining) you",
    "一个人",
)
_HANDOFF = KeywordPattern("(?:transfer|connect|put) you|(?:speak|talk) (?:to|with)", "转接|转人工")
_ACTION_OFFER = KeywordPattern("(?:me|us) to", "[帮为]您")
_ACTION_ON_SUMMARY = KeywordPattern(r"to \w+ (?:it|that|this)", "下单|提交|锁定|[订定约]下?[吗么来]")
_HOLD_REQUEST = KeywordPattern("on hold|holding|you (?:please )?(?:hold|wait)", "稍等")
_POLICY_REFERENCE = KeywordPattern(r"^\w+ (?:that|this)|(?:that|this|it|policy|terms)(?=\W*$)", "这[样个点]")
_OBJECTION_WORD = KeywordPattern("problem|issue|concerns?|mind|object|bother|questions?", "问题|介意|疑问")
_SEVERAL_OPTIONS = KeywordPattern("(?:one|any) of (?:those|these|them)|either")
_REPETITION = KeywordPattern("another|again|second|also|too|as well", "再")


def answer_from_facts(response: Response, prompt: Prompt) -> bool:
    """Adds the facts that answer `prompt`, and returns whether there are any."""
    memory = response.memory
    answers = _select_answers(response, prompt)
    named = None if answers or prompt.kind is PromptKind.CONSENT else find_named_fact(memory, prompt)
    if named and not _is_upsell(prompt, named):
        answers = [memory.get_answer(named)]  # "Will you need a return flight?"
    if not (answers := answers or _guess_answer(response, prompt)):
        return False
    fact, value, *_ = answers[0]
    truth = BOOLEANS.get(value.lower())
    reason = format_message("caller.reason.facts", "gives {keys}", keys=fact.key)
    if truth is not None and "#returning" in fact.slot.features:
        # "Have you been here before?" is the opposite of `new patient: yes`.
        is_inverted = ("#newcomer" in fact.slot.features) != ("#newcomer" in extract_features(prompt.text))
        response.set_line(Line.YES if truth != is_inverted else Line.NO, reason)
        memory.given_keys.add(fact.key)
        return True
    if (
        truth is None
        and len(response.reply.prompts) == 1
        and find_mentioned_facts(prompt.text, [fact], memory.values)
    ):
        response.set_line(Line.YES, format_message("caller.reason.agree", "agrees"))
    response.add_answers(answers)
    return True


def answer_without_facts(response: Response, prompt: Prompt) -> None:
    """Consents to what the opening asked for, declines extras, and has nothing optional to add."""
    if response.answers or response.line:
        return  # It elaborates another question, as in "Which cuisine? Do you like Thai?"
    kind, opening = prompt.kind, response.memory.opening
    is_repeated = prompt.text in response.memory.last_exchange.prompt_texts
    candidates = list_yes_no_candidates(response.memory, prompt)
    is_optional = kind is PromptKind.OPTIONAL or not OPTIONAL_FEATURES.isdisjoint(
        extract_features(prompt.text)
    )
    if kind is PromptKind.CONSENT and _HOLD_REQUEST.has_match(prompt.text):
        response.set_line(Line.WAIT, format_message("caller.reason.wait", "waits for the promised action"))
    elif kind in (PromptKind.CONSENT, PromptKind.OFFER):
        is_substitute = "instead" in prompt.text and "#cancellation" in extract_features(opening)
        if (
            is_substitute
            or _is_unrequested_cancellation(prompt, opening)
            or (kind is PromptKind.OFFER and not _is_requested_offer(response, prompt))
        ):
            response.set_line(Line.DECLINE, format_message("caller.reason.decline", "declines an offer"))
        else:
            response.set_line(Line.CONSENT, format_message("caller.reason.consent", "consents"))
        if candidates and not prompt.is_vague:
            response.set_uncertainty(UncertaintyKind.DEFAULT, prompt, candidates)
    elif not is_repeated and _is_implied_by(opening, prompt):
        response.set_line(Line.YES, format_message("caller.reason.agree", "agrees"))
    elif not is_repeated and _is_about_policy(response, prompt):
        response.set_line(Line.CONSENT, format_message("caller.reason.consent", "consents"))
        response.set_uncertainty(UncertaintyKind.DEFAULT, prompt, candidates)
    elif not is_repeated and is_optional:
        reason = format_message("caller.reason.optional", "has no fact for an optional question")
        response.set_line(Line.NONE, reason)
        # "Do you have your order number?" may be essential.
        if prompt.has_typed_slot or candidates:
            uncertainty_kind = UncertaintyKind.MISS if prompt.has_typed_slot else UncertaintyKind.DEFAULT
            response.set_uncertainty(uncertainty_kind, prompt, candidates)
    else:
        response.report_unanswered(prompt, line=Line.PROBABLY_NOT, candidates=candidates)


def _is_about_policy(response: Response, prompt: Prompt) -> bool:
    """Returns whether `prompt` refers to a condition that the reply states, as "Can you do that?" may."""
    text = normalize_text(response.turn.reply.spoken)
    statement = text[: max(0, text.rfind(prompt.text))]
    is_reference = prompt.is_vague or _POLICY_REFERENCE.has_match(prompt.text)
    is_objection = _OBJECTION_WORD.has_match(prompt.text)
    return (
        prompt.kind is PromptKind.POLAR and POLICY.has_match(statement) and is_reference and not is_objection
    )


def _guess_answer(response: Response, prompt: Prompt) -> list[Answer]:
    """Returns the only new yes/no fact, if `prompt` is about something that the vocabulary does not know."""
    memory = response.memory
    facts = [fact for fact in memory.list_new_facts() if fact.slot.answer_type is AnswerType.BOOLEAN]
    is_unknown = not (prompt.is_vague or prompt.has_typed_slot or names_known_topic(prompt))
    if len(facts) != 1 or not is_unknown or prompt.kind is PromptKind.CONSENT or prompt.mentions_extra:
        return []
    if len(response.reply.prompts) > 1 or len(response.read_backs) > 1 or memory.is_task_complete:
        return []
    response.set_uncertainty(
        UncertaintyKind.GUESS, prompt, list_yes_no_candidates(memory, prompt), facts[0].key
    )
    return [memory.get_answer(facts[0])._replace(is_guess=True)]


def _select_answers(response: Response, prompt: Prompt) -> list[Answer]:
    memory = response.memory
    if enumerated_answers := list_enumerated_answers(response, prompt):
        return enumerated_answers
    if prompt.kind is PromptKind.CONSENT and _SEVERAL_OPTIONS.has_match(prompt.text):
        return list_offered_answers(response)
    answers = memory.selector.select_facts(prompt).answers
    if _CALLING_NUMBER.has_match(prompt.text):
        return [answer for answer in answers if answer.fact.slot.answer_type is AnswerType.PHONE]
    new_facts = [fact for fact in memory.facts if fact.key not in memory.given_keys]
    if prompt.kind is PromptKind.OPTIONAL:
        answers = [answer for answer in answers if not answer.is_guess or prompt.is_vague]
        # "Any requests for the table?" does not ask again for what the agent already has.
        answers = [
            answer
            for answer in answers
            if answer.fact in new_facts or prompt.has_typed_slot or not prompt.is_vague
        ]
        # "Do any of those work?" is about the values that were offered before it.
        reply = response.reply
        text = f"{reply.offer or reply.restatement} {prompt.text}" if prompt.is_vague else prompt.text
        return answers or list(map(memory.get_answer, find_mentioned_facts(text, new_facts, memory.values)))
    # "Can I put a name on that?" is a polite request.
    is_request = (
        prompt.has_typed_slot
        and not prompt.mentions_extra
        and _INDEFINITE_OBJECT.has_match(prompt.text)
        and not prompt.text.startswith("are you in")
    )
    new_answers = [answer for answer in answers if answer.fact in new_facts and not answer.is_guess]
    if is_request and new_answers:
        return new_answers
    if _COMPANY_QUESTION.has_match(prompt.text):
        return [memory.get_answer(fact) for fact in new_facts if "#people" in fact.slot.features][:1]
    return [
        answer
        for answer in answers
        if answer.fact.slot.answer_type in _POLAR_FACT_TYPES
        and not answer.is_guess
        and not _is_upsell(prompt, answer.fact)
        and (
            prompt.kind is not PromptKind.OFFER
            or answer.fact in new_facts
            or answer.value.lower() in BOOLEANS
        )
        and (prompt.kind is not PromptKind.CONSENT or answer.fact.slot.answer_type is AnswerType.BOOLEAN)
    ]


def _is_upsell(prompt: Prompt, fact: FactDescription) -> bool:
    """Returns whether `prompt` offers another service, and does not ask for the one in `fact`."""
    return prompt.mentions_extra and is_purpose(fact) and "#request" not in extract_features(prompt.text)


def _is_requested_offer(response: Response, prompt: Prompt) -> bool:
    """Returns whether `prompt` offers the task itself, or mostly what the opening asked for."""
    features = extract_features(response.memory.opening)
    if _HANDOFF.has_match(prompt.text):
        return "#staff" in features
    terms = [term for term in extract_terms(prompt.text) if term.features]
    matched_count = sum(not term.features.isdisjoint(features) for term in terms)
    is_extra = response.memory.is_task_complete or _REPETITION.has_match(prompt.text)
    is_upsell = prompt.mentions_extra or "interested" in prompt.text
    is_task = not is_upsell and (prompt.is_vague or _ACTION_OFFER.has_match(prompt.text))
    if len(response.read_backs) > 1 and len(response.reply.prompts) == 1:
        # The only question after a summary is about acting on it.
        is_task |= _ACTION_ON_SUMMARY.has_match(prompt.text)
    return (is_task or 2 * matched_count > len(terms)) and not is_extra


def _is_unrequested_cancellation(prompt: Prompt, opening: str) -> bool:
    features = extract_features(prompt.text)
    is_cancellation = "#cancellation" in features and "policy" not in prompt.text and "fee" not in prompt.text
    return is_cancellation and "#cancellation" not in extract_features(opening)


def _is_implied_by(opening: str, prompt: Prompt) -> bool:
    if _CALLING_NUMBER.has_match(prompt.text) or _OWN_BEHALF.has_match(prompt.text):
        return True
    if prompt.kind is PromptKind.OPTIONAL:
        # "Do you have a booking?" follows "I'd like to cancel my booking", and not "I'd like a booking".
        item = _OWN_ITEM.find_first(normalize_text(opening))
        return bool(item and not prompt.has_typed_slot and score_relevance(prompt.text, item[1]) > 0)
    relevance = score_relevance(prompt.text, opening)
    return relevance >= 0.8 or (relevance > 0 and _INTENT_QUESTION.has_match(prompt.text))
