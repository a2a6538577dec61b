"""Composes the response to all the questions and read-backs of one reply."""

from voicetestops.callers.rule_based import open_questions, yes_no_questions
from voicetestops.callers.rule_based.alternatives import decline_alternatives
from voicetestops.callers.rule_based.candidates import EXACT_TYPES, get_answer_type, names_known_topic
from voicetestops.callers.rule_based.classifier.review import review_response
from voicetestops.callers.rule_based.corrections import (
    list_read_backs,
    raise_pending_corrections,
    restate_corrections,
    review_absent_facts,
    review_read_backs,
)
from voicetestops.callers.rule_based.offers import extract_features
from voicetestops.callers.rule_based.phrasing import AGREEING_LINES, Line
from voicetestops.callers.rule_based.response import Response
from voicetestops.callers.rule_based.selection import Answer
from voicetestops.callers.rule_based.summary_repair import raise_unsaid_facts
from voicetestops.callers.rule_based.unexplained_values import review_unexplained_values
from voicetestops.core.messages import format_message
from voicetestops.text.lexicon import KeywordPattern
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.classification import CHINESE_QUESTION_WORD, QUESTION_WORD_PATTERN
from voicetestops.text.questions.prompts import OPEN_KINDS, Prompt, PromptKind
from voicetestops.text.questions.replies import Signal
from voicetestops.text.questions.vocabulary import extract_terms
from voicetestops.text.values.model import Agreement, ReadBack

_YES_NO_KINDS = frozenset({PromptKind.CONSENT, PromptKind.OFFER, PromptKind.POLAR, PromptKind.OPTIONAL})
_COMMITMENT = KeywordPattern(
    r"go ahead|proceed|(?:i|me to|us to) (?:book|reserve|schedule|place|submit|finali[sz]e|lock)",
    "[帮为给][您你].{0,2}(?:预[订定约]|下单|提交)",
)
#: A question about what was just said, such as "Is this what you want?".
_ANAPHORIC_QUESTION = KeywordPattern(
    "^(?:is|was|does|did|would|will) (?:this|that|it|everything)(?! (?:be )?(?:for|your|an?)\\b)|^(?:have|am"
    "|did|do) i|approve|accept"
)
_QUESTION_ABOUT_CALLER = KeywordPattern(
    r"^(?:\w+ ){1,2}(?:you|he|she|they|any\w+)|your|first", "(?<![帮为给])[您你](?![看觉])|第一次|首次|过"
)
_POSSESSION = KeywordPattern("your|do you have", "[您你]的")
_VERDICT_WORD = KeywordPattern(
    "correct(?:ly)?|right|accurate|yes|true|^(?:accept|keep|save|submit|continue)",
    "对(?![方象])|正确|没错|无误|[说答回复按]是",
)
#: A question with one of these expects a no if the summary is right, unless it offers both answers.
_FAULT_WORD = KeywordPattern(
    r"wrong(?:ly)?|incorrect(?:ly)?|inaccurate|amiss|(?<!go )off(?=\W*$)|out of place|miss(?:ed|ing)?"
    r"|mis(?:take|hear|understood)\w*"
    r"|errors?|typos?|problems?|(?<!i )(?<!we )(?<!to )issues?|objections?"
    r"|(?:chang|edit|tweak|amend|revis|adjust|modif|alter|fix"
    r"|updat)\w*"
    r"|corrections?|to correct",
    "不对|有误|[记弄写搞听有]错|错误|改|调整|出入|遗漏|漏|补充|有问题|异议",
)
#: The task itself may be a change, as in "Want me to update it?".
_UPDATE_OFFER = KeywordPattern(r"(?:me to|shall i|should i) (?:update|change) (?:it|that|the|your)")
_EITHER_WAY = KeywordPattern(
    "or|if not|otherwise|unless|no|nothing|without", "还是|(?<!有)没有?[记弄写搞听]?错|没问题|否则|的话"
)
_ANAPHOR = KeywordPattern(
    "(?:that|this|it|these|those|them|all|everything)(?! (?:be )?(?:for (?!me)|your|an? ))"
)
#: "Want me to sign you up?" and "Shall I put you down?" name no extra.
_PHRASAL_OFFER = KeywordPattern(r"(?:want|like) (?:me|us) to \w+(?= (?:you|it|that)\b)")
_SUMMARY_TAG = KeywordPattern("^(?:is )?that (?:it|all|everything)")
#: "Can you confirm your phone number?" states no value.
_REQUEST_TO_VERIFY = KeywordPattern(
    r"(?:confirm|verify)\w*(?: for me| with me)? (?:your|the)(?![^?]*(?:\d|: \w+ \w+| is | as ))",
    "(?:确认|核对)一?下?您的[^是,:]*$",
)


def compose_response(response: Response) -> None:
    """Fills `response`. It stays empty if the reply asks and restates nothing that needs one."""
    if decline_alternatives(response):
        return
    answer_by_rules(response)
    review_response(response)
    memory, read_backs = response.memory, response.read_backs
    review_read_backs(response, read_backs)
    if response.line in AGREEING_LINES or (response.corrections and len(read_backs) > 1):
        review_absent_facts(response)
        review_unexplained_values(response)
    if memory.pending_corrections and _is_last_chance(response):
        raise_pending_corrections(response)
    if response.line in AGREEING_LINES and (len(read_backs) > 1 or _has_commitment(response)):
        memory.has_received_summary = True
        raise_unsaid_facts(response)


def answer_by_rules(response: Response) -> None:
    """Finds the read-backs of the reply, and answers its prompts."""
    reply, memory = response.reply, response.memory
    read_backs = response.read_backs = list_read_backs(response)
    if memory.last_exchange.is_refusal and _is_taken_for_objection(response):
        memory.misread_prompt_texts |= memory.last_exchange.prompt_texts
    unanswered_prompts = [
        prompt for prompt in reply.prompts if not _answer_prompt(response, prompt, read_backs)
    ]
    for prompt in unanswered_prompts:
        if _is_closing_question(response, prompt):
            continue
        if _is_summary_tag(response, prompt, read_backs):
            _confirm(response, prompt)
        elif prompt.kind in _YES_NO_KINDS:
            yes_no_questions.answer_without_facts(response, prompt)
        elif prompt.kind in OPEN_KINDS or prompt.kind is PromptKind.AMENDMENT:
            open_questions.answer_without_facts(response, prompt)
    is_closing = memory.is_task_complete or reply.signals & (
        Signal.FAREWELL | Signal.TRANSFER | Signal.UNAVAILABILITY
    )
    if read_backs and not reply.prompts and not is_closing:
        # "Tuesday works. I have 9 am or 11 am." asks for a choice.
        if reply.offer or memory.given_keys.issuperset(read_backs):
            open_questions.answer_statement(response)
        if not response.answers:
            _confirm(response)
    if response.is_empty and not (memory.is_task_complete and (memory.has_received_summary or reply.prompts)):
        open_questions.answer_statement(response)
        memory.is_task_complete &= response.is_empty


def _answer_prompt(response: Response, prompt: Prompt, read_backs: dict[str, ReadBack]) -> bool:
    """Confirms `prompt` or answers it from the facts. Returns whether it did."""
    kind = PromptKind.AMENDMENT if _is_amendment_question(response, prompt) else prompt.kind
    if kind is PromptKind.AMENDMENT and _is_about_problem(response, prompt):
        kind = PromptKind.REQUEST
    if read_backs and _is_confirmation_by_context(response, prompt):
        _confirm(response, prompt)
    elif kind is PromptKind.CONFIRMATION:
        if (
            prompt.has_typed_slot
            and _REQUEST_TO_VERIFY.has_match(prompt.text)
            and not _list_restated_keys(prompt, read_backs)
        ):
            if open_questions.answer_from_facts(response, prompt):
                return True
            if not read_backs:
                response.report_unanswered(prompt)
                return True
        if not read_backs and (answers := _list_new_answers(response, prompt)):
            # "To verify it's you, your date of birth?" has nothing to confirm.
            response.add_answers(answers)
            return True
        # "Let me confirm that, one moment" is a promise.
        if read_backs or Signal.PROMISE not in response.reply.signals or "?" in prompt.text:
            _confirm(response)
    elif kind is PromptKind.AMENDMENT:
        is_fallback = not response.reply.kinds.isdisjoint({PromptKind.CONFIRMATION, PromptKind.CONSENT})
        if len(read_backs) > 2 and not is_fallback:
            # The summary shows which corrections the agent has, and its wrong values are corrected later.
            response.memory.last_corrected_keys = []
        if not (
            is_fallback or restate_corrections(response) or open_questions.answer_from_facts(response, prompt)
        ):
            if not response.memory.given_keys:
                return False  # The caller called to change a booking.
            response.set_line(
                Line.NO_CHANGE, format_message("caller.reason.confirm", "confirms the read-back")
            )
    elif kind is PromptKind.OBJECTION:
        response.set_line(Line.NO_CHANGE, format_message("caller.reason.confirm", "confirms the read-back"))
    elif read_backs and _is_read_back(response, prompt, read_backs):
        first, *others = read_backs.values()
        is_guess = kind is PromptKind.POLAR and not others and first.key not in response.memory.given_keys
        is_list = kind is PromptKind.FRAGMENT and not others and prompt.text.count(",") > 1
        if (is_guess and first.agreement is Agreement.UNKNOWN) or (
            is_list and first.key not in response.memory.given_keys
        ):
            # "Is it for tonight?" is a guess at a fact that the agent does not have yet, and
            # "Roses, lilies, tulips?" lists options.
            response.add_answers([response.memory.get_answer(response.memory.facts_by_key[first.key])])
        else:
            _confirm(response, prompt)
            if (
                not others
                and first.agreement is Agreement.SAME
                and first.key not in response.memory.given_keys
                and response.memory.reply_count
            ):
                # "Would you like the patio?" asks for the fact, so a yes alone may not be enough.
                response.add_answers([response.memory.get_answer(response.memory.facts_by_key[first.key])])
    elif kind in _YES_NO_KINDS:
        return yes_no_questions.answer_from_facts(response, prompt)
    elif kind in OPEN_KINDS:
        return open_questions.answer_from_facts(response, prompt)
    elif kind in (PromptKind.REPEAT, PromptKind.SPELLING):
        answers = response.memory.selector.select_facts(prompt).answers
        response.add_answers(answer for answer in answers if not answer.is_guess)
    return True


def _is_taken_for_objection(response: Response) -> bool:
    """Returns whether the agent took the caller's last no for an objection to its read-back."""
    memory, prompts = response.memory, response.reply.prompts
    if any(
        prompt.kind is PromptKind.AMENDMENT or _is_amendment_question(response, prompt) for prompt in prompts
    ):
        return True
    if response.read_backs or not prompts:
        return False
    # The agent asks again for a value that it had read back correctly.
    answers = memory.selector.select_facts(prompts[-1]).answers
    return any(answer.fact.key in memory.given_keys and not answer.is_guess for answer in answers)


def _is_confirmation_by_context(response: Response, prompt: Prompt) -> bool:
    """Returns whether `prompt`, which follows a read-back, asks about it despite its words."""
    memory = response.memory
    if memory.is_task_complete or prompt.kind is PromptKind.OBJECTION:
        return False
    if prompt.kind is PromptKind.FURTHER_HELP and _SUMMARY_TAG.has_match(prompt.text):
        return len(response.read_backs) > 1 or memory.given_keys.issuperset(response.read_backs)
    is_yes_no = prompt.kind in _YES_NO_KINDS or prompt.kind in (PromptKind.FRAGMENT, PromptKind.FURTHER_HELP)
    if is_yes_no and prompt.text in memory.misread_prompt_texts:
        return True
    is_only_question = len(response.reply.prompts) == 1 and len(response.read_backs) > 1
    return is_only_question and prompt.kind in _YES_NO_KINDS and _has_no_topic(prompt)


def _has_no_topic(prompt: Prompt) -> bool:
    """Returns whether `prompt` has only function words, as "Are you?" does, or only a verb besides."""
    return all(term.is_function_word for term in extract_terms(_PHRASAL_OFFER.regex.sub(" ", prompt.text)))


def _confirm(response: Response, prompt: Prompt | None = None) -> None:
    """Accepts the read-back, with a no if `prompt` asks whether something is wrong with it."""
    is_inverted = (
        prompt is not None
        and _FAULT_WORD.has_match(prompt.text)
        and not (_EITHER_WAY.has_match(prompt.text) or _UPDATE_OFFER.has_match(prompt.text))
    )
    if prompt is not None and prompt.text in response.memory.misread_prompt_texts:
        is_inverted = False
    response.line = None
    response.set_line(
        Line.NO_CHANGE if is_inverted else Line.CONFIRM,
        format_message("caller.reason.confirm", "confirms the read-back"),
    )


def _list_new_answers(response: Response, prompt: Prompt) -> list[Answer]:
    """Returns the facts not yet given that `prompt` clearly asks for."""
    if (
        "?" not in prompt.text
        or _VERDICT_WORD.has_match(prompt.text)
        or not _POSSESSION.has_match(prompt.text)
    ):
        return []
    memory = response.memory
    answers = memory.selector.select_facts(prompt).answers
    is_request = prompt.has_typed_slot or prompt.text.startswith("do you have")
    return [a for a in answers if is_request and not a.is_guess and a.fact.key not in memory.given_keys]


def _is_summary_tag(response: Response, prompt: Prompt, read_backs: dict[str, ReadBack]) -> bool:
    """Returns whether `prompt`, which no fact answers, is about the read-back before it."""
    memory, text = response.memory, prompt.text
    if not read_backs or response.answers or prompt.mentions_extra or prompt.kind is PromptKind.AMENDMENT:
        return False
    is_open = QUESTION_WORD_PATTERN.has_match(text) or CHINESE_QUESTION_WORD.has_match(text)
    if _FAULT_WORD.has_match(text) or _VERDICT_WORD.has_match(text):
        return not (is_open or (prompt.kind is PromptKind.REQUEST and prompt.has_typed_slot))
    if memory.is_task_complete or prompt.kind in (PromptKind.CONSENT, PromptKind.OFFER, PromptKind.OPTIONAL):
        return False
    is_anaphoric = _ANAPHOR.has_match(text)
    if (
        prompt.has_typed_slot
        or _POSSESSION.has_match(text)
        or (names_known_topic(prompt) and not is_anaphoric)
    ):
        return False
    is_summary = len(read_backs) > 1 or not memory.list_new_facts()
    if prompt.kind is PromptKind.POLAR:
        return is_summary and (is_anaphoric or not _QUESTION_ABOUT_CALLER.has_match(text))
    return len(read_backs) > 1 and not (is_open and memory.list_new_facts())


def _is_amendment_question(response: Response, prompt: Prompt) -> bool:
    """Returns whether `prompt` is a "What should I change?" in unknown words."""
    memory = response.memory
    follows_correction = memory.last_exchange.is_correction or memory.last_exchange.is_refusal
    if prompt.kind is not PromptKind.REQUEST or response.read_backs:
        return False
    if not (follows_correction or memory.has_received_summary) or get_answer_type(prompt) in EXACT_TYPES:
        return False
    has_nothing_to_ask = memory.has_received_summary or not memory.list_new_facts()
    if _FAULT_WORD.has_match(prompt.text) or (follows_correction and has_nothing_to_ask):
        return all(
            answer.is_guess for answer in memory.selector.select_facts(prompt).answers
        ) and not names_known_topic(prompt)
    return False


def _is_about_problem(response: Response, prompt: Prompt) -> bool:
    """Returns whether "What's wrong?" asks for a fact, since the caller has objected to nothing."""
    memory = response.memory
    if memory.last_exchange.is_refusal or memory.has_received_summary or len(response.read_backs) > 1:
        return False
    answers = memory.selector.select_facts(prompt).answers
    return any(answer.fact.key not in memory.given_keys for answer in answers)


def _is_closing_question(response: Response, prompt: Prompt) -> bool:
    """Returns whether `prompt`, which no fact answers, is an "Anything else?" in unknown words."""
    return (
        response.memory.is_task_complete
        and len(response.read_backs) <= 1
        and prompt.kind in (PromptKind.POLAR, PromptKind.OPTIONAL, PromptKind.FRAGMENT)
        and not (prompt.has_typed_slot or names_known_topic(prompt))
        and prompt.text not in response.memory.last_exchange.prompt_texts
    )


def _list_restated_keys(prompt: Prompt, read_backs: dict[str, ReadBack]) -> set[str]:
    return {key for key, read_back in read_backs.items() if normalize_text(read_back.text) in prompt.text}


def _is_read_back(response: Response, prompt: Prompt, read_backs: dict[str, ReadBack]) -> bool:
    """Returns whether `prompt` asks about the values that it holds, as "Friday at 7?" does."""
    if prompt.kind not in (PromptKind.FRAGMENT, PromptKind.POLAR, PromptKind.CONSENT, PromptKind.OFFER):
        return False
    keys = _list_restated_keys(prompt, read_backs)
    if (
        prompt.kind is PromptKind.POLAR
        and not prompt.has_typed_slot
        and _ANAPHORIC_QUESTION.has_match(prompt.text)
    ):
        return not any(name.startswith("#") for name in extract_features(prompt.text))
    # A summary may end in a tag, such as "Yeah?".
    if not keys and not (
        prompt.kind is PromptKind.FRAGMENT and len(read_backs) > 1 and not prompt.has_typed_slot
    ):
        return False
    if len(keys) > 1 or prompt.kind is PromptKind.CONSENT:
        return True
    # "And the time on Friday?" and "Would you like a reminder on Friday?" ask for something else.
    answers = response.memory.selector.select_facts(prompt).answers
    if any(
        not answer.is_guess and answer.fact.key not in keys | response.memory.given_keys for answer in answers
    ):
        return False
    return prompt.kind is not PromptKind.OFFER or not prompt.mentions_extra


def _is_last_chance(response: Response) -> bool:
    """Returns whether the agent is about to act on facts that the caller still means to change."""
    memory = response.memory
    said_keys = memory.given_keys | memory.listed_keys
    # The caller may have a fact that the agent does not need.
    is_final_summary = (
        response.line is not None
        and len(response.read_backs) > 2
        and len(memory.values.keys() - said_keys) <= (response.line in AGREEING_LINES)
    )
    return said_keys >= memory.pending_corrections.keys() and (is_final_summary or _has_commitment(response))


def _has_commitment(response: Response) -> bool:
    return any(
        prompt.kind is PromptKind.CONSENT and _COMMITMENT.has_match(prompt.text)
        for prompt in response.reply.prompts
    )
