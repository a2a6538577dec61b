"""Picks the caller's value from a list of options that precedes a question without a topic."""

from itertools import pairwise

from voicetestops.callers.rule_based.candidates import EXACT_TYPES, FREE_TEXT_TYPES, get_answer_type
from voicetestops.callers.rule_based.offers import find_mentioned_facts
from voicetestops.callers.rule_based.response import Response
from voicetestops.callers.rule_based.selection import Answer
from voicetestops.text.lexicon import KeywordPattern
from voicetestops.text.questions.prompts import Prompt
from voicetestops.text.questions.replies import split_reply

_CONJUNCTION = KeywordPattern("and|or", "[、和或]")
_SELECTION = KeywordPattern(
    r"^which (?:one |\w+s\b|would|do|is|of (?:those|these|them))|^what(?:'ll| will) it be|preference"
    r"|(?:one|any|either) of (?:those|these|them)",
    "哪一?[个种款]",
)


def list_enumerated_answers(response: Response, prompt: Prompt) -> list[Answer]:
    """Returns the new free-text fact that is in the list, as for "We teach yin and pilates. Which suits?"."""
    if not _SELECTION.has_match(prompt.text) or get_answer_type(prompt) in EXACT_TYPES:
        return []
    memory, sentences = response.memory, split_reply(response.turn.reply.spoken)
    facts = [fact for fact in memory.list_new_facts() if fact.slot.answer_type in FREE_TEXT_TYPES]
    for (text, earlier_prompts), (_, prompts) in pairwise(sentences):
        if prompt in prompts and not earlier_prompts and _CONJUNCTION.has_match(text):
            mentioned_facts = find_mentioned_facts(text, facts, memory.values)
            return [memory.get_answer(mentioned_facts[0])] if len(mentioned_facts) == 1 else []
    return []
