"""Analyzes an agent's reply without regard to the caller's facts, so that the result can be cached."""

from dataclasses import dataclass
from enum import Flag, auto
from functools import lru_cache
from typing import NamedTuple

from voicetestops.text.fillers import ends_in_filler
from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.classification import VERDICT_PAIR
from voicetestops.text.questions.prompts import Prompt, PromptKind
from voicetestops.text.questions.segmentation import find_prompts, find_unmarked_fragment
from voicetestops.text.questions.vocabulary import AnswerType
from voicetestops.text.sentences import split_at_commas, split_sentences


class Signal(Flag):
    """What a reply states, apart from its prompts."""

    #: "One moment", "I'll book that now."
    PROMISE = auto()
    #: "You're booked."
    COMPLETION = auto()
    FAREWELL = auto()
    #: The call is handed to someone else.
    TRANSFER = auto()
    #: "That time is taken."
    UNAVAILABILITY = auto()
    #: "I didn't catch that."
    MISUNDERSTANDING = auto()
    #: "Press 1", "Use your keypad."
    KEYPAD = auto()
    #: "We have 7 or 8."
    AVAILABILITY = auto()


@dataclass(frozen=True, slots=True)
class ParsedReply:
    """An agent's reply, divided by what its parts do."""

    prompts: tuple[Prompt, ...]
    kinds: frozenset[PromptKind]
    signals: Signal
    #: The sentences that may restate the caller's facts.
    restatement: str
    #: The clauses that offer values.
    offer: str
    #: The clauses that rule values out.
    refusal: str


class _ParsedSentence(NamedTuple):
    prompts: tuple[Prompt, ...]
    signals: Signal
    restatement: str = ""
    offer: str = ""
    refusal: str = ""


_SIGNAL_PATTERNS = {
    Signal.PROMISE: KeywordPattern(
        r"(?:(?:i'm|i am|we're|we are) (?:now |just |still )?|(?:^|(?<=, ))(?:still |just "
        r"|now )?)(?:booking|checking|looking"
        r"|processing|working on|placing|searching|submitting|reserving|scheduling"
        r"|saving|pulling|finali[sz]ing|loading|updating|verifying|entering|getting (?:that|this|it))"
        r"(?! (?:forward|in|out|or|and|accounts?|confirmed|complete|reference|number|is|for|a|an|at|\d)\b|:)"
        r"(?! (?:day|date|time|name)\W*$)"
        r"|(?:i'll|i will|i shall|let me|allow me to|i'm going to)"
        r" (?:now |just |go ahead and )*(?:book"
        r"|reserve|schedule|place|submit"
        r"|cancel|set (?:that|this|it) up|put (?:that|this|it) (?:through|in)|lock"
        r"|finali[sz]e|make (?:the|that|your)"
        r"|check|look|process|get (?:that|this|it) \w+ed)|let me (?!know|confirm|read|recap|repeat|make sure"
        r"|summar|tell|help|ask|explain|verify|double|get th(?:is|at) (?:right|straight))\w+"
        r"|^(?:hang on|hold on|one moment|bear with me)(?=,\D*$)|(?:hang|sit|hold) tight|putting (?:that"
        r"|this|it) (?:through|in)|almost (?:there|done)|(?:few|two"
        r"|couple of) (?:more )?sec(?:ond)?s"
        r"|(?:is|'s) (?:still )?loading|i'm running|takes? (?:\w+ ){0,2}(?:seconds?|moment|a minute)"
        r"|(?:sav|book|send|submitt|check|process)ing (?:that |it )?now"
        r"|(?:gimme|allow me) (?:just )?(?:a|one) (?:\w+ )?(?:moment|sec(?:ond)?|min(?:ute)?)"
        r"|lemme (?:find|check|see|look)"
        r"|^\w+ing (?=[^?]*\.\.\.$)|stand by"
        r"|(?:moment|second|bit) (?:more|longer)|be right (?:back|with you)|(?:can"
        r"|could) you (?:please )?hold"
        r"|give me (?:just )?(?:a|one|two) (?:\w+ )?(?:jiffy|tick|mo|beat)|(?:stay|remain) on the line"
        r"|hold the line"
        r"|(?:please wait|hold,? please|please hold)|(?:is|are) being \w+ed|nearly (?:there|done)",
        "(?:马上|这就|现在|立刻)就?[帮为给][您你]|正在[帮为给]|还在查|马上就?[好来]|(?:处理|查询|提交|加载)中"
        "|等我一?下|我[看查]一?[看查下]|[别勿要]挂|耐心等|稍[候等]",
    ),
    Signal.COMPLETION: KeywordPattern(
        r"(?:(?:is|are|been|was|were|'s|'re|'ve|have|has|all|now) (?:(?:all|now"
        r"|successfully|just|you|got) )*|^)"
        r"(?:booked(?! (?:up|out|solid))|confirmed|reserved|scheduled|rescheduled|cancell?ed|placed|submitted"
        r"|locked in|sorted|arranged|registered|enrolled|ticketed|dispatched|logged|created|finali[sz]ed"
        r"|(?:in|on) (?:the|our) (?:books?|diary|calendar|schedule)"
        r"|processed|filed|completed?|purchased|transferred|paid|set(?! (?:to|for|at|as)\b))"
        r"|successful(?:ly)?|(?:booking|reservation|appointment|order) confirmed|will (?:call|contact"
        r"|get back to) you|will be in touch|all set|all done|^done"
        r"|(?<!we're )(?<!we are )good to go(?! ahead)|went through|taken care of"
        r"|(?:confirmation|reference|booking) (?:number|code) is|see you|consider it done|look forward to"
        r"|(?:booking|reservation|appointment|order|request) (?:is )?(?:saved|created|made|placed)",
        "(?:预[订定约]|下单|办理|提交|取消|转账|支付|挂号|登记|报名|报修|购票)(?:成功|完成|好了)"
        "|[订约办]好了?"
        "|已经?(?:[为帮给][您你])?(?:成功)?"
        "(?:预[订定约]|订|约|下单|办理|提交|取消|安排|受理|生效|生成|创建)|搞定|安排[好妥]|[订约]上了|到时见"
        "|期待您的|会[^,。]{0,10}(?:联系您|回电|回复您)",
    ),
    Signal.FAREWELL: KeywordPattern(
        r"good ?bye|bye|farewell|cheerio|ciao|so long|take care(?! of)|(?:have|enjoy) (?:a|an|your"
        r"|the) (?:\w+ ){0,4}(?:day|evening|night|one"
        r"|weekend|afternoon|trip|meal|stay|flight)",
        "再[见会]|拜拜|回见|慢走|祝[您你]",
    ),
    Signal.TRANSFER: KeywordPattern(
        r"(?:transfer(?:ring)?|connect(?:ing)?|put(?:ting)?|hand(?:ing)?) (?:you|your call) "
        r"(?:to|with|through|over|now)|(?:transferring|connecting) (?:you|your call)",
        "[为帮给][您你]转(?:接|人工|到)",
    ),
    Signal.UNAVAILABILITY: KeywordPattern(
        r"unavailable|(?:not|n't|no longer) (?:\w+ )?(?:available|free|possible)|isn't available|fully booked"
        r"|booked (?:up|out|solid)|sold out|(?:is|are|'s|'re) (?:already |all )?(?:taken(?! care)|full)"
        r"|already booked|(?:no|(?:don't|do not) have(?: any| an?)?) (?:\w+ )?(?:availability|tables?"
        r"|openings?|slots?|rooms?|seats?"
        r"|space|appointments?)|(?:nothing|have anything) (?:\w+ )?(?:at|on|for)|(?:we're|we are) closed"
        r"|(?:can't|cannot|couldn't|unable to) (?:do|book|offer|fit|accommodate|reserve)",
        "[订约排坐]满|满了|已满|没有?(?:空位|位[子置]|空房|号|票|名额)|售罄|[订约]不[了到上]|不营业",
    ),
    Signal.MISUNDERSTANDING: KeywordPattern(
        r"(?:didn't|did not|couldn't|could not|can't|don't|do not) (?:quite )?(?:hear|catch|get|understand)"
        r"|missed that|trouble (?:hearing|understanding)|try again|(?:broke|breaking) up"
        r"|cut out|say (?:that|it) again|(?:didn't|did not) (?:come through|follow)|lost you|retry|invalid"
        r"|faint"
        r"|(?:not|n't) (?:\w+ )?(?:recogni[sz]ed?|understood|valid)|unrecogni[sz]ed|once more|one more time"
        r"|not sure i (?:\w+ )?(?:caught|got|follow\w*|underst\w+|heard)|not what i",
        "没有?太?听[清懂到见明]|听不太?[清懂到见]|没太?(?:明白|理解)|不太?明白|无法识别|请重试|再来一遍"
        "|信号不",
    ),
    Signal.KEYPAD: KeywordPattern(
        r"press|keypad|key in|touch.?tone|dial ?pad|(?:pound|hash|star) (?:key|sign)|(?:by|then) (?:the )?"
        r"(?:pound|hash)|enter",
        "请?按[\\d一二三四五六七八九零](?![\\d月点位个晚人来天份张间:]|号(?!键))|[井#星]号?键|按键|输入",
    ),
    Signal.AVAILABILITY: KeywordPattern(
        r"availab(?:le|ility)|openings?|slots?|(?:we|i) (?:can|could) (?:do|offer|fit)|(?:how|what) about"
        r"|(?:we|i)(?: do| only| also| still)? have(?! (?:you|your|that|it|the|this|booked"
        r"|\w+ed)\b)(?=.*\b(?:or|free|open|left)\b)"
        r"|we(?: do| only| also| still)? have(?! you)|(?:closest|nearest|earliest|latest)|options(?=:)"
        r"|(?:options?|choices) (?:include|are"
        r"|is)|(?:is|are) (?:free|open)|(?:i|we)(?:'ve got| have) (?:\w+ ){1,2}(?:open|free)",
        "还有|可以的|可选|有空|空位|可以[订约选]|只有|只剩",
    ),
}
#: A clause about the business or the agent. A value in it is not the caller's.
_INFORMATION = KeywordPattern(
    r"(?:we(?:'re| are)?|kitchen|office|store|it) (?:\w+ )?(?:opens?|closes?|closed)"
    r"|(?:opening|business|office|store|happy) hours|hours are"
    r"|up to \d+ (?:people|guests)|at least"
    r"|(?<!at )(?<!in )(?<!to )(?<!with )(?<!from )our"
    r"|(?:call|reach|contact|email|text) us|my name is|this is \w+ (?:from|at|with|speaking)|for calling"
    r"|welcome to|you've reached|(?:minutes|hours?|days?) (?:early|before|prior|ahead|in advance)|within"
    r"|business days|for (?:example|instance)|such as|e\.g|(?:help|assist|do for) you|anything else"
    r"|(?:have|enjoy) (?:a|your) \w+ (?:day|evening|night|weekend)|(?:confirmation"
    r"|reference) (?:number|code) is"
    r"|good (?:morning|afternoon|evening)|(?:one|a) (?:moment|second|minute|more|last)",
    "营业|我们的|本店|提前|致电|比如|例如|工作日|我是|确认[号码]",
)
#: A condition of the business, to which a caller consents.
POLICY = KeywordPattern(
    r"^if (?!i |that|this|every|all)|in case|we (?:may|might|require|ask that)|fees?|charged?"
    r"|deposit|polic(?:y|ies)(?! number)|(?:non.?)?refundable|no.shows?|cancell?ations|surcharge"
    r"|(?:an?|is|for) \$\d+ [a-z]+",
    "押金|[定订]金|手续费|服务费|违约|概不|不退|规定|如遇",
)
#: "6, 7 and 8" lists options, while a read-back has one value for each fact.
_ENUMERATION = LazyPattern(
    r"\d(?: ?[ap]m)?(?:, \d[\d:]*(?: ?[ap]m)?,? and|,? or(?: an?| at)?) \d|点半?、\d+点半?[、和或]\d"
)
#: It has the words of a request for a time.
_PLEASANTRY = LazyPattern(r"(?i)(?<=.)\b(?:take your|in your own) time\b[.!]?")
_ASSIGNMENT = LazyPattern(r"(?<=\w) ?= ?(?=\w)")
_CLAUSE_BOUNDARY = LazyPattern(r"(?i),\s|，|\s(?=(?:and|but|please|is there|how (?:can|may)) )")
#: A promise about the time after the call, or one that depends on the caller.
_DEFERRAL = KeywordPattern(
    r"if|once|as soon as|(?:call|get|text|email)\w* (?:you )?back|later|shortly after",
    "如果|稍后[会给联]|回电",
)
_RESULT_SIGNALS = Signal.COMPLETION | Signal.UNAVAILABILITY | Signal.AVAILABILITY | Signal.FAREWELL
_ADDITION = KeywordPattern("^and|also|too|as well|then|next")
_FIRST_STEP = LazyPattern(
    r"^(?:but |so )?(?:first\b(?! name)|to (?:start|begin)|let's (?:start|begin)|for now)"
)
_LIST_ITEM = LazyPattern(r"(?:(:)|[,;]?)[ \t]*\n\s*(?:[-*•]|\d{1,2}[.)])\s+")
_LIST_INTRODUCTION = LazyPattern(
    r"(?i)((?:following|these|以下|下列)[^\n.?]{0,30})[?.？。](?=[ \t]*\n\s*(?:[-*•]|\d{1,2}[.)])\s)"
)
#: A line of a form, such as "Phone:". The last line of a list's introduction has no such line after it.
_EMPTY_FIELD = LazyPattern(r"\n(\w+(?: \w+){0,2})[:：][ _]*(?=$|\n\w+(?: \w+){0,2}[:：][ _]*(?:\n|$))")
_MARKUP = LazyPattern(r"[*_`]+|\[[a-z _]+\]|<[a-z]+>")
#: Its question concerns the conversation, not a value.
_FORMULAIC_KINDS = frozenset(
    {PromptKind.INTENT, PromptKind.FURTHER_HELP, PromptKind.PRESENCE, PromptKind.SMALL_TALK}
)


@lru_cache(maxsize=4096)
def parse_reply(reply_text: str) -> ParsedReply:
    """Returns the prompts and signals of `reply_text`."""
    texts = _split_sentences(reply_text)
    sentences = list(map(_parse_sentence, texts))
    signals = Signal(0)
    for sentence in sentences:
        # A result follows the promise that it fulfils.
        if sentence.signals & _RESULT_SIGNALS and Signal.PROMISE not in sentence.signals:
            signals &= ~Signal.PROMISE
        if sentence.offer and not sentence.prompts:
            signals &= ~Signal.COMPLETION  # In "All done. I can offer 7 or 8", only a lookup is complete.
        signals |= sentence.signals
    prompts = tuple(prompt for sentence in sentences for prompt in sentence.prompts)
    if len(prompts) > 1 and sentences[-1].prompts and _FIRST_STEP.has_match(_normalize_sentence(texts[-1])):
        prompts = sentences[-1].prompts  # "I'll need a few details, like your name. First, what day?"
    if len(prompts) > 1 and VERDICT_PAIR.regex.match(prompts[-1].text):
        prompts = prompts[:-1]  # "Do you have insurance? Yes or no?" is one question.
    if len(prompts) == 2 and _specifies_when(*prompts):
        prompts = prompts[1:]
    if texts and not prompts and not signals:
        fragment = find_unmarked_fragment(_normalize_sentence(texts[-1]), texts[-1].strip())
        prompts = (fragment,) if fragment else ()
    return ParsedReply(
        prompts,
        frozenset(prompt.kind for prompt in prompts),
        signals,
        " ".join(sentence.restatement for sentence in sentences if sentence.restatement),
        " ".join(sentence.offer for sentence in sentences if sentence.offer),
        " ".join(sentence.refusal for sentence in sentences if sentence.refusal),
    )


def _specifies_when(question: Prompt, instruction: Prompt) -> bool:
    """Returns whether `instruction` says what `question` means, as in "When? Say the month and day."."""
    types = [slot.answer_type for slot in (*question.slots, *instruction.slots)]
    if types not in ([AnswerType.WHEN, AnswerType.DATE], [AnswerType.WHEN, AnswerType.TIME]):
        return False
    is_separate = "?" in instruction.text or _ADDITION.has_match(instruction.sentence.lower())
    return question.text.endswith("?") and instruction.is_vague and not is_separate


def split_reply(reply_text: str) -> list[tuple[str, tuple[Prompt, ...]]]:
    """Returns each sentence of `reply_text`, normalized, with its prompts."""
    return [
        (_normalize_sentence(text), _parse_sentence(text).prompts) for text in _split_sentences(reply_text)
    ]


def has_open_question(reply_text: str) -> bool:
    """Returns whether the reply asks for something that a goodbye does not answer.

    "Anything else?" is not such a question.
    """
    return any(prompt.kind is not PromptKind.FURTHER_HELP for prompt in parse_reply(reply_text).prompts)


def has_open_promise(reply_text: str) -> bool:
    """Returns whether the reply announces an action, as "one moment" does, without its result."""
    signals = parse_reply(reply_text).signals
    return Signal.PROMISE in signals and Signal.TRANSFER not in signals


@lru_cache(maxsize=4096)
def _split_sentences(reply_text: str) -> list[str]:
    text = _ASSIGNMENT.regex.sub(": ", _PLEASANTRY.regex.sub("", reply_text))
    return split_sentences(_join_list_items(text))


def _join_list_items(text: str) -> str:
    """Makes a Markdown list part of the sentence that introduces it."""
    if "\n" not in text:
        return text
    text = _LIST_INTRODUCTION.regex.sub(r"\1:", text)
    text = _EMPTY_FIELD.regex.sub(r"\n- \1", text)
    return _LIST_ITEM.regex.sub(lambda match: ": " if match[1] else ", ", text)


@lru_cache(maxsize=8192)
def _normalize_sentence(sentence: str) -> str:
    """Also removes Markdown emphasis and a transcriber's tags."""
    return normalize_text(_MARKUP.regex.sub(" ", sentence)).strip()


@lru_cache(maxsize=8192)
def _parse_sentence(sentence: str) -> _ParsedSentence:
    text = _normalize_sentence(sentence)
    if not text:
        return _ParsedSentence((), Signal(0))
    prompts = find_prompts(text, sentence.strip())
    signals = Signal(0)
    for signal, pattern in _SIGNAL_PATTERNS.items():
        if pattern.has_match(text):
            signals |= signal
    if Signal.UNAVAILABILITY in signals:
        signals &= ~Signal.COMPLETION
    if any(prompt.kind not in _FORMULAIC_KINDS for prompt in prompts):
        # "Shall I transfer you?" and "Is it booked under your name?" state nothing.
        statement = text[: max(0, text.find(prompts[0].text[:12]))]
        for signal in (Signal.TRANSFER, Signal.COMPLETION, Signal.FAREWELL):
            if signal in signals and not _SIGNAL_PATTERNS[signal].has_match(statement):
                signals &= ~signal
    elif ends_in_filler(text):
        signals |= Signal.PROMISE
    if Signal.PROMISE in signals and _DEFERRAL.has_match(text) and " see if " not in text:
        signals &= ~Signal.PROMISE
    is_offer = any(prompt.kind is PromptKind.CHOICE for prompt in prompts) or (
        (Signal.AVAILABILITY in signals or (not prompts and _ENUMERATION.has_match(text)))
        and not signals & (Signal.COMPLETION | Signal.PROMISE)
        and not any(prompt.kind is PromptKind.CONFIRMATION for prompt in prompts)
    )
    if Signal.UNAVAILABILITY in signals:
        clauses = split_at_commas(text)
        refusals = list(filter(_SIGNAL_PATTERNS[Signal.UNAVAILABILITY].has_match, clauses))
        offer = ", ".join(clause for clause in clauses if clause not in refusals)
        return _ParsedSentence(prompts, signals, offer=offer, refusal=", ".join(refusals))
    if is_offer:
        return _ParsedSentence(prompts, signals, offer=sentence)
    is_summary = any(prompt.kind is PromptKind.CONFIRMATION for prompt in prompts)
    if _INFORMATION.has_match(text) and not is_summary:
        clauses = _CLAUSE_BOUNDARY.regex.split(sentence)
        sentence = ", ".join(
            clause for clause in clauses if not _INFORMATION.has_match(normalize_text(clause))
        )
    return _ParsedSentence(prompts, signals, restatement=sentence)
