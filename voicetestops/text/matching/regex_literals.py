"""Extracts the literal phrases of a regular expression, so that phrase matching can be applied to them."""

import re
from functools import lru_cache

from voicetestops.text.js_regex import decode_literal, tokenize_pattern
from voicetestops.text.normalization import normalize_text

#: Represents any non-literal part of a pattern in an expansion.
_WILDCARD = "\0"
_MAX_EXPANSIONS = 128
_LOOKAROUND_PATTERN = re.compile(r"\(\?<?[=!]")
#: A character class of up to 8 members, without negation, ranges or escapes other than `\s`.
_ENUMERABLE_CLASS_PATTERN = re.compile(r"\[(?:[^\\^-]|\\s|(?<=\[)-|-(?=\])){1,8}\]")
_SYNTAX_EXPANSIONS = {r"\s": " ", r"\b": "", "^": "", "$": ""}


@lru_cache(maxsize=1024)
def extract_literal_phrases(pattern: str, *, include_lookarounds: bool = True) -> tuple[str, ...]:
    """Returns the normalized literal phrases of `pattern`, longest first.

    If lookarounds are included, their phrases are returned both alone and joined to the adjacent literals.
    """
    expander = _PatternExpander(pattern, include_lookarounds)
    expansions = expander.expand_group() + expander.detached_expansions
    phrases = {
        normalize_text(part).strip() for expansion in expansions for part in expansion.split(_WILDCARD)
    }
    phrases.discard("")
    return tuple(sorted(phrases, key=lambda phrase: (-len(phrase), phrase)))


class _PatternExpander:
    """A recursive-descent parser that lists the strings that a pattern can match."""

    def __init__(self, pattern: str, include_lookarounds: bool) -> None:
        self._tokens = tokenize_pattern(pattern)
        self._include_lookarounds = include_lookarounds
        #: The expansions of lookarounds, and the prefixes that were cut off at `_MAX_EXPANSIONS`.
        self.detached_expansions: list[str] = []

    def expand_group(self) -> list[str]:
        """Consumes tokens to the end of the current group, and returns the expansions of its alternatives."""
        expansions: list[str] = []
        terms: list[list[str]] = []
        for token in self._tokens:
            if token[0] == ")":
                break
            if token[0] == "|":
                expansions += self._concatenate_terms(terms)
                terms = []
            elif token.lastgroup != "quantifier":
                terms.append(self._expand_term(token))
            elif terms:
                terms[-1] = _apply_quantifier(terms[-1], token[0])
        return expansions + self._concatenate_terms(terms)

    def _expand_term(self, token: re.Match[str]) -> list[str]:
        text = token[0]
        if token.lastgroup == "literal":
            return [decode_literal(text)]
        if token.lastgroup == "character_class" and _ENUMERABLE_CLASS_PATTERN.fullmatch(text):
            return list(text[1:-1].replace(r"\s", " "))
        if not text.startswith("("):
            return [_SYNTAX_EXPANSIONS.get(text, _WILDCARD)]
        group_expansions = self.expand_group()
        if not _LOOKAROUND_PATTERN.fullmatch(text):
            return group_expansions
        if not self._include_lookarounds:
            return [""]
        self.detached_expansions += group_expansions
        return ["", *group_expansions]

    def _concatenate_terms(self, terms: list[list[str]]) -> list[str]:
        """Returns the Cartesian product of `terms`, restarted whenever it would exceed `_MAX_EXPANSIONS`."""
        prefixes = [""]
        for alternatives in terms:
            if len(alternatives) > 1 and len(prefixes) * len(alternatives) > _MAX_EXPANSIONS:
                self.detached_expansions += prefixes
                prefixes = [_WILDCARD]
            prefixes = [prefix + alternative for prefix in prefixes for alternative in alternatives]
        return prefixes


def _apply_quantifier(alternatives: list[str], quantifier: str) -> list[str]:
    if alternatives == [" "]:
        return alternatives if quantifier.startswith("+") else ["", " "]
    if quantifier.startswith("?"):
        return ["", *alternatives]
    return [f"{_WILDCARD}{alternative}{_WILDCARD}" for alternative in alternatives]
