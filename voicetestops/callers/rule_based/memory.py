"""What the caller knows, and what it has said so far."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from voicetestops.callers.rule_based.offers import find_mentioned_facts
from voicetestops.callers.rule_based.selection import Answer, FactSelector
from voicetestops.text.questions.fact_description import FactDescription, describe_facts
from voicetestops.text.questions.prompts import Prompt

_SECRET_FEATURES = frozenset({"#secret", "#security_code", "#social_security"})
#: `card message` and `library card` are no secrets.
_MIN_PAYMENT_CARD_LENGTH = 12


class UncertaintyKind(Enum):
    """Why an answer may have been wrong."""

    #: The question matched the fact, but other facts have the same type, as for "Who?".
    AMBIGUOUS = auto()
    #: The fact was found by elimination or by a weak match.
    GUESS = auto()
    #: A default such as "No, none" was said, although a fact may have applied.
    DEFAULT = auto()
    #: A statement got an "Okay", but may have been a request.
    STATEMENT = auto()
    #: Several facts were stated for the agent to pick from.
    LIST = auto()
    #: The question got no answer.
    MISS = auto()


@dataclass(slots=True)
class Uncertainty:
    """An answer that may have been wrong."""

    kind: UncertaintyKind
    prompt: Prompt
    #: The other facts that `prompt` may have asked for.
    candidate_keys: frozenset[str]
    #: The fact that was said, for `AMBIGUOUS` and `GUESS`.
    key: str | None = None
    #: The number of replies before the one with `prompt`.
    reply_index: int = 0
    #: Set for `LIST` and `MISS`, whose description names the unanswered part of `prompt`.
    problem: str | None = None
    #: The agent asked for `key` later, so it took that value for something else.
    is_refuted: bool = False
    #: By key, the classifier's probability that `prompt` asks for that fact.
    probabilities: Mapping[str, float] = field(default_factory=dict)


class Statement(NamedTuple):
    """An utterance of the caller, without its final punctuation, and the reply that it answered."""

    text: str
    reply_text: str
    #: The keys of the facts that it gave again, although the agent had not asked for a repeat.
    repeated_keys: frozenset[str]


class Exchange(NamedTuple):
    """A reply, and what the caller said to it."""

    reply_text: str = ""
    prompt_texts: frozenset[str] = frozenset()
    answer_keys: frozenset[str] = frozenset()
    #: The fact that answered a question that may have meant another one.
    guessed_key: str | None = None
    is_correction: bool = False
    #: The caller gave facts, and was certain of them.
    is_clear: bool = False
    #: The caller did not understand the reply, or found nothing in it to answer.
    is_unclear: bool = False
    #: The caller said no after a read-back in which it had nothing to correct.
    is_refusal: bool = False


class CallerMemory:
    """The state of one conversation."""

    def __init__(
        self,
        values: dict[str, str],
        corrections: Mapping[str, str],
        opening: str,
        secrets: Sequence[str] = (),
    ) -> None:
        """`values` is updated in place by `apply_correction`. `secrets` are the suite's masked values."""
        self.values = values
        #: Also those that a correction has replaced, or will replace.
        self.all_values = (*values.values(), *corrections.values())
        self.opening = opening
        self.facts = describe_facts(values)
        self.facts_by_key = {fact.key: fact for fact in self.facts}
        #: The keys of the facts that are said only when they are clearly asked for.
        self.secret_keys = {fact.key for fact in self.facts if _is_secret(fact, values[fact.key], secrets)}
        self.pending_corrections = {key: value for key, value in corrections.items() if key in values}
        #: The keys of the facts that the caller has said as an answer.
        self.given_keys = set[str]()
        #: Those of `given_keys` that the agent may still lack, since they were said as a guess or unasked.
        self.guessed_keys = set[str]()
        #: The keys of the facts that were stated among others, of which the agent may have taken only one.
        self.listed_keys = set[str]()
        #: The facts of the last utterance that had any.
        self.last_answers: list[Answer] = []
        #: The facts that the caller corrected or changed last.
        self.last_corrected_keys: list[str] = []
        self.statements: list[Statement] = []
        self.last_exchange = Exchange()
        self.reply_count = 0
        #: The number of consecutive replies, up to the last one, that did not accept the caller's answer.
        self.rejection_count = 0
        #: The prompts of that series and of the reply before it, and the keys of the facts that they got.
        self.rejected_prompt_texts = set[str]()
        self.rejected_keys = set[str]()
        #: The agent keeps asking, in unambiguous words, for a fact that it was given.
        self.is_agent_looping = False
        #: The questions that were about the read-back before them, as the reaction to a no has shown.
        self.misread_prompt_texts = set[str]()
        #: By key, the last prompt that did not get a new fact although it may have asked for it.
        self.suspect_prompts: dict[str, Prompt] = {}
        self.uncertainties: list[Uncertainty] = []
        self.selector = FactSelector(values, self.facts, self.given_keys, self.secret_keys)
        #: The agent has reported that it did what the caller asked for.
        self.is_task_complete = False
        #: The agent has read several facts back for confirmation.
        self.has_received_summary = False
        #: The agent has ruled out the value of a fact.
        self.was_refused = False
        self._event_counts = Counter[tuple[str, ...]]()

    def get_answer(self, fact: FactDescription) -> Answer:
        """Returns the whole, current value of `fact`."""
        return Answer(fact, self.values[fact.key])

    def list_new_facts(self) -> list[FactDescription]:
        """Returns the facts that were not yet given."""
        return [fact for fact in self.facts if fact.key not in self.given_keys]

    def count_event(self, *event: str) -> int:
        """Records one more occurrence of `event`, and returns how often it has occurred."""
        self._event_counts[event] += 1
        return self._event_counts[event]

    def forget_events(self, name: str) -> None:
        """Resets the counts of the events whose first element is `name`."""
        for event in [event for event in self._event_counts if event[0] == name]:
            del self._event_counts[event]

    def record_utterance(self, text: str) -> None:
        """Marks the facts whose values occur in `text` as given."""
        keys = {fact.key for fact in find_mentioned_facts(text, self.facts, self.values)}
        self.guessed_keys |= keys - self.given_keys
        self.given_keys |= keys

    def apply_correction(self, fact: FactDescription) -> str:
        """Replaces the value of `fact` by its pending correction, and returns that."""
        self.values[fact.key] = self.pending_corrections.pop(fact.key)
        self.given_keys.add(fact.key)
        return self.values[fact.key]


def _is_secret(fact: FactDescription, value: str, secrets: Sequence[str]) -> bool:
    features = fact.slot.features
    is_payment_card = "#card" in features and sum(map(str.isdigit, value)) >= _MIN_PAYMENT_CARD_LENGTH
    return (
        is_payment_card
        or not features.isdisjoint(_SECRET_FEATURES)
        or any(secret in value for secret in secrets)
    )
