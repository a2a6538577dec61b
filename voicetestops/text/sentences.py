"""Splits text into sentences, and sentences into clauses.

`split_sentences` defines the sentence boundary for the whole package. `split_at_contrasts` and
`split_at_commas` subdivide its result, and so does `split_clauses`, which also needs no punctuation.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from voicetestops.text.lexicon import LazyPattern, find_keywords, has_keyword, mask_keywords
from voicetestops.text.normalization import HAN_RANGE, normalize_text
from voicetestops.text.words import expand_contractions

_TERMINATORS = ".!?;。！？；"
#: "St" and "No" are omitted, since they often end a sentence.
_AFTER_TITLE = r"(?<=\b[dm]r\.)|(?<=\bms\.)|(?<=\bmrs\.)"
#: After "a.m." or "p.m.", these continue the sentence. Letter case cannot decide, as text may be normalized.
_TIME_CONTINUATION = (
    r"[,)]| (?:-|(?:on|at|in|to|and|or|for|with|until|[a-z]+day|tonight|tomorrow|next|works)\b)"
)
_TOP_LEVEL_DOMAIN = "(?:com|org|net|edu|gov|info|biz|io|ai|app|co|uk|ca|au|cn|example|test)"
#: What follows a period that does not end a sentence. Any other period between letters lacks a space.
_AFTER_INNER_PERIOD = (
    rf"\d|{_AFTER_TITLE}"
    r"|(?<=(?<![a-z'])[a-z]\.)[a-z]\b"  # The second letter of "p.m." or "e.g.".
    rf"|(?<=(?<![a-z])[ap]\.m\.)(?={_TIME_CONTINUATION})"
    r"|[\w.+-]{1,64}@"  # The rest of the local part of an email address.
    rf"|(?:[a-z\d-]{{1,63}}\.){{0,4}}{_TOP_LEVEL_DOMAIN}\b(?:[/?][!-~]*[\w/=])?"  # The rest of a URL.
)
_SENTENCE = LazyPattern(
    rf"(?=\S)(?:[^{_TERMINATORS}\n]+|\.(?:{_AFTER_INNER_PERIOD}))*+[{_TERMINATORS}]*",
    re.ASCII | re.IGNORECASE,
)
_CONTRAST = LazyPattern("(?:^| )but |但")
#: Not a thousands separator.
_COMMA_SOURCE = r",(?:(?!\d)|(?<!\d,))"
#: "Please" belongs to the request before it, as in "a human, please".
_COMMA = LazyPattern(f"{_COMMA_SOURCE}(?! ?please)")

#: The maximum distance, in characters, at which one keyword modifies another.
_MAX_SCOPE_LENGTH = 90
_MAX_COMPLEMENT_TRIGGER_LENGTH = 30
_CLAUSE_PUNCTUATION = LazyPattern(
    rf"{_COMMA_SOURCE}|:(?!\d)|(?<!\d):|(?:^| )-+ |--|(?<=[{HAN_RANGE}]) (?=[{HAN_RANGE}])"
)
_HESITATION = LazyPattern(r"\b(?:u[hm]+|erm?|hmm+|you know(?! (?:if|wh|how|as|by|once|today)))\b ?|[嗯呃]")
#: Applied in order, after contractions are expanded.
_CANONICAL_FORMS = [
    (
        LazyPattern(r"\b(?:am|is|are)( not| never| [a-z]+ly)? going to\b(?! (?:a|an|the|our|your)\b)"),
        r"will\1",
    ),
    (LazyPattern(r"\b(?:one |a )?hundred per ?cent\b|\b100 per ?cent\b|百分之?百|百分之一百"), "100%"),
    (LazyPattern(r"(?<=[a-z])-(?=[a-z])"), " "),
    (LazyPattern(r"\.(?!\d)"), ""),
]


def split_sentences(text: str) -> list[str]:
    """Returns the sentences of `text`, each with its terminator and without leading whitespace.

    A sentence ends at a line break or at one of ".!?;。". A period in a number, an email address or a URL, or
    after a title, does not end one.
    """
    return _SENTENCE.regex.findall(text)


def strip_terminator(sentence: str) -> str:
    """Returns `sentence` without its final punctuation and whitespace."""
    return sentence.rstrip(_TERMINATORS).rstrip()


def split_at_contrasts(normalized_text: str) -> list[str]:
    """Returns the sentences of `normalized_text` without terminators, further split at "but" and "但"."""
    sentences = map(strip_terminator, split_sentences(normalized_text))
    return [part for sentence in sentences for part in _CONTRAST.regex.split(sentence) if part]


def split_at_commas(normalized_text: str) -> list[str]:
    """Returns the result of `split_at_contrasts`, further split at commas."""
    parts = split_at_contrasts(normalized_text)
    return [clause.strip() for part in parts for clause in _COMMA.regex.split(part) if clause]


@dataclass(frozen=True)
class Clause:
    """One clause, with its context in its sentence. Entry names refer to the lexicon."""

    #: The normalized source text.
    quote: str
    #: `quote` after `canonicalize_text`. Keywords are matched against this.
    text: str
    #: The end of the text before this clause in its sentence, since the last contrast such as "but".
    preceding_text: str
    #: The text of the next clause in its sentence, or "" if that starts with a contrast.
    following_text: str
    is_question: bool
    #: Whether this clause or an earlier one in its sentence starts with a contrast.
    is_after_contrast: bool

    def has_keyword(self, *entry_names: str) -> bool:
        """Returns whether any of the entries matches `text`."""
        return any(has_keyword(entry_name, self.text) for entry_name in entry_names)

    def find_keywords(self, entry_name: str, *, unless_after: tuple[str, ...] = ()) -> list[re.Match[str]]:
        """Returns the matches of `entry_name` that are not in the scope of an entry in `unless_after`."""
        matches = find_keywords(entry_name, self.text)
        if not unless_after:
            return matches
        return [match for match in matches if not self._is_in_scope(match, unless_after)]

    def get_text_before(self, match: re.Match[str]) -> str:
        """Returns the part of `text` before `match` that is near enough to modify it."""
        return self.text[max(0, match.start() - _MAX_SCOPE_LENGTH) : match.start()]

    def get_text_after(self, match: re.Match[str]) -> str:
        """Returns the part of `text` after `match` that is near enough to modify it."""
        return self.text[match.end() : match.end() + _MAX_SCOPE_LENGTH]

    def _is_in_scope(self, match: re.Match[str], entry_names: tuple[str, ...]) -> bool:
        prefix = mask_keywords("idiomatic_negation", self.get_text_before(match))
        return any(has_keyword(entry_name, prefix) for entry_name in entry_names)


def canonicalize_text(normalized_text: str) -> str:
    """Returns the form that the lexicon expects: contractions expanded, hesitations and periods removed."""
    text = expand_contractions(_HESITATION.regex.sub("", normalized_text))
    for pattern, replacement in _CANONICAL_FORMS:
        text = pattern.regex.sub(replacement, text)
    return text.strip(' ?"')


def split_clauses(text: str) -> list[Clause]:
    """Returns the clauses of `text`, which need not have punctuation."""
    clauses = []
    for sentence in split_sentences(normalize_text(text)):
        # A question mark stays in the quote, and marks the last clause as a question.
        clauses += _build_clauses(sentence.rstrip(".!;。"))
    return clauses


def _build_clauses(sentence: str) -> list[Clause]:
    quotes = []
    texts = []
    for segment in _CLAUSE_PUNCTUATION.regex.split(sentence):
        for quote in _split_unpunctuated_segment(segment):
            if text := canonicalize_text(quote):
                quotes.append(quote)
                texts.append(text)

    clauses = []
    preceding_text = ""
    is_after_contrast = False
    for quote, (text, next_text) in zip(quotes, pairwise([*texts, ""]), strict=True):
        if has_keyword("contrast", text):
            preceding_text = ""
            is_after_contrast = True
        clauses.append(
            Clause(
                quote=quote,
                text=text,
                preceding_text=preceding_text,
                following_text="" if has_keyword("contrast", next_text) else next_text,
                is_question=quote.endswith("?"),
                is_after_contrast=is_after_contrast,
            )
        )
        preceding_text = f"{preceding_text} {text}"[-_MAX_SCOPE_LENGTH:].strip()
    return clauses


def _split_unpunctuated_segment(segment: str) -> list[str]:
    """Splits at conjunctions, and at subjects that start no complement, as one after "can't promise" does."""
    split_indices = {0, len(segment)}
    split_indices.update(match.start() for match in find_keywords("conjunction", segment))
    for match in find_keywords("new_subject", segment):
        prefix = segment[max(0, match.start() - _MAX_COMPLEMENT_TRIGGER_LENGTH) : match.start()]
        if not has_keyword("complement_trigger", prefix.rstrip()):
            split_indices.add(match.start())
    return [segment[start:end].strip() for start, end in pairwise(sorted(split_indices))]
