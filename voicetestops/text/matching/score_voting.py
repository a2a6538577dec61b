"""Decides on an expected phrase that no transcript has, from the scores that the recognizers gave it."""

from collections.abc import Sequence

from voicetestops.core.asr import MIN_LOG_RATIO, PhraseScore
from voicetestops.core.messages import format_message
from voicetestops.text.matching.closest_passage import Passage, find_closest_passage
from voicetestops.text.matching.hypothesis_voting import PhraseMatch, describe_rejection
from voicetestops.text.matching.phrase_search import find_phrase
from voicetestops.text.matching.token_alignment import CHINESE_NEGATIONS
from voicetestops.text.normalization import normalize_text
from voicetestops.text.tokenizer import SINGLE_CHARACTER_WORDS, Token, tokenize_speech

#: The first fallback pass accepts a phrase that is about as probable as its transcript.
_MIN_UNCONFIRMED_LOG_RATIO = -2.0
#: A later pass has a larger model, which gives a phrase that was not spoken a lower score.
_MIN_CONFIRMED_LOG_RATIO = -5.0
_MIN_GARBLED_SIMILARITY = 0.75
#: Characters that decide the meaning of a phrase without being part of a longer word.
_DECISIVE_CHARACTERS = f"{CHINESE_NEGATIONS}买卖"


def is_ruled_out(phrase: str, hypotheses: Sequence[str], log_ratios: Sequence[float]) -> bool:
    """Returns whether the latest of `log_ratios` shows that `phrase` was not spoken."""
    if len(hypotheses) < 2 or not log_ratios or log_ratios[-1] >= _MIN_CONFIRMED_LOG_RATIO:
        return False
    previous, latest = (find_closest_passage(phrase, hypothesis) for hypothesis in hypotheses[-2:])
    if latest and _is_garbled_phrase(latest, hypotheses[-1]):
        return False
    # The smaller Mandarin model also turns a phrase into real words that sound like it.
    if (
        len(log_ratios) == 1
        and _is_mandarin(phrase)
        and latest
        and latest.similarity >= _MIN_GARBLED_SIMILARITY
    ):
        return False
    has_agreement = (previous and previous.spelling) == (latest and latest.spelling)
    return has_agreement or len(log_ratios) > 1 or log_ratios[-1] <= MIN_LOG_RATIO


def _is_mandarin(phrase: str) -> bool:
    return any(token.kind == "han" for token in tokenize_speech(phrase).spoken_order)


def _is_garbled_phrase(passage: Passage, hypothesis: str) -> bool:
    """A model is sure of the wrong syllables of a strong accent, but they form no words."""
    return passage.similarity >= _MIN_GARBLED_SIMILARITY and any(
        token.span in passage.differences and _is_meaningless(token)
        for token in tokenize_speech(hypothesis).spoken_order
    )


def vote_on_scores(
    phrase: str, hypotheses: Sequence[str], scores: Sequence[PhraseScore]
) -> PhraseMatch | None:
    """Returns a match of a Mandarin phrase if its latest score is high, and it replaces an ASR error.

    `scores` has at most one item for each pass and phrase, in the order of the passes.
    """
    phrase_scores = [score for score in scores if score.phrase == phrase]
    if not phrase_scores or describe_rejection(phrase, hypotheses):
        return None
    *earlier_scores, score = phrase_scores
    if score.log_ratio < (_MIN_CONFIRMED_LOG_RATIO if earlier_scores else _MIN_UNCONFIRMED_LOG_RATIO):
        return None
    texts = [text for text in map(normalize_text, hypotheses) if score.replaced_text in text]
    # Text on which every pass agrees may be a name, which the dictionary does not have.
    if not 0 < len(texts) < len(hypotheses) or not _is_misspelling(phrase, score.replaced_text, texts[-1]):
        return None
    note = format_message(
        "matching.scored_match",
        '"{matched_text}" was heard, which is not a word, and the audio also fits "{phrase}".',
        matched_text=score.replaced_text,
        phrase=phrase,
    )
    return PhraseMatch(score.replaced_text, True, note)


def _is_misspelling(phrase: str, replaced_text: str, text: str) -> bool:
    """Returns whether `replaced_text`, in `text`, differs from `phrase` only in meaningless characters."""
    start = text.index(replaced_text)
    end = start + len(replaced_text)
    expected = tokenize_speech(phrase).spoken_order
    actual = [token for token in tokenize_speech(text).spoken_order if start <= token.span[0] < end]
    return (
        len(actual) == len(expected)
        and all(map(_may_be_mistaken, expected, actual, strict=True))
        and find_phrase(phrase, text[:start] + phrase + text[end:]) is not None
    )


def _may_be_mistaken(expected: Token, actual: Token) -> bool:
    if expected.text == actual.text:
        return True
    if any(token.kind != "han" or token.text in _DECISIVE_CHARACTERS for token in (expected, actual)):
        return False
    is_homophone = not expected.pronunciations.isdisjoint(actual.pronunciations)
    return is_homophone or _is_meaningless(actual)


def _is_meaningless(token: Token) -> bool:
    return token.kind == "han" and not (token.is_in_compound_word or token.text in SINGLE_CHARACTER_WORDS)
