"""Parses JSON, and builds its source map."""

import json
import re
from typing import Any

from voicetestops.suite.source_map import (
    DuplicateKeyError,
    MaxDepthError,
    ParseError,
    SourceFloat,
    SourceNode,
)

#: Matches a string, a bracket, a line break or another scalar. Commas and colons are skipped.
_TOKEN_PATTERN = re.compile(r'[ ,:]*+("[^"\\]*+(?:\\.[^"\\]*+)*+"|[\[\]{}\n]|[^\s,:"\[\]{}]+)')


def parse_json(text: str) -> Any:
    """Returns the data in `text`. Raises ParseError if it is invalid or has a duplicate key."""
    has_duplicate_key = False

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal has_duplicate_key
        members = dict(pairs)
        if len(members) < len(pairs):
            has_duplicate_key = True
        return members

    try:
        data = json.loads(text, object_pairs_hook=build_object, parse_float=SourceFloat)
    except json.JSONDecodeError as error:
        raise ParseError(error.lineno, f"invalid JSON: {error.msg}", _suggest_fix(error)) from None
    except RecursionError:
        raise MaxDepthError(1) from None
    except ValueError:
        raise ParseError(1, "a number has thousands of digits", "Put it in quotes.") from None
    if has_duplicate_key:
        build_json_source_map(text)  # Raises DuplicateKeyError, with the line numbers.
    return data


def build_json_source_map(text: str) -> SourceNode:
    """Returns the root node for `text`, which must be valid JSON. Raises DuplicateKeyError."""
    line = 1
    # The top-level value is read as the only item of an enclosing list.
    enclosing_list = SourceNode(line)
    stack = [(enclosing_list, "[")]
    # The node of the last object key, until its value has been read.
    key_node: SourceNode | None = None
    for match in _TOKEN_PATTERN.finditer(text):
        token = match[1]
        parent, opening_bracket = stack[-1]
        if token == "\n":
            line += 1
        elif token in ("]", "}"):
            stack.pop()
        elif opening_bracket == "{" and key_node is None:
            key = json.loads(token) if "\\" in token else token[1:-1]
            if key in parent.children:
                raise DuplicateKeyError(key, line, parent.children[key].line)
            key_node = SourceNode(line)
            parent.children[key] = key_node
        else:
            if key_node is None:
                node = SourceNode(line)
                parent.children[len(parent.children)] = node
            else:
                node = key_node
                key_node = None
            if token in ("[", "{"):
                stack.append((node, token))
    return enclosing_list.children[0]


def _suggest_fix(error: json.JSONDecodeError) -> str:
    text_before = error.doc[: error.pos].rstrip()
    text_after = error.doc[error.pos :]
    if text_after.startswith(("//", "/*", "#")):
        return "JSON has no comments. Remove it, or write the suite in YAML."
    if "trailing comma" in error.msg or (text_before.endswith(",") and text_after.startswith(("]", "}"))):
        return "Remove the comma before the closing bracket."
    if "escape" in error.msg:
        return r"In JSON a backslash is written twice, as in \\d."
    if text_after.startswith(tuple("'“”‘’")):
        return 'Use straight double quotes (").'
    if text_after.startswith(tuple("，、；：")):
        return f'Replace the full-width "{text_after[0]}" with a plain comma or colon.'
    return f"Look for a missing comma, quote or bracket just before column {error.colno}."
