"""Unicode normalization for comparing text, and text rewriting that keeps track of source offsets."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

#: A start offset and an exclusive end offset.
type Span = tuple[int, int]
#: A start offset, an exclusive end offset, and the text that replaces that range.
type TextEdit = tuple[int, int, str]
#: A regular expression and its replacement: a template, or a function that returns None to keep the match.
type RewriteRule = tuple[str, str | Callable[[re.Match[str]], str | None]]

#: The Chinese characters, for use inside a character class.
HAN_RANGE = "\u3400-\u9fff"

_CHARACTER_REPLACEMENTS = {
    **dict.fromkeys("‘’‚‛′ʼ´", "'"),
    **dict.fromkeys("“”„‟″«»「」『』", '"'),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    # Taiwan and Hong Kong variants, which OpenCC's Traditional-to-Simplified table omits.
    **dict(zip("著妳衞粧敍枱衹簷痺", "着你卫妆叙台只檐痹", strict=True)),
}
_WHITESPACE_PATTERN = re.compile(r"\s+")


class _LazyTranslationTable(dict[int, str]):
    """A table for `str.translate` that normalizes each code point on its first lookup."""

    def __missing__(self, code_point: int) -> str:
        return self.setdefault(code_point, _normalize_character(chr(code_point)))


_TRANSLATION_TABLE = _LazyTranslationTable()


def has_han_character(text: str) -> bool:
    """Returns whether `text` has a Chinese character."""
    return re.search(f"[{HAN_RANGE}]", text) is not None


@lru_cache(maxsize=4096)
def normalize_characters(text: str) -> str:
    """Normalizes case, width, quotes and dashes, simplifies Chinese, and removes invisible characters."""
    if text.isascii():
        return text.lower()
    # The table is also applied first, since NFKC would decompose some of its keys into two characters.
    case_folded_text = unicodedata.normalize("NFKC", text.translate(_TRANSLATION_TABLE)).casefold()
    return unicodedata.normalize("NFKC", case_folded_text).translate(_TRANSLATION_TABLE)


def normalize_text(text: str) -> str:
    """Applies `normalize_characters`, and collapses each run of whitespace to one space."""
    text = normalize_characters(text)
    # A space is the only whitespace character that is printable.
    return text if "  " not in text and text.isprintable() else _WHITESPACE_PATTERN.sub(" ", text)


def _normalize_character(character: str) -> str:
    name = unicodedata.name(character, "")
    if unicodedata.category(character) == "Cf" or name.startswith("VARIATION SELECTOR"):
        return ""
    if name.startswith("CJK UNIFIED"):
        # One character at a time, since OpenCC's phrase rules would convert a phrase differently from
        # a reply that contains it.
        while (simplified := _load_chinese_converter().convert(character)) != character:
            character = simplified
    return _CHARACTER_REPLACEMENTS.get(character, character)


@cache
def _load_chinese_converter() -> Any:
    from opencc import OpenCC

    return OpenCC("t2s")


class OffsetMappedText:
    """Mutable text that maps each of its characters to a span of the source text."""

    def __init__(self, source_text: str) -> None:
        self.text = source_text
        self._source_spans = [(offset, offset + 1) for offset in range(len(source_text))]

    def get_source_span(self, start: int, end: int) -> Span:
        """Returns the span of the source text that `text[start:end]` was derived from."""
        return self._source_spans[start][0], self._source_spans[end - 1][1]

    def apply_rules(self, rules: Iterable[RewriteRule]) -> None:
        """Applies each rule, with `re.ASCII`, to the output of the previous rule."""
        for pattern, replacement in rules:
            edits = []
            for match in re.finditer(pattern, self.text, re.ASCII):
                new_text = match.expand(replacement) if isinstance(replacement, str) else replacement(match)
                if new_text is not None:
                    edits.append((match.start(), match.end(), new_text))
            self.apply_edits(edits)

    def apply_edits(self, edits: Sequence[TextEdit]) -> None:
        """Applies `edits`, whose ranges must be sorted, non-empty and non-overlapping."""
        if not edits:
            return
        parts = []
        source_spans = []
        offset = 0
        for start, end, new_text in edits:
            parts += [self.text[offset:start], new_text]
            source_spans += self._source_spans[offset:start]
            source_spans += [self.get_source_span(start, end)] * len(new_text)
            offset = end
        self.text = "".join(parts) + self.text[offset:]
        self._source_spans = source_spans + self._source_spans[offset:]
