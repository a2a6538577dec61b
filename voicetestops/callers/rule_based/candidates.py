"""Finds by elimination the facts that a question may ask for, when its words match no key."""

from voicetestops.callers.rule_based.memory import CallerMemory
from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.phone_numbers import MIN_PHONE_DIGITS
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.prompts import Prompt, PromptKind
from voicetestops.text.questions.slots import PLACE_TYPES, TEMPORAL_TYPES
from voicetestops.text.questions.vocabulary import AnswerType, extract_terms

FREE_TEXT_TYPES = frozenset({None, AnswerType.KIND, AnswerType.REASON})
_CONTACT_TYPES = frozenset({AnswerType.PHONE, AnswerType.EMAIL, AnswerType.POSTCODE})
#: A question of one of these types determines the type of its answer.
EXACT_TYPES = TEMPORAL_TYPES | _CONTACT_TYPES
_NUMERIC_TYPES = frozenset({AnswerType.COUNT, AnswerType.AMOUNT, AnswerType.AGE, AnswerType.DURATION})
#: A question is often worded with another type of its answer's family, as "What address?" is for an email.
_TYPE_FAMILIES = (
    TEMPORAL_TYPES | {AnswerType.DURATION},
    _NUMERIC_TYPES,
    PLACE_TYPES | {AnswerType.POSTCODE},
    frozenset({AnswerType.NAME, AnswerType.PERSON}),
    frozenset({AnswerType.IDENTIFIER, AnswerType.PHONE, AnswerType.CONTACT}),
    frozenset({AnswerType.ADDRESS, AnswerType.EMAIL, AnswerType.CONTACT}),
)
#: These topics do not rule out a key of another topic: "What size?" may ask for `bedrooms`.
_BROAD_FEATURES = frozenset(
    f"#{name}"
    for name in (  # noqa: SIM905
        "motion start end previous replacement method transfer size model product plan service people "
        "request severity interest contact event work staff account damage reservation arrival departure "
        "stay hotel restaurant company cuisine provider vehicle pet order performer hours"
    ).split()
)
#: "What's your star sign?" names a detail of its own, and is unlikely to paraphrase a key.
_ATTRIBUTE_QUESTION = KeywordPattern("(?:what's|what is|have|get|need|me|provide|and) your|^your", "您的")
#: "What does it need?" names no noun, so it is about the purpose of the call.
_PURPOSE_QUESTION = KeywordPattern(
    r"what(?:'s|'ll|'d| \w+) (?:i|you|we|it|he|she|they|this)|how (?:can|may|is)",
    r"(?:什么|啥|怎么\w{0,2}|咋\w{0,2})[呢啊呀]?\W*$",
)
_QUANTITY = KeywordPattern(
    r"(?:two|three|four|five|six|hundred|\d+),? or|how (?:big|large|far|tall|high|heavy)", "多少|多[大高重远]"
)
#: The value of a fact that can answer "Who?".
_PROPER_NAME = LazyPattern(r"^(?:[A-Z]|[一-鿿]{2,4}$)")


def list_candidates(memory: CallerMemory, prompt: Prompt) -> list[FactDescription]:
    """Returns the facts not yet given that most probably answer the open question `prompt`."""
    answer_type = get_answer_type(prompt)
    facts = [fact for fact in memory.list_new_facts() if fact.key not in memory.secret_keys]
    # The caller's name may have a role as its key, such as `bride`.
    is_attribute = _ATTRIBUTE_QUESTION.has_match(prompt.text) and answer_type is not AnswerType.NAME
    if names_known_topic(prompt) or is_attribute:
        return []
    fitting_facts = [fact for fact in facts if fits_type(memory, fact, answer_type)]
    if answer_type in (None, AnswerType.REASON) and _PURPOSE_QUESTION.has_match(prompt.text):
        fitting_facts = list(filter(is_purpose, fitting_facts)) or fitting_facts
    if answer_type and not fitting_facts:
        missing_facts = _select_missing(memory, list_public_facts(memory))
        fitting_facts = [fact for fact in missing_facts if fits_type(memory, fact, answer_type)]
    if (
        not fitting_facts
        and memory.last_exchange.is_clear
        and (answer_type or _PURPOSE_QUESTION.has_match(prompt.text))
    ):
        # Nothing else has the type, so the agent may be asking again in other words.
        fitting_facts = [fact for fact, *_ in memory.last_answers if fits_type(memory, fact, answer_type)]
    is_last_fact = len(facts) == 1 and bool(memory.given_keys)
    if answer_type in FREE_TEXT_TYPES and (is_last_fact or prompt.kind is PromptKind.REQUEST):
        return fitting_facts or facts
    return fitting_facts


def list_yes_no_candidates(memory: CallerMemory, prompt: Prompt) -> list[FactDescription]:
    """Returns the facts not yet given that may contradict a default yes or no to `prompt`."""
    takes_text = prompt.kind in (PromptKind.OPTIONAL, PromptKind.POLAR) and not prompt.mentions_extra
    types = {AnswerType.BOOLEAN, *(FREE_TEXT_TYPES if takes_text else ())}
    has_topic = names_known_topic(prompt)
    return [
        fact
        for fact in memory.list_new_facts()
        if fact.slot.answer_type in types
        and fact.key not in memory.secret_keys
        and not (has_topic and has_known_topic(fact))
    ]


def list_fallback_tiers(memory: CallerMemory, prompt: Prompt) -> list[list[FactDescription]]:
    """Returns ever wider sets of facts for an agent that does not accept the answer to `prompt`."""
    answer_type, has_topic = get_answer_type(prompt), names_known_topic(prompt)
    all_facts = facts = list_public_facts(memory)
    names_detail = (
        _ATTRIBUTE_QUESTION.has_match(prompt.text)
        or any(term.answer_type in _CONTACT_TYPES for term in extract_terms(prompt.text))
        or (answer_type is AnswerType.IDENTIFIER and has_topic)
    ) and prompt.kind is not PromptKind.CHOICE
    if names_detail or answer_type in EXACT_TYPES or (has_topic and prompt.has_only_known_words):
        # The question is understood, so a fact of its type, or one with a vague key, comes first.
        facts = [
            fact
            for fact in facts
            if (
                not (has_known_topic(fact) and (has_topic or answer_type))
                if fact.slot.answer_type in (*FREE_TEXT_TYPES, AnswerType.BOOLEAN)
                else answer_type is fact.slot.answer_type
                or (not has_topic and fits_type(memory, fact, answer_type))
            )
        ]
    tiers = [_select_missing(memory, facts), facts]
    return tiers if names_detail else [*tiers, _select_missing(memory, all_facts)]


def _select_missing(memory: CallerMemory, facts: list[FactDescription]) -> list[FactDescription]:
    return [fact for fact in facts if fact.key not in memory.given_keys or fact.key in memory.guessed_keys]


def list_public_facts(memory: CallerMemory) -> list[FactDescription]:
    """Returns the facts that may be said without a clear question for them."""
    return [fact for fact in memory.facts if fact.key not in memory.secret_keys]


def find_named_fact(memory: CallerMemory, prompt: Prompt) -> FactDescription | None:
    """Returns the only fact not yet given whose key shares a specific word with `prompt`, if any."""
    stems = {term.stem for term in extract_terms(prompt.text) if term.features and not term.is_generic}
    facts = [
        fact
        for fact in memory.list_new_facts()
        # "Your account" does not name `account id`, which has a type of its own.
        if (fact.has_inferred_type or fact.slot.direction)
        and any(term.stem in stems for term in fact.slot.focus)
    ]
    return facts[0] if len(facts) == 1 else None


def fits_type(memory: CallerMemory, fact: FactDescription, answer_type: AnswerType | None) -> bool:
    """Returns whether the value of `fact` has the form that a question for `answer_type` expects."""
    fact_type, value = fact.slot.answer_type, memory.values[fact.key]
    if answer_type in FREE_TEXT_TYPES:
        return fact_type in FREE_TEXT_TYPES
    if fact_type is None:
        if answer_type in (AnswerType.NAME, AnswerType.PERSON):
            return _PROPER_NAME.has_match(value) and not is_purpose(fact)
        if answer_type is AnswerType.PLACE:
            return True
        return answer_type not in EXACT_TYPES and any(map(str.isdigit, value))
    if answer_type in (AnswerType.PHONE, AnswerType.CONTACT) and fact_type is AnswerType.IDENTIFIER:
        return sum(map(str.isdigit, value)) >= MIN_PHONE_DIGITS
    if answer_type in (AnswerType.EMAIL, AnswerType.POSTCODE):
        return fact_type is answer_type
    return any(answer_type in family and fact_type in family for family in _TYPE_FAMILIES)


def get_answer_type(prompt: Prompt) -> AnswerType | None:
    """Returns the type of the first thing that `prompt` asks for, or else the one that its words suggest."""
    if prompt.slots and prompt.slots[0].answer_type:
        return prompt.slots[0].answer_type
    if value_type := next((term.value_type for term in extract_terms(prompt.text) if term.value_type), None):
        return value_type if prompt.kind is PromptKind.CHOICE else None
    return AnswerType.COUNT if _QUANTITY.has_match(prompt.text) else None


def is_purpose(fact: FactDescription) -> bool:
    """Returns whether `fact` says what the call is for, as `service` and `problem` do."""
    return fact.slot.answer_type is AnswerType.REASON or (
        fact.slot.answer_type in FREE_TEXT_TYPES and "#service" in fact.slot.features | fact.value_features
    )


def names_known_topic(prompt: Prompt) -> bool:
    """Returns whether the vocabulary knows what `prompt` is about, so that a matching key would be found."""
    return any(
        not term.is_generic and any(name[0] == "#" for name in term.features - _BROAD_FEATURES)
        for slot in prompt.slots[:1]
        for term in slot.focus
    )


def has_known_topic(fact: FactDescription) -> bool:
    """Returns whether the vocabulary knows what the key of `fact` is about."""
    return is_purpose(fact) or any(name[0] == "#" for name in fact.slot.features)
