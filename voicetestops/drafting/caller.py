"""Drafts a simulated caller from the agent's questions and the caller's answers in a redacted transcript."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from voicetestops.callers.rule_based.selection import FactSelector
from voicetestops.core.conversation import JsonObject
from voicetestops.drafting.answers import (
    StatedValue,
    find_stated_values,
    propose_keys,
    split_remainder,
    strip_courtesies,
)
from voicetestops.redaction.surrogates import split_on_personal_values
from voicetestops.suite.caller import CallerProfile
from voicetestops.text.dialogue_acts import is_confirmation, is_repeat_request
from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.questions.fact_description import describe_facts
from voicetestops.text.questions.prompts import Prompt, PromptKind
from voicetestops.text.questions.replies import ParsedReply, Signal, parse_reply
from voicetestops.text.questions.slots import Slot
from voicetestops.text.questions.vocabulary import AnswerType
from voicetestops.text.values.comparison import is_same_value
from voicetestops.text.words import count_words
from voicetestops.transcripts.model import Transcript

_OPEN_KINDS = frozenset((PromptKind.REQUEST, PromptKind.FRAGMENT, PromptKind.CHOICE, PromptKind.OPTIONAL))
_YES_NO_KINDS = frozenset((PromptKind.POLAR, PromptKind.OFFER, PromptKind.OPTIONAL, PromptKind.CONSENT))
_INTENT_KINDS = frozenset((PromptKind.INTENT, PromptKind.FURTHER_HELP))
#: An utterance with no more words, such as "Hi there", states no purpose.
_MAX_GREETING_WORDS = 3
_DENIAL = LazyPattern(r"(?i)^\W*(?:(?:no|nope|nah|none|not|nothing|that'?s (?:all|it|everything))\b|不|没)")
_CLOSING = LazyPattern(r"(?i)\b(?:all|it|everything|else|good|fine) (?:for )?(?:today|tonight|now)\b")
_NEGATION_SUFFIX = LazyPattern(r"(?i)(?:\b(?:not|instead of|rather than|from)|不是|把)\s*(?:on |at )?$")
_NAME_PARTS = frozenset(("#first_name", "#last_name"))
_CHANGE_REQUEST = KeywordPattern(
    r"no|not|actually|instead|rather|sorry|change|make (?:it|that)|move|switch|meant?", "改|换|不对|不是|其实"
)
_PLAIN_PHRASE = LazyPattern(r"\w[\w' -]*")


class _Exchange(NamedTuple):
    """A question, and the facts that the caller's utterance gave for it."""

    prompt: Prompt
    utterance: str
    keys: list[str]


class CallerDraft:
    """The opening, facts, corrections and rules of one call's caller. Their text has placeholders."""

    def __init__(self, redacted: Transcript, language: str, fill_placeholders: Callable[[str], str]) -> None:
        """`fill_placeholders` replaces the placeholders in a text with surrogate values."""
        self.facts: dict[str, str] = {}
        self.corrections: dict[str, str] = {}
        self._language = language
        self._fill = fill_placeholders
        self._types: dict[str, AnswerType | None] = {}
        self._rules: list[JsonObject] = []
        self._exchanges: list[_Exchange] = []
        self._turn_count = len(redacted.turns)
        self._opening = ""
        for previous, turn in pairwise((redacted.greeting, *redacted.turns)):
            self._read_turn(parse_reply(self._fill(previous.reply)), turn.caller)
        for exchange in self._exchanges:
            # A later fact may outrank the one that answered this question.
            if not set(exchange.keys) <= set(self._select_keys(exchange.prompt, self.facts)):
                self._add_rule(exchange.prompt, exchange.utterance)

    def build_profile(self) -> JsonObject:
        """Returns the scenario's `caller`, with surrogate values."""
        profile: JsonObject = {
            "opening": self._fill(self._opening),
            "facts": self._fill_facts(self.facts),
            "corrections": self._fill_facts(self.corrections),
            "rules": self._rules,
        }
        if 2 * self._turn_count > CallerProfile.model_fields["max_turns"].default:
            profile["maxTurns"] = min(2 * self._turn_count, 1000)
        return {key: value for key, value in profile.items() if value}

    def _fill_facts(self, facts: dict[str, str]) -> dict[str, str]:
        """Fills in the surrogates. That of a name is a full name, of which a fact may be one part."""
        filled = {key: self._fill(value) for key, value in facts.items()}
        for fact in describe_facts(filled):
            for feature, index in (("#first_name", 0), ("#last_name", -1)):
                if facts[fact.key].startswith("[NAME") and _NAME_PARTS & fact.slot.features == {feature}:
                    filled[fact.key] = filled[fact.key].split()[index]
        return filled

    def _read_turn(self, reply: ParsedReply, utterance: str) -> None:
        if self._opening and is_repeat_request(utterance):
            return
        values = [
            value
            for value in find_stated_values(utterance, self._language)
            if not _NEGATION_SUFFIX.has_match(utterance.partition(value.text)[0]) or not self._find_key(value)
        ]
        # After a refusal, the caller settles for another value. That is no change of mind.
        is_forced = Signal.UNAVAILABILITY in reply.signals
        if is_forced and not values and is_confirmation(utterance):
            values = find_stated_values(reply.offer or reply.restatement, self._language)[:1]
        prompt = reply.prompts[-1] if reply.prompts else None
        is_opening = not self._opening or (
            PromptKind.INTENT in reply.kinds and count_words(self._opening) <= _MAX_GREETING_WORDS
        )
        exchanges = [
            _Exchange(item, utterance, self._read_answer(item, utterance, values, is_forced=is_forced))
            for item in reply.prompts
            if item.kind in _OPEN_KINDS and (item.has_typed_slot or not is_opening)
        ]
        self._exchanges += [exchange for exchange in exchanges if exchange.keys]
        has_facts = any(exchange.keys for exchange in exchanges)
        for value in values:
            key = self._find_key(value) or value.default_key
            if key and _is_fact_statement(prompt, utterance, is_known=key in self.facts, is_forced=is_forced):
                has_facts = True
                self._set_fact(key, value, is_forced=is_forced)
        if is_opening:
            self._opening = utterance
        elif prompt and _needs_rule(prompt, utterance, has_facts=has_facts):
            self._add_rule(prompt, utterance, is_once=prompt.kind in _INTENT_KINDS or _asks(utterance))

    def _read_answer(
        self, prompt: Prompt, utterance: str, values: list[StatedValue], *, is_forced: bool
    ) -> list[str]:
        """Records the facts that answer `prompt`, removes them from `values`, and returns their keys."""
        keys: list[str] = []
        for slot, value in list(self._match_slots(prompt, utterance, values)):
            if key := self._choose_key(prompt, slot, value, keys):
                self._set_fact(key, value, is_forced=is_forced)
                keys.append(key)
                values[:] = [other for other in values if other.text not in value.text]
        return keys

    def _match_slots(
        self, prompt: Prompt, utterance: str, values: list[StatedValue]
    ) -> Iterator[tuple[Slot, StatedValue]]:
        unused_values = list(values)
        open_slots = []
        for slot in prompt.slots:
            matches = [value for value in unused_values if value.is_answer_to(slot.answer_type)]
            matches.sort(key=lambda value: value.answer_type is not slot.answer_type)
            for value in matches[: 2 if slot.answer_type is AnswerType.WHEN else 1]:
                unused_values.remove(value)
                yield slot, value
            if not matches and not slot.is_alternative:
                open_slots.append(slot)
        if _asks(utterance) or _DENIAL.has_match(utterance):
            return
        # A company or a place may have been redacted as a name, so a name can be a free-text answer.
        typed_values = [
            value
            for value in values
            if value not in unused_values or (value.default_key and value.answer_type is not AnswerType.NAME)
        ]
        if len(open_slots) == 1 and not typed_values:
            parts = [strip_courtesies(utterance)]
        else:
            parts = split_remainder(utterance, typed_values)
        if len(parts) == len(open_slots) and all(parts):
            for slot, part in zip(open_slots, parts, strict=True):
                yield slot, StatedValue(part, None)

    def _choose_key(self, prompt: Prompt, slot: Slot, value: StatedValue, used_keys: list[str]) -> str | None:
        """Returns the first key by which the rule-based caller finds `value` when it is asked `slot`."""
        proposed_keys = [
            key for key in propose_keys(prompt, slot, value, self._language) if key not in used_keys
        ]
        for key in proposed_keys:
            if key in self._select_keys(prompt, {key: value.text}):
                return key
        return None

    def _select_keys(self, prompt: Prompt, facts: dict[str, str]) -> list[str]:
        filled = self._fill_facts(facts)
        answers = FactSelector(filled, describe_facts(filled), ()).select_facts(prompt).answers
        return [answer.fact.key for answer in answers if not answer.is_guess]

    def _find_key(self, value: StatedValue) -> str | None:
        """Returns the key of the fact that `value` repeats, or else of the only fact of its type."""
        keys = [key for key, answer_type in self._types.items() if value.is_answer_to(answer_type)]
        for key in keys:
            if any(
                self._is_same(value.text, known[key])
                for known in (self.facts, self.corrections)
                if key in known
            ):
                return key
        if value.default_key in self.facts:
            return value.default_key
        exact_keys = [
            key for key in keys if self._types[key] is value.answer_type and "[" not in self.facts[key]
        ]
        return exact_keys[0] if len(exact_keys) == 1 and value.default_key and "[" not in value.text else None

    def _is_same(self, first: str, second: str) -> bool:
        return bool(is_same_value(self._fill(first), self._fill(second)))

    def _set_fact(self, key: str, value: StatedValue, *, is_forced: bool) -> None:
        if key not in self.facts or is_forced:
            self.facts[key] = value.text
            self._types[key] = value.answer_type
            self.corrections.pop(key, None)
        elif self._is_same(value.text, self.facts[key]):
            self.corrections.pop(key, None)
        else:
            self.corrections[key] = value.text

    def _add_rule(self, prompt: Prompt, utterance: str, *, is_once: bool = False) -> None:
        # The agent may shorten a name or reformat a number, so the phrase has neither.
        parts = split_on_personal_values(prompt.sentence)
        phrases = [phrase.strip() for part in parts for phrase in _PLAIN_PHRASE.regex.findall(part)]
        in_prompt = [phrase for phrase in phrases if phrase.lower()[-8:] in prompt.text]
        if phrase := max(in_prompt or phrases, key=len, default=""):
            rule: JsonObject = {"when": [phrase], "say": self._fill(utterance)}
            self._rules.append(rule | {"times": 1} if is_once else rule)


def _asks(utterance: str) -> bool:
    return "?" in utterance or "？" in utterance


def _is_fact_statement(prompt: Prompt | None, utterance: str, *, is_known: bool, is_forced: bool) -> bool:
    """Returns whether a value that no question asked for sets a fact, which exists if `is_known`."""
    has_change_request = _CHANGE_REQUEST.has_match(utterance.lower())
    if prompt and prompt.kind is PromptKind.FURTHER_HELP:
        # In "Are you open on Sunday?" and "No, that's all for today", the day is not the caller's.
        return is_known and has_change_request and not _CLOSING.has_match(utterance)
    return not is_known or is_forced or has_change_request or not prompt or prompt.kind not in _OPEN_KINDS


def _needs_rule(prompt: Prompt, utterance: str, *, has_facts: bool) -> bool:
    """Returns whether the caller would not answer `prompt` like `utterance` from its facts or by default."""
    if prompt.kind in _INTENT_KINDS:
        is_closing = _DENIAL.has_match(utterance) or count_words(utterance) <= _MAX_GREETING_WORDS
        return _asks(utterance) or not is_closing
    if has_facts:
        return False
    if prompt.kind is PromptKind.CONSENT and is_confirmation(utterance):
        return False
    return prompt.kind in _OPEN_KINDS | _YES_NO_KINDS
