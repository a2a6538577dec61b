"""Responds when the agent rules out a fact's value. The caller accepts no value outside its facts."""

from voicetestops.callers.rule_based.corrections import change_fact
from voicetestops.callers.rule_based.offers import compare_offered_values, find_mentioned_facts
from voicetestops.callers.rule_based.phrasing import Line
from voicetestops.callers.rule_based.problems import describe_unavailable_value
from voicetestops.callers.rule_based.response import Response
from voicetestops.core.messages import format_message
from voicetestops.text.lexicon import KeywordPattern
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.prompts import PromptKind

_RESTRICTION = KeywordPattern("only|closest|nearest|earliest|instead", "只有|只剩")


def decline_alternatives(response: Response) -> bool:
    """Insists on an unavailable value once, and then ends the conversation. Returns whether it responded."""
    reply, memory = response.reply, response.memory
    fact = _find_unavailable_fact(response) if reply.offer or _is_refusing(response) else None
    if fact is None:
        return False
    if fact.key in memory.pending_corrections:
        change_fact(response, fact)
        return True
    memory.was_refused = True
    if not reply.offer and reply.kinds <= {PromptKind.FURTHER_HELP}:
        return False
    value = memory.values[fact.key]
    attempt_count = memory.count_event("unavailable")
    response.problem = describe_unavailable_value(response.turn.reply.spoken, fact.key, value)
    response.is_refusal = True
    response.is_farewell = attempt_count > 1
    response.is_stuck = attempt_count > 2
    phrasing = response.phrasing
    response.add_remark(
        phrasing.join_lines(Line.DECLINE, Line.GOODBYE)
        if response.is_farewell
        else phrasing.format_insistence(value),
        format_message("caller.reason.insist", "declines alternatives to {key}", key=fact.key),
    )
    return True


def _is_refusing(response: Response) -> bool:
    """Returns whether the reply rules a value out, or follows a refusal with "Would 9 pm work?"."""
    reply = response.reply
    return bool(reply.refusal) or (response.memory.was_refused and PromptKind.CONSENT in reply.kinds)


def _find_unavailable_fact(response: Response) -> FactDescription | None:
    reply, memory = response.reply, response.memory
    given_facts = [fact for fact in memory.facts if fact.key in memory.given_keys]
    asked_facts = [
        (prompt.kind, answer.fact)
        for prompt in reply.prompts
        for answer in memory.selector.select_facts(prompt).answers
        if not answer.is_guess
    ]
    requested_facts = [fact for kind, fact in asked_facts if kind is PromptKind.REQUEST]
    if any(fact not in given_facts for fact in requested_facts):
        return None  # The agent has moved on.
    is_refusing = _is_refusing(response)
    offer = f"{reply.offer} {reply.restatement}" if is_refusing else reply.offer
    for fact in given_facts:
        offered = compare_offered_values(offer, fact, memory.values[fact.key])
        is_limited = is_refusing or offered.value_count > 1 or _RESTRICTION.has_match(normalize_text(offer))
        if offered.value_count and not offered.includes_fact and is_limited:
            return fact
    if not reply.refusal:
        return None
    accepted_facts = find_mentioned_facts(offer, given_facts, memory.values)
    refused_facts = find_mentioned_facts(reply.refusal, given_facts, memory.values)
    # "That is taken. Would another time work?" names the fact in its question.
    candidates = [fact for _, fact in asked_facts if fact in given_facts] + refused_facts
    return next((fact for fact in candidates if fact not in accepted_facts), None)
