"""Decides whether a fallback ASR pass could change a check's result, and which clips it must transcribe.

Requires the voice extra.
"""

from collections.abc import Sequence
from itertools import pairwise

from voicetestops.checks.asr_confidence import (
    get_log_ratio,
    has_conclusive_numbers,
    has_uncertain_word,
    is_conclusive,
    is_improbable,
    join_clips,
    may_hide_phrase,
)
from voicetestops.checks.base import AsrPolicy, Check
from voicetestops.checks.text_match import (
    MustContainAll,
    MustContainAny,
    MustMatch,
    MustNotContain,
    MustNotMatch,
)
from voicetestops.core.asr import PhraseScore
from voicetestops.core.conversation import TranscribedClip
from voicetestops.text.matching.closest_passage import find_closest_passage
from voicetestops.text.matching.hypothesis_voting import (
    has_teen_or_tens_only,
    is_confirmed_tone_error,
    is_unanimous_substitution,
    vote_on_phrase,
)
from voicetestops.text.matching.phrase_search import (
    find_ignoring_tones,
    find_phrase,
    is_near_match,
)
from voicetestops.text.matching.regex_literals import extract_literal_phrases
from voicetestops.text.matching.score_voting import is_ruled_out, vote_on_scores
from voicetestops.text.normalization import has_han_character

#: A shorter literal from a pattern has a near match in almost every reply.
_MIN_LITERAL_BYTES = 4
#: After this many passes, another one finds only phrases that already have a near match.
_MAX_PASSES_WITHOUT_NEAR_MATCH = 3
#: "national day" is this similar to "national bank", and most replies have nothing that is.
_MIN_FORBIDDEN_SIMILARITY = 0.7
_SCORED_CHECKS = (MustContainAny, MustContainAll)
_PHRASE_CHECKS = (*_SCORED_CHECKS, MustNotContain)


def contains_phrase(phrase: str, transcript: str) -> bool:
    """Returns whether `phrase` occurs in `transcript`, allowing for the ways in which ASR writes speech."""
    return find_phrase(phrase, transcript) is not None


def needs_fallback_asr(
    check: Check,
    hypotheses: Sequence[str],
    clips: Sequence[TranscribedClip],
    scores: Sequence[PhraseScore],
    *,
    passed: bool,
) -> bool:
    """Returns whether another ASR pass could change the result that `check` has on `hypotheses`.

    `clips` are the parts of the first hypothesis. `passed` is true if the check passed.
    """
    phrases = _list_phrases(check)
    is_negative_assertion = isinstance(check, MustNotContain | MustNotMatch)
    if _is_decided_by_scores(check, hypotheses, clips, scores, passed=passed):
        return False
    if len(hypotheses) == 1:
        if not passed:
            return not clips or bool(list_uncertain_clips(check, clips))
        # In Mandarin, the first pass turns one phrase in thirty into text that is not even a near match.
        if check.asr_policy is AsrPolicy.PREFER_FALLBACK and has_han_character(hypotheses[0]):
            return not clips or bool(list_uncertain_clips(check, clips))
    if len(hypotheses) >= _MAX_PASSES_WITHOUT_NEAR_MATCH and not any(
        _is_ambiguous(phrase, hypotheses) for phrase in phrases
    ):
        return False
    if is_negative_assertion and passed:
        near_phrases = [phrase for phrase in phrases if _is_nearly_present(phrase, hypotheses, clips)]
        return any(_is_absence_uncertain(phrase, hypotheses, clips) for phrase in near_phrases)
    if not is_negative_assertion and not passed:
        if not phrases:
            return has_han_character(hypotheses[-1])
        return any(_is_absence_uncertain(phrase, hypotheses, clips) for phrase in phrases)
    return not _has_confident_match(check, phrases, hypotheses, clips)


def list_uncertain_clips(check: Check, clips: Sequence[TranscribedClip]) -> list[int]:
    """Returns the indices of the clips in which a better transcript could change the result of `check`."""
    if not isinstance(check, _PHRASE_CHECKS):  # Any word, or the way a number is written, may decide it.
        return list(range(len(clips)))
    indices: set[int] = set()
    for phrase in check.phrases:
        indices |= {index for index, clip in enumerate(clips) if may_hide_phrase(phrase, clip)}
        for index, pair in enumerate(pairwise(clips)):
            if _spans_clips(phrase, pair):
                indices |= {index, index + 1}
        if len(clips) > 2 and not indices and _spans_clips(phrase, clips):
            return list(range(len(clips)))
    return sorted(indices)


def list_unscored_phrases(checks: Sequence[Check], clip: TranscribedClip) -> tuple[str, ...]:
    """Returns the phrases that the first model should score on `clip`. It is too weak for Mandarin."""
    return tuple(
        phrase
        for phrase in _list_expected_phrases(checks)
        if clip.word_confidences
        and not has_han_character(phrase + clip.text)
        and phrase not in dict(clip.phrase_log_ratios)
        and not contains_phrase(phrase, clip.text)
        and may_hide_phrase(phrase, clip)
    )


def list_scored_phrases(checks: Sequence[Check]) -> list[str]:
    """Returns the phrases that a fallback pass should score: those that `checks` expect in Mandarin."""
    return list(filter(has_han_character, _list_expected_phrases(checks)))


def _list_expected_phrases(checks: Sequence[Check]) -> list[str]:
    phrases = [phrase for check in checks if isinstance(check, _SCORED_CHECKS) for phrase in check.phrases]
    return list(dict.fromkeys(phrases))


def _is_decided_by_scores(
    check: Check,
    hypotheses: Sequence[str],
    clips: Sequence[TranscribedClip],
    scores: Sequence[PhraseScore],
    *,
    passed: bool,
) -> bool:
    if not isinstance(check, _SCORED_CHECKS):
        return False
    phrases = check.phrases
    if passed:
        matches = [vote_on_scores(phrase, hypotheses, scores) for phrase in phrases]
        return any(matches) if isinstance(check, MustContainAny) else all(matches)
    return all(
        _is_absent_from_clips(phrase, clips)
        or is_ruled_out(phrase, hypotheses, _list_log_ratios(phrase, clips, scores))
        or vote_on_phrase(phrase, hypotheses, hypotheses)
        or vote_on_scores(phrase, hypotheses, scores)
        for phrase in phrases
    )


def _is_absent_from_clips(phrase: str, clips: Sequence[TranscribedClip]) -> bool:
    """Scores decide only whether a pass runs. With fewer clips for context, it would make more errors."""
    groups = [*pairwise(clips), clips]
    return (
        bool(clips)
        and is_improbable(phrase, clips)
        and not any(_spans_clips(phrase, group) for group in groups)
    )


def _list_log_ratios(
    phrase: str, clips: Sequence[TranscribedClip], scores: Sequence[PhraseScore]
) -> list[float]:
    """Returns the scores of the fallback passes, or else that of the first model."""
    log_ratios = [score.log_ratio for score in scores if score.phrase == phrase]
    return log_ratios or (
        [get_log_ratio(phrase, clips)] if any(clip.phrase_log_ratios for clip in clips) else []
    )


def _spans_clips(phrase: str, clips: Sequence[TranscribedClip]) -> bool:
    """Returns whether `clips` together come closer to `phrase` than each of them does."""
    passage = find_closest_passage(phrase, join_clips(clips))
    if passage and all(passage.spelling != _spell_closest_passage(phrase, clip.text) for clip in clips):
        return True
    return contains_phrase(phrase, join_clips(clips)) and not any(
        contains_phrase(phrase, clip.text) for clip in clips
    )


def _spell_closest_passage(phrase: str, transcript: str) -> str:
    passage = find_closest_passage(phrase, transcript)
    return passage.spelling if passage else ""


def _is_nearly_present(phrase: str, hypotheses: Sequence[str], clips: Sequence[TranscribedClip]) -> bool:
    """Returns whether a forbidden `phrase` may have been misheard."""
    # The one word that differs may be an exemption in a pattern, such as "can't".
    if any(is_near_match(phrase, hypothesis) for hypothesis in hypotheses):
        return True
    passage = find_closest_passage(phrase, hypotheses[0])
    if not (clips and passage) or passage.similarity < _MIN_FORBIDDEN_SIMILARITY:
        return False
    return not is_conclusive(passage.differences, clips)


def _is_absence_uncertain(phrase: str, hypotheses: Sequence[str], clips: Sequence[TranscribedClip]) -> bool:
    """Returns whether `hypotheses` leave open what was said instead of `phrase`."""
    if len(hypotheses) == 1:
        return True
    previous, latest = (_spell_closest_passage(phrase, hypothesis) for hypothesis in hypotheses[-2:])
    is_mandarin = has_han_character(phrase)
    if previous != latest:
        return True
    if not latest:
        # Only in Mandarin do two passes turn a phrase into text that is not even similar.
        return is_mandarin and (not clips or any(map(has_uncertain_word, clips)))
    if len(hypotheses) > 2 and not is_mandarin:
        return False
    # Two models may share an error, but the smaller one is then unsure of it.
    first = find_closest_passage(phrase, hypotheses[0])
    return not (first and first.spelling == latest and is_conclusive(first.differences, clips))


def _has_confident_match(
    check: Check, phrases: Sequence[str], hypotheses: Sequence[str], clips: Sequence[TranscribedClip]
) -> bool:
    """Returns whether the matches that decided `check` are ones that another pass cannot reject."""
    eligible_hypotheses = check.select_hypotheses(hypotheses)
    is_expected = check.asr_policy is AsrPolicy.ANY_HYPOTHESIS
    results = [
        match.is_confident
        or (has_teen_or_tens_only(phrase) and has_conclusive_numbers(phrase, clips))
        or (is_expected and is_confirmed_tone_error(phrase, hypotheses))
        for phrase in phrases
        if (match := vote_on_phrase(phrase, hypotheses, eligible_hypotheses))
    ]
    return any(results) if isinstance(check, MustContainAny | MustNotContain) else all(results)


def _is_ambiguous(phrase: str, hypotheses: Sequence[str]) -> bool:
    """Returns whether a hypothesis nearly matches `phrase`, unless they all agree on another word."""
    has_similar_text = any(
        is_near_match(phrase, hypothesis) or find_ignoring_tones(phrase, hypothesis)
        for hypothesis in hypotheses
    )
    return has_similar_text and not is_unanimous_substitution(phrase, hypotheses)


def _list_phrases(check: Check) -> list[str]:
    """Returns the phrases of `check`, or the distinctive literals of its pattern."""
    if isinstance(check, _PHRASE_CHECKS):
        return check.phrases
    if isinstance(check, MustMatch | MustNotMatch):
        return [
            literal
            for literal in extract_literal_phrases(check.pattern, include_lookarounds=False)
            if len(literal.encode()) >= _MIN_LITERAL_BYTES
            or literal == check.pattern
            or literal[-1].isdigit()
        ]
    return []
