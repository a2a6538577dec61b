"""Reads the words around a value in a reply, to tell whether the reply states it."""

from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.normalization import Span

#: Bounds the text that is searched on each side of a value, so that the time is linear.
_MAX_CONTEXT_LENGTH = 90
_SENTENCE_END = LazyPattern(
    r"(?<![ap]\.m)(?<!\b[dms][rst])[.!?;](?!\w)|。|[!?;]|\b(?:but|however)\b|, so\b|但是?|不过"
)
_CLAUSE_END = LazyPattern(r",|\bso\b| - ")
#: Precedes, in its sentence, a value that describes the business or is an example.
_GENERAL_STATEMENT = KeywordPattern(
    r"(?:we|is|are|'re|re|s|be|stays?|only) (?:only |also |usually )?(?:open|closed?)|opens|closes?(?! to)"
    r"|open (?:from|until|daily|every)"
    r"|(?:our|opening|business|office|store|happy) hours|hours are|for example|for instance|such as|e\.g"
    r"|(?<!that )(?:today|it) is(?= [a-z]+day\b)|today's date|last seating|free cancell?ation|cancel (?:by"
    r"|before|until|for free)"
    r"|remind(?: you|er(?! (?:for|about|that|of)))",
    "提醒|营业|开门|关门|打烊|例如|比如",
)
#: Precedes, in its clause, a value that is not available.
_UNAVAILABLE_PREFIX = KeywordPattern(
    r"(?:no|any|not an?) (?:more |free |open )?(?:availab\w+|tables?|slots?|openings?|appointments?"
    r"|rooms? (?:left|available))"
    r"|nothing|unavailable|fully booked|booked up|sold out|unable|(?:cannot|can't|couldn't|can not"
    r"|could not) (?!wait)\w+"
    r"|(?:don't|do not) have|(?:not|isn't|aren't) (?:available|free|open)|(?:'re|are) full",
    "没有(?!问题)|无法|订满|约满",
)
_UNAVAILABLE_SUFFIX = KeywordPattern(
    r"(?:not|isn't|aren't|no longer) (?:available|free|possible|open)|unavailable|(?:fully|already"
    r"|all) booked|booked up"
    r"|sold out|(?:is|are|'s) (?:already )?(?:full|taken)|(?:won't|doesn't) work",
    "满了|[订约已客]满|没有(?!问题)|没位|不行",
)
#: Directly precedes a value that is replaced, a bound, or a menu option.
_EXCLUDING_PREFIX = LazyPattern(
    r"(?:\b(?:not|instead of|rather than|(?:more|less|\w+er) than|up to|at (?:least|most)"
    r"|within|every|press"
    r"|(?:maximum|minimum|limit) (?:of|is)|(?:parties|groups) (?:of|over)|option|before|after|by|happy)"
    r"(?: on| at| for| the)? |\b(?:seats|holds|fits|accommodates) "
    r"|不是|而非|最多|最少|至少|超过|提前|请?按)\Z"
)
_EXCLUDING_SUFFIX = LazyPattern(
    r" (?:or (?:more|fewer|less)|and (?:up|over|under)|early|late|ahead|in advance|before|prior|away|ago"
    r"|notice|left|each way)\b"
    r"|'s? (?:notice|special)|以[上下内]|之?内"
)
_REPLACED_PREFIX = KeywordPattern(
    r"(?:mov|chang|switch|reschedul|updat|shift|push)\w+ (?:[\w']+ ){0,4}from(?! .*\bto\b)"
)
_REPLACED_SUFFIX = LazyPattern(r"[^,]{0,8}?[改换调][到成为]")
_ALTERNATIVE_PREFIX = LazyPattern(r"(?:\bor|或者?|还是)(?: (?:at|on|for|the|maybe))* ?\Z")
_ALTERNATIVE_SUFFIX = LazyPattern(
    r",? or\b(?! (?:not|no|is|did|do|would|should|shall|am|have|was)\b)|,?(?:或|还是)"
)


def get_sentence_context(text: str, span: Span) -> tuple[str, str]:
    """Returns the parts of the sentence before and after `span`."""
    before = text[max(0, span[0] - _MAX_CONTEXT_LENGTH) : span[0]]
    after = text[span[1] : span[1] + _MAX_CONTEXT_LENGTH]
    return _SENTENCE_END.regex.split(before)[-1], _SENTENCE_END.regex.split(after, maxsplit=1)[0]


def is_replaced(before: str, after: str) -> bool:
    """Returns whether the value is the first one in "moved from Friday to Saturday"."""
    return ("from" in before and _REPLACED_PREFIX.has_match(before)) or (
        not after.isascii() and _REPLACED_SUFFIX.regex.match(after) is not None
    )


def is_alternative(before: str, after: str) -> bool:
    """Returns whether the value is joined to another choice by "or"."""
    return bool(
        _ALTERNATIVE_PREFIX.find_first(before, max(0, len(before) - 20))
        or _ALTERNATIVE_SUFFIX.regex.match(after)
    )


def is_stated(before: str, after: str) -> bool:
    """Returns whether the value is neither negated, unavailable, a bound, nor about the business."""
    return not (
        _EXCLUDING_PREFIX.find_first(before, max(0, len(before) - 24))
        or _EXCLUDING_SUFFIX.regex.match(after)
        or _GENERAL_STATEMENT.has_match(before)
        or _UNAVAILABLE_PREFIX.has_match(_CLAUSE_END.regex.split(before)[-1])
        or _UNAVAILABLE_SUFFIX.has_match(_CLAUSE_END.regex.split(after, maxsplit=1)[0])
    )
