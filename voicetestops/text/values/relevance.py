"""Rates the evidence that a date, time or number in a reply is about a given fact."""

from enum import IntEnum

from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.values.kinds import Fact
from voicetestops.text.values.mentions import Mention
from voicetestops.text.values.model import ValueKind
from voicetestops.text.values.roles import Role
from voicetestops.text.values.units import DAY, PERSON, get_unit_group, is_known_unit, list_stems

_LABEL = LazyPattern(
    r"\b((?:[a-z]+[ _]){0,2}[a-z]+)(?: (?:is|are|of|as|to|be)|:| -|'s|(?<=s)|(?<=size|ount|ople))(?: for"
    r"| now)? \Z|([^ -~]{2,4})[是为:] ?\Z"
)
_ECHO_PREFIX = LazyPattern(
    r"(?:^ ?|\b(?:say|said|that's|that|so|okay|ok|it's|make it|great|got it|no|yes|sorry|actually"
    r"|confirm(?:ing)?"
    r"|you (?:want|need)|i (?:have|heard|got)|chang\w+ (?:\w+ )?to),? )\Z"
)
_ECHO_SUFFIX = LazyPattern(
    r"$|,|对|是?[吗吧]| (?:for|on|at|right|correct|then|instead|please|is that|it is|got)\b"
)
_PARTY_PREFIX = LazyPattern(r"\b(?:table|room|seats?|tickets?|ride|cab) for \Z")
_OTHER_AMOUNT = LazyPattern(
    r"\b(?:fee|balance|cost|price|total|deposit|charge|limit|fare|rate|tax|per|each)s?\b|费|余额|价|押金"
)
_GENERIC_STEMS = frozenset(list_stems("number date time count amount size preferred desired"))
_MAX_LABEL_LENGTH = 40


class Relevance(IntEnum):
    """The strength of the evidence that a value is about a fact."""

    NONE = 0
    #: Enough to confirm an equal value, but not to reject a different one.
    POSSIBLE = 1
    #: A number without a unit, as in "for 4" or "at 7".
    WEAK = 2
    KIND = 3
    ROLE = 4
    #: The unit, or the role and a preceding word, are in the fact's key.
    KEYWORD = 5


def rate_date_or_time(mention: Mention, fact: Fact, role: Role | None, fact_role: Role | None) -> Relevance:
    """Rates a mention with `role` for a fact of the same kind with `fact_role`."""
    if mention.value.kind is ValueKind.COUNT:
        return _rate_bare_hour(mention)
    has_keyword = not mention.stems.isdisjoint(fact.stems - _GENERIC_STEMS - {DAY})
    if role is not None and role is fact_role:
        return Relevance.KEYWORD if has_keyword else Relevance.ROLE
    if role is not None and fact_role is not None and (role is not Role.NEW or fact_role is not Role.START):
        # A drop-off ends a rental, and starts a stay.
        return Relevance.POSSIBLE if {role, fact_role} == {Role.START, Role.END} else Relevance.NONE
    if fact_role is Role.BIRTH:
        return Relevance.KIND if mention.value.date and mention.value.date.year else Relevance.POSSIBLE
    if role in (Role.END, Role.BIRTH) or (fact_role is None and mention.starts_weekday_range):
        return Relevance.POSSIBLE
    return Relevance.ROLE if has_keyword and fact_role is None else Relevance.KIND


def _rate_bare_hour(mention: Mention) -> Relevance:
    if mention.before.endswith(("at ", "around ", "time is ", "time to ", "time: ", ", time ")):
        return (
            Relevance.POSSIBLE
            if len(mention.value.text) == 4 and mention.value.text.isdigit()
            else Relevance.WEAK
        )
    is_possible = mention.before.endswith(("for ", "about ")) or _is_echo(mention)
    return Relevance.POSSIBLE if is_possible and not _PARTY_PREFIX.has_match(mention.gap) else Relevance.NONE


def _is_echo(mention: Mention) -> bool:
    """Returns whether a number without a unit is repeated for confirmation, as in "Did you say 5?"."""
    if mention.value.units or not _ECHO_SUFFIX.regex.match(mention.after):
        return False
    is_list_item = mention.before.endswith(", ") and mention.after.startswith(", ")
    return is_list_item or _ECHO_PREFIX.has_match(mention.before[-_MAX_LABEL_LENGTH:])


def rate_number(mention: Mention, fact: Fact) -> Relevance:
    """Rates a mention for a `COUNT`, `DURATION` or `AMOUNT` fact."""
    value = mention.value
    if fact.kind is ValueKind.AMOUNT:
        return _rate_amount(mention, fact)
    if value.kind not in (ValueKind.COUNT, ValueKind.DURATION):
        return Relevance.NONE
    # A Chinese measure word, as in "2只", is no noun, but the fact's own value has it too.
    if not fact.text.isascii() and (value.text + mention.after).startswith(fact.text):
        return Relevance.KEYWORD
    groups = set(map(get_unit_group, fact.stems))
    known_units = [unit for unit in value.units if is_known_unit(unit)]
    if not fact.stems.isdisjoint(known_units or value.units):
        return Relevance.KEYWORD
    if known_units:
        return _rate_related_unit(mention, fact, known_units[-1], groups)
    if value.units and fact.stems <= {"quantity", "number", "count", "item"}:
        return Relevance.WEAK
    if relevance := _rate_label(mention, fact, groups):
        return relevance
    is_small = len(value.forms[0]) <= 2
    if mention.before.endswith("for ") and PERSON in groups:
        if _PARTY_PREFIX.has_match(mention.gap):
            return Relevance.KIND
        return Relevance.WEAK if is_small and not value.units else Relevance.POSSIBLE
    if _is_echo(mention):
        return Relevance.WEAK if is_small else Relevance.POSSIBLE
    return Relevance.NONE


def _rate_label(mention: Mention, fact: Fact, groups: set[str | None]) -> Relevance:
    """Rates the words before a number, as in "party of 4" or "rooms: 2"."""
    keywords = fact.stems - _GENERIC_STEMS
    label = _LABEL.find_first(mention.gap[-_MAX_LABEL_LENGTH:])
    label_stems = list_stems(label[1] or label[2])[-2:] if label else []
    # The key may also be the verb before the number, as in "serving 12".
    verb_stems = list_stems(mention.gap)[-1:] if mention.gap.endswith("ing ") else []
    if not keywords.isdisjoint(label_stems or verb_stems):
        return Relevance.ROLE
    if "number of " in mention.gap and not keywords.isdisjoint(
        list_stems(mention.gap.rpartition("number of ")[2])[:2]
    ):
        return Relevance.KIND
    is_same_group = not groups.isdisjoint(filter(None, map(get_unit_group, label_stems)))
    if not is_same_group or mention.gap.endswith("to "):
        return Relevance.NONE
    # Adults or children may be only a part of the party.
    return Relevance.KIND if fact.stems.isdisjoint(("adult", "child")) else Relevance.POSSIBLE


def _rate_related_unit(mention: Mention, fact: Fact, unit: str, groups: set[str | None]) -> Relevance:
    group = get_unit_group(unit)
    if group is None or group not in groups:
        return Relevance.NONE
    if group == DAY:
        # "In 15 minutes" is not the length of a stay.
        short_units = ("minut", "hour")
        has_other_scale = not fact.stems.isdisjoint(
            (DAY, "night", "week", "stay") if unit in short_units else short_units
        )
        return Relevance.POSSIBLE if has_other_scale or mention.before.endswith("in ") else Relevance.KIND
    # Adults may be only a part of the party.
    is_part = unit == "adult" and "child" in list_stems(f"{mention.before} {mention.after}")
    return Relevance.POSSIBLE if is_part or "adult" in fact.stems else Relevance.KIND


def _rate_amount(mention: Mention, fact: Fact) -> Relevance:
    has_keyword = not mention.stems.isdisjoint(fact.stems)
    if mention.value.kind is not ValueKind.AMOUNT:
        is_labeled = has_keyword and not mention.value.units and mention.value.kind is ValueKind.COUNT
        return Relevance.WEAK if is_labeled and not mention.before.endswith("in ") else Relevance.NONE
    other = _OTHER_AMOUNT.find_first(mention.gap[-30:] + mention.after[:12])
    if other and other[0] not in fact.description:
        return Relevance.POSSIBLE
    return Relevance.KEYWORD if has_keyword else Relevance.KIND
