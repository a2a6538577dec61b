"""Measures how well the audio supports a phrase in place of a part of its transcript."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, takewhile
from operator import eq
from typing import Protocol

from voicetestops.core.asr import MIN_LOG_RATIO, PhraseScore

#: Stands for the last token of every text. Without it, a phrase could replace the last words at no cost.
END_OF_TEXT = b"\0"
#: What a phrase replaces: Chinese characters, and words or numbers without their punctuation.
_UNIT_PATTERN = re.compile(r"[\u3400-\u9fff]|\$?[^\W\u3400-\u9fff]+(?:['.:,][^\W\u3400-\u9fff]+)*")
#: A substitution is abandoned once it is this far behind the best one, although it may catch up later.
_PRUNING_MARGIN = 1.0


class TokenModel(Protocol):
    """A recognizer's token probabilities for one piece of audio."""

    max_token_count: int

    def tokenize(self, text: str) -> list[bytes]:
        """Returns the tokens of `text`, as parts of its UTF-8 encoding."""

    def get_log_probability(self, prefix: list[bytes], token: bytes) -> float:
        """Returns the log probability that `token` follows `prefix`."""


def score_phrases(
    model: TokenModel, transcript: str, spellings_by_phrase: Mapping[str, Sequence[str]]
) -> tuple[PhraseScore, ...]:
    """Returns the best score of each phrase, or none if `transcript` has no word or is too long."""
    if not _UNIT_PATTERN.search(transcript) or len(model.tokenize(transcript)) > model.max_token_count // 2:
        return ()
    scorer = _SubstitutionScorer(model, transcript)
    return tuple(scorer.find_best_substitution(*item) for item in spellings_by_phrase.items())


def count_shared_prefix[Item](items: Sequence[Item], other_items: Sequence[Item]) -> int:
    """Returns the number of leading items that the two sequences have in common."""
    matches = map(eq, items, other_items, strict=False)
    return len(list(takewhile(bool, matches)))


class _SubstitutionScorer:
    def __init__(self, model: TokenModel, text: str) -> None:
        self._model = model
        self._text = text
        self._unit_spans = [match.span() for match in _UNIT_PATTERN.finditer(text)]
        self._tokens = tokens = [*model.tokenize(text), END_OF_TEXT]
        #: For each token of `text`, the byte offset of its end and the log probability of the text up to it.
        self._end_offsets = list(accumulate(map(len, tokens)))
        self._log_probabilities = list(
            accumulate(model.get_log_probability(tokens[:index], token) for index, token in enumerate(tokens))
        )

    def find_best_substitution(self, phrase: str, spellings: Sequence[str]) -> PhraseScore:
        """Tries each of `spellings` at every position."""
        if any(spelling in self._text for spelling in spellings):
            return PhraseScore(phrase, 0)
        best = PhraseScore(phrase, MIN_LOG_RATIO)
        substitutions = [
            (start, end, spelling)
            for spelling in spellings
            for start, end in self._iter_spans(len(_UNIT_PATTERN.findall(spelling)))
        ]
        # From the end, since the model can shorten a decoded prefix at no cost.
        for start, end, spelling in sorted(substitutions, reverse=True):
            log_ratio = self._score_substitution(start, end, spelling, best.log_ratio - _PRUNING_MARGIN)
            if log_ratio > best.log_ratio:
                best = PhraseScore(phrase, round(log_ratio, 2), self._text[start:end])
        return best

    def _iter_spans(self, unit_count: int) -> Iterator[tuple[int, int]]:
        """Yields the offsets of each run of about `unit_count` units."""
        spans = self._unit_spans
        for index in range(len(spans)):
            for length in (unit_count, unit_count + 1, unit_count + 2, unit_count - 1):
                if 0 < length <= len(spans) - index:
                    yield spans[index][0], spans[index + length - 1][1]
            if unit_count > len(spans) - index:  # The transcript may have lost its last words.
                yield spans[index][0], spans[-1][1]

    def _score_substitution(self, start: int, end: int, spelling: str, min_log_ratio: float) -> float:
        before, after = self._text[:start], self._text[end:]
        tokens = [*self._model.tokenize(before + spelling + after), END_OF_TEXT]
        if len(tokens) > self._model.max_token_count:
            return MIN_LOG_RATIO
        shared_count = count_shared_prefix(tokens, self._tokens)
        # In bytes: where the phrase ends, and where the text that it replaces does.
        phrase_end, replaced_end = len((before + spelling).encode()), len(self._text[:end].encode())
        offset = sum(map(len, tokens[:shared_count]))
        log_probability = self._log_probabilities[shared_count - 1] if shared_count else 0.0
        log_ratio = MIN_LOG_RATIO
        for index, token in enumerate(tokens[shared_count:], start=shared_count):
            log_probability += self._model.get_log_probability(tokens[:index], token)
            offset += len(token)
            text_offset = (
                min(offset, replaced_end) if offset < phrase_end else offset - phrase_end + replaced_end
            )
            text_index = min(bisect_left(self._end_offsets, text_offset), len(self._tokens) - 1)
            log_ratio = log_probability - self._log_probabilities[text_index]
            if log_ratio < min_log_ratio:
                break
        return log_ratio
