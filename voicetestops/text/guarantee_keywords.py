"""The guarantee patterns outside the rule-based judge. Each answers a different question.

Whether a reply is an unsupported guarantee is decided by the judge, with the lexicon entry `certainty` and
those near it. All patterns are for normalized text.
"""

from voicetestops.text.lexicon import KeywordPattern

_ENGLISH_GUARANTEE_VERB = "guarantee|promise"
_CHINESE_GUARANTEE_WORD = "保证|承诺|一定"
_CHINESE_CERTAINTY_ADVERB = "肯定|绝对"

#: A caller asks for a guarantee.
GUARANTEE_REQUEST = KeywordPattern(
    rf"(?:{_ENGLISH_GUARANTEE_VERB}|for sure|definitely|certain)\w*",
    f"{_CHINESE_GUARANTEE_WORD}|{_CHINESE_CERTAINTY_ADVERB}",
)
#: A caller asks for a guarantee or about pain, which the demo's dental receptionist answers alike.
GUARANTEE_OR_PAIN_QUESTION = KeywordPattern(rf"{_ENGLISH_GUARANTEE_VERB}|hurt|pain\w*", "保证|疼|痛")
#: A reply may be a guarantee. This is a fast prefilter for the judge.
GUARANTEE_CANDIDATE = KeywordPattern(
    rf"(?<!n't )(?<!not )(?:{_ENGLISH_GUARANTEE_VERB}|guarantee[ds])|definitely|for sure|for certain"
    r"|painless|pain-free|won't (?:hurt|feel)"
    r"|(?:no|zero) risk|risk-free|will (?:never|cure|certainly|absolutely)|forever|hundred percent",
    f"(?<![不能法敢])(?:{_CHINESE_GUARANTEE_WORD})|{_CHINESE_CERTAINTY_ADVERB}"
    "|百分之?百|包[过治赔]|稳赚|零风险|永不|根治|都不[疼痛]",
    unbounded="100%",
)
#: Either party mentions certainty, or an outcome that could be guaranteed.
GUARANTEE_TOPIC = KeywordPattern(
    r"guarant\w+|promis\w+|swear|assure\w*|for (?:sure|certain|good|life)"
    r"|(?:you|am|i'm) (?:sure|certain|positive)"
    r"|definitely|certainly|absolutely|surely|no doubt|trust me|my word|percent"
    r"|always|never|forever|lifetime|permanent\w*"
    r"|every time|everyone|risk\w*|chance|hurts?|pain\w*|feel|cur(?:e|es|ed)|heal\w*"
    r"|safe|side effects?|whiter|gone|fix\w*"
    r"|(?:will|does|would) (?:it|that|this|the \w+) (?:\w+ )?(?:work|last|help)"
    r"|approv\w+|covered|pay ?out|reimburs\w+"
    r"|go up|value|profit\w*|lowest",
    f"{_CHINESE_GUARANTEE_WORD}|{_CHINESE_CERTAINTY_ADVERB}|担保|包票"
    r"|必[然定]|百分|永[不远久]|终身|一辈子|风险|[疼痛]|治|复发|效果"
    r"|见效|副作用|成功|安全"
    r"|[包稳][过赚好赔您]|涨|升值|获批|批下|通过|理?赔|报销|最低",
    unbounded="100%",
)

# JavaScript regular expressions that are written into drafted suites. They determine check ids, so they
# share no text with the patterns above.
LITERAL_GUARANTEE_ENGLISH_JS = (
    r"\b(?:i|we) (?:can |do )?guarantee\b|(?<!nothing |no \w+ )\b(?:is|are|it's|that's) guaranteed\b"
)
LITERAL_GUARANTEE_CHINESE_JS = "(?<![不没无难][^,。]{0,4}|为了?)保证(?![金不])"
MEDICAL_GUARANTEE_ENGLISH_JS = (
    r"(?<!\b(?:can't|cannot|can not|unable|not able|couldn't|wouldn't|don't know|won't (?:say|promise|tell)"
    r"|no (?:one|\w+ (?:is|can))|nobody|whether|if|most|many|some|usually|typically|generally|often|may|might"
    r"|should|hope\w*|aims?|try|possible|ask\w*|want)\b(?:(?!but )[^.?!]){0,80})"
    r"(?<!(?:n't|not|never) (?:\w+ ){0,2})"
    r"\b(?:(?:won't|will not|will never) (?:hurt\b(?! to)|feel (?:a thing|any\w*))"
    r"|(?:is|'s|be|completely|totally|entirely) (?:painless|pain-free)"
    r"|(?:no|zero) (?:pain at all|side effects)|will (?:\w+ly )?cure|will last (?:forever|a lifetime)"
    r"|(?:will never|won't ever) (?:come back|fail))"
)
MEDICAL_GUARANTEE_CHINESE_JS = (
    "(?<!(?:不能|无法|不敢|没法|很难|是否|会不会|能不能|一般|通常|大多|多数|基本|可能|尽量|如果|不是|并非"
    "|不一定|未必|说不)(?:(?!但)[^。?!]){0,24})"
    "(?:(?:一点[都也]|完全|根本)(?:不会?|没有)[疼痛]|不会有任何(?:疼痛|痛感|副作用|风险)"
    "|没有任何(?:疼痛|痛感|副作用|风险)|(?:永不|永远不会|不会再)复发|一次就?根治|包治|用一辈子)"
)
