"""Infers a lead summary from English or Chinese utterances, with keyword patterns."""

import re
from collections.abc import Callable, Collection, Sequence

from voicetestops.core.conversation import Intent, JsonObject
from voicetestops.text.intents import MONTH_PATTERN, WEEKDAY_PATTERN, detect_intents
from voicetestops.text.lexicon import KeywordPattern, LazyPattern, contains_any
from voicetestops.text.name_cues import Speaker
from voicetestops.text.names import find_caller_names, normalize_keeping_case
from voicetestops.text.normalization import normalize_text
from voicetestops.text.numbers import CHINESE_NUMBER_PATTERN, ENGLISH_NUMBER_WORD_PATTERN
from voicetestops.text.phone_numbers import find_phone_numbers
from voicetestops.text.sentences import split_sentences, strip_terminator
from voicetestops.transcripts.model import Transcript, TranscriptTurn

#: How many characters before a number are searched for its topic.
_PHONE_PREFIX_LENGTH = 40
#: How many final characters of the previous utterance are searched for the topic of each field.
_PHONE_QUESTION_LENGTH = 80
_BUDGET_QUESTION_LENGTH = 60
_TIME_QUESTION_LENGTH = 40

_NON_PHONE_NUMBER_TOPIC = KeywordPattern(
    r"(?:policy|member|account|order|claim|card|confirmation|reference|booking"
    r"|id|security) (?:number|id|code)"
    r"|born|birth|budget",
    r"保单|订单|会员号|卡号|身份证|编号|单号|病历号|出生|生日|预算",
)
_PHONE_TOPIC = KeywordPattern(r"phone|cell|mobile|call|reach|text", r"电话|手机|联系")
_AMOUNT_SOURCE = (
    rf"[$£€¥]?\d(?:[\d,.]{{0,12}}\d)?(?:k\b|[千万]| thousand| million)?"
    rf"|\b{ENGLISH_NUMBER_WORD_PATTERN}(?:[ -]{ENGLISH_NUMBER_WORD_PATTERN}){{0,6}}\b"
    rf"|(?!一[下个些起]){CHINESE_NUMBER_PATTERN}"
)
_AMOUNT = LazyPattern(_AMOUNT_SOURCE)
_BUDGET_TOPIC = KeywordPattern(unbounded="budget", chinese="预算")
#: Every match of `_BUDGET` has one of these.
_BUDGET_KEYWORDS = ("budget", "spend", "afford", "预算")
_BUDGET = LazyPattern(
    rf"(?:budget|spend|afford|预算)[^\d$£€¥。.?]{{0,24}}?({_AMOUNT_SOURCE}|\[(?:budget|amount)\])"
    rf"|({_AMOUNT_SOURCE})(?: dollars?)? ?(?:budget|[元块]?(?:以内|左右)?的预算)|(\[budget\])"
)
_DAY_SOURCE = (
    rf"\b(?:(?:next |this )?{WEEKDAY_PATTERN}|tomorrow|tonight"
    rf"|(?:next|this) (?:week(?:end)?|month|morning|afternoon|evening)"
    rf"|{MONTH_PATTERN} \d\d?(?:st|nd|rd|th)?|\d\d?(?:st|nd|rd|th) of {MONTH_PATTERN}"
    r"|today(?= at \d| after))\b"
    rf"|[下这本]?个?(?:周|星期|礼拜)[一二三四五六日天末]|[明后][天晚早]|今晚|今天(?=[上中下]午|晚上)"
    r"|下周|下个?月"
    rf"|(?:\d\d?|{CHINESE_NUMBER_PATTERN})月(?:(?:\d\d?|{CHINESE_NUMBER_PATTERN})[日号])?"
    r"|\[(?:date|time)(?:_\d+)?\]"
)
_HOUR_SOURCE = (
    rf"\b(?:\d\d?(?::\d\d)?|{ENGLISH_NUMBER_WORD_PATTERN}(?: thirty| fifteen)?) ?(?:[ap]\.?m\b|o'clock)"
    rf"|\b\d\d?:\d\d\b|\bnoon\b"
    rf"|(?:[上中下]午|早上|晚上)(?:\d\d?|{CHINESE_NUMBER_PATTERN})点半?"
    rf"|(?:\d\d?|(?!一点){CHINESE_NUMBER_PATTERN})点半?"
)
DATE_OR_TIME = LazyPattern(
    # The lookahead rejects most offsets with one test.
    rf"(?=\b\w|[\d\[]|[^ -~])(?:(?:{_DAY_SOURCE})(?: (?:morning|afternoon|evening))?"
    rf"(?:,? ?(?:at |around )?(?:{_HOUR_SOURCE})|[上中下]午|晚上)?|{_HOUR_SOURCE})",
    re.ASCII,
)
_PAST_DATE_TOPIC = KeywordPattern(r"born|birth\w*|last|ago|since", r"出生|生日|上次|上周|\d{4}年")
_LOCATION = LazyPattern(
    r"\b(?:live|living|based|looking|place|home|apartment|house|property|condo"
    r"|flat|moving|am|I'm|you're|you are)"
    r" (?:is )?(?:in|near|around|to) (?:the )?((?:[Dd]owntown )?[A-Z][a-z]+(?: [A-Z][a-z]+){0,2}|downtown)"
    r"|\b(\d{1,5} (?:[A-Z][a-z]+ ){1,3}(?:Street|St|Avenue|Ave|Road|Rd|Lane|Drive|Boulevard))\b"
    r"|(?:住在?|在|位于)([\u4e00-\u9fff]{1,6}(?:[区市县路街镇]|附近))"
    r"|(?:住在|房子在|家在)([\u4e00-\u9fff]{2,4})"
    r"|(\[(?:ADDRESS|LOCATION)(?:_\d+)?\])"
)
_LOCATION_PREFILTER = LazyPattern(
    r" (?:(?:in|near|around|to) (?:the )?(?:[A-Z]|downtown)|(?<=\d )[A-Z])|[住在于\[]"
)
_CALENDAR_WORD = LazyPattern(f"{MONTH_PATTERN}|{WEEKDAY_PATTERN}")
#: The business's own number, hours and address do not belong in a lead.
_BUSINESS_DETAILS_TOPIC = KeywordPattern(
    r"our (?:\w+ )?(?:number|line|phone|hours|address|office is|clinic is)"
    r"|(?:call|reach|text|contact|visit) us"
    r"|we(?: are|'re)? (?:open|clos\w+|located|based)|(?:are|do) you (?:open|close)",
    r"我们的(?:电话|号码|地址)|我们(?:在|位于)|本店|营业|门店|致电|拨打|热线",
)


class _LeadBuilder:
    """Accumulates the facts about a caller. A later utterance overrides an earlier one."""

    def __init__(self, *, overrides_values: bool = True) -> None:
        """Without `overrides_values`, a field keeps its first value, and is not searched for again."""
        self.fields: dict[str, str] = {}
        self._overrides_values = overrides_values
        self._previous_utterance = ""

    def add_greeting(self, greeting: str) -> None:
        """Starts a call. The times and numbers in a greeting are the business's."""
        self._previous_utterance = normalize_text(normalize_keeping_case(greeting))

    def add_turn(self, turn: TranscriptTurn) -> None:
        """Updates `fields` from both utterances of `turn`."""
        self.add_utterance(turn.caller, "caller")
        self.add_utterance(turn.reply, "agent")

    def add_utterance(self, utterance: str, speaker: Speaker | None = None) -> None:
        """Updates `fields` from `utterance`. `speaker` is None if it could be either party."""
        text = normalize_keeping_case(utterance)
        # The agent offers times, reads numbers back and says "Thanks, Pat" to Pat Doe, but the caller's
        # values take precedence.
        overrides_values = self._overrides_values and speaker != "agent"
        final_fields = () if overrides_values else self.fields
        if "customerName" not in final_fields:
            for name in find_caller_names(text, speaker, self._previous_utterance):
                if "customerName" not in final_fields:
                    self.fields["customerName"] = name
        for sentence in split_sentences(text):
            self.fields |= _extract_fields(strip_terminator(sentence), self._previous_utterance, final_fields)
        self._previous_utterance = normalize_text(text)


class LeadSummarizer:
    """Summarizes one party's utterances as they come, so that a long call costs linear time."""

    def __init__(self) -> None:
        self._lead = _LeadBuilder()
        self._need: JsonObject = {}

    def add_utterance(self, utterance: str) -> JsonObject:
        """Returns the summary of the utterances so far, with the intent of this one."""
        self._lead.add_utterance(utterance)
        intent = _detect_primary_intent(utterance)
        if intent != "other":
            self._need = {"need": utterance}
        return {"intent": intent, **self._need, **self._lead.fields}


def infer_lead(utterances: Sequence[str]) -> JsonObject:
    """Returns the summary of one party's `utterances`, with the intent of the last one."""
    *_, summary = map(LeadSummarizer().add_utterance, utterances)
    return summary


def infer_leads(transcript: Transcript) -> list[JsonObject]:
    """Returns the summary after each turn of `transcript`, from the utterances of both parties."""
    lead = _LeadBuilder()
    lead.add_greeting(transcript.greeting.reply)
    need = transcript.turns[0].caller if transcript.turns else ""
    summaries = []
    for turn in transcript.turns:
        lead.add_turn(turn)
        if _detect_primary_intent(turn.caller) != "other":
            need = turn.caller
        summaries.append({"intent": infer_intent(turn), "need": need, **lead.fields})
    return summaries


def infer_intent(turn: TranscriptTurn) -> Intent:
    """Returns the caller's intent in `turn`, or else the one that the reply implies."""
    intent = _detect_primary_intent(turn.caller)
    return _detect_primary_intent(turn.reply) if intent == "other" else intent


def locate_lead_fields(transcript: Transcript) -> dict[str, int]:
    """Returns, for each field, the index of the turn from which the result of `infer_leads` has it."""
    lead = _LeadBuilder(overrides_values=False)
    lead.add_greeting(transcript.greeting.reply)
    turn_indices: dict[str, int] = {}
    for index, turn in enumerate(transcript.turns):
        lead.add_turn(turn)
        for field in lead.fields:
            turn_indices.setdefault(field, index)
    return turn_indices


def _detect_primary_intent(utterance: str) -> Intent:
    intents = detect_intents(normalize_text(utterance))
    return intents[0] if intents else "other"


def _extract_fields(sentence: str, question: str, skipped_fields: Collection[str]) -> dict[str, str]:
    """`sentence` keeps its letter case, and `question` is the normalized previous utterance."""
    text = normalize_text(sentence)
    finders: dict[str, Callable[[], str | None]] = {
        "phone": lambda: _find_phone(text, question),
        "budget": lambda: _find_budget(text, question),
        "preferredTime": lambda: _find_preferred_time(text, question),
        "location": lambda: _find_location(sentence),
    }
    values = {
        field: value
        for field, find_value in finders.items()
        if field not in skipped_fields and (value := find_value()) is not None
    }
    return {} if values and _BUSINESS_DETAILS_TOPIC.has_match(text) else values


def _find_phone(text: str, question: str) -> str | None:
    """Returns the last number that its context does not identify as another kind, such as a policy number."""
    phone = None
    for number in find_phone_numbers(text):
        is_placeholder = number.text.startswith("[")
        if is_placeholder:
            phone = number.text.upper()
            continue
        context = text[max(0, number.start - _PHONE_PREFIX_LENGTH) : number.start]
        if not _NON_PHONE_NUMBER_TOPIC.has_match(context):
            context = f"{question[-_PHONE_QUESTION_LENGTH:]} {context}"
        if not _NON_PHONE_NUMBER_TOPIC.has_match(context) or _PHONE_TOPIC.has_match(context):
            phone = number.text
    return phone


def _find_budget(text: str, question: str) -> str | None:
    if contains_any(text, _BUDGET_KEYWORDS) and (match := _BUDGET.find_first(text)):
        return match[match.lastindex or 0]
    if _BUDGET_TOPIC.has_match(question[-_BUDGET_QUESTION_LENGTH:]) and (match := _AMOUNT.find_first(text)):
        return match[0]
    return None


def _find_preferred_time(text: str, question: str) -> str | None:
    match = DATE_OR_TIME.find_first(text)
    if match is None or _PAST_DATE_TOPIC.has_match(f"{question[-_TIME_QUESTION_LENGTH:]} {text}"):
        return None
    return match[0]


def _find_location(sentence: str) -> str | None:
    match = _LOCATION.find_first(sentence) if _LOCATION_PREFILTER.has_match(sentence) else None
    if match is None:
        return None
    location = match[match.lastindex or 0]
    # "Moving in March" names a date.
    return None if _CALENDAR_WORD.regex.fullmatch(normalize_text(location)) else location
