"""Infers the data type of a fact from its key and its value."""

from functools import lru_cache
from typing import NamedTuple

from voicetestops.text.dictation import scan_codes
from voicetestops.text.lexicon import KeywordPattern, LazyPattern
from voicetestops.text.values.extraction import find_values, prepare_text
from voicetestops.text.values.model import PartialDate, Value, ValueKind
from voicetestops.text.values.units import DAY, PERSON, get_unit_group, list_stems, split_key

BOOLEANS = {
    **dict.fromkeys(("yes", "true", "是", "是的", "要", "需要", "有"), True),
    **dict.fromkeys(("no", "false", "否", "不是", "不要", "不需要", "没有"), False),
}
_COUNT_KEY = KeywordPattern(
    r"(?:number|num|no\.?) of|^num(?:ber)? (?!plate)\w+|how many|count|size|quantity", "人数|数量|几"
)
_PHONE_KEY = KeywordPattern(
    r"(?:tele|cell)?phone|mobile|cell|tel|fax|(?:callback|contact) number", "电话|手机|联系方式"
)
_CODE_KEY = KeywordPattern(
    r"id|(?:zip|post|pass)?code|zip|pin|number|no|reference|ref|ssn|cvv|otp|plate|digits|last ?(?:4|four)"
    r"|extension",
    "号|码|邮编|后.位",
)
_DATE_KEY = KeywordPattern(
    r"date|day|when|dob|birth(?:day|date)?|check ?(?:in|out)", "日期|哪天|生日|时间|星期"
)
_TIME_KEY = KeywordPattern(r"time|when|hour|slot", "时间|几点")
_AMOUNT_KEY = KeywordPattern(r"amount|price|budget|cost|payment|fare|rent|salary|income", "金额|预算|价")
_ADDRESS_KEY = KeywordPattern(r"address|street", "地址")
_NAME_KEY = KeywordPattern(
    r"^(?:(?:my|your|the|full|first|last|given|family|middle|legal|maiden|and|caller|customer|guest"
    r"|patient|contact"
    r"|passenger|client|user|member|account|card|holder|cardholder|booking|reservation|recipient|lead"
    r"|appointment|order|s)s?\W+)*"
    r"(?:(?:sur|first|last|full)?name)(?: (?:on|for) .*)?$",
    "姓名|名字|^姓氏?$|称呼|联系人",
)
_TITLE_KEY = KeywordPattern(r"name|title|song|album|movie|artist|restaurant|hotel|city", "名")
_STREET_ADDRESS = LazyPattern(
    r"\d+[a-z]? .*\b(?:st(?:reet)?|ave(?:nue)?|r(?:oa)?d|boulevard|blvd|lane|drive|way|court|place"
    r"|terrace)\b|[路街道巷].*号"
)
_PHONE_NUMBER = LazyPattern(r"\+\d[\d ().-]{7,}|(?:1[ .-])?\(?\d{3}[ ).-]{1,2}\d{3}[ .-]\d{4}|1[3-9]\d{9}")
#: Words that qualify a value without making it free text.
_QUALIFIER_STEMS = frozenset(
    list_stems(
        "later just only any time after before between morning afternoon evening night early late"
        " approximately"
        " maybe table old o clock t z us"
    )
)
_OPEN_ENDED = KeywordPattern(
    r"after(?! tomorrow)|before|between|by|any|anytime|except|not|under|over|least|most|up to|within|from"
    r"|until",
    "以[前后上下内]|之[前后间]|[点半][前后]|不超过",
)
_MAX_HAN_QUALIFIER_LENGTH = 3


class Fact(NamedTuple):
    """A key and a value, parsed."""

    key: str
    text: str
    kind: ValueKind
    #: The normalized words of `key`.
    description: str
    #: The stems of `description`, and the units in `text`.
    stems: frozenset[str]
    values: tuple[Value, ...]
    #: Whether `text` is a bound or a range, such as "after 5 pm", which other values may satisfy.
    is_open_ended: bool


def classify_fact(key: str, value: str) -> ValueKind:
    """Returns the data type of `value`. `key` is a plain description or an identifier, and may be empty."""
    return parse_fact(key, value).kind


@lru_cache(maxsize=4096)
def parse_fact(key: str, text: str) -> Fact:
    """Returns the fact with its kind and its typed values."""
    description = prepare_text(split_key(key)).normalized
    values = find_values(text)
    kind = _infer_kind(description, text, values)
    stems = {*list_stems(description), *(unit for value in values for unit in value.units)}
    if kind is ValueKind.COUNT and stems <= {"siz", "number", "count"}:
        stems.add(PERSON)
    if kind is ValueKind.DATE and values[0].kind is ValueKind.COUNT and values[0].forms[0].isdigit():
        values = (values[0]._replace(kind=kind, date=PartialDate(day=int(values[0].forms[0])), time=None),)
    normalized = prepare_text(text).normalized
    is_open_ended = _OPEN_ENDED.has_match(_remove_values(normalized, values)) or "budget" in stems
    return Fact(key, text, kind, description, frozenset(stems), values, is_open_ended)


def extract_code(text: str) -> str:
    """Returns the letters and digits of the longest code in `text`, which may be dictated in words."""
    normalized = prepare_text(text).normalized
    if " " not in normalized and normalized.isascii() and any(map(str.isdigit, normalized)):
        return "".join(filter(str.isalnum, normalized))
    codes = [code.characters for code in scan_codes(normalized)]
    return max(codes, key=len, default="".join(filter(str.isalnum, normalized)))


def _infer_kind(description: str, text: str, values: tuple[Value, ...]) -> ValueKind:
    normalized = prepare_text(text).normalized
    kinds = {value.kind for value in values}
    if normalized.rstrip(".!。") in BOOLEANS:
        return ValueKind.BOOLEAN
    if ValueKind.EMAIL in kinds:
        return ValueKind.EMAIL
    if _NAME_KEY.has_match(description):
        return ValueKind.NAME
    if _STREET_ADDRESS.regex.search(normalized) or _ADDRESS_KEY.has_match(description):
        return ValueKind.ADDRESS
    if kind := _infer_identifier_kind(description, normalized, kinds):
        return kind
    if not values or _TITLE_KEY.has_match(description.rpartition(" ")[2]):
        return ValueKind.TEXT
    remainder = _remove_values(normalized, values)
    is_bare = (
        _QUALIFIER_STEMS.issuperset(list_stems(remainder))
        and sum(not character.isascii() for character in remainder) <= _MAX_HAN_QUALIFIER_LENGTH
    )
    return _infer_typed_kind(description, values, is_bare=is_bare)


def _infer_identifier_kind(description: str, normalized: str, kinds: set[ValueKind]) -> ValueKind | None:
    if _COUNT_KEY.has_match(description) or _AMOUNT_KEY.has_match(description):
        return None
    if kinds and (_PHONE_KEY.has_match(description) or _PHONE_NUMBER.regex.fullmatch(normalized)):
        return ValueKind.PHONE if ValueKind.CODE in kinds else None
    if (
        _CODE_KEY.has_match(description)
        and not _DATE_KEY.has_match(description)
        and "几号" not in description
    ):
        return ValueKind.CODE if kinds or (" " not in normalized and normalized.isascii()) else None
    return None


def _infer_typed_kind(description: str, values: tuple[Value, ...], *, is_bare: bool) -> ValueKind:
    kinds = {value.kind for value in values}
    first = values[0]
    has_time_key, has_date_key = _TIME_KEY.has_match(description), _DATE_KEY.has_match(description)
    has_count_key = _COUNT_KEY.has_match(description)
    if not (is_bare or has_time_key or has_date_key or has_count_key or _AMOUNT_KEY.has_match(description)):
        return ValueKind.TEXT
    if ValueKind.DATE in kinds:
        return ValueKind.DATE_TIME if any(value.time for value in values) else ValueKind.DATE
    if ValueKind.TIME in kinds or (first.time and has_time_key and not has_count_key):
        return ValueKind.TIME
    if first.kind in (ValueKind.AMOUNT, ValueKind.DURATION):
        return first.kind
    if _AMOUNT_KEY.has_match(description) and not has_count_key:
        return ValueKind.AMOUNT
    if first.kind is ValueKind.CODE:
        return ValueKind.CODE
    if has_date_key and not has_count_key and not first.units and len(first.forms[0]) <= 2:
        return ValueKind.DATE
    is_duration = not first.units and DAY in map(get_unit_group, list_stems(description))
    return ValueKind.DURATION if is_duration else ValueKind.COUNT


def _remove_values(normalized: str, values: tuple[Value, ...]) -> str:
    for value in reversed(values):
        normalized = f"{normalized[: value.span[0]]} {normalized[value.span[1] :]}"
    return normalized
