"""States, instead of agreeing to a summary, the fact that a misread question asked for.

A fact that is merely absent from the summary is not stated: the agent may have forgotten to ask for it.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from voicetestops.callers.rule_based.candidates import list_public_facts
from voicetestops.callers.rule_based.classifier.model import predict_facts
from voicetestops.callers.rule_based.memory import CallerMemory, Statement
from voicetestops.callers.rule_based.response import Response
from voicetestops.core.conversation import Reply
from voicetestops.core.messages import format_message
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.replies import parse_reply
from voicetestops.text.questions.vocabulary import is_chinese
from voicetestops.text.words import count_words

#: Without a quotation in the summary, a fact must be among this many likeliest for a misread question.
_MAX_RANK = 2
#: A shorter number occurs twice in a summary by coincidence.
_MIN_DISTINCTIVE_DIGITS = 3
_MIN_DISTINCTIVE_WORDS = 3


def raise_unsaid_facts(response: Response) -> None:
    """Adds one fact for each question whose wrong answer the agent has evidently taken."""
    memory = response.memory
    absent_keys = [fact.key for fact in list_public_facts(memory) if fact.key not in response.read_backs]
    unsaid_keys = [key for key in absent_keys if key not in memory.given_keys | memory.listed_keys]
    keys = {key for key in unsaid_keys if key in memory.suspect_prompts}
    quoted_statements = [statement for statement in memory.statements if _is_quoted(response, statement)]
    if quoted_statements and memory.count_event("quoted") == 1:
        # The agent has heard these, but may have stored them with the words around them.
        keys.update(set(absent_keys).difference(unsaid_keys))
    quoted_questions = dict.fromkeys(statement.reply_text for statement in quoted_statements)
    rankings = [_rank_keys(response, question) for question in quoted_questions]
    for question, wrong_key in _iter_misread_questions(response):
        if not any(question in other for other in quoted_questions):
            # The agent may since have asked again, and got the fact that it meant.
            rankings.append([key for key in _rank_keys(response, question) if key != wrong_key][:_MAX_RANK])
    for ranking in rankings:
        if candidate_keys := [key for key in ranking if key in unsaid_keys and key not in keys]:
            keys.add(candidate_keys[0])
    for fact in memory.facts:
        if fact.key in keys:
            response.amend_summary(fact, format_message("caller.reason.facts", "gives {keys}", keys=fact.key))
            memory.listed_keys.add(fact.key)


def _iter_misread_questions(response: Response) -> Iterator[tuple[str, str | None]]:
    """Yields a question for each fact that two questions got, once in a conversation, and that fact's key."""
    memory = response.memory
    for uncertainty in memory.uncertainties:
        if uncertainty.is_refuted and memory.count_event("misread", uncertainty.key or "") == 1:
            yield uncertainty.prompt.sentence, uncertainty.key
    for statement in memory.statements:
        for key in statement.repeated_keys:
            if _is_duplicated(response, memory.values[key]) and memory.count_event("misread", key) == 1:
                yield statement.reply_text, key


def _rank_keys(response: Response, question: str) -> list[str]:
    """Returns all keys, by the probability that `question` asks for them, whether they were given or not."""
    memory = CallerMemory(response.memory.values, {}, response.memory.opening)
    turn = replace(response.turn, reply=Reply(spoken=question))
    probabilities = predict_facts(Response(memory, response.phrasing, turn, parse_reply(question)))
    return sorted(memory.values, key=probabilities.__getitem__, reverse=True)


def _is_duplicated(response: Response, value: str) -> bool:
    is_distinctive = not value.isdecimal() or len(value) >= _MIN_DISTINCTIVE_DIGITS
    return is_distinctive and response.reply.restatement.count(value) > 1


def _is_quoted(response: Response, statement: Statement) -> bool:
    """Returns whether the summary has the words of `statement`, as from an agent that stores any answer."""
    text, summary = statement.text, response.turn.reply.spoken
    is_non_answer = normalize_text(text).rstrip("?") in response.phrasing.list_non_answers()
    if is_chinese(text) or response.turn.is_transcribed:
        # These have no reliable capitals, and an agent may well say "Okay" or "The time is 5 pm" itself.
        if count_words(text) < _MIN_DISTINCTIVE_WORDS:
            return is_non_answer and _is_in_place_of_value(text, response.reply.restatement)
        is_needless = is_non_answer or bool(statement.repeated_keys)
        return is_needless and _extract_letters(text) in _extract_letters(summary)
    is_sentence = is_non_answer or (text[0].isupper() and " " in text)
    is_value = any(text.lower() in value.lower() for value in response.memory.all_values)
    return is_sentence and not is_value and _is_in_mid_sentence(text, summary)


def _is_in_place_of_value(text: str, summary: str) -> bool:
    """Returns False for the "okay" of "Is that okay?", and of "Okay, that's Friday"."""
    pattern = rf"(?<!that)(?<!is)(?<!it)(?<!'s)(?<!\W) ?{re.escape(normalize_text(text))}(?!\W*$|吗| to\b)"
    return bool(re.search(pattern, normalize_text(summary)))


def _extract_letters(text: str) -> str:
    return "".join(filter(str.isalnum, normalize_text(text)))


def _is_in_mid_sentence(text: str, summary: str) -> bool:
    """Returns whether `summary` has `text`, with its capital, where no sentence starts."""
    before, quotation, _ = summary.partition(text)
    return bool(quotation and before.strip()) and before.strip()[-1] not in ".!?"
