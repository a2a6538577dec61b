"""Divides a reply into segments by their role, and lists the words and concepts of each."""

from enum import StrEnum
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from voicetestops.text.questions.replies import split_reply
from voicetestops.text.questions.vocabulary import collect_features, extract_terms, split_stems

#: An earlier sentence says little about what the caller should do.
_MAX_SENTENCE_COUNT = 6
#: The length of the prefix by which a prompt is found in its sentence.
_PROMPT_PREFIX_LENGTH = 12


class Role(StrEnum):
    """The position of a segment. The value is the prefix of its features."""

    BEFORE = "b"
    #: The words that lead up to a question in its sentence.
    LEAD = "l"
    #: A question or request, or the last sentence of a reply without one.
    QUESTION = "q"
    AFTER = "a"


class Segment(NamedTuple):
    """A sentence, or a part of one."""

    role: Role
    stems: frozenset[str]
    #: The answer types that its words name, or are values of, and its topics.
    concepts: frozenset[str]
    #: Features: the stems, their bigrams, and `concepts`.
    ngrams: tuple[str, ...]
    #: Features: the content words and `concepts`.
    keywords: tuple[str, ...]


@lru_cache(maxsize=4096)
def split_segments(reply_text: str) -> tuple[Segment, ...]:
    """Returns the segments of the last sentences of `reply_text`."""
    sentences = split_reply(reply_text)[-_MAX_SENTENCE_COUNT:]
    question_indices = [index for index, (_, prompts) in enumerate(sentences) if prompts]
    question_indices = question_indices or [len(sentences) - 1]
    segments = []
    for index, (text, prompts) in enumerate(sentences):
        if index not in question_indices:
            segments.append(_build_segment(Role.BEFORE if index < question_indices[0] else Role.AFTER, text))
            continue
        offset = text.find(prompts[0].text[:_PROMPT_PREFIX_LENGTH]) if prompts else 0
        if offset > 0:
            segments.append(_build_segment(Role.LEAD, text[:offset]))
        segments.append(_build_segment(Role.QUESTION, text[max(0, offset) :]))
    return tuple(segments)


@lru_cache(maxsize=8192)
def _build_segment(role: Role, text: str) -> Segment:
    stems = split_stems(text)
    tokens = ["0" if stem.isdigit() else stem for stem in stems]
    end_token = "?" if "?" in text else "$"
    bigrams = [f"{first} {second}" for first, second in pairwise(["^", *tokens, end_token])]
    terms = extract_terms(text)
    concepts = {name for name in collect_features(terms) if name.startswith("#")}
    concepts |= {f"@{term.answer_type}" for term in terms if term.answer_type}
    concepts |= {f"={term.value_type}" for term in terms if term.value_type}
    words = {term.stem for term in terms if not (term.is_function_word or term.stem.isdigit())}
    return Segment(
        role,
        frozenset(stems),
        frozenset(concepts),
        tuple(f"{role}:{name}" for name in sorted({*tokens, *bigrams, *concepts, end_token})),
        tuple(f"{role}:{name}" for name in sorted(words | concepts)),
    )
