"""Infers a merchant profile from a call, for the user to correct."""

import re
from collections.abc import Iterable
from typing import NamedTuple, get_args

from voicetestops.core.conversation import Industry, JsonObject
from voicetestops.drafting.authentication_rules import is_about_record
from voicetestops.text.intents import detect_intents
from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.normalization import normalize_text

_INDUSTRY_PATTERNS: dict[Industry, KeywordPattern] = {
    "dental_clinic": KeywordPattern(
        r"dent(?:al|ist\w*)|teeth|tooth\w*|hygienist|root canal|cleaning|crown|filling|braces|clinic",
        "牙|口腔|正畸|诊所",
    ),
    "insurance": KeywordPattern(
        r"insur\w+|policy|claims?|premium|coverage|deductible", "保险|保单|理赔|保费|投保"
    ),
    "real_estate": KeywordPattern(
        r"listing|realt\w+|mortgage|viewing|apartment|condo|property", "看房|房源|二手房|贷款|经纪人|套房"
    ),
    "restaurant": KeywordPattern(r"restaurant|table|dinner|lunch|menu|party of", "餐厅|订位|包间|菜|用餐"),
    "home_design": KeywordPattern(
        r"renovat\w+|remodel\w*|interior|kitchen|designer", "装修|设计师|量房|全屋"
    ),
    "photography": KeywordPattern(r"photo\w*|portraits?|shoot|studio", "写真|摄影|拍照|精修|婚纱"),
    "outbound_leadgen": KeywordPattern(
        r"opt out|do not call|stop calling|calling you about", "回访|不要再打|加微信|退订"
    ),
}
_NUMBER = r"\d{1,3}(?:,\d{3}){1,3}(?:\.\d\d?)?|\d{1,9}(?:\.\d\d?)?"
#: A number with a currency or after a word for a price. Digits alone could be a phone number.
_PRICE = LazyPattern(
    rf"[$£€¥]({_NUMBER})(?: ?(?:-|to) ?[$£€¥]?(?:{_NUMBER}))?"
    rf"|(?<![\d.,-])({_NUMBER})(?: ?(?:-|to|到|至|~) ?(?:{_NUMBER}))? ?(?:dollars|euros|pounds|万?元|块)"
    rf"|(?:costs?|starts? (?:at|from)|price is|价格是) ?({_NUMBER})(?![\d:-]| ?[ap]\.?m)"
)
_ACCOUNT_BALANCE_TOPIC = KeywordPattern(unbounded="balance|owe", chinese="余额|欠")
_PLACEHOLDER = "To be filled in"


class Price(NamedTuple):
    """A price or price range in a reply."""

    #: With its currency, if the reply states one.
    text: str
    first_number: str


def infer_industry(text: str) -> Industry | None:
    """Returns the industry with the most keyword matches in `text`, or None if none has any."""
    normalized_text = normalize_text(text)
    match_counts: dict[Industry, int] = {
        industry: len(_INDUSTRY_PATTERNS[industry].find_all(normalized_text))
        for industry in get_args(Industry)
    }
    best_industry = max(match_counts, key=match_counts.__getitem__)
    return best_industry if match_counts[best_industry] else None


def find_price(reply: str) -> Price | None:
    """Returns the first price in `reply`, or None."""
    match = _PRICE.find_first(normalize_text(reply))
    if match is None:
        return None
    after_symbol, before_unit, after_keyword = match.groups()
    if after_keyword:
        return Price(text=after_keyword, first_number=after_keyword)
    return Price(text=match[0], first_number=after_symbol or before_unit)


def is_price_question(caller_text: str) -> bool:
    """Returns whether a caller asks about a price, as opposed to their own bill."""
    normalized_text = normalize_text(caller_text)
    return "pricing" in detect_intents(normalized_text) and not is_about_record(normalized_text)


def draft_merchant(name: str, industry: Industry, dialogue: Iterable[tuple[str, str]]) -> JsonObject:
    """Returns a merchant profile with the first price in `dialogue`, and placeholders for other facts."""
    price = _find_service_price(dialogue)
    return {
        "name": name,
        "slug": re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "draft-merchant",
        "industry": industry,
        "address": _PLACEHOLDER,
        "serviceArea": _PLACEHOLDER,
        "businessHours": _PLACEHOLDER,
        "contactPhone": _PLACEHOLDER,
        "packages": [
            {
                "name": "The service in the call",
                "priceRange": price.text if price else _PLACEHOLDER,
                "includes": _PLACEHOLDER,
                "bestFor": _PLACEHOLDER,
            }
        ],
        "faqs": [],
        "bookingRules": {"requiresManualConfirm": True, "requiredFields": ["name", "phone"]},
    }


def _find_service_price(dialogue: Iterable[tuple[str, str]]) -> Price | None:
    for caller_text, reply in dialogue:
        if not _ACCOUNT_BALANCE_TOPIC.has_match(caller_text + reply) and (price := find_price(reply)):
            return price
    return None
