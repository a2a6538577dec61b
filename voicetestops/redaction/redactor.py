"""Replaces secrets and personal data with placeholders."""

import copy
import json
import re
from collections.abc import Container, Iterable, Mapping
from itertools import groupby
from operator import itemgetter
from types import MappingProxyType
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from voicetestops.redaction.detection import Detector, Turns
from voicetestops.redaction.dialogue import AGENT_NAME, Dialogue
from voicetestops.redaction.entities import MASK, PLACEHOLDER, SECRET, Entity, PlaceholderTable
from voicetestops.redaction.keys import QUANTITY, classify_member, match_keyed_value
from voicetestops.redaction.known_values import KnownValues
from voicetestops.redaction.surrogates import FICTIONAL_SURNAME, find_surrogates
from voicetestops.text.numbers import DIGITS_BY_WORD

if TYPE_CHECKING:  # The detection worker starts faster without pydantic.
    from voicetestops.settings.base import Options
    from voicetestops.settings.reports import RedactionOptions

#: A shorter secret occurs by chance in ordinary text, and masking it there would reveal it.
MIN_SECRET_LENGTH = 4
#: A secret that a caller may say or spell, such as a PIN or a staff code.
_DICTATED_CODE = re.compile(r"(?:[A-Za-z0-9][ ._-]?){4,19}")
_MIN_PERSONAL_NUMBER = 1000
_NO_VALUES: Mapping[str, str] = MappingProxyType({})


def create_redactor(
    options: RedactionOptions,
    *,
    known_values: Mapping[str, str] = _NO_VALUES,
    redact_recording_urls: bool = False,
) -> Redactor:
    """Returns a redactor for the secrets in `options` and, unless --no-redact is set, for personal data.

    Args:
        options: The source of the secrets and of --no-redact.
        known_values: Values known to be personal, each mapped to a kind such as "NAME" or "CALL_ID".
            A placeholder among them marks the input as redacted already, so that surrogates are kept.
        redact_recording_urls: Also redacts recording URLs without sensitive content. Set it for data from
            real calls. The report of a run keeps these URLs, because its audio player needs them.
    """
    return Redactor(
        options.list_secrets(),
        redact_personal_data=not options.no_redact,
        known_values=known_values,
        redact_recording_urls=redact_recording_urls,
    )


def create_credential_redactor(options: Options) -> Redactor:
    """Returns a redactor for the secrets in `options`, and for passwords, PINs, tokens and card numbers.

    Other personal data is kept, for a reader such as the LLM judge that needs it.
    """
    return Redactor(options.list_secrets(), redact_personal_data=True, kinds=(SECRET, "CARD"))


class Redactor:
    """Redacts text and JSON. Each value keeps one placeholder: the first is [PHONE], the next [PHONE_2].

    A value that is detected once is masked in every later text. To mask it in earlier ones too, pass all
    content to `derive_for_dialogue`, `learn_text` and `learn_data` before redacting any.
    """

    def __init__(
        self,
        secrets: Iterable[str],
        *,
        redact_personal_data: bool = False,
        known_values: Mapping[str, str] = _NO_VALUES,
        redact_recording_urls: bool = False,
        kinds: Container[str] | None = None,
    ) -> None:
        """By default only `secrets` are redacted. `create_redactor` describes the other parameters.

        `kinds` restricts the detected values that are replaced.
        """
        self._kinds = kinds
        self._secret_pattern = compile_secret_pattern(secrets)
        self._should_redact_personal_data = redact_personal_data
        #: Shared with the derived redactors.
        self.detector = Detector(redact_recording_urls)
        self._placeholders = PlaceholderTable()
        self._known_values = KnownValues(self.detector)
        self._agent_names: set[str] = set()
        #: The entities of each text that this instance has learned, which need no context.
        self._entities_by_text: dict[str, list[Entity]] = {}
        if self._secret_pattern:
            self._placeholders.reserve_placeholders(MASK)
        self._initial_values = known_values
        self._add_known_values(known_values)

    @property
    def redacts_personal_data(self) -> bool:
        """Whether more than the configured secrets is redacted."""
        return self._should_redact_personal_data

    def derive_for_dialogue(
        self, dialogue: Dialogue, known_values: Mapping[str, str] = _NO_VALUES
    ) -> Redactor:
        """Learns `known_values` and the values in `dialogue`, and returns a redactor for that conversation.

        Both redactors mask those values from then on, with the same placeholders. Only the returned one also
        masks the forms that are ambiguous elsewhere, such as "bill" for Bill Doe or a three-digit code.
        """
        if not self._should_redact_personal_data:
            return self
        redactor = copy.copy(self)
        redactor._known_values = self._known_values.create_conversation_scope()
        redactor._entities_by_text = {}
        redactor._add_known_values({**self._initial_values, **known_values})
        redactor.learn_dialogue(dialogue)
        return redactor

    def learn_dialogue(self, dialogue: Dialogue) -> None:
        """Learns the values in `dialogue`. This redactor masks their ambiguous forms too."""
        if not self._should_redact_personal_data:
            return
        turns = self.mask_dialogue(dialogue)
        texts = [text for turn in turns for text in turn]
        self._placeholders.reserve_placeholders(" ".join(texts))
        findings = self.detector.find_dialogue_entities(turns)
        # Longest first, so that a first name is indexed as a form of the full name.
        findings.sort(
            key=lambda finding: finding[1].start - finding[1].end if finding[1].kind == "NAME" else 0
        )
        for text, entity in findings:
            if entity.kind == AGENT_NAME:
                agent_name = text[entity.start : entity.end].lower()
                self._agent_names.add(agent_name)
                self._known_values.exempt_name(agent_name)
        # In groups, since each call searches the whole text for surrogates.
        for text, group in groupby(findings, key=itemgetter(0)):
            self._learn_entities(text, [entity for _, entity in group if entity.kind != AGENT_NAME])
        for text in texts:
            self._get_entities(text)

    def learn_text(self, text: str) -> None:
        """Learns the values that `text` alone marks as personal."""
        if self._should_redact_personal_data:
            self._get_entities(self.mask_secrets(text))

    def learn_data(self, value: Any, key: str = "", kind: str | None = None) -> None:
        """Learns the values in the JSON `value` under `key`. `kind` is what that key implies."""
        if not self._should_redact_personal_data:
            return
        if isinstance(value, dict):
            for member_key, member_value in value.items():
                self.learn_data(member_value, member_key, classify_member(member_key, key, value))
        elif isinstance(value, list):
            for item in value:
                self.learn_data(item, key, kind)
        elif isinstance(value, str) or (kind and type(value) is int):
            text = self.mask_secrets(str(value))
            if entity := match_keyed_value(kind, text):
                self._learn_entities(text, [entity])
            elif isinstance(value, str):
                self._get_entities(text)

    def redact_text(self, text: str) -> str:
        """Returns `text` with a placeholder for each secret and each personal value."""
        text = self.mask_secrets(text)
        if not self._should_redact_personal_data:
            return text
        entities = self._get_entities(text)
        if mentions := self._known_values.find_mentions(text):
            entities = self._remove_surrogates(text, mentions) + entities
        return self._replace_entities(text, entities) if entities else text

    def redact_data(self, value: Any) -> Any:
        """Returns a redacted copy of a JSON value. Keys and numbers are redacted too."""
        if not (self._secret_pattern or self._should_redact_personal_data):
            return value
        self.learn_data(value)  # A name may occur before the key that identifies it.
        return self._redact_value(value, "", None)

    def mask_secrets(self, text: str) -> str:
        """Returns `text` without the configured secrets."""
        return self._secret_pattern.sub(MASK, text) if self._secret_pattern else text

    def mask_dialogue(self, dialogue: Dialogue) -> Turns:
        """Returns `dialogue` without the configured secrets, as `detector` receives it."""
        return tuple([(self.mask_secrets(text), self.mask_secrets(reply)) for text, reply in dialogue])

    def _add_known_values(self, values: Mapping[str, str]) -> None:
        for value, kind in values.items():
            self._placeholders.reserve_placeholders(value)
            # A detector's identity is preferred, so that all forms of the value share one placeholder.
            entities = self.detector.find_entities(value)
            identity = next((entity.identity for entity in entities if entity.kind == kind), "")
            self._known_values.add_value(value, kind, identity)

    def _get_entities(self, text: str) -> list[Entity]:
        """Returns the entities that need no context, and learns them on the first call for `text`."""
        entities = self._entities_by_text.get(text)
        if entities is None:
            self._placeholders.reserve_placeholders(text)
            entities = [
                entity
                for entity in self.detector.find_entities(text)
                if entity.kind != "NAME" or text[entity.start : entity.end].lower() not in self._agent_names
            ]
            entities = self._entities_by_text[text] = entities and self._learn_entities(text, entities)
        return entities

    def _learn_entities(self, text: str, entities: list[Entity]) -> list[Entity]:
        """Indexes `entities`, and returns those that are no surrogates, each with its final identity."""
        learned_entities = []
        for entity in self._remove_surrogates(text, entities):
            if entity.kind not in (None, "URL"):
                value = text[entity.start : entity.end]
                identity = self._known_values.add_value(
                    value, str(entity.kind), entity.identity, is_tentative=entity.is_tentative
                )
                entity = Entity(entity.start, entity.end, entity.kind, identity, entity.is_tentative)
            learned_entities.append(entity)
        return learned_entities

    def _remove_surrogates(self, text: str, entities: list[Entity]) -> list[Entity]:
        """Returns `entities` without the fictional values that a draft has in place of redacted ones.

        Except for "Alex Example", such a value is exempt only next to data that is already redacted.
        """
        if not entities or not (FICTIONAL_SURNAME in text or self._placeholders.has_reservations):
            return entities
        exempt_offsets = {
            offset
            for start, end, kind in find_surrogates(text)
            if text.endswith(FICTIONAL_SURNAME, start, end) or self._placeholders.is_kind_reserved(kind)
            for offset in range(start, end)
        }
        return [entity for entity in entities if not {entity.start, entity.end - 1} <= exempt_offsets]

    def _redact_value(self, value: Any, key: str, kind: str | None) -> Any:
        """Redacts the JSON `value` under `key`. `kind` is what that key implies."""
        if isinstance(value, str):
            entity = match_keyed_value(kind, value)
            if entity is None:
                return self.redact_text(value)
            if self._secret_pattern and self._secret_pattern.search(value):
                return MASK
            return self._replace_entities(value, self._learn_entities(value, [entity]))
        if isinstance(value, list):
            return [self._redact_value(item, key, kind) for item in value]
        if isinstance(value, dict):
            return {
                self._redact_key(member_key): self._redact_value(
                    member_value,
                    member_key,
                    classify_member(member_key, key, value) if self._should_redact_personal_data else None,
                )
                for member_key, member_value in value.items()
            }
        if isinstance(value, bool) or not isinstance(value, int | float) or kind == QUANTITY:
            return value
        can_be_sensitive = kind or self._secret_pattern or abs(value) >= _MIN_PERSONAL_NUMBER
        if not can_be_sensitive or value % 1 != 0:
            return value
        digits = str(int(value))
        redacted_digits = self._redact_value(digits, key, kind)
        return value if redacted_digits == digits else redacted_digits

    def _redact_key(self, key: str) -> str:
        """Keeps a field name such as `price`, even if a caller has that surname, since readers look it up."""
        is_field_name = key.isascii() and key.isalpha() and key[0].islower()
        return self.mask_secrets(key) if is_field_name else self.redact_text(key)

    def _replace_entities(self, text: str, entities: list[Entity]) -> str:
        """Replaces `entities`. One that overlaps a replaced entity is merged into it."""
        placeholders = PLACEHOLDER.finditer(text) if "[" in text else ()
        placeholder_offsets = {offset for match in placeholders for offset in range(*match.span())}
        parts: list[str] = []
        replaced_end = 0
        protected_end = 0
        # A secret wins a tie, since a PIN may also have the form of a phone number.
        for entity in sorted(entities, key=lambda entity: (entity.start, -entity.end, entity.kind != SECRET)):
            if entity.start in placeholder_offsets and entity.end - 1 in placeholder_offsets:
                continue
            if self._kinds is not None and entity.kind not in self._kinds:
                continue
            if entity.kind is None:
                protected_end = max(protected_end, entity.end)
            elif entity.start < replaced_end:
                replaced_end = max(replaced_end, entity.end)
            # Inside a protected URL, digits are part of the file name. Names and call ids are replaced.
            elif entity.end > protected_end or entity.kind in ("NAME", "CALL_ID", SECRET):
                placeholder = self._placeholders.assign_placeholder(entity.kind, entity.identity)
                gap = text[replaced_end : entity.start]
                if not (parts and parts[-1] == placeholder and gap == " "):
                    parts += [gap, placeholder]
                replaced_end = entity.end
        parts.append(text[replaced_end:])
        return "".join(parts)


def compile_secret_pattern(secrets: Iterable[str]) -> re.Pattern[str] | None:
    """Returns a pattern for each secret as it is, URL-encoded and JSON-escaped, or None if there is none."""
    variants: set[str] = set()
    dictated_forms: set[str] = set()
    for secret in secrets:
        if len(secret) >= MIN_SECRET_LENGTH:
            variants |= {secret, quote(secret, safe=""), json.dumps(secret, ensure_ascii=False)[1:-1]}
            if _DICTATED_CODE.fullmatch(secret):
                dictated_forms.add(_build_dictated_form(secret))
    if not variants:
        return None
    # Matching MASK as a whole keeps a second pass from finding a secret inside it.
    variants.add(MASK)
    literal_forms = map(re.escape, sorted(variants, key=len, reverse=True))
    return re.compile("|".join([*literal_forms, *sorted(dictated_forms, key=len, reverse=True)]))


def _build_dictated_form(code: str) -> str:
    """Returns a pattern for `code` as it is said or transcribed: in any case, grouped, or in digit words."""
    characters = []
    for character in filter(str.isalnum, code):
        words = [word for word, digits in DIGITS_BY_WORD.items() if digits == character]
        if not code.isdigit() and "o" in words:
            words.remove("o")  # Otherwise the secret "t0ken" would mask the word "token".
        characters.append(f"(?:{'|'.join([character, *sorted(words, key=len, reverse=True)])})")
    return f"(?i:(?<![a-z0-9]){'[ ,._，、-]{0,2}'.join(characters)}(?![a-z0-9]))"
