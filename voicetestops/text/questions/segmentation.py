"""Finds the questions and requests in one sentence of an agent, which need not have punctuation."""

import re

from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.questions.classification import (
    CHINESE_QUESTION_WORD,
    CONFIRMATION_CUE,
    EXISTENTIAL,
    QUESTION_WORD,
    QUESTION_WORD_PATTERN,
    VERDICT_PAIR,
    classify_prompt,
)
from voicetestops.text.questions.prompts import Prompt, PromptKind
from voicetestops.text.questions.slots import parse_slots
from voicetestops.text.questions.vocabulary import is_chinese

_AUXILIARY = "(?:do|does|did|am|is|are|was|were|will|would|can|could|may|might|shall|should|have|has)"
_ADVERBS = "(?:(?:just|also|still|only|now|first|then|please|quickly|kindly) )*"
_CANDIDATE = LazyPattern(
    rf"\b(?:(?P<request>(?:i|we)(?:'ll|'d| will| would| do|'m going to| am going to)? {_ADVERBS}"
    r"(?:need|require|(?:like|love|want)(?= to (?:know|ask|get your)| your))"
    r"(?= (?:is )?(?:your|his|her|their|the|an?|either|both|whether|some|one|two|to (?:also )?(?:know"
    r"|ask|(?:get|have"
    r"|take|grab|collect"
    r"|confirm|verify|check) your))\b| (?:now )?is\b)(?! (?:a|one) (?:moment|second|minute))"
    r"(?! \w+ [\w']+ (?:notice|back (?:by|at|after|in))\b)"
    r"|(?:i|we)(?:'ll| will)? (?:just |also |still )?need(?=:)"
    r"|(?:(?:tell|give|read|text|walk|talk|pop|shoot) (?:me|us)|gimme)(?! (?:just )?(?:a|one|1"
    r"|two) (?:\w+ )?(?:moment|sec|min|call\b|ring|jiffy|tick))"
    r"|let (?:me|us) know(?! (?:if|when|should|how) (?:you|there|any|i|else))|remind me"
    rf"|(?:let me|let's|i'll) {_ADVERBS}(?:(?:get|grab|take(?: down)?|have|start with|begin with"
    r"|record|note(?: down)?|jot down|write down|pick|choose) (?:your|an?|the)"
    rf"|(?:confirm|verify) your)"
    r"(?= (?:\w+ ){0,2}(?:name|number|address|email|date|day|time|id|code)\b(?! is| to \w))"
    r"|(?:please|kindly|go ahead and) (?:provide|say|state|enter|spell|share|specify|choose"
    r"|select|repeat|read|try(?= again)"
    r"|pick|type|key|name|give(?! me)|speak|leave(?= your)|input|describe|indicate|supply|confirm|verify)"
    r"|(?:didn't|did not|don't|do not) (?:quite |yet )?(?:catch|get|hear|have) (?=your"
    r"|the (?:name|da|time|num))"
    r"|i missed (?=your|the)"
    r"|(?:i'm|i am) (?:still )?missing|(?:missing|left|remains?) is (?=your|the|an? )"
    r"|your (?=(?:\w+ ){1,2}please\W*$)|mind (?:giving|telling|sharing)"
    r"|(?:(?:^|(?<=[,:] ))(?:just|still|only|also) |^)need(?! (?:any|some|help|to|more|a (?:moment|sec"
    r"|min)))(?=[^?]*$)"
    r"|(?:please )?(?:reply|respond) with (?=your|the)"
    r"|feel free to (?=(?:share|give|provide|send) (?:me )?your)"
    r"|(?:help|helpful|useful|good) to (?:know|have) (?=your|the|how|wh))"
    r"|(?P<imperative>provide|say|state|enter|spell|specify|choose|select|repeat|pick a|type in|key in"
    r"|(?:read|give|name|speak)(?= (?:out |off )?(?:your|the|an?)\b)|(?:leave|record)(?= your)"
    r"|identify|pick from|share|describe|confirm|verify"
    r"|any(?:thing)?|(?:and|now|next|also|then|finally|lastly),? (?:your|the))"
    rf"|(?P<question_word>{QUESTION_WORD}s?)"
    rf"|(?P<inversion>{_AUXILIARY} (?:i|you|we|it|that|this|there|they|he|she|your|the|these|those"
    r"|an?|any\w*|every\w+|all|\d+|\w+day|tomorrow|morning|afternoon|evening)))\b",
    re.ASCII,
)
_CLAUSE_START = LazyPattern(
    r"(?:^|[,;:(\"*-]|\b(?:and|so|but|or|ok|okay|alright|right|great|perfect|sure|thanks|thank you|now|also"
    r"|then|well|um|uh|oh|sorry|got it|please|yes|hi|hello|first|next|finally|lastly|noted))(?=\W*$)"
)
_PREPOSITION_SUFFIX = LazyPattern(
    r"\b(?:(?:for|to|from|in|on|at|under|with|by|until|till|through|around|about) )+$"
)
_PREPOSITION_PREFIX = LazyPattern(r"^(?:for|to|from|in|on|at|under|with|by) ")
#: An inversion that is a question anywhere in an unpunctuated transcript.
_UNAMBIGUOUS_INVERSION = LazyPattern(
    r"(?:can|could|may|shall|should|would|will|did|do|are) (?:i|you|we)\b|is (?:there|that|this|it)\b"
    r"|was there\b"
    r"|(?:does|would|will) (?:that|this|it|\d+|\w+day|tomorrow|morning|afternoon|evening)\b"
    r"|have you (?:been|ever|had|\w+ed)\b"
)
_SUBJECT_SUFFIX = LazyPattern(
    r"(?:\b(?:i|we|you|they|it|that|which|to|can|will|not|news|thing|problem)|'ll|'t) $"
)
#: After these, a question word starts an embedded clause.
_EMBEDDING_SUFFIX = LazyPattern(
    r"(?:\b(?:see|check|checking|is|are|exactly|matter|out|you know|tell you|show you|explain"
    r"|understand|(?:not|make) sure"
    r"|of|love|hear|confirm|on)|'s) $"
)
_DIRECT_QUESTION = LazyPattern(
    rf"(?:what|who|where|when|how)'?s\b|(?:who|what) (?:\w+s)\b|how (?:many|much|long|old|about|soon)\b"
    rf"|(?:what|which) (?!(?:an?|i|we|you|they(?! (?:would|do|works?|is))|it|is|was|means|will"
    rf"|includes)\b)\w|where (?:to|from)\b|when in the day"
    rf"|{QUESTION_WORD}(?<!which) (?:(?!(?:i|we|you|they|it|your|the|an?)\b)\w+ ){{0,3}}{_AUXILIARY}\b"
    r"(?! (?:happen|mean))|(?:when|where|why|whom)\W*(?:$|and\b)"
)
_RELATIVE_CLAUSE = LazyPattern(r"which (?!works|suits|sounds)\w+s (?!do|would|are|can|work|suit)")
_INVERTED_QUESTION = LazyPattern(
    rf"\w+(?:'s|(?: (?!(?:i|we|you)\b)\w+){{0,2}} {_AUXILIARY}) (?:i|we|you|your)\b"
)
_EMBEDDING_VERB = KeywordPattern(
    "tell|know|ask|remember|recall|confirm|verify|specify|say|share|idea|choose|decided?|remind|preference"
)
_COMPLETE_PROMPT = LazyPattern(
    rf"\b(?:{_AUXILIARY}|need|tell me|\w+'s) (?!.*\b(?:{QUESTION_WORD}|think|know|tell me $)\b)\w+ "
)
_FINITE_VERB = KeywordPattern(r"is|are|was|will|has|have|\w+'(?:s|ll|re)|comes?|should|can|would")
#: Only the end of a longer sentence is searched, since the search is quadratic in its length.
_MAX_SENTENCE_LENGTH = 1000
_MAX_FRAGMENT_WORDS = 6
_MAX_FRAGMENT_CHARACTERS = 4
_STATEMENT_WORD = KeywordPattern(
    r"i|we|you|it|that|this|no|not|good|great|nice|lovely|got|have|is|are|was|will|\w+ed|\w+'\w+|\w*\d\w*|one"
)
_THANKS = KeywordPattern(r"(?:thanks?(?: you)?(?: \w+){0,2} for|appreciate)(?=[^,]*$)")
_TOPIC_PREFIX = LazyPattern(r"\b(?:for|about|regarding) (?:the|your) [a-z -]+(?=\W*$)")
_LEADING_FORMULA = LazyPattern(
    r"^(?:\W*\b(?:ok|okay|alright|all right|great|perfect|sure|thanks|thank you|got it|sorry|so|well|um|uh"
    r"|oh|hi|hello|yes|no problem|of course|certainly|absolutely|wonderful|lovely|excellent|noted)\b"
    r"(?! or |/| (?:by|with) you)(?:, [a-z]+(?=,))?)*\W*"
)
#: What may precede an imperative.
_SEQUENCE_WORDS = ("", "now", "next", "first", "then", "finally", "lastly", "just", "and")
#: A yes/no question without its auxiliary, as in "You bringing a cake?" or "Need parking?".
_ELLIPTICAL_POLAR = LazyPattern(
    r"(?:^|(?<= - ))(?:you \w+ing|need|want|up for|interested in) (?!.*\b(?:wh(?!ile)\w+|how)\b)"
)
_TRAILING_PLEASE = LazyPattern(
    r"(?:name|number|address|email|date|time|day|code|id|birth|size|contact|\w+ion),? please(?=\W*$)"
)
_CHINESE_CLAUSE = LazyPattern(r"(?:[^,;: ]|(?<=\d)[:,](?=\d)| (?=[!-~])|(?<=[!-~]) (?!.{1,6}呢))+")
_CHINESE_REQUEST = LazyPattern(
    r"(?:请|麻烦|烦请|劳烦|需要您?|方便|能|可以)您?(?:在[^,]{1,5}后|简[要单短])?[再先]?"
    r"(?:提供|告诉|告知|说|报|留|输入|给[我个]|选|念"
    r"|描述|拼|重复)|告诉我|请问"
    r"|(?:需要|登记|记录|留|报)(?:一?下|个)?[您你]的|[留报说]个|我.{0,3}了解一?下|说说|讲讲|[说报留]一?下|[还只就][差缺]"
    r"|还需要(?!.*[吗么不?])|需要登记|发给?我|给我一[个下]"
)
#: In these, 呢 softens a statement.
_CHINESE_REMARK = LazyPattern("[的了好着对]呢|[在有]呢|可以|没问题")
#: The agent checks something itself, as in 我看看还有没有空.
_CHINESE_LOOKUP = LazyPattern(r"^我先?[看查]一?[看查下].*(?:有没有|是否|能不能)[^?]*$")
_CHINESE_POLAR = LazyPattern(
    r"[吗么嘛](?=\W*$)|是否|(.)[不没]\1|怎么样|[对是行]吧|(?:(?:可以|[行成妥好对])不|[过了有].*没有?)(?=\W*$)"
    r"|还是.*\?|呢\W*\?"
)


def find_prompts(text: str, sentence: str) -> tuple[Prompt, ...]:
    """Returns the prompts in `text`, which is `sentence` normalized."""
    text = text[-_MAX_SENTENCE_LENGTH:]
    if VERDICT_PAIR.regex.match(text):
        return (Prompt(PromptKind.CONFIRMATION, text, sentence),)
    parts = _split_chinese(text) if is_chinese(text) else _split_english(text)
    prompts = [Prompt(classify_prompt(part, default_kind), part, sentence) for part, default_kind in parts]
    if not prompts and CONFIRMATION_CUE.has_match(text):
        prompts.append(Prompt(PromptKind.CONFIRMATION, text, sentence))
    return tuple(prompts)


def find_unmarked_fragment(text: str, sentence: str) -> Prompt | None:
    """Returns a bare noun phrase, such as "number of guests", as a question that lacks its question mark."""
    if _THANKS.has_match(text):
        return None
    fragment = _LEADING_FORMULA.regex.sub("", text.rpartition(": ")[2])
    if is_chinese(fragment):
        is_fragment = fragment.rstrip("。").endswith("是") or len(fragment) <= _MAX_FRAGMENT_CHARACTERS
    else:
        is_fragment = len(fragment.split()) <= _MAX_FRAGMENT_WORDS and not _STATEMENT_WORD.has_match(fragment)
    if not is_fragment:
        return None
    prompt = Prompt(PromptKind.CHOICE if " or " in fragment else PromptKind.FRAGMENT, fragment, sentence)
    return prompt if prompt.has_typed_slot or prompt.kind is PromptKind.CHOICE else None


def _split_english(text: str) -> list[tuple[str, PromptKind]]:
    """Returns each prompt's text, with the kind that its first words imply."""
    is_question = "?" in text[-3:]
    starts: list[tuple[int, PromptKind]] = []
    for match in _CANDIDATE.find_all(text):
        offset = match.start()
        # The patterns on the prefix are anchored at its end, so a few words suffice.
        prefix = text[max(0, offset - 30) : offset]
        if match["question_word"] and (preposition := _PREPOSITION_SUFFIX.find_first(prefix)):
            # In "where are you going to when do you leave", it belongs to the question before.
            is_stranded = starts and not _CLAUSE_START.has_match(prefix[: preposition.start()])
            if not (is_stranded and _COMPLETE_PROMPT.has_match(text[starts[-1][0] : offset])):
                offset -= len(preposition[0])
                prefix = prefix[: preposition.start()]
        is_clause_start = _CLAUSE_START.has_match(prefix)
        kind = _classify_start(match, prefix, is_clause_start=is_clause_start, is_question=is_question)
        if kind is None or (starts and prefix.endswith("or ")):
            continue
        # A summary can hold any title, as in "Please confirm: The Man Who Knew Too Much."
        is_in_summary = CONFIRMATION_CUE.has_match(text[:offset]) and not (is_question and is_clause_start)
        if is_in_summary and (match["imperative"] or (match["question_word"] and ":" in text[:offset])):
            continue
        if not starts or _starts_another_prompt(text[starts[-1][0] : offset], match, is_clause_start):
            starts.append((offset, kind))
    if not starts:
        fragment = _LEADING_FORMULA.regex.sub("", text)
        if is_question and _ELLIPTICAL_POLAR.has_match(fragment):
            return [(fragment, PromptKind.POLAR)]
        if is_question or _TRAILING_PLEASE.has_match(text):
            return [(fragment or text, PromptKind.FRAGMENT)]
        return []
    ends = [offset for offset, _ in starts[1:]] + [len(text)]
    parts = [(text[offset:end], kind) for (offset, kind), end in zip(starts, ends, strict=True)]
    first_text, first_kind = parts[0]
    prefix = text[: starts[0][0]]
    if first_kind is PromptKind.REQUEST and prefix and not first_text.startswith("what was that"):
        if topic := _TOPIC_PREFIX.find_first(prefix):  # "For the return, what date?"
            parts[0] = (f"{first_text.rstrip('?. ')} {topic[0].replace(',', '')}", first_kind)
        elif not parse_slots(first_text) or _is_in_situ(first_text, prefix):
            # "Your name, what is it?", "You are leaving from where?"
            clause = _LEADING_FORMULA.regex.sub("", prefix).removeprefix("and ")
            parts[0] = (f"{first_text.rstrip('?. ')} {clause}", first_kind)
    return parts


def _is_in_situ(question: str, prefix: str) -> bool:
    """Returns whether `question` ends the clause that `prefix` starts, as "on which day?" may."""
    return prefix[-2:-1].isalpha() and len(_PREPOSITION_PREFIX.regex.sub("", question).split()) <= 2


def _classify_start(
    match: re.Match[str], prefix: str, *, is_clause_start: bool, is_question: bool
) -> PromptKind | None:
    """Returns the kind of prompt that a match of `_CANDIDATE` starts, or None if it starts none."""
    text, offset = match.string, match.start()
    if match["request"]:
        return None if prefix.endswith(("all ", "everything ")) and " is " not in text else PromptKind.REQUEST
    if word := match["imperative"]:
        if word.endswith(("your", "the")):
            is_fragment = not _FINITE_VERB.find_first(text, offset) and len(text[offset:].split()) <= 8
            is_standalone = not _LEADING_FORMULA.regex.sub("", text[:offset])
            is_request = is_fragment and (is_standalone or (text[-1] not in ".!"))
            return PromptKind.FRAGMENT if is_request else None
        if word.startswith("any"):
            is_asked = is_question or (
                text.startswith("anything else", offset) and "if " not in text[:offset]
            )
            is_asked = is_asked or (is_clause_start and not _FINITE_VERB.find_first(text, offset))
            return PromptKind.OPTIONAL if is_asked and is_clause_start else None
        is_instruction = prefix.endswith(", ") and text.startswith((" your", " the"), match.end())
        lead = _LEADING_FORMULA.regex.sub("", text[:offset]).strip(", ")
        return PromptKind.REQUEST if is_instruction or lead in _SEQUENCE_WORDS else None
    if match["question_word"]:
        is_direct = (is_question and len(text[offset:].split()) <= 2) or _INVERTED_QUESTION.regex.match(
            text, offset
        )
        if _EMBEDDING_SUFFIX.has_match(prefix) and not is_direct:
            return None
        if _DIRECT_QUESTION.regex.match(text, offset):
            is_relative = match[0] in ("who", "which") and bool(prefix) and not is_question
            is_embedded = not is_clause_start or _RELATIVE_CLAUSE.regex.match(text, offset)
            return None if is_relative and text[-1] in ".!" and is_embedded else PromptKind.REQUEST
        is_subordinate = "," in text[offset:] and match[0] in ("when", "which")
        is_asked = is_question and (is_clause_start or len(text[offset:].split()) <= 2) and not is_subordinate
        return PromptKind.REQUEST if is_asked else None
    if (
        _SUBJECT_SUFFIX.has_match(prefix)
        and not (is_clause_start or text.startswith(("can i", "may"), offset))
        and not (prefix.endswith(("that ", "it ", "you ")) and text.startswith(" you", match.end() - 4))
    ):
        return None
    if _UNAMBIGUOUS_INVERSION.regex.match(text, offset):
        is_condition = match[0] == "should you"
        return None if is_condition else PromptKind.POLAR
    is_wish = match[0].startswith(("have a", "have the", "may your", "will do"))
    is_asked = is_clause_start and not is_wish and (is_question or text[-1] not in ".!" or not prefix)
    return PromptKind.POLAR if is_asked else None


def _starts_another_prompt(previous_text: str, match: re.Match[str], is_clause_start: bool) -> bool:
    """Returns whether `match` starts a new prompt, and does not continue the one in `previous_text`."""
    has_question_word = QUESTION_WORD_PATTERN.has_match(previous_text)
    if match["question_word"]:
        # Coordinated question words share their verb, as in "when and where do you leave".
        is_coordinated = has_question_word and (
            previous_text.endswith(("and ", ", ")) or previous_text.startswith("from ")
        )
        is_embedded = (
            not is_clause_start and not has_question_word and _EMBEDDING_VERB.has_match(previous_text)
        )
        return not is_coordinated and not is_embedded
    if match["imperative"]:
        return is_clause_start and match[0].startswith("any")
    if previous_text.endswith(("please ", "you ", "as to ")) and not has_question_word:
        return False
    if match["inversion"] and not (
        is_clause_start or _UNAMBIGUOUS_INVERSION.regex.match(match.string, match.start())
    ):
        return False
    if is_clause_start and not previous_text.endswith("need now "):
        return len(previous_text.split()) > 1 and not previous_text.endswith("please ")
    # Without punctuation, "what time may i" is one question, and "what time is it may i" is two.
    return not is_clause_start and _COMPLETE_PROMPT.has_match(previous_text)


def _split_chinese(text: str) -> list[tuple[str, PromptKind]]:
    parts: list[tuple[str, PromptKind]] = []
    clauses = _CHINESE_CLAUSE.regex.findall(text)
    for index, clause in enumerate(clauses):
        if _CHINESE_LOOKUP.has_match(clause):
            continue
        is_polar = _CHINESE_POLAR.has_match(clause)
        is_existential = is_polar and EXISTENTIAL.has_match(clause)
        if CHINESE_QUESTION_WORD.has_match(clause) and not is_existential and "的话" not in clause:
            if "随时" not in text or is_polar or "?" in clause:
                parts.append((clause, PromptKind.REQUEST))
        elif _CHINESE_REQUEST.has_match(clause) and "随时" not in clause:
            is_request = not is_polar or _CHINESE_REQUEST.has_match(clause.replace("请问", ""))
            parts.append((clause, PromptKind.REQUEST if is_request else PromptKind.POLAR))
        elif clause.startswith("还是") and index:
            previous_text = parts.pop()[0] if parts else clauses[index - 1]
            parts.append((previous_text + clause, PromptKind.POLAR))
        elif clause.rstrip("?。").endswith("呢") and (
            "?" in clause or (len(clause) <= 10 and not _CHINESE_REMARK.has_match(clause))
        ):
            parts.append((clause, PromptKind.FRAGMENT))
        elif is_polar or "还是" in clause[1:]:
            parts.append((clause, PromptKind.POLAR))
        elif "?" in clause:
            parts.append((clause, PromptKind.FRAGMENT))
        elif parts and parts[-1][1] is PromptKind.REQUEST:
            parts[-1] = (f"{parts[-1][0]},{clause}", PromptKind.REQUEST)  # The rest of a list.
    return parts
