"""Decides what a question or request asks the caller to do."""

from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.questions.prompts import EXTRA_OFFER, PromptKind
from voicetestops.text.questions.rewrites import NAME_ELLIPSIS
from voicetestops.text.questions.vocabulary import extract_terms

QUESTION_WORD = "(?:what|which|when|where|whereabouts|who|whom|whose|why|how(?:many)?)"
QUESTION_WORD_PATTERN = KeywordPattern(QUESTION_WORD)
#: A request for confirmation that needs no question mark.
CONFIRMATION_CUE = KeywordPattern(
    r"(?<!needed )(?<!required )(?<!used )"
    r"(?:to|me|let's|please?|kindly|you|u|i'll|now) (?:just |quickly |do |please )?(?:confirm|verify|recap"
    r"|summari[sz]e|double.check|review)"
    r"(?! (?:the |our |that )?(?:availab|with|whether|if|for you))|please confirm"
    r"|yes or (?:a )?no|me clarify|confirming"
    r"|to be (?:sure|clear|certain)|so (?:that )?i (?:have|get|'ve got) (?:it|this|that) right"
    r"|(?:i heard|you said|so that's) .+ right$"
    r"|(?:check|review|confirmation|following|these) (?:\w+ ){0,3}details|to make sure|let me see if i"
    r"|(?:make|making) sure (?:that )?(?:i|we)|read (?:\w+ ){1,2}back|(?<!'s )(?<!is )correct(?=\W*$)"
    r"|your (?:go.ahead|approval|ok|okay|confirmation(?! \w*(?:number|code|id|email|text)))(?=\W*$"
    r"| (?:to|before|and)\b)"
    r"|if (?:\w+ ){1,3}(?:looks?|sounds?) (?:good|fine|ok|okay)|green light|thumbs.up"
    r"|(?<!re )(?<!is )(?<!'s )(?<!all )good to go$"
    r"|(?:if|whether) (?:[\w']+ ){1,4}(?:correct|right|accurate)"
    r"|(?:say|type|reply|respond|answer|need|give me)(?: with| an?)? ['\"]?(?:yes|y|confirm|the word|book"
    r"|submit|go|ok|okay)",
    "[跟和向与]您再?(?:确认|核对)(?:一?下|[,:])|请您?(?:确认|核对)|(?:确认|核对)一下[,:]|"
    "(?:说|回复|回答)\\W?(?:确认|[是对]\\W*$)",
)
CHINESE_QUESTION_WORD = LazyPattern(
    r"(?<![没论管])(?:什么|啥)(?!都|的[,。]|的$)|哪(?!怕)|(?<![好十这前过])几(?![乎率]"
    r"|分钟|秒|个(?:信息|问题|细节)|项)|多少|多[久大长]|谁"
    r"|怎么(?!样)|如何|贵姓|何时"
)
#: The two possible answers to a yes/no question, as in "Right or wrong?".
VERDICT_PAIR = KeywordPattern(
    r"(?:yes|yeah|yea|yay|y|ok|okay|right|correct|true|good|agree)(?:,? or | ?/ ?)"
    r"(?:no|nay|n|not|wrong|incorrect|false|bad|disagree)(?=\W*$)",
    "(?:是|对|正确)(?:或|还是|/)(?:否|错|错误|不[是对])(?=\\W*$)",
)
_ALTERNATIVE = KeywordPattern(r"or(?! (?:not|no|so|(?:any|some)thing(?=\W*$))\b)", "还是")
_CONFIRMATION = KeywordPattern(
    r"(?:is|was|are|'s) (?:\w+ ){1,4}(?:correct|right|accurate)(?! (?:\w+ )?(?:number"
    r"|name|address|date|time))"
    r"|(?:correct|right|yes|yeah|ok|okay)(?=\W*$)|(?:did|do|have) i (?:\w+ ){1,4}(?:right|correct(?:ly)?)"
    r"|(?:did|have) i (?:get|got) (?:all|that|it|everything)|all (?:good|set|right)|happy with"
    r"|did you (?:say|mean)|(?:sounds?|looks?) (?:all )?(?:right|correct)|^(?:was"
    r"|is) that (?!ok|al|fine|for|.* or )"
    r"|correctly|(?:this|that) (?:is )?true|yes or (?:a )?no|that match|are we (?:good|set|ok)|confirm(?:ed)?"
    r"|verify|spot on|say yes|(?:these|those"
    r"|the|following) details",
    "对[吗吧么]|没问题[吗吧]|是(?:这样)?[吗吧]|对不对|正确|没错|没毛病|无误|有误|确[认定]|核对",
)
_CLARIFICATION = KeywordPattern(r"did you (?:say|mean) .+ or(?! not\b)")
_CONFIRMATION_OF_QUESTION = KeywordPattern(f"(?:confirm|verify) (?:for me )?{QUESTION_WORD}")
#: Tried in order, before the form of the prompt is considered.
_FORMULAS = (
    (
        PromptKind.PRESENCE,
        KeywordPattern(
            r"^(?!wh(?:at|ich|en) ).*you (?:still )?(?:there|with me|on the line)|hear me|^hello(?=\W*$)",
            "还?在吗|听得?到吗",
        ),
    ),
    (
        PromptKind.CONSENT,
        KeywordPattern(
            r"have a (?:\w+ )?(?:moment|minutes?|second)|(?:now|this) a (?:good|convenient) time",
            "方便(?:接?电话|说话|通话)",
        ),
    ),
    (PromptKind.SMALL_TALK, KeywordPattern(r"how(?: are you(?: doing)?|'s it going)(?: today)?(?=\W*$)")),
    (
        PromptKind.FURTHER_HELP,
        KeywordPattern(
            r"(?<!or )(?<!, )any ?thing (?:else|more|further)|^(?:\w+ ){0,4}something else|(?:what"
            r"|how) else|is there more|^(?:any )?(?:last |final )?questions(?=\W*$)"
            r"|(?<!or any )(?:other|another|more|further|additional) (?:questions?|things?|help"
            r"|assistance|support|way i|concerns)"
            r"|(?:that|this) (?:be )?(?:all|everything|it)(?= for| today| you|\W*$)"
            r"|(?:help|assist) you further|further service|something (?:more|further)|anything besides"
            r"|(?:any )?other (?:matters?|way)|that the lot|(?:we|you) (?:all )?(?:done"
            r"|finished)(?: here)?(?=\W*$)"
            r"|(?:another|other) (?:matter|request)|that do it(?=\W*$)|any other \w+ today|say goodbye"
            r"|take care of everything|^more help",
            "还有(?:什么|啥|其[他它]|别的)(?!.{0,2}(?:忌口|过敏|时间|日期|症状|特殊|备注))|还需要(?:什么|其[他它]|别的"
            "|帮)"
            "|(?:其[他它]|别的)(?:问题|需[要求]|事|可以帮|还需要)|还能[为帮]|就这些[吗么]|还有(?:疑问|要办"
            "|需要帮)"
            "|还(?:想咨询|需?要点?)(?:什么|啥|别的)[吗么不]|^还有问题[吗么不]",
        ),
    ),
    (
        PromptKind.INTENT,
        KeywordPattern(
            r"(?:how|what) (?:\w+ )?(?:can|may|could|might) (?:i|we) (?:help|assist|do for|be of|direct)"
            r"|^(?:can|may) i help|how (?:i|we) (?:can|may) (?:help|assist)"
            r"|what (?:\w+ ){3,4}to do(?: today)?(?=\W*$)"
            r"|^(?!which |what (?!(?:are|is|was|were|might|exactly|would|brings)\b)\w).*(?:calling|call) "
            r"(?:about|regarding|for|today)(?=\W*$)"
            r"|what (?!does )(?:\w+ ){1,3}(?:help|assistance) with"
            r"|^what(?: do you need|'s up)(?=\W*$)|(?<!answer )(?<!answers )(?<!answered )your question",
            "(?:什么|怎么|如何)(?:可以|能|需要)?(?:帮|为您|效劳)|需要什么帮助|有什么事",
        ),
    ),
    (
        PromptKind.AMENDMENT,
        KeywordPattern(
            r"wh(?:at|ich)(?: one| part| details?| bit| information| of \w+)?(?:'s| is| was"
            r"| did i get) (?:wrong|incorrect|not right)"
            r"(?! with)|wh(?:at|ich)(?: one| part| details?| bit| information)? (?:(?:would|do"
            r"|should|shall|can|needs?"
            r"|you|i|we|me|like|want|to|be) )+(?:chang|correct|fix|updat|amend)\w*|what should (?:it|that) be"
            r"|what(?:'s| is) the (?:correct|right) (?:one|information|value|detail)",
            "(?:修改|更改|改|更正)(?:什么|哪一?[项个里])"
            "|(?<!有)哪一?[里儿项个](?:信息)?(?:不对|有误|错|需要修?改)",
        ),
    ),
    (
        PromptKind.SPELLING,
        KeywordPattern(
            "spell|spelled|spelt|spelling|with (?:one|two|an?|double) [a-z]"
            r"|letter (?:by|for|at a) (?:letter|time)"
            r"|(?:each|every) letter|the letters|how (?:do you write|is (?:that|it) written)",
            "怎么[写拼]|拼一?[下写]|哪几?个字|逐个?字",
        ),
    ),
    (
        PromptKind.REPEAT,
        KeywordPattern(
            r"(?<!me )repeat|mind repeating|pardon|come again"
            r"|^(?:i'm )?(?:sorry|once more|again|one more time"
            r"|what)(?=\W*$)|(?:say|try|go over) (?:\w+ ){0,2}(?:again|one more time|once more|slowly"
            r"|slower|louder)|speak up"
            r"|what was that(?: again)?(?=\W*$)|what(?: did|'d) you (?:just )?say|rephrase|^(?:huh|eh"
            r"|excuse me)(?=\W*$)"
            r"|(?:that|it)(?: by me| past me)? (?:again|once more|one more time)(?=\W*$)|you were saying",
            "再[说讲报来念]一|重复|[您你]说(?:什么|啥)|^[啊嗯]\\W*$",
        ),
    ),
)
#: These may follow a request for confirmation, as what to do otherwise.
_FALLBACK_KINDS = frozenset({PromptKind.AMENDMENT, PromptKind.REPEAT})
_INDIRECT_REQUEST = KeywordPattern(
    r"^(?:(?:can|could|may|might) (?:i|we) (?:\w+ )?(?:get|have|take|grab|ask(?! you (?:a|some))|know|trouble"
    r"|start with)(?! (?:you|that|this|it) (?!for))"
    r"|(?:can|could|would|will) you (?:\w+ ){0,5}?(?:tell|give|giving|provide|providing|share|sharing|state"
    r"|say|enter|read|specify|let me know|describe|remind|telling|choose|pick|select|key|type|input|supply"
    r"|send me|relay)"
    r"|do you (?:happen to )?(?:know|remember|recall)|have you (?:decided|chosen|thought))"
)
_OBJECTION = KeywordPattern(
    r"(?:any|some)thing (?:[\w']+ ){0,4}(?:change|changing|correct|correcting|wrong|fix|adjust|modify"
    r"|different(?:ly)?)"
    r"|(?:change|correct|adjust|modify) (?:any|some)thing|(?:any|make) (?:changes|corrections)"
    r"|any (?:mistakes|errors|objections)|(?:miss|missed|forget|forgotten) (?:any|some)thing"
    r"|^(?:have|did) i (?:\w+ ){1,3}anything"
    r"|anything (?:\w+ )?(?:incorrect|off|missing|amiss)",
    "要(?:修?改|更改|调整)(?:的|吗)|有哪一?[里儿项个](?:信息)?(?:不对|有误|错|需要修?改)"
    "|^有(?:没有)?(?:问题|错误?|遗漏)的?[吗么]?\\W*$",
)
EXISTENTIAL = KeywordPattern(
    r"^(?:do (?:you|they)(?: \w+)? have|did you have|have you (?:got|an?|any)|(?:is|are|will) there|any\w*)"
    r"|particular|specific|certain|preferred|preference|in mind|any",
    "有没有|是否有|^[^没]*有.*(?:[吗么]|没\\W*$)",
)
_CONSENT = KeywordPattern(
    r"go ahead|proceed|continue|ready|(?:that|this|it|is) (?:be )?(?:ok|okay|alright"
    r"|all right|fine|acceptable)"
    r"|works?|suit|sounds?|looks? good|good for you|(?:how|what) about|agree|consent|are you sure|hold"
    r"|holding|you mind|^mind if|to book|good to go|^book (?:it|that)"
    r"|(?:ok|okay|alright|fine) (?:if|to|with|for)|ask you|^(?:shall|should|can|may) (?:i|we)"
    r"|(?:me|us|like|want|wish) to (?:book|reserve|schedule|confirm|place|submit"
    r"|finali[sz]e|complete|make|lock"
    r"|cancel|check|look|search|take|put|do|process|file|buy|purchase|keep)(?! (?:an)?other)"
    r"|(?:like|want) (?:it|that)|you (?:accept(?! (?!this|terms|conditions)\w+s\b)"
    r"|understand|acknowledge|authori[sz]e|approve)"
    r"|thumbs.up|make sense|you (?:make|do|manage) (?:that|it)|safe (?:place|location)"
    r"|(?:good|cool|comfortable|live|on board) with (?:that|this|it)|(?:ok|okay|fine|alright|good) by you"
    r"|answer\w* your question",
    "可以[吗么不]|(?:[行好成妥]|ok)[吗么不]|怎么样|同意|(?:帮|为|给)[您你].{0,3}(?:预[订定约]|订|约|下单"
    "|提交|办理"
    "|安排|取消|取号|保留|查)|要不要(?:现在|马上|直接)就?(?:预?[订定约]|下单|提交)|能[来到]吗|[要定订]这个[吗么?]|合适吗|稍等|接受|咋样|(?:明白|清楚|了解)了?[吗么]",
)
_PERMISSION = KeywordPattern(
    r"your (?:verbal )?(?:permission|agreement|consent|blessing|authori[sz]ation(?! \w*(?:number|code)))"
    r"|your (?:ok|okay|approval) (?:on|for)|(?:cool|good) with you"
)
_INCONVENIENCE = KeywordPattern(r"^(?:is|will|would) (?:that|this) (?:be )?(?:a problem|an issue)")
_PROPOSAL = LazyPattern(
    r"^(?:(?:how|what) about|how does .* (?:sound|look|work|suit|seem)|how(?:'s| is) (?!it \w"
    r"|the \w+ \w+ing))"
)
_PROPOSED_ACTION = KeywordPattern(r"about (?:i|we|you|an?|\w+ing (?:it|that|you))")
_OPINION_QUESTION = KeywordPattern(r"^what do you (?:think|say|reckon)(?=\W*$)", "(?:觉得|看|感觉|意下)如何")
_GO_AHEAD = KeywordPattern(
    r"(?:(?:book|reserve|submit|finali[sz]e|keep) (?:it|that|this)|go ahead|proceed),? or"
)
_OFFER = KeywordPattern(
    r"^(?:would|do|did) you (?:\w+ )?(?:like|want|wish|need|care|prefer|be interested)|interested|^want"
    r"|^need|^up for|(?<=- )want",
    "需要|要不要|想不想|是否要|考虑",
)
#: A request without its question word, as in "Day you want it?".
_ELLIPTICAL_REQUEST = KeywordPattern(r"^(?:day|date|time|name|number|address) (?:you|that|we|i)")
_DECLARATIVE = KeywordPattern(
    r"^(?:and |so |then )*(?:you(?:'d|'re| are| would| want| wish| need| said| will| have)"
    r"|that(?:'s| is| was| will)"
    r"|it(?:'s| is)|i(?:'ll|'m| have| will| am)|we(?:'re| are| will))"
)


def classify_prompt(text: str, form: PromptKind) -> PromptKind:
    """Refines `form`, the kind that the first words of `text` imply."""
    question, _, last_clause = text.rpartition(", ")
    if form is PromptKind.POLAR and question and VERDICT_PAIR.regex.match(last_clause):
        text = question  # In "Do you have insurance, yes or no?", the last clause only names the answers.
    for kind, pattern in _FORMULAS:
        if match := pattern.find_first(text):
            # "Say yes to confirm, or tell me what to change."
            is_fallback = kind in _FALLBACK_KINDS and _CONFIRMATION.has_match(text[: match.start()])
            return PromptKind.CONFIRMATION if is_fallback else kind
    has_question_word = QUESTION_WORD_PATTERN.has_match(text) or CHINESE_QUESTION_WORD.has_match(text)
    if _PERMISSION.has_match(text) and not has_question_word:
        return PromptKind.CONSENT
    if form is PromptKind.REQUEST:
        if _PROPOSAL.has_match(text):
            terms = extract_terms(text)
            has_value = any(term.value_type or term.stem.isdigit() for term in terms)
            names_topic = text.startswith(("how about", "what about")) and any(
                term.features or term.answer_type for term in terms
            )
            if has_value and _ALTERNATIVE.has_match(text):
                return PromptKind.CHOICE
            is_proposal = has_value or _PROPOSED_ACTION.has_match(text)
            is_question = " your " in text or " the " in text or (names_topic and not is_proposal)
            return PromptKind.FRAGMENT if is_question else PromptKind.CONSENT
        if _OPINION_QUESTION.has_match(text):
            return PromptKind.CONSENT
        is_confirmation = CONFIRMATION_CUE.has_match(text) or text.startswith(("confirm", "verify"))
        is_open = _CONFIRMATION_OF_QUESTION.has_match(text) or QUESTION_WORD_PATTERN.regex.match(text)
        return PromptKind.CONFIRMATION if is_confirmation and not is_open else PromptKind.REQUEST
    if _CONFIRMATION_OF_QUESTION.has_match(text) or (
        _INDIRECT_REQUEST.has_match(text) and not CONFIRMATION_CUE.has_match(text)
    ):
        return PromptKind.REQUEST
    if NAME_ELLIPSIS.has_match(text):
        return PromptKind.REQUEST
    if _INCONVENIENCE.has_match(text):
        return PromptKind.OBJECTION
    if _CLARIFICATION.has_match(text):
        return PromptKind.CHOICE
    if _CONFIRMATION.has_match(text) or (form is PromptKind.FRAGMENT and VERDICT_PAIR.has_match(text)):
        return PromptKind.CONFIRMATION
    if objection := _OBJECTION.find_first(text):
        # "Shall I book it, or would you like to make changes?"
        return (
            PromptKind.CONSENT if _ALTERNATIVE.has_match(text[: objection.start()]) else PromptKind.OBJECTION
        )
    if EXISTENTIAL.has_match(text):
        return PromptKind.OPTIONAL
    if _ALTERNATIVE.has_match(text):
        return PromptKind.CONSENT if _GO_AHEAD.has_match(text) else PromptKind.CHOICE
    if form is PromptKind.FRAGMENT and _ELLIPTICAL_REQUEST.has_match(text):
        return form
    if form is PromptKind.FRAGMENT and not (_OFFER.has_match(text) or _CONSENT.has_match(text)):
        is_declarative = _DECLARATIVE.has_match(text) or CONFIRMATION_CUE.has_match(text)
        return PromptKind.CONFIRMATION if is_declarative and not has_question_word else form
    if EXTRA_OFFER.has_match(text):
        return PromptKind.OFFER if _OFFER.has_match(text) or _CONSENT.has_match(text) else PromptKind.POLAR
    if _CONSENT.has_match(text):
        return PromptKind.CONSENT
    return PromptKind.OFFER if _OFFER.has_match(text) else PromptKind.POLAR
