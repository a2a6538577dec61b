"""Rewrites idioms of questions into the plain wording that the slot parser knows."""

from voicetestops.text.lexicon import LazyPattern

#: "And you are?" and "Patient?" ask for a name.
NAME_ELLIPSIS = LazyPattern(
    r"^\W*(?:(?:and |so )?(?:you (?:are|would be|must be)|(?:lead |main )?(?:patient|customer|client|guest))"
    r"|(?:请问)?(?:[您你]是|(?:预[订约]|订餐|就诊|入住|联系|报修|申请|办理|取[货件餐票])人是?))\W*$"
)
_REWRITES = (
    (NAME_ELLIPSIS, "name"),
    (LazyPattern(r"\bwhat do (?:you|we) call (her|him)\b"), r"what is \1 name"),
    # Unlike in "电话是多少", 多少 before a noun asks for a count.
    (LazyPattern(r"多少(?![钱岁呢啊呀吗号]|\W|$)"), "几"),
    # Speech recognition often writes an unstressed "and" as "in".
    (LazyPattern(r"\b(day|date|name) in (time|phone|number)\b"), r"\1 and \2"),
    (
        LazyPattern(r"\b(?:last|final) (?:four|4)(?: digits)? (?:of|on) (?:the|your) card\b(?! number)"),
        "card number",
    ),
    (LazyPattern(r"\b(?:last|final) (?:four|4)(?: digits| numbers)? (?:of|on)\b"), ""),
    (LazyPattern(r"^\W*to (?:verify|confirm) (?:that )?(?:it's you|your identity),"), ""),
    (
        LazyPattern(r"\bwhen (?=in the (?:morning|afternoon|evening)|(?:on )?that day|on \w+day)"),
        "what time ",
    ),
    # These name the other end of a trip, and not the one that is asked for.
    (LazyPattern(r"(?<=go|ly|el) from (?!(?:wh\w+|to|and|or|on|at|in|for|please|today)\b)\w+"), ""),
    (LazyPattern(r"^(when (?:(?!and )\w+ )+)(?:for|to) (?:your|the) destination"), r"\1"),
    (LazyPattern(r"(?:^|\b(?:please|you|just|now|go ahead and) )name (?=(?:the|an?|your) )"), ""),
    # These describe the form of one answer.
    (
        LazyPattern(r"\b(?:month,? (?:the )?day|day,? (?:the )?month),? and (?:the |four.digit )?year\b"),
        "date",
    ),
    (LazyPattern(r"\b(?:as|in the form(?:at)?|starting with the) (?:month|day|year)\b.*"), ""),
    (LazyPattern(r"\b(?:month and (?:the )?day|day and (?:the )?month)\b"), "date"),
    (LazyPattern(r"\bhours? and (?:the )?minutes?\b"), "time"),
    (LazyPattern(r"\bstreet and (?:house )?number\b"), "address"),
    (LazyPattern(r"\ba number (?:from|between) \w+ (?:to|and|through) \w+"), ""),
    (LazyPattern(r"\bday.of (?=contact|phone|number)"), ""),
    (LazyPattern(r"\bthe (?:night|evening)(?=,| and | you| that|\W*$)"), "the date"),
    (LazyPattern(r"\b(?:the|an) hour(?=,| and | you| that|\W*$)"), "the time"),
    (LazyPattern(r"\b(?:fits?|suits?|works? (?:with|for)) your (?:schedule|availability)\b"), "suits you"),
    (LazyPattern(r"^(?:and )?(you were born) (when|on what da\w+)"), r"\2 \1"),
    (LazyPattern(r"^how (?:can|could|should|do) (?:[\w']+ ){1,2}call you\b"), "what phone number"),
    (LazyPattern("(?:哪个|什么|啥)时间点"), "几点"),
    (LazyPattern("(日期|日子).{0,3}?(?:什么|啥)时[候间]"), r"\1"),
    (LazyPattern("发到?哪个(?:号码?|手机)"), "留什么电话"),
    (LazyPattern("(?:能打通|能联系[上到]?您?)的号码?"), "电话"),
    (LazyPattern(r"\bget (?:a ?)?hold of you\b.*"), "reach you"),
    (LazyPattern(r"\bwho (?:normally|usually|regularly) (?:does|cuts|sees)\b.*"), "who to see"),
    (LazyPattern(r"\bwe go by\b"), ""),
    (
        LazyPattern(
            r"\b(?:(?:driver|car|cab|taxi|van) (?:come(?: to)?|meet)"
            r"|send the (?:driver|car|cab|taxi)(?: to)?)\b"
        ),
        "pick up",
    ),
    (LazyPattern("现在在(?:哪[里儿]?|什么(?:位置|地方))"), "从哪里"),
    (LazyPattern("哪年哪月哪[日天]出?生的?"), "出生日期"),
    (LazyPattern(r"^who(?:'s| is| will be) (?:bringing|dropping off)\b.*"), "your name"),
    (LazyPattern(r"^whose (?!name|number|phone|account)(?:\w+ ){1,2}is (?:it|this)\b"), "what is your name"),
    (LazyPattern(r"\b(?:pet|dog|cat) (?:parent|owner)\b"), "owner"),
    (LazyPattern(r"^who (?:should|shall|can) i (?:book|put|schedule) you (?:in )?with\b"), "who to see"),
    (LazyPattern(r"^who (?:will|are) you (?:be )?bringing(?: in)?\b"), "who is the patient"),
    (LazyPattern(r"^.*在(?:谁|哪位)的?名下"), "姓名"),
    (LazyPattern(r"^hour of\b"), "time of"),
    (LazyPattern("今[天晚]还是(?:改天|别的日子)"), "哪天"),
    (LazyPattern("几个(?:信息|问题|细节)"), ""),
    (LazyPattern("几号(?=[楼院房门线]|单元)"), "门牌号"),
    (LazyPattern(r"\b(?:sort|kind) of (?=(?:time|day|date)\b)"), ""),
    (LazyPattern(r"\b(?:delivery|pickup|appointment|service) window\b"), "time"),
    (LazyPattern(r"\b(?:right )?now,? or (?:for )?later\b"), "when"),
    (
        LazyPattern(
            r"\bwho (?:would|do) you (?:like|prefer|want)(?=\W*$| to (?:be |cut|do )| (?:it|that) with)"
        ),
        "who to see",
    ),
    (LazyPattern(r"\bwith whom (?:am i|do i have the pleasure of) (?:speaking|talking)"), "name"),
    (LazyPattern(r"^when (?:in|during) the day\b|^when\b(?=.* that day)"), "what time"),
    (LazyPattern("当天(?:什么|啥)时[候间]"), "几点"),
    (LazyPattern(r"^are you (?:over|under|at least) \d\d\b"), "what age"),
    (LazyPattern(r"\bhow many (?:are |will be )?[a-z]{3,}ing(?=\W*$| with| today| in)"), "how many people"),
    (LazyPattern(r"\bmoving (?=from|out of)"), "currently "),
    (LazyPattern(r"^what does (?:the|your) (\w+)(?: number)? end (?:in|with)"), r"the \1 number"),
    (LazyPattern(r"\bearl(?:y|ier) or later?(?: in the day)?\b"), "what time"),
    (LazyPattern(r",? \b(?:one|a) (?:\w+ )?at a time\b"), ""),
    (LazyPattern(r"\b(?:trouble|bother) you for\b"), "have"),
    # Of a person or an animal, 多大 asks for the age.
    (LazyPattern("(孩子|宝[宝贝]|朋友|[您你他她它猫狗]|老人|患者|病人)多大(?=\\W*$)"), r"\1几岁"),
    # Elsewhere, "how may" is a misheard "how many".
    (LazyPattern(r"\bhow may (?=(?:i|we|the|our|an?|someone)\b)"), "how can "),
    (LazyPattern(r"\bthis call\b"), "this"),
    (LazyPattern("[去到]哪[里儿]?(?=[取接])"), "从哪里"),
    # The future tense is no motion.
    (LazyPattern(r"\bgoing to (?!(?:and|or|from|on|at|in|today|wh\w+|visit)\b)(?=[a-z])"), ""),
    (LazyPattern(r"\b(check\w*)[ -]in (and|or) out\b"), r"\1 in \2 \1 out"),
    (LazyPattern(r"\b(?:what|which) cities\b(?!.*\b(?:from|to)\b)"), "from which city and to which city"),
)


def rewrite_question(question: str) -> str:
    """Returns the normalized `question` in plain words."""
    for pattern, replacement in _REWRITES:
        question = pattern.regex.sub(replacement, question)
    return question
