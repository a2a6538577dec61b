"""Answers a request for information, or a choice among options."""

from voicetestops.callers.rule_based.candidates import (
    fits_type,
    get_answer_type,
    has_known_topic,
    is_purpose,
    list_candidates,
    list_public_facts,
    list_yes_no_candidates,
)
from voicetestops.callers.rule_based.enumerations import list_enumerated_answers
from voicetestops.callers.rule_based.memory import CallerMemory, UncertaintyKind
from voicetestops.callers.rule_based.offers import (
    choose_option,
    compare_offered_values,
    extract_features,
    find_abbreviated_facts,
    find_confusable_options,
    find_mentioned_facts,
    find_offered_numbers,
)
from voicetestops.callers.rule_based.phrasing import Line
from voicetestops.callers.rule_based.response import Response
from voicetestops.callers.rule_based.selection import Answer
from voicetestops.core.messages import format_message
from voicetestops.text.lexicon import KeywordPattern
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.prompts import Prompt, PromptKind
from voicetestops.text.questions.replies import Signal
from voicetestops.text.questions.slots import TEMPORAL_TYPES, Slot, parse_slots
from voicetestops.text.questions.vocabulary import AnswerType, collect_features, extract_terms
from voicetestops.text.sentences import split_sentences

#: The caller has none of these, unless a fact says so.
OPTIONAL_FEATURES = frozenset({"#diet", "#request", "#occasion"})
_MISSING_DETAIL = KeywordPattern(
    r"an? (?:name|date|time|day|address|email address|(?:phone|contact|mobile) number)"
    r"|your (?:\w+ ){1,3}(?:would (?:be (?:great|helpful|useful)|help)|(?:is|are) (?:required|needed"
    r"|missing))"
    r"|(?:(?<=take )|(?<=taking )|(?<=had )|(?<=get )|(?<=grab ))your|(?<=without )(?:your|an?)"
    r"|(?:(?<=except )|(?<=leaves )|(?<=start with )|(?<=begin with )|(?<=on to ))(?:your|the|an?)"
    r"|the (?:time|date|day|name|number)(?=(?: now| next)?\W*$)|how (?:many|big|large|long|old)|wh(?:at|ich"
    r"|ere|en) (?:\w+ )?you(?='d| would)",
    "接下来是|最后是|下面是|下一项",
)
_SELF_CONTAINED_SIGNALS = Signal.PROMISE | Signal.FAREWELL | Signal.TRANSFER | Signal.MISUNDERSTANDING
#: A sentence with one of these states something, unlike "Next, the seating.".
_PREDICATE = KeywordPattern(
    r"^(?:\w+,? )?(?:i|we|it|you|that|this|they|not?|thanks?|good|great|happy|what an?)|is|are|was|will|has"
    r"|\w+'(?:s|ll|re)",
    "[在会已有很]|是[^。]|了|感谢|欢迎",
)
_BARE_REQUEST = KeywordPattern(r"^(?:how many|(?:i|we)(?:'ll)? (?:just )?need the \w+)(?=\W*$)")
_ADDITION = KeywordPattern("^and|also")
_ALTERNATIVE = KeywordPattern("or", "或|还是")
_PREFERENCE = KeywordPattern(r"prefer|like|want|rather|pick|choice", "需要|想|喜欢|要")
#: With more candidates than this, the caller asks what an unclear question means.
_MAX_LISTED_FACTS = 3
#: "Who?" and "Where?" fit many keys, unlike "What time?".
_AMBIGUOUS_TYPES = frozenset({AnswerType.PERSON, AnswerType.PLACE, AnswerType.KIND, AnswerType.REASON})
_PARTY_SIZE = KeywordPattern(
    r"(?:for|of) (?:\d+|two|three|four|five|six|seven|eight|nine|ten)(?!:| ?[ap]\.?m)|\w+ (?:people|guests)",
    r"[\d两一二三四五六七八九十]个?[人位]",
)


def answer_from_facts(response: Response, prompt: Prompt) -> bool:
    """Adds the facts that `prompt` asks for, and returns whether there are any."""
    if _is_elaboration(response, prompt):
        return True
    if listed_answers := list_enumerated_answers(response, prompt):
        response.add_answers(listed_answers)
        return True
    selection = response.memory.selector.select_facts(prompt)
    answers = selection.answers
    is_choice = prompt.kind is PromptKind.CHOICE
    is_unsupported = not prompt.has_typed_slot and all(answer.is_guess for answer in answers)
    # "We have Tony and Luis. Who's your pick?" does not ask for the caller's name.
    is_bare_who = (
        get_answer_type(prompt) is AnswerType.PERSON
        and _PREFERENCE.has_match(prompt.text)
        and not any(answer.is_topical for answer in answers)
    )
    if is_choice or is_unsupported or is_bare_who:
        picked_answers = _pick_choice(response, prompt)
        # "Reschedule or cancel?" is about the purpose of the call, and not about the new date.
        is_about_purpose = (
            is_choice
            and not prompt.has_typed_slot
            and all(answer.fact.slot.answer_type in TEMPORAL_TYPES for answer in answers)
            and choose_option(prompt.text, response.memory.opening)
        )
        answers = picked_answers or ([] if is_about_purpose else answers)
    if (
        response.reply.offer
        and (len(response.reply.prompts) == 1 or (prompt.is_vague and not prompt.has_typed_slot))
        and all(answer.is_guess or answer.fact.key in response.memory.given_keys for answer in answers)
    ):
        answers = list_offered_answers(response) or answers  # "We have Thursday or Friday. Your call?"
    # A guess is needless for an example such as "Italian?".
    is_example = prompt.kind is not PromptKind.REQUEST and len(response.reply.prompts) > 1
    if is_example and all(answer.is_guess for answer in answers):
        return False
    if len(answers) == len(prompt.slots) == 1 and not is_choice:
        answers = [_compare_confusable_facts(response, prompt, answers[0])]
    elif answers and all(answer.is_guess for answer in answers):
        candidates = list_candidates(response.memory, prompt)
        response.set_uncertainty(UncertaintyKind.GUESS, prompt, candidates, answers[0].fact.key)
    response.add_answers(answers)
    if answers and selection.unanswered_slot and not is_choice:
        memory, slot = response.memory, selection.unanswered_slot
        candidates = [fact for fact in memory.list_new_facts() if fits_type(memory, fact, slot.answer_type)]
        response.report_unanswered(prompt, slot, candidates=candidates)
    return bool(answers)


def _is_elaboration(response: Response, prompt: Prompt) -> bool:
    """Returns whether `prompt` only names the type of the answer before it, as in "Any kids? How many?"."""
    if (
        len(prompt.slots) != 1
        or not _BARE_REQUEST.has_match(prompt.text)
        or _ADDITION.has_match(prompt.sentence.lower())
    ):
        return False
    answer_type = prompt.slots[0].answer_type
    return answer_type is not None and any(
        answer.fact.slot.answer_type is answer_type for answer in response.answers.values()
    )


def _compare_confusable_facts(response: Response, prompt: Prompt, answer: Answer) -> Answer:
    """Returns `answer` or a likelier new fact, and records an uncertainty if `prompt` is ambiguous."""
    memory, answer_type = response.memory, get_answer_type(prompt)
    is_stale = answer.fact.key in memory.given_keys and not response.is_repetition
    is_typed = answer_type is not None and answer_type not in _AMBIGUOUS_TYPES
    # The question may only mention a fact that the agent has, as "What's wrong with the car?" does.
    is_mention = is_stale and answer.fact.key not in memory.last_exchange.answer_keys and not is_typed
    if not (answer.is_guess or is_mention) and (
        answer.is_topical or is_typed or not (answer_type or is_stale)
    ):
        return answer
    confusable_facts = [
        fact
        for fact in memory.list_new_facts()
        if fact is not answer.fact and fits_type(memory, fact, answer_type)
    ]
    if is_stale and len(confusable_facts) == 1 and answer.fact.key not in memory.last_exchange.answer_keys:
        # An agent rarely asks twice, so "Who with?" after the name is about the stylist.
        answer = memory.get_answer(confusable_facts[0])._replace(is_guess=True)
    if is_stale and not (answer_type or answer.is_guess):
        response.set_uncertainty(UncertaintyKind.DEFAULT, prompt, memory.list_new_facts())
    elif answer.is_guess or confusable_facts:
        kind = UncertaintyKind.GUESS if answer.is_guess else UncertaintyKind.AMBIGUOUS
        response.set_uncertainty(kind, prompt, confusable_facts, answer.fact.key)
    return answer


def answer_without_facts(response: Response, prompt: Prompt) -> None:
    """Answers `prompt` from the opening if that holds the answer, or else reports it."""
    memory = response.memory
    is_essential = prompt.kind is PromptKind.REQUEST and prompt.has_typed_slot
    is_answered = (
        response.answers or response.remarks or (response.line and prompt.kind is not PromptKind.REQUEST)
    )
    if is_answered and not is_essential:
        return  # It elaborates another question, as in "Which cuisine? Thai, maybe?"
    if response.reply.prompts[-1].kind is PromptKind.CONSENT and not is_essential:
        return  # It is a condition, as in "We need the table back at nine, is that alright?"
    candidates = list_candidates(memory, prompt)
    accepted_keys = memory.given_keys & response.read_backs.keys()
    if candidates and accepted_keys.issuperset(fact.key for fact in candidates):
        # The agent has just read these back, so it asks for something else.
        candidates = [fact for fact in list_public_facts(memory) if fact.key not in memory.given_keys]
    if memory.count_event("no fact", prompt.text) > 1 and prompt.text in memory.last_exchange.prompt_texts:
        response.report_unanswered(prompt, candidates=candidates)
    elif prompt.kind is PromptKind.CHOICE and (option := _choose_implied_option(memory, prompt)):
        reason = format_message("caller.reason.option", "picks the option that its opening implies")
        response.add_remark(response.phrasing.format_option(option), reason)
        response.set_uncertainty(UncertaintyKind.DEFAULT, prompt, candidates)
    elif (
        memory.opening
        and not any(is_purpose(fact) or not has_known_topic(fact) for fact in candidates)
        and any(_is_answered_by(memory.opening, slot) for slot in prompt.slots)
    ):
        response.add_remark(memory.opening, format_message("caller.reason.opening", "repeats its opening"))
        response.set_uncertainty(UncertaintyKind.DEFAULT, prompt, candidates)
    elif any(collect_features(slot.focus) & OPTIONAL_FEATURES for slot in prompt.slots):
        reason = format_message("caller.reason.optional", "has no fact for an optional question")
        response.set_line(Line.NONE, reason)
        response.set_uncertainty(
            UncertaintyKind.DEFAULT, prompt, list_yes_no_candidates(memory, prompt) or candidates
        )
    elif prompt.kind is PromptKind.CHOICE and not 0 < len(candidates) <= _MAX_LISTED_FACTS:
        line = Line.NO_PREFERENCE if _PREFERENCE.has_match(prompt.text) else Line.UNKNOWN
        response.report_unanswered(prompt, line=line, candidates=candidates)
    else:
        _answer_by_elimination(response, prompt, candidates)


def _answer_by_elimination(response: Response, prompt: Prompt, candidates: list[FactDescription]) -> None:
    """Gives the only candidate, states a few for the agent to pick from, or else asks what it means."""
    memory = response.memory
    if len(candidates) == 1 and (prompt.kind is not PromptKind.FRAGMENT or len(response.reply.prompts) == 1):
        response.add_answers([memory.get_answer(candidates[0])._replace(is_guess=True)])
        answer_type = get_answer_type(prompt)
        confusable_facts = [fact for fact in memory.list_new_facts() if fits_type(memory, fact, answer_type)]
        response.set_uncertainty(UncertaintyKind.GUESS, prompt, confusable_facts, candidates[0].key)
    elif not response.is_miss:
        line = Line.REPHRASE if candidates else Line.UNKNOWN
        response.report_unanswered(prompt, line=line, candidates=candidates)
        if 1 < len(candidates) <= _MAX_LISTED_FACTS:
            response.list_facts(candidates)


def answer_statement(response: Response) -> None:
    """Gives a new fact that a reply without a question for one seems to want.

    "That leaves your name" wants one, and so does "What can we do for you?" once the call is under way.
    """
    memory, reply = response.memory, response.reply
    if PromptKind.INTENT in reply.kinds:
        facts = list(filter(is_purpose, memory.list_new_facts()))
        if facts and memory.reply_count:
            response.add_answers([memory.get_answer(facts[0])._replace(is_guess=True)])
    elif not reply.prompts and not reply.signals & _SELF_CONTAINED_SIGNALS:
        answers = list_offered_answers(response) or _select_mentioned_answers(response)
        response.add_answers(answer for answer in answers if answer.fact.key not in memory.given_keys)


def _select_mentioned_answers(response: Response) -> list[Answer]:
    """Returns the facts that a statement offers options for, or that it names without a predicate."""
    reply, selector = response.reply, response.memory.selector
    text = normalize_text(reply.offer or reply.restatement or reply.refusal)
    if reply.offer or _ALTERNATIVE.has_match(text):
        choice = Prompt(PromptKind.CHOICE, text, text)
        answers = _pick_choice(response, choice) or selector.select_facts(choice).answers
        if answers := [answer for answer in answers if not answer.is_guess]:
            return answers
    if mention := _MISSING_DETAIL.find_first(text):
        text = text[mention.start() :]
    elif not text or _PREDICATE.has_match(text := split_sentences(text)[-1]):
        return []
    prompt = Prompt(PromptKind.REQUEST, text, text)
    answers = selector.select_facts(prompt).answers if prompt.has_typed_slot or not mention else []
    return [answer for answer in answers if not answer.is_guess]


def list_offered_answers(response: Response) -> list[Answer]:
    """Returns the dates and times not yet given for which the reply offers values."""
    memory = response.memory
    return [
        memory.get_answer(fact)
        for fact in memory.facts
        if fact.key not in memory.given_keys
        and compare_offered_values(response.reply.offer, fact, memory.values[fact.key]).value_count
    ]


def _choose_implied_option(memory: CallerMemory, prompt: Prompt) -> str | None:
    """Returns the option that the opening implies. Else a caller with an address wants a delivery."""
    has_address = any(fact.slot.answer_type is AnswerType.ADDRESS for fact in memory.facts)
    option = choose_option(prompt.text, memory.opening)
    return option or (choose_option(prompt.text, "delivery") if has_address else None)


def _pick_choice(response: Response, prompt: Prompt) -> list[Answer]:
    """Returns the facts that are among the options. Those of a vague prompt are in a sentence before it."""
    memory, reply = response.memory, response.reply
    is_first_prompt = prompt is reply.prompts[0] if reply.prompts else False
    is_about_statement = (prompt.is_vague or prompt.text.startswith("which")) and is_first_prompt
    statements = [text for text in (reply.offer, reply.restatement) if text] if is_about_statement else []
    for text in (prompt.text, *statements):
        facts = find_mentioned_facts(text, memory.facts, memory.values)
        new_facts = [fact for fact in facts if fact.key not in memory.given_keys]
        if new_facts and all(fact.slot.answer_type is AnswerType.COUNT for fact in new_facts):
            # The numbers in "6, 7 or 8" may be hours too.
            times = [fact for fact in memory.list_new_facts() if fact.slot.answer_type is AnswerType.TIME]
            new_facts += (
                []
                if get_answer_type(prompt) is AnswerType.COUNT and prompt.has_typed_slot
                else find_offered_numbers(text, times, memory.values)
            )
        # In "Inside or outside on Friday?", the day is no option.
        if new_facts or (facts and not memory.selector.select_facts(prompt).answers):
            # One option is chosen, though it may have several parts, such as a day and a time.
            facts_by_type = {fact.slot.answer_type: fact for fact in reversed(new_facts or facts[-1:])}
            return [memory.get_answer(fact) for fact in reversed(facts_by_type.values())]
    if prompt.kind is PromptKind.CHOICE and not memory.selector.select_facts(prompt).answers:
        new_facts = [fact for fact in memory.facts if fact.key not in memory.given_keys]
        if facts := find_abbreviated_facts(prompt.text, new_facts, memory.values):
            return [memory.get_answer(facts[0])]
        for pool in (new_facts, memory.facts):
            if offered_facts := find_offered_numbers(prompt.text, pool, memory.values):
                return [memory.get_answer(offered_facts[0])]
        if facts := find_confusable_options(prompt.text, new_facts, memory.values):
            return [memory.get_answer(facts[0])]
    for text in statements:
        answers = memory.selector.select_for_slots(parse_slots(normalize_text(text)), prompt).answers
        if new_answers := [answer for answer in answers if answer.fact.key not in memory.given_keys]:
            return new_answers[:1]
    return []


def _is_answered_by(opening: str, slot: Slot) -> bool:
    text = normalize_text(opening)
    terms = extract_terms(text)
    features = collect_features(slot.focus)
    match slot.answer_type:
        case AnswerType.REASON:
            return True
        case AnswerType.COUNT:
            return _PARTY_SIZE.has_match(text) and (not features or "#people" in features)
        case None | AnswerType.KIND:
            topics = {name for name in features - extract_features("booking") if name.startswith("#")}
            return "#service" in features or not topics.isdisjoint(extract_features(opening))
        case AnswerType.WHEN:
            return any(term.value_type for term in terms)
        case _:
            return "#birth" not in slot.features and any(
                term.value_type is slot.answer_type for term in terms
            )
