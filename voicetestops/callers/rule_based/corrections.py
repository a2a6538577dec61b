"""Finds the read-backs of a reply, corrects wrong ones, and makes the caller's changes of mind."""

import re

from voicetestops.callers.rule_based.offers import compare_offered_values
from voicetestops.callers.rule_based.response import Response
from voicetestops.callers.rule_based.substitutions import TEXT_TYPES, find_substitutions
from voicetestops.core.messages import format_message
from voicetestops.text.lexicon import KeywordPattern
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.prompts import PromptKind
from voicetestops.text.questions.replies import POLICY, ParsedReply, Signal
from voicetestops.text.questions.vocabulary import AnswerType
from voicetestops.text.sentences import split_sentences
from voicetestops.text.values.model import Agreement, ReadBack
from voicetestops.text.values.read_backs import find_read_backs
from voicetestops.text.values.similarity import sounds_similar

#: How often a wrong value is corrected in a statement, or in a transcript that we may have misheard.
_MAX_CORRECTIONS = 2
#: A shorter value may occur in a reply by coincidence.
_MIN_DISTINCTIVE_LENGTH = 3
_PRESENT_DAY = KeywordPattern("today|tonight|this (?:morning|afternoon|evening)", "今天")
_ANECDOTE = KeywordPattern(
    r"^(?:i|we) (?:was|were|had|went|love|also|do|just (?:had|got))(?!.*\byou)|^my|myself|by the way",
    "上次|昨天",
)
_PROPOSAL_KINDS = frozenset({PromptKind.CONSENT, PromptKind.OFFER})
#: These accept a yes, which would confirm any value that the reply states.
_CONFIRMING_KINDS = frozenset(
    {PromptKind.CONFIRMATION, PromptKind.OBJECTION, PromptKind.CONSENT, PromptKind.OFFER}
)


def list_read_backs(response: Response) -> dict[str, ReadBack]:
    """Returns the read-backs by key. Among options or before a new question, only given facts count."""
    reply, memory = response.reply, response.memory
    text = f"{reply.restatement} {reply.offer}" if reply.offer else reply.restatement
    is_open = not reply.kinds.isdisjoint({PromptKind.REQUEST, PromptKind.INTENT})
    only_given = PromptKind.CHOICE in reply.kinds or (is_open and not _is_confirming(reply))
    if only_given and not memory.given_keys:
        return {}
    is_transcribed = response.turn.is_transcribed
    read_backs = find_read_backs(text, memory.values, is_transcribed=is_transcribed) if text else ()
    if (
        (_is_confirming(reply) or len(memory.given_keys) > 2)
        and not reply.refusal
        and text != response.turn.reply.spoken
    ):
        # "Our driver will meet ..." resembles a remark about the business, but has the caller's values.
        all_read_backs = find_read_backs(
            response.turn.reply.spoken, memory.values, is_transcribed=is_transcribed
        )
        if _count_agreements(all_read_backs) >= _count_agreements(read_backs) + 2:
            read_backs = all_read_backs
    if not _is_confirming(reply) and Signal.COMPLETION not in reply.signals:
        # "The system is slow today" is not about the caller's date.
        read_backs = tuple(
            item
            for item in read_backs
            if item.agreement is Agreement.SAME
            or PromptKind.POLAR in reply.kinds
            or not (_PRESENT_DAY.has_match(item.text.lower()) or _is_small_talk(text, item))
        )
    return {item.key: item for item in read_backs if item.key in memory.given_keys or not only_given}


def _count_agreements(read_backs: tuple[ReadBack, ...]) -> int:
    return sum(item.agreement is Agreement.SAME for item in read_backs)


def review_read_backs(response: Response, read_backs: dict[str, ReadBack]) -> None:
    """Adds a change for each fact with a pending correction, and the right value for each wrong one."""
    for key, read_back in read_backs.items():
        fact = response.memory.facts_by_key[key]
        # Another value in a question for the fact is a suggestion.
        is_suggestion = key in response.answers and response.line is None
        # A correction tests the agent only once the agent holds the first value.
        is_held = key in response.memory.given_keys or (
            not is_suggestion and (len(read_backs) > 1 or key in response.memory.listed_keys)
        )
        if key in response.memory.pending_corrections and is_held:
            change_fact(response, fact)
        elif read_back.agreement is not Agreement.SAME and not is_suggestion:
            _correct_read_back(response, fact, read_back)


def review_absent_facts(response: Response) -> None:
    """Corrects each free-text fact that the summary seems to replace with another value."""
    memory = response.memory
    is_transcribed = response.turn.is_transcribed
    absent_items = tuple(
        (fact, memory.values[fact.key])
        for fact in memory.facts
        if fact.key not in response.read_backs
        and fact.key not in response.corrections
        # Speech recognition garbles too many names.
        and (
            fact.slot.answer_type in (*TEXT_TYPES, AnswerType.ADDRESS)
            or (fact.slot.answer_type is AnswerType.NAME and not is_transcribed)
        )
    )
    is_hold = Signal.PROMISE in response.reply.signals and not response.reply.prompts
    # "If it rains, we may move you indoors" replaces no fact.
    is_policy = any(
        POLICY.has_match(normalize_text(text)) for text in split_sentences(response.reply.restatement)
    )
    if not absent_items or ((is_hold or is_policy) and len(response.read_backs) < 2):
        return
    known_texts = [memory.opening, *memory.values.values(), *(fact.label for fact in memory.facts)]
    known_texts += [read_back.text for read_back in response.read_backs.values()]
    substitutions = find_substitutions(response.reply.restatement, absent_items, ". ".join(known_texts))
    has_clear_error = bool(response.corrections) or any(item.is_evident for item in substitutions)
    for fact, text, is_evident in substitutions:
        if is_transcribed and sounds_similar(normalize_text(memory.values[fact.key]), normalize_text(text)):
            continue
        reason = format_message(
            "caller.reason.correct", 'corrects {key}, read back as "{text}"', key=fact.key, text=text
        )
        is_echo = fact.key in memory.last_exchange.answer_keys and response.reply.kinds.isdisjoint(
            _PROPOSAL_KINDS
        )
        is_expected = is_echo or (
            len(response.read_backs) > 1 and fact.key in memory.given_keys | memory.listed_keys
        )
        # The other value may be a paraphrase, which the agent will not give up.
        if is_evident:
            if memory.count_event("substitution", fact.key) <= _MAX_CORRECTIONS:
                _deny_value(response, fact, reason)
        elif is_expected and not has_clear_error and memory.count_event("uncertain value", fact.key) == 1:
            response.amend_summary(fact, reason)


def _deny_value(response: Response, fact: FactDescription, reason: str) -> None:
    memory = response.memory
    if fact.key in memory.pending_corrections:
        change_fact(response, fact)
        return
    response.corrections[fact.key] = response.phrasing.format_correction(
        fact, memory.values[fact.key], is_denial=not response.corrections
    )
    response.reasons.append(reason)
    memory.given_keys.add(fact.key)


def change_fact(response: Response, fact: FactDescription, reason: str | None = None) -> None:
    """Applies the pending correction of `fact`, and says so."""
    is_denial = (response.line is not None or _is_confirming(response.reply)) and not response.corrections
    value = response.memory.apply_correction(fact)
    response.corrections[fact.key] = response.phrasing.format_change(fact, value, is_denial=is_denial)
    response.reasons.append(reason or format_message("caller.reason.change", "changes {key}", key=fact.key))


def raise_pending_corrections(response: Response) -> None:
    """Makes the changes whose facts were said, but never read back."""
    memory = response.memory
    said_keys = memory.given_keys | memory.listed_keys | response.read_backs.keys() | response.answers.keys()
    for key in [key for key in memory.pending_corrections if key in said_keys]:
        reason = format_message(
            "caller.reason.late_change", "changes {key}, which was not read back", key=key
        )
        change_fact(response, memory.facts_by_key[key], reason)


def restate_corrections(response: Response) -> bool:
    """Answers "What should I change?". Returns whether the caller has anything to change."""
    memory = response.memory
    if (
        memory.last_exchange.is_refusal
    ):  # That no followed a right read-back, so earlier corrections are in it.
        memory.last_corrected_keys = []
    if not memory.last_corrected_keys:
        raise_pending_corrections(response)
    for key in memory.last_corrected_keys:
        response.corrections[key] = response.phrasing.format_amendment(
            memory.facts_by_key[key], memory.values[key]
        )
        response.reasons.append(format_message("caller.reason.change", "changes {key}", key=key))
    return bool(response.corrections)


def _has_value(response: Response, fact: FactDescription) -> bool:
    """Returns whether the reply states the value of `fact`, in whatever role."""
    text, value = response.reply.restatement, response.memory.values[fact.key]
    characters = "".join(filter(str.isalnum, normalize_text(value)))
    is_literal = len(characters) >= _MIN_DISTINCTIVE_LENGTH and bool(
        re.search(rf"(?<![a-z\d]){'[ -]?'.join(characters)}(?![a-z\d])", normalize_text(text))
    )
    return is_literal or compare_offered_values(text, fact, value).includes_fact


def _is_small_talk(text: str, read_back: ReadBack) -> bool:
    """Returns whether the value is in a sentence about the agent, such as "I was off on Sunday"."""
    sentences = (normalize_text(sentence) for sentence in split_sentences(text) if read_back.text in sentence)
    return any(_ANECDOTE.has_match(sentence) for sentence in sentences)


def _is_confirming(reply: ParsedReply) -> bool:
    return not reply.kinds.isdisjoint(_CONFIRMING_KINDS)


def _correct_read_back(response: Response, fact: FactDescription, read_back: ReadBack) -> None:
    memory, key = response.memory, fact.key
    value = memory.values[key]
    is_asked = bool(response.reply.prompts) and (response.line is not None or _is_confirming(response.reply))
    if not read_back.is_correct:
        attempt_count = memory.count_event("correction", key, value)
        is_exhausted = attempt_count > _MAX_CORRECTIONS
        # A written question with a wrong value never gets a yes.
        is_denied = not is_exhausted or (is_asked and not response.turn.is_transcribed)
        # If the right value is there too, we may have mistaken what the other one stands for.
        if is_denied and (attempt_count == 1 or not _has_value(response, fact)):
            reason = format_message(
                "caller.reason.correct", 'corrects {key}, read back as "{text}"', key=key, text=read_back.text
            )
            _deny_value(response, fact, reason)
            if (
                attempt_count > 1
                and response.turn.is_transcribed
                and fact.slot.answer_type is AnswerType.NAME
            ):
                # The agent's recognizer keeps mishearing the name, and letters are easier.
                response.remarks.append(response.phrasing.format_spelling(value))
            return
    # We may have misheard, or cannot compare "next Friday" with a date. The true value does no harm.
    if response.line is not None and memory.count_event("restatement", key, read_back.text) == 1:
        reason = format_message(
            "caller.reason.restate", 'restates {key}, to be sure of "{text}"', key=key, text=read_back.text
        )
        response.add_remark(response.phrasing.format_correction(fact, value, is_denial=False), reason)
