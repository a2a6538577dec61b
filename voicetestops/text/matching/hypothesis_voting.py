"""Decides whether a phrase was spoken, from several ASR hypotheses of one reply.

`hypotheses` is always ordered by accuracy, with the most accurate last. `eligible_hypotheses` is the subset
in which a check accepts a match. The other hypotheses can only confirm or reject that match.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise, takewhile

from voicetestops.core.messages import Message, format_message
from voicetestops.text.matching.phrase_search import (
    describe_match,
    find_ignoring_tones,
    find_phrase,
    find_token_matches,
)
from voicetestops.text.normalization import has_han_character, normalize_text
from voicetestops.text.numbers import CURRENCY_NAMES
from voicetestops.text.tokenizer import TokenSequence, is_homophone, tokenize_speech

#: 13 to 19 and 30 to 90, which are confusable in narrowband audio. They may follow a prefix, as in 2:15.
_TEEN_OR_TENS_PATTERN = re.compile(r"(?:\d+[:.])?(1[3-9]|[3-9]0)")
#: A recognizer may write "two dollars and five cents" as $2.5, which equals $2.50.
_TENS_OF_CENTS_PATTERN = re.compile(r"\d+\.([1-9])0")


@dataclass(frozen=True)
class PhraseMatch:
    """The result of `vote_on_phrase`."""

    #: The matched part of one normalized hypothesis.
    matched_text: str
    #: False if a more accurate hypothesis might reject the match.
    is_confident: bool
    #: Explains the match. None for a literal match.
    note: Message | None


def vote_on_phrase(
    phrase: str, hypotheses: Sequence[str], eligible_hypotheses: Sequence[str]
) -> PhraseMatch | None:
    """Returns the best match of `phrase`, or None if there is none or it is rejected."""
    if describe_rejection(phrase, hypotheses):
        return None
    for hypothesis in reversed(eligible_hypotheses):
        if matched_text := find_phrase(phrase, hypothesis, allow_tone_errors=False):
            is_confident = len(hypotheses) > 1 or not _list_confusable_phrases(phrase)
            return PhraseMatch(matched_text, is_confident, describe_match(phrase, matched_text))
    for hypothesis in reversed(eligible_hypotheses):
        if matched_text := find_phrase(phrase, hypothesis):
            return PhraseMatch(matched_text, False, describe_match(phrase, matched_text))
    if matched_text := _find_disputed_tone_variant(phrase, hypotheses):
        return PhraseMatch(matched_text, False, describe_match(phrase, matched_text))
    return None


def correct_hypotheses(
    phrases: Sequence[str], hypotheses: Sequence[str], eligible_hypotheses: Sequence[str]
) -> list[tuple[str, list[str]]]:
    """Substitutes the phrases that only voting finds into the eligible hypotheses.

    Returns each hypothesis that changed, most accurate first, with the notes that explain its substitutions.
    """
    matches: dict[str, PhraseMatch] = {}
    if len(hypotheses) > 1:
        for phrase in phrases:
            if any(find_phrase(phrase, hypothesis) for hypothesis in eligible_hypotheses):
                continue
            if match := vote_on_phrase(phrase, hypotheses, eligible_hypotheses):
                matches[phrase] = match
    corrections = []
    for hypothesis in reversed(eligible_hypotheses):
        text = normalize_text(hypothesis)
        notes: list[str] = []
        for phrase, match in matches.items():
            if match.note and match.matched_text in text:
                text = text.replace(match.matched_text, phrase)
                notes.append(match.note)
        if notes:
            corrections.append((text, notes))
    return corrections


def describe_rejection(phrase: str, hypotheses: Sequence[str]) -> Message | None:
    """Returns a note if a more accurate hypothesis has a confusable instead: 15 for 50, 被子 for 杯子."""
    *earlier_hypotheses, best_hypothesis = hypotheses
    if not earlier_hypotheses or find_phrase(phrase, best_hypothesis, allow_tone_errors=False):
        return None
    supporting_hypotheses = [
        hypothesis
        for hypothesis in earlier_hypotheses
        if find_phrase(phrase, hypothesis, allow_tone_errors=False)
    ]
    if supporting_hypotheses:
        # A later hypothesis that has neither number does not outvote one that has the confusable.
        support = supporting_hypotheses[-1]
        later_hypotheses = takewhile(lambda hypothesis: hypothesis != support, reversed(hypotheses))
        confusables = {
            confusable
            for hypothesis in later_hypotheses
            for confusable in _find_confusable_numbers(phrase, hypothesis, support)
        }
    else:
        confusables = _vote_on_confusable_words(phrase, hypotheses)
    if not confusables:
        return None
    return format_message(
        "matching.rejected",
        'A fallback ASR pass transcribed "{confusable}", which is not "{phrase}".',
        confusable=min(confusables),
        phrase=phrase,
    )


def is_unanimous_substitution(phrase: str, hypotheses: Sequence[str]) -> bool:
    """Returns whether all `hypotheses` have the same word, which differs from `phrase` only in tone."""
    return bool(set.intersection(*(_find_confusable_words(phrase, hypothesis) for hypothesis in hypotheses)))


def is_confirmed_tone_error(phrase: str, hypotheses: Sequence[str]) -> bool:
    """Returns whether a match that ignores a tone needs no further pass, since none has another word there.

    It takes two passes that have the syllables of `phrase`, or one with the largest model.
    """
    if any(_find_confusable_words(phrase, hypothesis) for hypothesis in hypotheses):
        return False
    match_count = sum(find_phrase(phrase, hypothesis) is not None for hypothesis in hypotheses)
    return match_count > 1 or (len(hypotheses) > 2 and find_phrase(phrase, hypotheses[-1]) is not None)


def has_teen_or_tens_only(phrase: str) -> bool:
    """Returns whether `phrase` has a number like 15 or 50, and no amount that may be written ambiguously."""
    has_tens_of_cents = re.search(
        r"\d\.[1-9]0?\b", " ".join(token.text for token in tokenize_speech(phrase).spoken_order)
    )
    return bool(_list_confusable_phrases(phrase)) and not has_tens_of_cents


def _find_disputed_tone_variant(phrase: str, hypotheses: Sequence[str]) -> str | None:
    """Returns a tone variant of `phrase` on which two hypotheses disagree, or None.

    If one hypothesis has 爆笑 and another has 报效, both have probably mistaken the tones of 报销.
    """
    variant_lists = [
        [match.extract_text(hypothesis) for match in find_ignoring_tones(phrase, hypothesis)]
        for hypothesis in reversed(hypotheses)
    ]
    for variants, other_variants in combinations(filter(None, variant_lists), 2):
        if set(variants).isdisjoint(other_variants):
            return variants[0]
    return None


def _find_confusable_numbers(phrase: str, hypothesis: str, earlier_hypothesis: str) -> set[str]:
    """Returns the confusables of `phrase` that `hypothesis` has more often than `earlier_hypothesis`."""
    return {
        find_phrase(confusable, hypothesis) or confusable
        for confusable in _list_confusable_phrases(phrase)
        if _count_matches(confusable, hypothesis) > _count_matches(confusable, earlier_hypothesis)
    }


def _count_matches(phrase: str, hypothesis: str) -> int:
    return len({match.span for match in find_token_matches(phrase, hypothesis)})


def _list_confusable_phrases(phrase: str) -> list[str]:
    """Returns the variants of an English phrase with one number confused: 15 and 50, or 50 and 5 cents."""
    if has_han_character(phrase):  # Not by its tokens, since the only token of 两点半 is the number 2:30.
        return []
    words = [token.text for token in tokenize_speech(phrase).spoken_order]
    confusable_phrases = []
    for index, (word, next_word) in enumerate(pairwise([*words, ""])):
        # Inverse normalization removes the trailing zero of $2.50.
        lacks_trailing_zero = next_word in CURRENCY_NAMES.values() and re.fullmatch(r"\d+\.\d", word)
        for number in _list_confusable_numbers(f"{word}0" if lacks_trailing_zero else word):
            confusable_phrases.append(" ".join([*words[:index], number, *words[index + 1 :]]))
    return confusable_phrases


def _list_confusable_numbers(number: str) -> list[str]:
    prefix = number[:-2]
    confusables = []
    if match := _TEEN_OR_TENS_PATTERN.fullmatch(number):
        tens_digit, units_digit = divmod(int(match[1]), 10)
        confusables.append(f"{prefix}{units_digit}0" if tens_digit == 1 else f"{prefix}1{tens_digit}")
    if match := _TENS_OF_CENTS_PATTERN.fullmatch(number):
        confusables.append(f"{prefix}0{match[1]}")
    return confusables


def _vote_on_confusable_words(phrase: str, hypotheses: Sequence[str]) -> set[str]:
    """Returns the confusable words of the most accurate hypothesis that the others do not contradict."""
    # A hypothesis that lacks one of the phrase's syllables is no evidence about their tones.
    votes = [
        _find_confusable_words(phrase, hypothesis)
        for hypothesis in hypotheses
        if find_ignoring_tones(phrase, hypothesis)
    ]
    if not votes:
        return set()
    *earlier_votes, best_vote = votes
    earlier_words = set[str]().union(*earlier_votes)
    return best_vote & earlier_words if earlier_words else best_vote


def _find_confusable_words(phrase: str, hypothesis: str) -> set[str]:
    """Returns the dictionary words in `hypothesis` that differ from a part of `phrase` only in tone.

    A match is ignored if one of its differing characters forms no word, since that indicates an ASR error.
    """
    confusable_words: set[str] = set()
    for match in find_ignoring_tones(phrase, hypothesis):
        token_pairs = zip(tokenize_speech(phrase).spoken_order, match.tokens, strict=True)
        substitutions = [
            (_get_enclosing_word(match.tokens, index), is_homophone(expected_token, actual_token))
            for index, (expected_token, actual_token) in enumerate(token_pairs)
            if expected_token.text != actual_token.text
        ]
        if all(word for word, _ in substitutions):
            confusable_words.update(word for word, has_same_tone in substitutions if not has_same_tone)
    return confusable_words


def _get_enclosing_word(tokens: TokenSequence, index: int) -> str:
    """Returns the compound word that contains `tokens[index]`, or "" if there is none within `tokens`."""
    preceding_count, following_count = tokens[index].word_extent
    start = index - preceding_count
    end = index + following_count + 1
    if not tokens[index].is_in_compound_word or start < 0 or end > len(tokens):
        return ""
    return "".join(token.text for token in tokens[start:end])
