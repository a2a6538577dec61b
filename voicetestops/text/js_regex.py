"""Rewrites a JavaScript regular expression so that it can be matched against normalized text.

Only literal characters are normalized, and they stay literal. The output is compiled in Unicode mode, so that
`\\p{...}` works, while the input may use the lenient syntax of a pattern without flags.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from regress import Regex, RegressError

from voicetestops.text.normalization import normalize_characters

_CHARACTER_SYNTAX = r"""
    (?P<shorthand> \\[dDwWsS] | \\[pP]\{[^}]*\} )
  | (?P<literal> \\u[dD][89abAB][0-9a-fA-F]{2} \\u[dD][c-fC-F][0-9a-fA-F]{2} | \\u[0-9a-fA-F]{4}
      | \\u\{[0-9a-fA-F]+\} | \\x[0-9a-fA-F]{2} | \\c[A-Za-z] | \\0[0-7]{0,2} | \\. | [^\\] )
"""
_TOKEN_PATTERN = re.compile(
    r"""
    (?P<quantifier> (?: [*+?] | \{\d+(?:,\d*)?\} ) \?? )
  | (?P<character_class> \[ (?: \\. | [^\]\\] )* \] )
  | (?P<syntax> \(\?<[=!] | \(\?<[^>]*> | \(\?[-ims]*[:=!] | \\k<[^>]*> | \\[1-9]\d* | \\[bB] | [()|.^\[]
      # Before a digit, "$" cannot be the end of the text, so it is a dollar sign.
      | \$ (?! (?: [ ]\?? | \\s[*?] )? (?: \( (?:\?:)? )?
          (?: \d | \\d | \[ (?:\d|\\d) [^\]]* \] ) (?! [*?] | \{0 ) ) )
  | """
    + _CHARACTER_SYNTAX
    + r"| (?P<trailing_backslash> \\ )",
    re.VERBOSE | re.DOTALL,
)
_CLASS_MEMBER_PATTERN = re.compile(_CHARACTER_SYNTAX, re.VERBOSE | re.DOTALL)
_CONTROL_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
#: A space in a pattern matches a whole run of whitespace, as it does in a phrase.
_WHITESPACE_RUN = r"\s+(?!\s)"


@dataclass(frozen=True)
class NormalizedPattern:
    """The result of `normalize_pattern`."""

    source: str
    #: True if the pattern has no quantifiers or groups, and so cannot backtrack.
    is_linear_time: bool


def tokenize_pattern(pattern: str) -> Iterator[re.Match[str]]:
    """Yields the tokens of `pattern`.

    `lastgroup` is "quantifier", "character_class", "syntax", "shorthand", "literal" or "trailing_backslash".
    """
    return _TOKEN_PATTERN.finditer(pattern)


@lru_cache(maxsize=4096)
def normalize_pattern(pattern: str) -> NormalizedPattern:
    """Returns `pattern` with its literal characters normalized. Raises ValueError if it is invalid."""
    tokens = [(match.lastgroup, match[0]) for match in tokenize_pattern(pattern)]
    padded_kinds = [None, *(kind for kind, _ in tokens), None]
    parts: list[str] = []
    space_count = 0
    for (kind, text), previous_kind, next_kind in zip(tokens, padded_kinds, padded_kinds[2:], strict=False):
        if parts[-1:] == [_WHITESPACE_RUN] and _is_non_space_whitespace(kind, text):
            # A run would also consume the whitespace that this token must match.
            parts[-1] = rf"\s{{1,{space_count}}}"
        if kind == "character_class":
            parts.append(_normalize_character_class(text))
        elif kind != "literal":
            parts.append(text)
        elif normalize_characters(decode_literal(text)) == " ":
            follows_run = parts[-1:] == [_WHITESPACE_RUN]
            if next_kind == "quantifier":
                parts.append("(?:)" if follows_run else r"\s")
            elif follows_run:
                space_count += 1
            else:
                parts.append(_WHITESPACE_RUN)
                space_count = 1
        else:
            parts.append(_normalize_literal(text, follows_literal=previous_kind == "literal"))
    source = "".join(parts)
    try:
        _compile_regex(source)
    except RegressError as error:
        raise ValueError(str(error)) from error
    can_backtrack = "quantifier" in padded_kinds or ("syntax", ")") in tokens
    return NormalizedPattern(source, not can_backtrack)


def search_normalized_text(source: str, normalized_text: str) -> str | None:
    """Returns the first match of a `NormalizedPattern.source`, or None. There is no timeout."""
    match = _compile_regex(source).find(normalized_text)
    # The range is in UTF-8 bytes.
    return normalized_text.encode()[match.range()].decode() if match else None


def decode_literal(literal: str) -> str:
    """Returns the character that a "literal" token matches, decoding its escape sequence if it has one."""
    if len(literal) == 1:
        return literal
    escape_type = literal[1]
    argument = literal[2:]
    if escape_type == "u" and "\\u" in argument:  # A surrogate pair.
        return bytes.fromhex(argument.replace("\\u", "")).decode("utf-16-be")
    if escape_type in "ux" and argument:
        return chr(int(argument.strip("{}"), 16))
    if escape_type == "c" and argument:
        return chr(ord(argument) % 32)
    if escape_type == "0":
        return chr(int(argument or "0", 8))
    return _CONTROL_ESCAPES.get(escape_type, escape_type)


@lru_cache(maxsize=4096)
def _compile_regex(source: str) -> Regex:
    return Regex(source, "iu")


def _is_non_space_whitespace(kind: str | None, text: str) -> bool:
    """Returns whether the token is `\\s`, or a whitespace literal that does not normalize to a space."""
    if kind != "literal":
        return text == r"\s"
    normalized = normalize_characters(decode_literal(text))
    return normalized.isspace() and normalized != " "


def _escape_text(text: str) -> str:
    return "".join(character if character.isalpha() else f"\\u{{{ord(character):x}}}" for character in text)


def _normalize_literal(literal: str, *, follows_literal: bool) -> str:
    character = decode_literal(literal)
    normalized = normalize_characters(character)
    if not normalized and not follows_literal:
        # Removing this invisible character could leave an empty pattern, which matches every text.
        return _escape_text(character)
    escaped = _escape_text(normalized)
    return escaped if len(normalized) == 1 else f"(?:{escaped})"


def _normalize_character_class(text: str) -> str:
    is_negated = text.startswith("[^")
    members = list(_CLASS_MEMBER_PATTERN.finditer(text[2:-1] if is_negated else text[1:-1]))
    class_body = ""
    # A member that normalizes to several characters, as "ß" does, becomes an alternative to the class.
    alternatives = ""
    index = 0
    while index < len(members):
        member = members[index]
        if member["shorthand"]:
            class_body += member["shorthand"]
        elif index + 2 < len(members) and members[index + 1][0] == "-" and members[index + 2]["literal"]:
            class_body += _normalize_range(decode_literal(member[0]), decode_literal(members[index + 2][0]))
            index += 2
        else:
            character = decode_literal(member[0])
            normalized = normalize_characters(character)
            class_body += _escape_text(normalized if len(normalized) == 1 else character)
            if len(normalized) > 1:
                alternatives += f"|{_escape_text(normalized)}"
        index += 1
    if is_negated:
        return f"[^{class_body}]"
    return f"(?:[{class_body}]{alternatives})" if alternatives else f"[{class_body}]"


def _normalize_range(first: str, last: str) -> str:
    """Returns the range, plus its normalized form if that is contiguous, as for full-width digits."""
    original_range = f"{_escape_text(first)}-{_escape_text(last)}"
    normalized_first = normalize_characters(first)
    normalized_last = normalize_characters(last)
    if len(normalized_first) != 1 or len(normalized_last) != 1:
        return original_range
    is_contiguous = ord(normalized_last) - ord(normalized_first) == ord(last) - ord(first)
    if is_contiguous and (normalized_first + normalized_last).isalnum():
        return f"{original_range}{_escape_text(normalized_first)}-{_escape_text(normalized_last)}"
    return original_range
