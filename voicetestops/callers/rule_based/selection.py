"""Selects the facts, or the parts of facts, that a prompt asks for."""

import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.numbers import extract_digits
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.fact_matching import MIN_CONFIDENT_SCORE, rank_facts
from voicetestops.text.questions.prompts import Prompt, PromptKind
from voicetestops.text.questions.slots import Slot, parse_slots
from voicetestops.text.questions.vocabulary import AnswerType, is_listed_word

#: Subtracted from the score of a fact that the agent already has, so that "When?" moves on to the time.
_GIVEN_FACT_PENALTY = 0.15
_LAST_FOUR_DIGITS = KeywordPattern("(?:last|final) (?:four|4)", "尾号|后[四4]位")
_POSTCODE = LazyPattern(r"(?<=.{8})\b(?:\d{5,6}(?:-\d{4})?|[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]\d?[A-Z]?)\b")
_CITY = LazyPattern(r", *(?!(?i:apt|apartment|suite|unit|flat|floor)\b)([^\d,#]+?) *(?:,|\b[A-Z]{2}\b|\d|$)")
_PLURAL_DATES = KeywordPattern("dates|(?:what|which) days")
_DETERMINER = r"\b(?:your|the|an?|which|what) (?:(?!(?:you|do|to|would)\b)\w+ ){0,2}"
_COORDINATION = LazyPattern(r",|\b(?:and|plus|as well as)\b")
_TITLE = LazyPattern(r"^(?:Mr|Mrs|Ms|Miss|Dr)\.? ")
_WORD = LazyPattern("[a-z]{4,}")
_MIN_DISTINCTIVE_LENGTH = 9
_MIN_SPELLING_SIMILARITY = 0.8
_COMMON_QUESTION_WORDS = ("number", "phone", "address", "people", "where", "which", "many", "date", "time")
#: What speech recognition writes for the words of common questions.
_MISHEARINGS = (
    (LazyPattern(r"(?:(?<=what )|(?<=which ))(?:they|say|bay|data?)\b"), "day"),
    (LazyPattern(r"\b(?:thyme|dime|tie|tim|tame)\b"), "time"),
    (LazyPattern(r"\b(?:fun|foam|fone|full|own|bone) number\b"), "phone number"),
    (LazyPattern(r"\b(?:data|day to|they to) (?:birth|berth)\b"), "date of birth"),
    (LazyPattern(r"(?<=your )(?:aim|main|mane|nay|names?)\b"), "name"),
    (LazyPattern(r"\bwear\b"), "where"),
)


class Answer(NamedTuple):
    """A fact to say."""

    fact: FactDescription
    #: The fact's value, or the part of it that was asked for.
    value: str
    is_guess: bool = False
    #: False if the question matches only the type of the fact, and no word of its key.
    is_topical: bool = True


class Selection(NamedTuple):
    """The facts for one prompt."""

    answers: list[Answer]
    #: Something with a clear type that the prompt asks for, and that no fact answers.
    unanswered_slot: Slot | None = None


class FactSelector:
    """Selects among one caller's facts."""

    def __init__(
        self,
        values: Mapping[str, str],
        facts: tuple[FactDescription, ...],
        given_keys: Collection[str],
        secret_keys: Collection[str] = (),
    ) -> None:
        """`values` and `given_keys`, the facts that the caller has said, are read at each selection."""
        self._values = values
        self._facts = facts
        self._given_keys = given_keys
        self._secret_keys = secret_keys

    def select_facts(self, prompt: Prompt) -> Selection:
        """Returns the best fact for each slot of `prompt`, and tolerates a misspelt or misheard word."""
        selection = self.select_for_slots(prompt.slots, prompt)
        if named_answers := self._list_literal_answers(prompt):
            is_only_slot = len(prompt.slots) <= 1 and not _COORDINATION.has_match(prompt.text)
            others = [] if is_only_slot else [answer for answer in selection.answers if not answer.is_guess]
            return Selection(others + named_answers)
        if len(prompt.slots) == 1 and not any(not answer.is_guess for answer in selection.answers):
            # A key that the question has verbatim needs no vocabulary. A short word may be a coincidence.
            facts = [
                fact
                for fact in self._facts
                if (" " in fact.label or len(fact.label) >= _MIN_DISTINCTIVE_LENGTH)
                and fact.label.lower() in prompt.text
            ]
            if len(facts) == 1:
                return Selection([Answer(facts[0], self._values[facts[0].key])])
        is_request = prompt.kind in (PromptKind.REQUEST, PromptKind.FRAGMENT, PromptKind.OPTIONAL)
        if is_request and (selection.unanswered_slot or not any(not a.is_guess for a in selection.answers)):
            corrected_text = _correct_spelling(prompt.text, self._facts)
            if corrected_text != prompt.text:
                corrected = self.select_for_slots(parse_slots(corrected_text), prompt)
                if any(not answer.is_guess for answer in corrected.answers):
                    return corrected
        return selection

    def select_for_slots(self, slots: Sequence[Slot], prompt: Prompt) -> Selection:
        """Returns the best fact for each of `slots`. Of alternatives, the first that has a fact is enough."""
        answers: dict[str, Answer] = {}
        unanswered_slot = None
        is_group_answered = False
        for slot in slots:
            # "Your name or account number?" needs one. "Any city or event in mind?" invites both.
            if slot.is_alternative and is_group_answered and prompt.kind is not PromptKind.OPTIONAL:
                continue
            topics = {name for name in slot.features if name.startswith("#")}
            is_option = not slot.answer_type and any(other.is_alternative for other in slots)
            if is_option and any(topics & answer.fact.slot.features for answer in answers.values()):
                continue  # An example, as in "Which account, checking or savings?"
            # In "Where are you going, and from where?", the explicit direction decides first.
            taken_keys = {
                answer.fact.key
                for other in slots
                if other.direction and not slot.direction and other.answer_type is slot.answer_type
                for answer in self._select_for_slot(other, prompt)
            }
            slot_answers = self._select_for_slot(slot, prompt, taken_keys)
            if slot_answers and answers and slot_answers[0].is_guess and not slot.answer_type:
                continue  # An afterthought, as in "Which city, if you have one in mind?"
            is_group_answered = bool(slot_answers) and not slot_answers[0].is_guess
            if slot.is_alternative and slot_answers:
                unanswered_slot = None
            elif not slot_answers and slot.answer_type:
                unanswered_slot = unanswered_slot or slot
            for answer in slot_answers:
                key = answer.fact.key
                is_other_part = key in answers and answers[key].value != answer.value
                answers[key] = answer._replace(value=self._values[key]) if is_other_part else answer
        return Selection(list(answers.values()), unanswered_slot)

    def _list_literal_answers(self, prompt: Prompt) -> list[Answer]:
        """Returns the facts whose keys are usually verbs, such as `plan`, and are nouns in `prompt`."""
        return [
            Answer(fact, self._values[fact.key])
            for fact in self._facts
            if not (fact.slot.focus or fact.slot.answer_type or fact.slot.direction)
            and re.search(rf"{_DETERMINER}{re.escape(fact.label.lower())}s?\b", prompt.text)
        ]

    def _select_for_slot(self, slot: Slot, prompt: Prompt, taken_keys: Collection[str] = ()) -> list[Answer]:
        is_repetition = prompt.kind in (PromptKind.REPEAT, PromptKind.SPELLING)
        penalty = -_GIVEN_FACT_PENALTY if is_repetition else _GIVEN_FACT_PENALTY
        matches = rank_facts(slot, self._facts)
        if taken_keys:
            matches = tuple(match for match in matches if match.fact.key not in taken_keys) or matches
        for fact, score, is_topical in sorted(
            matches, key=lambda m: penalty * (m.fact.key in self._given_keys) - m.score
        ):
            if fact.key in self._secret_keys and not (is_topical and score >= MIN_CONFIDENT_SCORE):
                continue
            if value := _extract_part(self._values[fact.key], fact, slot, prompt):
                answers = [Answer(fact, value, score < MIN_CONFIDENT_SCORE, is_topical)]
                for other, *_ in matches:
                    if other is not fact and self._is_complement(slot, prompt, fact, other):
                        answers.append(Answer(other, self._values[other.key]))
                        break
                return answers
        return []

    def _is_complement(
        self, slot: Slot, prompt: Prompt, fact: FactDescription, other: FactDescription
    ) -> bool:
        """Returns whether `slot` asks for `other` too, as for a name's two parts, or "your dates"."""
        name_parts = {"#first_name", "#last_name"}
        if slot.answer_type in (AnswerType.NAME, AnswerType.PERSON) and name_parts.isdisjoint(slot.features):
            return bool(name_parts & fact.slot.features) and name_parts <= (
                fact.slot.features | other.slot.features
            )
        if slot.answer_type is AnswerType.DATE and not slot.direction and _count_dates(prompt) == 1:
            return other.slot.direction == "#end" and _PLURAL_DATES.has_match(prompt.text)
        if slot.answer_type is not AnswerType.WHEN:
            return False
        # The "when" of a trip or a rental is its date.
        is_period = fact.slot.direction or not fact.slot.features.isdisjoint({"#departure", "#arrival"})
        return (
            (fact.slot.answer_type, other.slot.answer_type) == (AnswerType.DATE, AnswerType.TIME)
            and (fact.key in self._given_keys) == (other.key in self._given_keys)
            and not is_period
            and ("#previous" in fact.slot.features) == ("#previous" in other.slot.features)
        )


def _count_dates(prompt: Prompt) -> int:
    return sum(slot.answer_type in (AnswerType.DATE, AnswerType.WHEN) for slot in prompt.slots)


def _extract_part(value: str, fact: FactDescription, slot: Slot, prompt: Prompt) -> str | None:
    """Returns the part of `value` that `slot` asks for, or None if it has no such part."""
    fact_type = fact.slot.answer_type
    if fact_type is AnswerType.NAME and fact.slot.features.isdisjoint({"#first_name", "#last_name"}):
        words = _TITLE.regex.sub("", value).split()
        if len(words) > 1 and "#first_name" in slot.features:
            return words[0]
        if len(words) > 1 and "#last_name" in slot.features:
            return words[-1] if len(words) == 2 or words[1][0].isupper() else " ".join(words[1:])
    elif fact_type is AnswerType.ADDRESS and slot.answer_type is AnswerType.POSTCODE:
        return match[0] if (match := _POSTCODE.find_first(value)) else None
    elif fact_type is AnswerType.ADDRESS and slot.answer_type is AnswerType.CITY:
        return match[1] if (match := _CITY.find_first(value)) else None if value.isascii() else value
    elif fact_type in (AnswerType.PHONE, AnswerType.IDENTIFIER) and _LAST_FOUR_DIGITS.has_match(prompt.text):
        return extract_digits(value)[-4:] or value
    return value


@lru_cache(maxsize=1024)
def _correct_spelling(text: str, facts: tuple[FactDescription, ...]) -> str:
    """Replaces each unlisted word that resembles a word of a key or of a common question."""
    for pattern, replacement in _MISHEARINGS:
        text = pattern.regex.sub(replacement, text)
    labels = " ".join(fact.label for fact in facts).lower()
    candidates = [*_WORD.regex.findall(labels), *_COMMON_QUESTION_WORDS]

    def correct_word(word: str) -> str:
        matches = (
            [] if is_listed_word(word) else get_close_matches(word, candidates, 1, _MIN_SPELLING_SIMILARITY)
        )
        return matches[0] if matches else word

    return _WORD.regex.sub(lambda match: correct_word(match[0]), text)
