"""The keyword-pattern engine for English and Chinese. Every pattern is compiled on first use.

A module declares a pattern of its own as a `KeywordPattern`. The rule-based judge's patterns are named
entries in english.toml and chinese.toml, which refer to each other:

    | or a line break    separates alternatives
    <name>               includes the entry `name` of the same file
    ~                    matches up to 5 English words or 8 Chinese characters

Every repetition in an entry is bounded, so that a search takes linear time.
"""

import re
from collections.abc import Iterator
from functools import cache, cached_property

from voicetestops.text.normalization import HAN_RANGE

#: Replaces a keyword in the result of `mask_keywords`. Lexicon entries can match it.
KEYWORD_MASK = "□"

#: Templates that restrict an English pattern to whole words. Only the second one ends a word at a digit.
_WORD_BOUNDARY = r"\b(?:{})\b"
_LETTER_BOUNDARY = "(?<![a-z])(?:{})(?![a-z])"

#: A language's entries are applied only to text that its pattern here matches.
_SCRIPT_PATTERNS = {
    "english": re.compile(f"[a-z{KEYWORD_MASK}]|100%"),
    "chinese": re.compile(f"[{HAN_RANGE}]"),
}
_WILDCARD_SOURCES = {"english": r"(?: [^ ]{1,24}){0,5}? ", "chinese": r".{0,8}?"}


class LazyPattern:
    """A regular expression that is compiled on first use, so that declaring it costs no import time."""

    def __init__(self, source: str, flags: re.RegexFlag = re.NOFLAG) -> None:
        self._source = source
        self._flags = flags

    @cached_property
    def regex(self) -> re.Pattern[str]:
        """The compiled pattern."""
        return re.compile(self._source, self._flags)

    def has_match(self, text: str) -> bool:
        """Returns whether the pattern matches anywhere in `text`."""
        return self.regex.search(text) is not None

    def find_first(self, text: str, start: int = 0) -> re.Match[str] | None:
        """Returns the first match at or after the index `start`, or None."""
        return self.regex.search(text, start)

    def find_all(self, text: str) -> list[re.Match[str]]:
        """Returns the non-overlapping matches, in order."""
        return list(self.regex.finditer(text))


class KeywordPattern(LazyPattern):
    """Alternative keywords in English and Chinese, to be matched against normalized text."""

    def __init__(
        self, english: str = "", chinese: str = "", *, unbounded: str = "", boundary: str = _WORD_BOUNDARY
    ) -> None:
        """`english` matches whole words, as the template `boundary` defines them.

        `chinese` and `unbounded` match anywhere. The former must match no ASCII text, and the latter is for
        symbols, digits and partial words.
        """
        alternatives = [boundary.format(english) if english else "", unbounded, chinese]
        # Without re.ASCII, there would be no word boundary between a Latin letter and a Chinese character.
        super().__init__("|".join(filter(None, alternatives)), re.ASCII)
        self._ascii_source = "|".join(filter(None, alternatives[:-1])) or self._source

    def has_match(self, text: str) -> bool:
        """Returns whether the pattern matches anywhere in `text`."""
        return (self._ascii_regex if text.isascii() else self.regex).search(text) is not None

    def find_all(self, text: str) -> list[re.Match[str]]:
        """Returns the non-overlapping matches, in order."""
        return list((self._ascii_regex if text.isascii() else self.regex).finditer(text))

    @cached_property
    def _ascii_regex(self) -> re.Pattern[str]:
        """Omits the Chinese alternatives, which would be tried at every offset and double the time."""
        return re.compile(self._ascii_source, self._flags)


def contains_any(text: str, substrings: tuple[str, ...]) -> bool:
    """Returns whether `text` contains any of `substrings`. Much faster than a regex, so a good prefilter."""
    for substring in substrings:  # noqa: SIM110 (the loop is faster than `any`, and this runs for every text)
        if substring in text:
            return True
    return False


def has_keyword(entry_name: str, text: str) -> bool:
    """Returns whether the lexicon entry `entry_name` matches `text` in either language."""
    return any(pattern.has_match(text) for pattern in _select_patterns(entry_name, text))


def find_keywords(entry_name: str, text: str) -> list[re.Match[str]]:
    """Returns the English matches of the lexicon entry `entry_name`, followed by the Chinese ones."""
    return [match for pattern in _select_patterns(entry_name, text) for match in pattern.find_all(text)]


def mask_keywords(entry_name: str, text: str) -> str:
    """Returns `text` with each match of the lexicon entry `entry_name` replaced by `KEYWORD_MASK`."""
    unmatched_parts = []
    start = 0
    for match in sorted(find_keywords(entry_name, text), key=re.Match.start):
        unmatched_parts.append(text[start : match.start()])
        start = max(start, match.end())
    return KEYWORD_MASK.join([*unmatched_parts, text[start:]])


def _select_patterns(entry_name: str, text: str) -> Iterator[KeywordPattern]:
    for language, script_pattern in _SCRIPT_PATTERNS.items():
        if script_pattern.search(text) and (pattern := _build_entry_pattern(language, entry_name)):
            yield pattern


@cache
def _build_entry_pattern(language: str, entry_name: str) -> KeywordPattern | None:
    """Returns None for an entry that exists only in English. Raises KeyError for an unknown one."""
    if language == "english":
        return KeywordPattern(english=_expand_entry(language, entry_name), boundary=_LETTER_BOUNDARY)
    if entry_name not in _load_entries(language) and entry_name in _load_entries("english"):
        return None
    return KeywordPattern(chinese=_expand_entry(language, entry_name))


def _expand_entry(language: str, entry_name: str) -> str:
    source = "|".join(_load_entries(language)[entry_name].strip().splitlines())
    source = re.sub(" ?~ ?", lambda _: _WILDCARD_SOURCES[language], source)
    # The lookbehind skips the named groups of regular expression syntax, "(?P<name>...)".
    return re.sub(r"(?<!P)<([a-z_]+)>", lambda match: f"(?:{_expand_entry(language, match[1])})", source)


@cache
def _load_entries(language: str) -> dict[str, str]:
    # Imported lazily, since every command needs this module and few need the entries.
    import tomllib
    from importlib.resources import files

    return tomllib.loads((files(__package__) / f"{language}.toml").read_text(encoding="utf-8"))
