"""Decides from the first ASR pass's word confidences whether it may have misheard a phrase."""

from collections.abc import Iterable, Sequence
from statistics import median

from voicetestops.core.asr import MIN_LOG_RATIO
from voicetestops.core.conversation import TranscribedClip
from voicetestops.text.matching.closest_passage import find_closest_passage
from voicetestops.text.matching.phrase_search import find_phrase, find_token_matches, is_near_match
from voicetestops.text.normalization import Span, normalize_text
from voicetestops.text.tokenizer import tokenize_speech

#: A word with a lower confidence may be any other word.
_MIN_WORD_CONFIDENCE = 0.7
#: A lower one marks garbled speech. It applies to a sentence's first word, whose letter case is uncertain.
_MIN_INTELLIGIBLE_CONFIDENCE = 0.35
#: A word with this confidence is not taken for one that sounds alike, such as fifteen for fifty.
_CONCLUSIVE_CONFIDENCE = 0.9
#: With this confidence in a word other than the expected one, no fallback pass needs to confirm it.
_CERTAIN_CONFIDENCE = 0.95
_MIN_MEDIAN_CONFIDENCE = 0.5
#: A spoken word may score low because it is rare. A number does only if the one in its place is uncertain.
_MAX_ABSENT_NUMBER_LOG_RATIO = -6.0


def may_hide_phrase(phrase: str, clip: TranscribedClip) -> bool:
    """Returns whether a better transcript of `clip` could gain or lose a match of `phrase`."""
    if find_phrase(phrase, clip.text):
        return True
    kinds = {token.kind for token in tokenize_speech(phrase).spoken_order}
    # Digits do not show how alike two numbers sound, and a confident recognizer may still write one wrongly.
    if "number" in kinds and any(token.kind == "number" for token in tokenize_speech(clip.text).spoken_order):
        return True
    passage = find_closest_passage(phrase, clip.text)
    if passage is None:
        return has_uncertain_word(clip) or is_near_match(phrase, clip.text)
    is_other_wording = (
        kinds == {"word"} and _get_confidence(passage.differences, [clip]) >= _CERTAIN_CONFIDENCE
    )
    return not is_other_wording or any(
        confidence < _MIN_INTELLIGIBLE_CONFIDENCE for _, confidence in clip.word_confidences
    )


def get_log_ratio(phrase: str, clips: Sequence[TranscribedClip]) -> float:
    """Returns the first model's best score of `phrase` in the clips that may hide it, or 0 without one."""
    log_ratios = (
        0 if _is_garbled(clip) else dict(clip.phrase_log_ratios).get(phrase, 0)
        for clip in clips
        if may_hide_phrase(phrase, clip)
    )
    return max(log_ratios, default=MIN_LOG_RATIO)


def _is_garbled(clip: TranscribedClip) -> bool:
    """The scores of a model that is unsure of most words say little about any phrase."""
    confidences = [confidence for _, confidence in clip.word_confidences]
    return not confidences or median(confidences) < _MIN_MEDIAN_CONFIDENCE


def is_improbable(phrase: str, clips: Sequence[TranscribedClip]) -> bool:
    """Returns whether the first model's scores show that none of `clips` has `phrase`."""
    log_ratio = get_log_ratio(phrase, clips)
    if any(character.isalpha() for character in phrase):
        return log_ratio <= MIN_LOG_RATIO
    # A number in words may be the rest of one in digits, as in "100. and two dollars".
    text = normalize_text(join_clips(clips))
    numbers = [token for token in tokenize_speech(text).spoken_order if token.kind == "number"]
    if any(text[token.span[0]].isalpha() for token in numbers):
        return False
    return log_ratio <= _MAX_ABSENT_NUMBER_LOG_RATIO and all(
        confidence >= _MIN_WORD_CONFIDENCE
        for clip in clips
        for word, confidence in clip.word_confidences
        if any(character.isdigit() for character in word)
    )


def has_uncertain_word(clip: TranscribedClip) -> bool:
    """Returns whether a word of `clip` has a low confidence, or whether it has no confidences at all."""
    is_first_word = True
    for word, confidence in clip.word_confidences:
        if confidence < (_MIN_INTELLIGIBLE_CONFIDENCE if is_first_word else _MIN_WORD_CONFIDENCE):
            return True
        is_first_word = word.endswith((".", "?", "!"))
    return not clip.word_confidences


def is_conclusive(spans: Iterable[Span], clips: Sequence[TranscribedClip]) -> bool:
    """Returns whether the first pass is sure of `spans`, which index the normalized text of `clips`."""
    return _get_confidence(spans, clips) >= _CONCLUSIVE_CONFIDENCE


def has_conclusive_numbers(phrase: str, clips: Sequence[TranscribedClip]) -> bool:
    """Returns whether `phrase` has a match in `clips` of whose numbers the first pass is sure."""
    return any(
        is_conclusive((token.span for token in match.tokens if token.kind == "number"), clips)
        for match in find_token_matches(phrase, join_clips(clips))
    )


def join_clips(clips: Sequence[TranscribedClip]) -> str:
    """Returns the text of `clips`."""
    return " ".join(clip.text for clip in clips if clip.text)


def _get_confidence(spans: Iterable[Span], clips: Sequence[TranscribedClip]) -> float:
    """Returns the lowest confidence of the words that `spans` overlap, or 0 if it is unknown."""
    text = normalize_text(join_clips(clips))
    located_words = []
    end = 0
    for word, confidence in (item for clip in clips for item in clip.word_confidences):
        normalized_word = normalize_text(word).strip().rstrip(".")
        start = text.find(normalized_word, end)
        if start < 0:
            return 0
        end = start + len(normalized_word)
        located_words.append((start, end, confidence))
    return min(
        (
            confidence
            for span_start, span_end in spans
            for start, end, confidence in located_words
            if start < span_end and span_start < end
        ),
        default=0,
    )
