"""Finds the read-backs of phone numbers, identifiers and email addresses."""

import re
from collections.abc import Iterator, Sequence

from voicetestops.text.dictation import Code, scan_codes
from voicetestops.text.lexicon import KeywordPattern
from voicetestops.text.normalization import Span
from voicetestops.text.phone_numbers import MIN_PHONE_DIGITS
from voicetestops.text.values.comparison import compare_codes
from voicetestops.text.values.context import get_sentence_context, is_stated
from voicetestops.text.values.extraction import find_values, prepare_text
from voicetestops.text.values.kinds import Fact, extract_code
from voicetestops.text.values.model import Agreement, ValueKind, to_agreement
from voicetestops.text.values.phrases import find_phrase
from voicetestops.text.values.similarity import are_confusable_numbers, measure_similarity, sounds_similar
from voicetestops.text.values.units import list_stems

type Match = tuple[Span, Agreement]

_SUFFIX_CUE = KeywordPattern(
    r"end(?:s|ing)?(?: in| with)?|last (?:\w+ )?(?:digits|four|4)", "尾号|后四位|结尾"
)
_AGENT_CONTACT = KeywordPattern(
    r"us|our|their|them|(?:call|dial|email|contact)(?= $)", "我们的|客服|拨打|致电|本店"
)
_CALLER_CONTACT = KeywordPattern(
    r"your (?:\w+ )?(?:(?:tele)?phone|number|mobile|cell)|you (?:back )?(?:at|on)"
    r"|(?:text|confirmation|reminder|message|link) to|(?:phone|callback|contact)(?: number)?",
    "您的?(?:电话|手机|号码)|联系电话|手机号",
)
#: These introduce a read-back without naming its fact.
_ECHO_CUE = KeywordPattern("i (?:have|got|heard)|you (?:said|say)")
#: Labels of codes. One that a fact's key lacks marks a code as being about something else.
_CODE_LABELS = frozenset(
    list_stems(
        "confirmation reference booking reservation order ticket case claim tracking card account zip"
        " flight room"
    )
)
_GENERIC_STEMS = frozenset(list_stems("number code id last digits four"))
_MIN_SIMILARITY = 0.7
_MIN_SIMILAR_LENGTH = 5
_MAX_LABEL_LENGTH = 40
#: Speech recognition confuses letters more often than digits.
_CONFUSABLE_CHARACTERS = str.maketrans("cdegptvznfxjk8hyo", "bbbbbbbbmssaaaai0")


def find_code(
    reply_text: str, fact: Fact, other_facts: Sequence[Fact], *, is_transcribed: bool
) -> Match | None:
    """Returns the best read-back of a `PHONE` or `CODE` fact, or None."""
    text = prepare_text(reply_text).normalized
    expected = extract_code(fact.text)
    codes = scan_codes(text)
    other_codes = (
        [extract_code(other.text) for other in other_facts if other.kind in (ValueKind.PHONE, ValueKind.CODE)]
        if codes
        else []
    )
    matches = [match for code in codes for match in _match_code(text, code, fact, expected, other_codes)]
    span, agreement = max(matches, key=lambda match: match[1], default=(None, None))
    if agreement is not Agreement.SAME and (literal_span := find_phrase(text, (expected,))):
        # A code of a few characters equals many a count.
        is_labeled = not fact.stems.isdisjoint(list_stems(get_sentence_context(text, literal_span)[0])[-2:])
        if is_labeled or (agreement is None and len(expected) > 2):
            return literal_span, Agreement.SAME
    # The scan takes the first letter of "A 8K216" for a word.
    is_split = agreement is Agreement.DIFFERENT and expected[:1].isalpha()
    if is_split and (match := re.search(rf"(?<![a-z\d]){'[ ·-]?'.join(expected)}(?![a-z\d])", text)):
        return match.span(), Agreement.SAME
    if span is None or agreement is None:
        return None
    if is_transcribed and agreement is Agreement.DIFFERENT:
        actual = extract_code(text[slice(*span)])
        if _is_confusable(expected, actual):
            return span, Agreement.UNCERTAIN
    return span, agreement


def _match_code(text: str, code: Code, fact: Fact, expected: str, other_codes: list[str]) -> Iterator[Match]:
    span, actual = (code.start, code.end), code.characters
    before, after = get_sentence_context(text, span)
    label = before[-_MAX_LABEL_LENGTH:]
    if compare_codes(expected, actual) is Agreement.SAME or _has_adjacent_number(text, code, expected):
        yield span, Agreement.SAME
        return
    if actual.isalpha() != expected.isalpha() or not is_stated(before, after):
        return
    label_stems = list_stems(label)[-4:]
    has_keyword = not (fact.stems - _GENERIC_STEMS).isdisjoint(label_stems) or (
        not fact.description.isascii() and fact.description[:2] in label[-10:]
    )
    has_other_label = not has_keyword and not _CODE_LABELS.isdisjoint(label_stems[-2:])
    if fact.kind is ValueKind.PHONE:
        if _AGENT_CONTACT.has_match(label):
            return
        is_echo = _ECHO_CUE.has_match(label) and not _resembles_any(actual, other_codes)
        has_keyword = not has_other_label and (is_echo or _CALLER_CONTACT.has_match(label))
    if len(actual) <= len(expected) + 1 and _SUFFIX_CUE.find_first(
        label + after[:3], max(0, len(label) - 24)
    ):
        # The count in "the last four, 0142" is part of the code that was scanned.
        is_suffix = expected.endswith(actual.removeprefix("4") if len(actual) == 5 else actual)
        is_other_suffix = any(other.endswith(actual) for other in other_codes)
        has_noun = has_keyword or (not has_other_label and (fact.kind is ValueKind.PHONE or not other_codes))
        if is_suffix or (has_noun and not is_other_suffix):
            yield span, to_agreement(is_suffix)
        return
    if has_other_label or (actual in other_codes and not has_keyword):
        return
    if (
        fact.kind is ValueKind.PHONE
        and len(actual) >= MIN_PHONE_DIGITS
        and len(actual) + 3 == len(expected)
        and expected.endswith(actual)
    ):
        yield span, Agreement.SAME
    elif (has_keyword and abs(len(actual) - len(expected)) <= max(1, len(expected) // 3)) or _resembles_any(
        actual, [expected]
    ):
        yield span, Agreement.DIFFERENT


def _resembles_any(actual: str, codes: Sequence[str]) -> bool:
    return len(actual) >= _MIN_SIMILAR_LENGTH and any(
        measure_similarity(code, actual) >= _MIN_SIMILARITY for code in codes
    )


def _has_adjacent_number(text: str, code: Code, expected: str) -> bool:
    """Returns whether `code` is `expected` joined to another value, as in "202-555-0142, 4 at 7"."""
    characters = ""
    is_dictated = code.is_dictated
    for index, symbol in enumerate(code.symbols):
        characters += symbol.characters
        is_last = index + 1 == len(code.symbols)
        if is_last or (text[symbol.end] in ",." and not is_dictated):
            if characters == expected:
                return True
            characters = ""
    return False


def _is_confusable(expected: str, actual: str) -> bool:
    if expected.isdigit() and actual.isdigit():
        shorter, longer = sorted((expected, actual), key=len)
        # A recognizer often drops or repeats one digit of a long number.
        deletions = (longer[:index] + longer[index + 1 :] for index in range(len(longer)))
        return shorter in deletions or are_confusable_numbers(expected[-len(actual) :], actual)
    return expected.translate(_CONFUSABLE_CHARACTERS) == actual.translate(_CONFUSABLE_CHARACTERS)


def find_email(reply_text: str, fact: Fact, *, is_transcribed: bool) -> Match | None:
    """Returns the best read-back of an `EMAIL` fact, or None."""
    text = prepare_text(reply_text).normalized
    expected = next(value.forms[0] for value in fact.values if value.kind is ValueKind.EMAIL)
    matches: list[Match] = []
    for value in find_values(reply_text):
        if value.kind is not ValueKind.EMAIL:
            continue
        actual = value.forms[0]
        before = get_sentence_context(text, value.span)[0]
        # The spoken form of "danawhitfield@" has a space, before which the value does not start.
        is_split = "@" not in value.text and ("".join(before.split()) + actual).endswith(expected)
        if actual == expected or is_split:
            matches.append((value.span, Agreement.SAME))
        elif not actual.startswith("us@") and not _AGENT_CONTACT.has_match(
            before[-_MAX_LABEL_LENGTH:].replace("email ", "")
        ):
            is_uncertain = (
                is_transcribed
                and sounds_similar(
                    expected.partition("@")[0][-len(actual.partition("@")[0]) - 2 :], actual.partition("@")[0]
                )
                and sounds_similar(expected.partition("@")[2], actual.partition("@")[2])
            )
            if "you" in before or measure_similarity(expected, actual) >= _MIN_SIMILARITY:
                matches.append((value.span, Agreement.UNCERTAIN if is_uncertain else Agreement.DIFFERENT))
    return max(matches, key=lambda match: match[1], default=None)
