"""Converts English and Chinese text to terms, which carry the concepts of vocabulary.toml."""

import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum, auto
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.normalization import HAN_RANGE

type Phrase = tuple[str, ...]

_TOKEN = LazyPattern(rf"[{HAN_RANGE}]|\d+|[^\W\d_{HAN_RANGE}]+")
_HAN_CHARACTER = LazyPattern(f"[{HAN_RANGE}]")
_SUFFIX = LazyPattern(r"(?:(?<=..[^aeiou])ie[sd]|(?<=..[^su'i])s)$")
_VERB_SUFFIX = LazyPattern(r"(?<=...)(?:ing|(?<!e)ed)$")
_AGENT_SUFFIX = LazyPattern("(?<=....)[eo]r$")
_STEM_ENDING = LazyPattern(r"(?<=...)[ey]$|(?<=..([^aeiou]))\1$")
_MAX_OPTION_LENGTH = 4
#: Their stems would equal those of unrelated words.
_UNSTEMMED_WORDS = frozenset(
    (  # noqa: SIM905
        "checking savings evening seating seated starring rating rated care carry plane planned expected "
        "intended requested preferred selected wanted needed here required happened hours times note notes "
        "site made fare party county united ones does this tell telling filling police suite theme handy "
        "mailing ready mall many done they goods called"
    ).split()
)


class AnswerType(StrEnum):
    """What a question asks for, or what a fact holds."""

    DATE = auto()
    TIME = auto()
    #: A date, a time, or both.
    WHEN = auto()
    DURATION = auto()
    COUNT = auto()
    AMOUNT = auto()
    PLACE = auto()
    CITY = auto()
    ADDRESS = auto()
    POSTCODE = auto()
    NAME = auto()
    PERSON = auto()
    PHONE = auto()
    EMAIL = auto()
    #: A phone number or an email address.
    CONTACT = auto()
    IDENTIFIER = auto()
    KIND = auto()
    REASON = auto()
    AGE = auto()
    BOOLEAN = auto()


class Term(NamedTuple):
    """A word, or a phrase of the vocabulary."""

    #: The stems, separated by spaces.
    stem: str
    answer_type: AnswerType | None = None
    #: The type of which the term is a value, as "Friday" is a date.
    value_type: AnswerType | None = None
    #: The topics and qualifiers, each with the prefix "#", and the stem unless the term only names a type.
    features: frozenset[str] = frozenset()
    is_generic: bool = False
    is_function_word: bool = False
    #: False for a word that the vocabulary does not know.
    is_listed: bool = True


class _Vocabulary(NamedTuple):
    #: None for a modifier, which is dropped.
    terms: dict[Phrase, Term | None]
    #: By first stem, the length of the longest phrase.
    max_lengths: dict[str, int]
    qualifiers: frozenset[str]


@lru_cache(maxsize=8192)
def stem_word(word: str) -> str:
    """Returns the lowercase `word` without its inflection: "cities" and "city" are both "cit"."""
    if len(word) <= 3 or word in _UNSTEMMED_WORDS:
        return word
    return _STEM_ENDING.regex.sub("", _VERB_SUFFIX.regex.sub("", _SUFFIX.regex.sub("", word)))


def is_chinese(text: str) -> bool:
    """Returns whether `text` has a Chinese character."""
    return not text.isascii() and _HAN_CHARACTER.has_match(text)


@lru_cache(maxsize=4096)
def extract_terms(normalized_text: str) -> tuple[Term, ...]:
    """Returns the terms of `normalized_text` in order. Unlisted Chinese text becomes character bigrams."""
    vocabulary = _load_vocabulary()
    stems = split_stems(normalized_text)
    terms: list[Term] = []
    unlisted_characters = ""
    index = 0
    while index < len(stems):
        stem = stems[index]
        length = min(vocabulary.max_lengths.get(stem, 0), len(stems) - index)
        while length and stems[index : index + length] not in vocabulary.terms:
            length -= 1
        if (
            length > 1
            and stems[index + length - 1] == "哪"
            and _starts_typed_phrase(stems, index + length - 1)
        ):
            # In 在哪天, the question word belongs to the noun after it.
            length = length - 1 if stems[index : index + length - 1] in vocabulary.terms else 0
        if not length and is_chinese(stem):
            unlisted_characters += stem
        else:
            if unlisted_characters:
                terms += _build_bigrams(unlisted_characters)
                unlisted_characters = ""
            if term := vocabulary.terms[stems[index : index + length]] if length else _build_term(stem):
                terms.append(term)
        index += length or 1
    return (*terms, *_build_bigrams(unlisted_characters))


def collect_features(terms: Iterable[Term]) -> frozenset[str]:
    """Returns the union of the features of `terms`."""
    return frozenset[str]().union(*(term.features for term in terms))


def get_qualifiers() -> frozenset[str]:
    """Returns the features on which a question and a key must agree."""
    return _load_vocabulary().qualifiers


def is_listed_word(word: str) -> bool:
    """Returns whether the lowercase `word` is in the vocabulary by itself."""
    return (stem_word(word),) in _load_vocabulary().terms


@lru_cache(maxsize=4096)
def list_options(normalized_text: str) -> dict[int, frozenset[str]]:
    """Returns the options that `normalized_text` names, by the index of their set in options.txt."""
    options_by_phrase = _load_options()
    stems = split_stems(normalized_text)
    options = defaultdict[int, frozenset[str]](frozenset)
    index = 0
    while index < len(stems):
        phrases = (stems[index : index + length] for length in range(_MAX_OPTION_LENGTH, 0, -1))
        phrase = next((phrase for phrase in phrases if phrase in options_by_phrase), ())
        for set_index, option in options_by_phrase.get(phrase, ()):
            options[set_index] |= {option}
        index += len(phrase) or 1
    return dict(options)


def _starts_typed_phrase(stems: Phrase, index: int) -> bool:
    terms = _load_vocabulary().terms
    phrases = (stems[index : index + length] for length in (2, 3))
    return any(
        len(phrase) > 1 and (term := terms.get(phrase)) and term.answer_type not in (None, AnswerType.PLACE)
        for phrase in phrases
    )


def split_stems(text: str) -> Phrase:
    """Returns the stem of each word of the normalized `text`. Each Chinese character is a word."""
    return tuple(map(stem_word, _TOKEN.regex.findall(text)))


def _build_term(stem: str) -> Term:
    """An agent noun also has the stem of its verb, so that `driver` matches "Who is driving?"."""
    features = frozenset({stem, _STEM_ENDING.regex.sub("", _AGENT_SUFFIX.regex.sub("", stem))})
    return Term(stem, features=features, is_listed=False)


def _build_bigrams(characters: str) -> list[Term]:
    if not characters:
        return []
    return [_build_term(characters[index : index + 2]) for index in range(max(1, len(characters) - 1))]


def _list_phrases(entry: str) -> Iterator[Phrase]:
    return map(split_stems, entry.replace("\n", "|").split("|"))


@cache
def _load_options() -> dict[Phrase, list[tuple[int, str]]]:
    """Returns, for each phrase, the index of its set and the first synonym of its option."""
    text = files(__package__).joinpath("options.txt").read_text(encoding="utf-8")
    options = defaultdict[Phrase, list[tuple[int, str]]](list)
    for set_index, line in enumerate(text.splitlines()):
        for option in [] if line.startswith("#") else line.split("|"):
            synonyms = option.split("/")
            for synonym in synonyms:
                options[split_stems(synonym)].append((set_index, synonyms[0]))
    return dict(options)


@cache
def _load_vocabulary() -> _Vocabulary:
    tables = tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text(encoding="utf-8"))
    types, value_types = (
        {phrase: AnswerType(name) for name, entry in tables[table].items() for phrase in _list_phrases(entry)}
        for table in ("types", "values")
    )
    concepts = defaultdict[Phrase, set[str]](set)
    for name, entry in (tables["qualifiers"] | tables["topics"]).items():
        for phrase in _list_phrases(entry):
            concepts[phrase].add(f"#{name}")
    generic_phrases = set(_list_phrases(tables["grammar"]["generic"]))

    terms: dict[Phrase, Term | None] = dict.fromkeys(_list_phrases(tables["grammar"]["modifiers"]))
    for phrase in _list_phrases(tables["grammar"]["function_words"]):
        terms[phrase] = Term(" ".join(phrase), is_function_word=True)
    for phrase in {*types, *value_types, *concepts, *generic_phrases}:
        stem = " ".join(phrase)
        features = frozenset(concepts.get(phrase, set()) | (set() if phrase in types else {stem}))
        terms[phrase] = Term(
            stem, types.get(phrase), value_types.get(phrase), features, phrase in generic_phrases
        )
    max_lengths = {phrase[0]: len(phrase) for phrase in sorted(terms, key=len)}
    return _Vocabulary(terms, max_lengths, frozenset(f"#{name}" for name in tables["qualifiers"]))
