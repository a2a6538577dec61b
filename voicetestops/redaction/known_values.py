"""An index of the values known to be personal, which finds their other mentions in any form.

The index is keyed by tokens, so the time to search a text does not grow with the number of values.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from voicetestops.redaction.dates import parse_compact_date, scan_dates
from voicetestops.redaction.detection import Detector
from voicetestops.redaction.entities import PLACEHOLDER, Entity
from voicetestops.redaction.scanned_text import ScannedText
from voicetestops.text.dictation import Code, can_contain_spelling, scan_codes
from voicetestops.text.han_names import HAN_TITLES
from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.name_words import (
    STOP_WORDS,
    TOKEN,
    WordClass,
    classify_word,
    fold_case_keeping_offsets,
    list_tokens,
    locate_tokens,
)
from voicetestops.text.numbers import DIGITS_BY_WORD
from voicetestops.text.word_data import get_word_frequency

_HAN_NAME = LazyPattern(r"[\u4e00-\u9fff]{1,4}")
_YEAR = re.compile(r"(?:19|20)\d\d")
_CYRILLIC_WORD = re.compile("[а-яё]{4,}")
_MODAL_QUESTION = LazyPattern(r"(?<![^.?!] )(?:Will|May) (?:I|we|you|he|she|it|they|that|this|there)\b")
_RUSSIAN_CASE_ENDINGS = ("", "а", "у", "е", "ом", "ым", "ой", "ы", "и", "я", "ю", "ем", "ей")
_TITLES = frozenset(("mr", "mrs", "ms", "miss", "dr", "test", "caller", "guest", "agent"))
_MAX_TOKEN_GAP = 4
_MAX_PHRASE_TOKENS = 64
_MAX_CODE_SYMBOLS = 24
_MIN_CODE_LENGTH = 3
#: Chinese has no word boundaries, so every sequence of this many tokens is a part of an address.
_MIN_HAN_PART_LENGTH = 4
#: A shorter code, or a more frequent word, is too likely to have another meaning in another conversation.
_MIN_GLOBAL_CODE_LENGTH = 4
_MAX_GLOBAL_WORD_FREQUENCY = 50_000
#: A more frequent word, such as "will", is part of a name only where it is capitalized.
_MAX_UNCASED_WORD_FREQUENCY = 500_000

type _Phrase = tuple[str, ...]


class _Value(NamedTuple):
    kind: str
    identity: str
    requires_capital: bool = False


class ValueIndex:
    """Maps phrases, codes and dates to the values of which they are forms."""

    def __init__(self) -> None:
        self.phrases: dict[_Phrase, _Value] = {}
        self.codes: dict[str, _Value] = {}
        self.dates: dict[str, _Value] = {}
        self._lengths_by_first_token: dict[str, set[int]] = {}
        self._has_digit_codes = False

    @property
    def is_empty(self) -> bool:
        """Whether no value is indexed."""
        return not (self.phrases or self.codes or self.dates)

    def add_code(self, characters: str, value: _Value) -> None:
        """Indexes the canonical form of a code. The first value of a code is kept."""
        self.codes.setdefault(characters, value)
        self._has_digit_codes = self._has_digit_codes or any(map(str.isdigit, characters))

    def add_phrase(self, phrase: _Phrase, value: _Value) -> None:
        """Indexes a sequence of case-folded tokens. The first value of a phrase is kept."""
        known_value = self.phrases.get(phrase)
        if known_value is None or (known_value.requires_capital and not value.requires_capital):
            self.phrases[phrase] = value
            self._lengths_by_first_token.setdefault(phrase[0], set()).add(len(phrase))

    def find_mentions(self, scanned: ScannedText, tokens: list[str], detector: Detector) -> list[Entity]:
        """Returns the mentions of the indexed values in a text that has `tokens`. They may overlap."""
        mentions = [
            Entity(date.start, date.end, value.kind, value.identity)
            for date in (scanned.dates if self.dates else ())
            if (value := self.dates.get(date.identity))
        ]
        if (
            scanned.can_contain_code
            and self.codes
            and (self._has_digit_codes or can_contain_spelling(scanned.folded))
        ):
            mentions += self._find_codes(detector.scan_codes(scanned.folded))
        if not self._lengths_by_first_token.keys().isdisjoint(tokens):
            mentions += self._find_phrases(scanned.text, scanned.folded, tokens)
        return mentions

    def _find_codes(self, codes: Iterable[Code]) -> Iterator[Entity]:
        for code in codes:
            for index, first_symbol in enumerate(code.symbols):
                characters = ""
                for symbol in code.symbols[index : index + _MAX_CODE_SYMBOLS]:
                    characters += symbol.characters
                    if value := self.codes.get(characters):
                        yield Entity(first_symbol.start, symbol.end, value.kind, value.identity)

    def _find_phrases(self, text: str, folded_text: str, tokens: list[str]) -> Iterator[Entity]:
        offsets: list[int] = []
        for index, token in enumerate(tokens):
            for length in self._lengths_by_first_token.get(token, ()):
                value = self.phrases.get(tuple(tokens[index : index + length]))
                if value is None or index + length > len(tokens):
                    continue
                offsets = offsets or locate_tokens(folded_text, tokens)
                last_index = index + length - 1
                start, end = offsets[index], offsets[last_index] + len(tokens[last_index])
                max_length = sum(map(len, tokens[index : index + length])) + _MAX_TOKEN_GAP * (length - 1)
                # "Don" in "don't", or the surname 周 in 周六 (Saturday).
                is_word_part = folded_text.startswith("'t", end) or (
                    end == start + 1 and _HAN_NAME.regex.match(text, end) is not None
                )
                if value.requires_capital and _MODAL_QUESTION.regex.match(text, start):
                    continue
                if (
                    end - start <= max_length
                    and not is_word_part
                    and (text[start].isupper() or not value.requires_capital)
                ):
                    yield Entity(start, end, value.kind, value.identity)


class KnownValues:
    """The values of a whole run, and those forms of them that count in one conversation only."""

    def __init__(self, detector: Detector, global_index: ValueIndex | None = None) -> None:
        self._detector = detector
        self._global_index = ValueIndex() if global_index is None else global_index
        self._local_index = ValueIndex()
        self._exempt_names: set[str] = set()

    def create_conversation_scope(self) -> KnownValues:
        """Returns an instance that shares the run's values with this one."""
        return KnownValues(self._detector, self._global_index)

    def find_mentions(self, text: str) -> list[Entity]:
        """Returns the mentions of known values in `text`. They may overlap."""
        has_local_values = not self._local_index.is_empty
        if not has_local_values and self._global_index.is_empty:
            return []
        detector = self._detector
        scanned = detector.scan_text(text)
        tokens = list_tokens(scanned.folded)
        mentions = self._local_index.find_mentions(scanned, tokens, detector) if has_local_values else []
        for mention in self._global_index.find_mentions(scanned, tokens, detector):
            if (
                mention.kind != "NAME"
                or scanned.folded[mention.start : mention.end] not in self._exempt_names
            ):
                mentions.append(mention)
        return mentions

    def exempt_name(self, folded_name: str) -> None:
        """Ignores the mentions of a name in this conversation, unless its own caller also has that name."""
        self._exempt_names.add(folded_name)

    def add_value(self, text: str, kind: str, identity: str = "", *, is_tentative: bool = False) -> str:
        """Indexes the forms of the value `text`, and returns its identity.

        That is the identity of a known value if `text` is a form of it, as a first name is of a full name.
        """
        folded_text = fold_case_keeping_offsets(text).strip()
        phrase = tuple(list_tokens(folded_text))
        value = _Value(kind, identity or folded_text)
        if not phrase or len(phrase) > _MAX_PHRASE_TOKENS or ("[" in text and PLACEHOLDER.search(text)):
            return value.identity
        if kind == "NAME":
            return self._add_name(text.strip(), phrase, value, is_tentative=is_tentative)
        dates = []
        if kind == "BIRTH_DATE":
            dates = list(scan_dates(folded_text)) or parse_compact_date(value.identity)
        for date in dates:
            if date.year:
                self._global_index.dates.setdefault(date.identity, value)
            self._local_index.dates.setdefault(date.day_key, value)
        codes = self._detector.scan_codes(folded_text)
        is_code = len(codes) == 1 and not TOKEN.regex.search(
            folded_text[: codes[0].start] + folded_text[codes[0].end :]
        )
        if is_code:
            # A key gives "seven three nine four" no canonical identity, so it takes that of 7394.
            characters = codes[0].characters
            known_value = self._global_index.codes.get(characters) or self._local_index.codes.get(characters)
            if known_value and known_value.kind == kind:
                value = known_value
            self._add_code(characters, value)
            self._add_code(value.identity, value)
            if kind == "PHONE":  # A read-back may give the groups one by one, or only the last.
                for group in (
                    value.identity[:3],
                    value.identity[3:6],
                    value.identity[-7:],
                    value.identity[-4:],
                ):
                    if not group.endswith("00"):
                        self._local_index.add_code(group, value)
        elif not dates:
            self._add_text(phrase, value)
        if kind == "EMAIL":
            local_part = tuple(TOKEN.regex.findall(folded_text.partition("@")[0]))
            if len(local_part) == 1 and not local_part[0].isalpha() and not local_part[0].isdigit():
                self._add_code(local_part[0], _Value("ID", local_part[0]))
        elif kind == "ADDRESS" and not is_code:
            self._add_address_parts(phrase, value)
        return value.identity

    def _add_code(self, characters: str, value: _Value) -> None:
        is_year = _YEAR.fullmatch(characters) is not None
        is_round = characters.isdigit() and len(characters.rstrip("0")) <= 2 and len(characters) < 7
        is_global = len(characters) >= _MIN_GLOBAL_CODE_LENGTH and not is_year and not is_round
        if len(characters) >= _MIN_CODE_LENGTH or characters.isalpha():
            (self._global_index if is_global else self._local_index).add_code(characters, value)
        if characters.isalpha() and len(characters) > 1:
            self._add_text((characters,), value)

    def _add_text(self, phrase: _Phrase, value: _Value) -> None:
        if all(token in STOP_WORDS for token in phrase) or len("".join(phrase)) < _MIN_CODE_LENGTH:
            return
        is_frequent = (
            len(phrase) == 1
            and phrase[0].isalpha()
            and get_word_frequency(phrase[0]) > _MAX_GLOBAL_WORD_FREQUENCY
        )
        # A city or a street without a house number identifies nobody.
        is_place = value.kind == "ADDRESS" and not any(
            token in DIGITS_BY_WORD or not token.isalpha() for token in phrase
        )
        (self._local_index if is_frequent or is_place else self._global_index).add_phrase(phrase, value)
        if value.kind != "ADDRESS":
            self._global_index.add_code("".join(phrase), value)

    def _add_address_parts(self, phrase: _Phrase, value: _Value) -> None:
        """Indexes the street, the city and the postal code, which a read-back may give alone."""
        for code in scan_codes(" ".join(phrase)):
            if len(code.characters) >= _MIN_CODE_LENGTH:
                self._local_index.add_code(code.characters, value)
        if phrase[0].isdigit() and len(phrase) > 1:
            self._local_index.add_phrase(phrase[:2], value)
        if _HAN_NAME.regex.match("".join(phrase)):
            for index in range(len(phrase) - _MIN_HAN_PART_LENGTH + 1):
                self._local_index.add_phrase(phrase[index : index + _MIN_HAN_PART_LENGTH], value)
        previous_word = ""
        for token in phrase:
            is_word = token.isascii() and token.isalpha() and token not in STOP_WORDS
            if is_word and len(token) > _MIN_CODE_LENGTH and classify_word(token) >= WordClass.RARE:
                self._local_index.add_phrase((token,), value)
            if is_word and previous_word:
                self._local_index.add_phrase((previous_word, token), value)
            previous_word = token if is_word else ""

    def _add_name(self, name: str, phrase: _Phrase, value: _Value, *, is_tentative: bool) -> str:
        is_han_name = not name.isascii() and _HAN_NAME.regex.fullmatch(name) is not None
        if len(phrase) > 1 and not is_han_name and value.identity == "".join(phrase):
            phrase = (value.identity,)  # The name is spelled.
        known_value = self._local_index.phrases.get(phrase) or self._global_index.phrases.get(phrase)
        known_value = known_value or self._global_index.codes.get("".join(phrase))
        known_value = known_value or self._local_index.phrases.get((*phrase, *HAN_TITLES[0]))
        if known_value and known_value.kind == "NAME":
            value = _Value("NAME", known_value.identity)
        if is_han_name:
            self._add_han_name(phrase, value)
            return value.identity
        self._global_index.add_code(value.identity.replace(" ", ""), value)
        if len(phrase) > 1:
            self._global_index.add_phrase(phrase, value)
        index = self._local_index if is_tentative else self._global_index
        for word in phrase:
            if len(word) > 1 and word not in _TITLES and not word.isdigit():
                self._add_name_word(word, value, index, is_whole_name=len(phrase) == 1)
        if len(phrase) == 1 and name.islower() and phrase[0] not in STOP_WORDS:
            self._local_index.add_phrase(phrase, value)
        return value.identity

    def _add_name_word(self, word: str, value: _Value, index: ValueIndex, *, is_whole_name: bool) -> None:
        """Indexes `word` for this conversation and, in the forms that are unambiguous, in `index`."""
        word_class = classify_word(word)
        if word_class is WordClass.STOP:
            return
        capitalized_value = _Value(value.kind, value.identity, requires_capital=True)
        is_frequent = get_word_frequency(word) > _MAX_UNCASED_WORD_FREQUENCY
        self._local_index.add_phrase((word,), capitalized_value if is_frequent else value)
        (index if len(word) > 2 else self._local_index).add_code(word, value)
        if word_class >= WordClass.RARE and (word.isascii() or len(word) > 4):
            index.add_phrase((word,), value)
        elif (word_class > WordClass.ORDINARY or is_whole_name) and not is_frequent:
            index.add_phrase((word,), capitalized_value)
        if word.isascii():
            return
        if _CYRILLIC_WORD.fullmatch(word):
            for ending in _RUSSIAN_CASE_ENDINGS:
                index.add_phrase((word.rstrip("аяйь") + ending,), capitalized_value)
        else:
            unaccented_word = (
                unicodedata.normalize("NFKD", word.replace("đ", "d")).encode("ascii", "ignore").decode()
            )
            if len(unaccented_word) > 1:
                self._add_name_word(unaccented_word, value, index, is_whole_name=False)

    def _add_han_name(self, phrase: _Phrase, value: _Value) -> None:
        # A surname alone is one character, which also occurs in the ordinary words of other conversations.
        if len(phrase) > 1:
            self._global_index.add_phrase(phrase, value)
        else:
            self._local_index.add_phrase(phrase, value)
        if len(phrase) > 2 and "".join(phrase[-2:]) not in HAN_TITLES:
            self._local_index.add_phrase(phrase[-2:], value)
        for title in HAN_TITLES:
            self._local_index.add_phrase((phrase[0], *title), value)
            self._global_index.add_phrase((phrase[0], *title), value)
