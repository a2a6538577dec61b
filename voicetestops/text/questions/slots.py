"""Parses a question, or a fact's key, into slots: the things that it asks for or describes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, takewhile

from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.questions.rewrites import rewrite_question
from voicetestops.text.questions.vocabulary import (
    AnswerType,
    Term,
    collect_features,
    extract_terms,
    is_chinese,
)

TEMPORAL_TYPES = frozenset({AnswerType.DATE, AnswerType.TIME, AnswerType.WHEN})
PLACE_TYPES = frozenset({AnswerType.PLACE, AnswerType.CITY, AnswerType.ADDRESS})
#: In a slot's context: the question is about "him" or "her".
THIRD_PERSON_FEATURE = "#third_person"
#: In a slot's context: the question is about what the caller wants, and not about what is.
WISH_FEATURE = "#wish"
#: These yield to another type in their noun phrase: "city name" is a city.
_WEAK_TYPES = frozenset(
    {AnswerType.PERSON, AnswerType.NAME, AnswerType.IDENTIFIER, AnswerType.KIND, AnswerType.PLACE}
)
_DIRECTION_FEATURES = frozenset({"#start", "#end", "#departure", "#arrival", "#motion"})
#: The stems of the question words that have a type and no noun phrase.
_QUESTION_ADVERBS = frozenset({"when", "wher", "who", "whom", "why", "how much", "how long", "how soon"})
_PHONE_MODIFIER_FEATURES = frozenset({"#contact", "current", "new", "direct", "hom", "personal", "primar"})
_NUMBERED_DOCUMENT_FEATURES = frozenset(
    {"#card", "#order", "#insurance", "#claim", "#flight", "#medication", "#payment"}
)
_DETERMINERS = frozenset({"what", "which", "whos", "your", "the", "a", "an", "any"})

#: What follows is a purpose, a condition or an example, and asks for nothing.
_ASIDE = KeywordPattern(
    r"so (?:that|i|we|the|our|they)|in case|in order to|because|such as|for (?:example|instance)|e\.g"
    r"|if (?:we|anything|something|there|it|you (?:don't|do not) mind)|(?:while|before|once) (?:i|we)"
    r"|and (?:i|we)(?:'ll| will| can)(?! (?:also |just )?need)|(?<=, )like|(?<=\()like"
    r"|(?:exactly )?as (?:it appears|it's|listed|shown|printed|on)|(?<=, )(?:counting|including)"
    r"|on the day(?=\W*$)",
    "比如|例如|以便|方便我们|我好|我们好|(?<=,)(?:我们?|这边)(?![还也再]?[需要想得])",
)
_NEXT_QUESTION = LazyPattern(r", and (?:\w+ )?(?:wh\w+|how)\b")
_THIRD_PERSON = KeywordPattern("he|she|his|her|him|called", "[他她它]的?(?:叫|名|多大|几岁)")
_WISH = KeywordPattern("would|like|want|prefer|better|works?|suits?", "想|方便|合适")
_SEPARATOR = LazyPattern(
    r"(?<!\bfirst )(?<!\bmake )\b(?:and|plus|as well as|along with)\b|[,;:&、](?!\d)"
    r"|(?<=\D)/| - |以及|还有|和|跟|及"
    # A list without punctuation, and "from when to when".
    r"|(?:(?<=name)|(?<=number)|(?<=date)|(?<=time)|(?<=day)|(?<=email)|(?<=address)|(?<=birth)(?! date)"
    r"|(?<=location))"
    r" (?=your |the (?:date|day|time|name|number|size)|phone|email|date|time|party size|number of|how many)"
    r"|(?:(?<=when)|(?<=where)|(?<=date)|(?<=city)) (?=(?:to|until|till) wh)"
    r"|(?:(?<=姓名)|(?<=名字)|(?<=电话)|(?<=日期)|(?<=时间))(?=电话|手机|地址|人数)"
    r"|(?P<alternative>\bor\b|或者|或是|或|还是)",
)
_SUBJECT_CLAUSE = LazyPattern(r"^\W*(?:if |so |then )?(?:you|i|we|it|that)\b")
_MESSAGE_DELIVERY = LazyPattern(
    r"\bsend (?:\w+ ){1,2}(?:confirmation|receipt|link|reminder|details|code|message)"
    r"|\b(?:call|ring|phone|text|message) you\b"
)
_PURPOSE_QUESTION = LazyPattern(
    r"^what(?:'s| is| will| would) (?:this|that|it|(?:the|your) \w+) (?:be )?(?:for|about)\W*$"
)
_TRAILING_TO = LazyPattern(
    r"^\W*to\b(?! (?:be|get|start|begin|confirm|make)\b)|\bwhere to\b|\bto (?:wh|your)"
    r"|\bto(?: today| please| then)?\W*$|\b(?:leav|depart)\w* (?:for|to)\W*$"
)


@dataclass(frozen=True, eq=False, slots=True)
class Slot:
    """One thing that a question asks for, or what a key describes. It is a cache key, by identity."""

    answer_type: AnswerType | None
    #: The noun phrase that names it, such as "policy number".
    focus: tuple[Term, ...]
    #: The features of its whole part of the question.
    features: frozenset[str]
    #: "#start" or "#end" for an origin or a destination, or for the first or last date of a period.
    direction: str | None = None
    #: The features of the whole question, which only break ties.
    context: frozenset[str] = frozenset()
    #: It follows "or", so either it or the slot before it is enough.
    is_alternative: bool = False


@lru_cache(maxsize=4096)
def parse_slots(question: str) -> tuple[Slot, ...]:
    """Returns a slot for each coordinated part of the normalized `question`."""
    context = collect_features(extract_terms(question))
    if _WISH.has_match(question):
        context |= {WISH_FEATURE}
    if aside := _ASIDE.find_first(question, 1):
        next_question = _NEXT_QUESTION.find_first(question, aside.end())
        question = question[: aside.start()] + (question[next_question.start() :] if next_question else "")
    question = rewrite_question(question)
    parts: list[tuple[str, Slot]] = []
    start = 0
    is_alternative = False
    for separator in [*_SEPARATOR.find_all(question), None]:
        text = question[start : separator.start() if separator else None]
        part_context = context | {THIRD_PERSON_FEATURE} if _THIRD_PERSON.has_match(text) else context
        for slot in _parse_part(text):
            # In "At what time, you want the alarm?", the second part is no further item.
            is_clause = parts and not slot.answer_type and _SUBJECT_CLAUSE.has_match(text)
            if (slot.answer_type or slot.features or slot.direction) and not is_clause:
                parts.append((text, replace(slot, context=part_context, is_alternative=is_alternative)))
        if separator:
            start, is_alternative = separator.end(), bool(separator["alternative"])
    return tuple(_inherit_type(parts, index) for index in range(len(parts)))


def parse_key(normalized_key: str) -> Slot:
    """Returns the slot that a fact's key describes. Every term of a key is in its focus."""
    terms = extract_terms(normalized_key)
    types = {term.answer_type for term in terms}
    answer_type = AnswerType.WHEN if {AnswerType.DATE, AnswerType.TIME} <= types else None
    answer_type = answer_type or _parse_part(normalized_key)[0].answer_type
    focus = tuple(term for term in terms if not term.is_function_word)
    return assign_type(Slot(None, focus, collect_features(focus)), answer_type, normalized_key)


def assign_type(slot: Slot, answer_type: AnswerType | None, text: str) -> Slot:
    """Returns `slot`, which was parsed from `text`, with `answer_type` and the direction that follows."""
    return replace(slot, answer_type=answer_type, direction=_find_direction(answer_type, slot.features, text))


def _parse_part(text: str) -> list[Slot]:
    terms = extract_terms(text)
    features = collect_features(terms)
    if is_chinese(text):
        # The question word is not fronted, and "哪天几点" needs no conjunction.
        focus = tuple(term for term in terms if not term.is_function_word)
        interrogatives = [term for term in focus if term.answer_type and _is_chinese_interrogative(term)]
        if len(interrogatives) > 1:
            # In "从哪到哪", each question word has its own direction.
            return [
                assign_type(Slot(None, (term,), term.features), term.answer_type, term.stem)
                if term.answer_type is AnswerType.PLACE and term.features
                else assign_type(Slot(None, (term,), features), term.answer_type, text)
                for term in interrogatives
            ]
        is_specific = interrogatives and interrogatives[0].answer_type not in _WEAK_TYPES
        answer_type = _find_head_type(interrogatives if is_specific else (*focus, *interrogatives))
        if answer_type in (AnswerType.NAME, AnswerType.IDENTIFIER):
            phrases = (tuple(group) for _, group in groupby(terms, _ends_phrase))
            focus = next(
                phrase for phrase in phrases if any(term.answer_type is answer_type for term in phrase)
            )
    else:
        focus, answer_type = _find_english_focus(terms)
    if answer_type is None and {"#size", "#people"} <= features:
        focus, answer_type = tuple(term for term in terms if "#people" in term.features), AnswerType.COUNT
    slot = Slot(answer_type, focus, features)
    return [assign_type(slot, _refine_type(slot, terms, text), text)]


def _refine_type(slot: Slot, terms: Sequence[Term], text: str) -> AnswerType | None:
    """Returns the type that the rest of the part implies, as "Where can we reach you?" asks for a number."""
    if slot.answer_type is AnswerType.IDENTIFIER and _is_phone_number(slot.focus, slot.features):
        return AnswerType.PHONE
    if slot.answer_type is AnswerType.PLACE and slot.focus[0].stem == "wher":
        if any(term.answer_type is AnswerType.EMAIL for term in terms):
            return AnswerType.EMAIL
        if "#contact" in slot.features or _MESSAGE_DELIVERY.has_match(text):
            return AnswerType.CONTACT
    if slot.answer_type is AnswerType.COUNT and any(term.stem.endswith("day") for term in slot.focus):
        return AnswerType.DURATION
    if slot.answer_type is None and _PURPOSE_QUESTION.has_match(text):
        return AnswerType.REASON
    return slot.answer_type


def _is_chinese_interrogative(term: Term) -> bool:
    return not set(term.stem).isdisjoint("几哪什多谁啥何")


def _is_phone_number(focus: Sequence[Term], features: frozenset[str]) -> bool:
    """A number with no modifier, as in "a number where we can reach you", is a phone number."""
    stems = {term.stem for term in focus if term.features.isdisjoint(_PHONE_MODIFIER_FEATURES)}
    return stems in ({"number"}, {"号 码"}) and (
        "#contact" in features or features.isdisjoint(_NUMBERED_DOCUMENT_FEATURES)
    )


def _find_english_focus(terms: Sequence[Term]) -> tuple[tuple[Term, ...], AnswerType | None]:
    """Returns the noun phrase that is asked for, which is usually the first, and its type."""
    phrases: list[tuple[str, tuple[Term, ...]]] = []
    previous_stems: list[str] = []
    for is_function_word, group in groupby(terms, _ends_phrase):
        if is_function_word:
            previous_stems = [term.stem for term in group]
        else:
            link = "of" if previous_stems[:1] == ["of"] else "".join(previous_stems[-1:])
            phrases.append((link, tuple(group)))
    if not phrases:
        return (), None
    index = 0
    if phrases[0][0] not in _DETERMINERS or all(term.is_generic for term in phrases[0][1]):
        # The first phrase may be a verb, as in "what should I note as the date".
        typed_indices = (index for index, (_, phrase) in enumerate(phrases) if _find_head_type(phrase))
        index = next(typed_indices, 0)
    focus = phrases[index][1]
    head = next((term for term in focus if term.answer_type), None)
    if head and head.stem in _QUESTION_ADVERBS:
        focus = (head,)  # It need not come first, as in "until when".
    if focus[0].stem in _QUESTION_ADVERBS:
        is_named = focus[0].answer_type is AnswerType.PERSON and any(
            term.answer_type is AnswerType.NAME for term in terms
        )
        return focus[:1], AnswerType.NAME if is_named else focus[0].answer_type
    focus = tuple(takewhile(lambda term: term.stem not in _QUESTION_ADVERBS, focus))
    answer_type = _find_head_type(focus)
    if answer_type in (AnswerType.NAME, AnswerType.IDENTIFIER):
        # A verb may follow the head, as in "which name goes on it".
        focus = focus[: max(index for index, term in enumerate(focus) if term.answer_type) + 1]
    for link, phrase in phrases[index + 1 :]:
        if link != "of":
            break
        focus += phrase
        if answer_type in (None, AnswerType.NAME):
            answer_type = _find_head_type(focus)
    return focus, answer_type


def _ends_phrase(term: Term) -> bool:
    return term.is_function_word or term.stem == "from" or term.stem.isdigit()


def _find_head_type(phrase: Sequence[Term]) -> AnswerType | None:
    types = [term.answer_type for term in phrase if term.answer_type]
    if types[:1] == [AnswerType.COUNT]:
        return AnswerType.COUNT
    strong_types = [answer_type for answer_type in types if answer_type not in _WEAK_TYPES]
    if not strong_types and AnswerType.PLACE in types:
        return AnswerType.PLACE
    return (strong_types or types)[-1] if types else None


def _find_direction(answer_type: AnswerType | None, features: frozenset[str], text: str) -> str | None:
    if answer_type in TEMPORAL_TYPES:
        # "Leave" starts a trip and ends a stay, so it is no direction.
        if text.startswith("to wh") or (
            text.rstrip("?. ").endswith(" to") and "#replacement" not in features
        ):
            return "#end"
        return next((feature for feature in ("#end", "#start") if feature in features), None)
    if answer_type is AnswerType.PERSON and "from" in features:
        return None  # The other party, as in "Who is the payment from?"
    if "search" in features:
        return None  # "Where should I start the search from?"
    if "from" in features or "从" in text:
        return "#start"
    if "#end" in features or _TRAILING_TO.has_match(text):
        return "#end"
    if answer_type not in PLACE_TYPES:
        return "#start" if "#start" in features else None
    if not features.isdisjoint({"#start", "#departure"}):
        return "#start"
    return None if features.isdisjoint({"#arrival", "#motion"}) else "#end"


def _inherit_type(parts: Sequence[tuple[str, Slot]], index: int) -> Slot:
    """Completes an elliptical part, as in "where from and to" or "how many adults and children"."""
    text, slot = parts[index]
    if slot.answer_type in PLACE_TYPES and not (slot.features or slot.direction) and len(text.split()) <= 2:
        other_text, other_slot = parts[index + 1 if index + 1 < len(parts) else index - 1]
        if other_slot.answer_type in TEMPORAL_TYPES:
            # "Where and when are you going?" has one verb for both.
            return replace(slot, direction=_find_direction(slot.answer_type, other_slot.features, other_text))
    if slot.answer_type:
        return slot
    previous_type = parts[index - 1][1].answer_type if index else None
    next_type = parts[index + 1][1].answer_type if index + 1 < len(parts) else None
    if all(term.features & _DIRECTION_FEATURES for term in slot.focus):
        for answer_type in (previous_type, next_type):
            if answer_type in TEMPORAL_TYPES | PLACE_TYPES and not slot.is_alternative:
                return assign_type(slot, answer_type, text)
    if previous_type is AnswerType.COUNT and len(text.split()) == 1 and not is_chinese(text):
        return assign_type(slot, previous_type, text)
    return slot
