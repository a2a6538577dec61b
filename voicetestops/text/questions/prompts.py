"""The questions and requests of an agent, as plain types."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from voicetestops.text.lexicon import KeywordPattern
from voicetestops.text.questions.slots import Slot, parse_slots
from voicetestops.text.questions.vocabulary import extract_terms

EXTRA_OFFER = KeywordPattern(
    r"add|upgrade|newsletter|sign (?:you )?up|subscribe|promotion\w*|offers|specials|survey|marketing|loyalty"
    r"|mailing|wait ?list|waiting list|interest you|another|different|tempt"
    r"|\d+ ?(?:%|percent) off|discount\w*"
    r"|(?:send|text|email) you|reminder|transfer you|connect you",
    "加购|升级|会员|优惠|活动|短信|问卷|转接|再来|加一",
)


class PromptKind(Enum):
    """What a prompt asks the caller to do."""

    #: "What day?", "I need your name."
    REQUEST = auto()
    #: "And the name?", "Friday at 7?"
    FRAGMENT = auto()
    #: "Any allergies?", "Do you have a day in mind?"
    OPTIONAL = auto()
    #: "Inside or outside?"
    CHOICE = auto()
    #: "Is that right?"
    CONFIRMATION = auto()
    #: "Anything to change?"
    OBJECTION = auto()
    #: "What would you like to change?"
    AMENDMENT = auto()
    #: "Shall I book it?", "Does that work?"
    CONSENT = auto()
    #: "Would you like to join our newsletter?"
    OFFER = auto()
    #: "Have you been here before?"
    POLAR = auto()
    #: "How can I help?"
    INTENT = auto()
    #: "Anything else?"
    FURTHER_HELP = auto()
    REPEAT = auto()
    SPELLING = auto()
    #: "Are you still there?"
    PRESENCE = auto()
    #: "How are you?"
    SMALL_TALK = auto()


#: These ask for a value, and not for a yes or no.
OPEN_KINDS = frozenset({PromptKind.REQUEST, PromptKind.FRAGMENT, PromptKind.CHOICE})


@dataclass(frozen=True)
class Prompt:
    """One question or request."""

    kind: PromptKind
    #: Normalized.
    text: str
    #: The sentence that contains it, as the agent wrote it.
    sentence: str

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        """The things that it may ask for."""
        return parse_slots(self.text)

    @cached_property
    def has_typed_slot(self) -> bool:
        """Whether it asks for a known type of answer, such as a date."""
        return any(slot.answer_type for slot in self.slots)

    @cached_property
    def is_vague(self) -> bool:
        """Whether it names no topic, as in "Which would you prefer?"."""
        return all(term.is_generic or not term.features for slot in self.slots for term in slot.focus)

    @property
    def has_only_known_words(self) -> bool:
        """Whether the vocabulary has each of its words."""
        return all(term.is_listed for term in extract_terms(self.text))

    @property
    def mentions_extra(self) -> bool:
        """Whether it mentions something that callers are offered besides, such as a reminder."""
        return EXTRA_OFFER.has_match(self.text)
