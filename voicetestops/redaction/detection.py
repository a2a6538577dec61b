"""The part of redaction that depends only on the text, so that another process can do it in advance."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from voicetestops.redaction.credentials import find_credentials, find_emails, find_urls
from voicetestops.redaction.dialogue import find_dialogue_entities
from voicetestops.redaction.entities import Entity
from voicetestops.redaction.labeled_values import find_labeled_values
from voicetestops.redaction.numbers import find_number_entities
from voicetestops.redaction.quoted_data import find_keyed_values
from voicetestops.redaction.scanned_text import ScannedText, scan_text
from voicetestops.text.dictation import Code, scan_codes
from voicetestops.text.name_words import fold_case_keeping_offsets
from voicetestops.text.names import find_names

#: A `Dialogue` in which secrets are masked already.
type Turns = tuple[tuple[str, str], ...]


@dataclass
class Detector:
    """Each method returns the result that `precompute` has stored, or else computes it."""

    redact_recording_urls: bool
    _findings: dict[Turns, list[tuple[str, Entity]]] = field(default_factory=dict)
    _entities: dict[str, tuple[Entity, ...]] = field(default_factory=dict)
    _scanned_texts: dict[str, ScannedText] = field(default_factory=dict)
    _codes: dict[str, tuple[Code, ...]] = field(default_factory=dict)

    def find_dialogue_entities(self, turns: Turns) -> list[tuple[str, Entity]]:
        """Returns the entities that need the context of `turns`, each with its utterance."""
        findings = self._findings.pop(turns, None)
        return find_dialogue_entities(turns) if findings is None else findings

    def find_entities(self, text: str) -> tuple[Entity, ...]:
        """Returns the entities that need no context."""
        entities = self._entities.get(text)
        return _detect_entities(text, self.redact_recording_urls) if entities is None else entities

    def scan_text(self, text: str) -> ScannedText:
        """Returns the properties of `text`."""
        return self._scanned_texts.get(text) or scan_text(text)

    def scan_codes(self, folded_text: str) -> tuple[Code, ...]:
        """Returns the codes in a result of `fold_case_keeping_offsets`."""
        codes = self._codes.get(folded_text)
        return scan_codes(folded_text) if codes is None else codes

    def precompute(self, turns: Turns, other_texts: Iterable[str]) -> None:
        """Stores what a redactor needs to learn and to redact `turns` and `other_texts`."""
        findings = self._findings[turns] = find_dialogue_entities(turns)
        values = [text[entity.start : entity.end] for text, entity in findings if entity.kind != "NAME"]
        for text in (*(text for turn in turns for text in turn), *other_texts):
            entities = self._entities[text] = self.find_entities(text)
            values += [text[entity.start : entity.end] for entity in entities if entity.kind != "NAME"]
            scanned = self._scanned_texts[text] = self.scan_text(text)
            if scanned.can_contain_code:
                self._codes[scanned.folded] = scanned.codes
        for value in values:
            folded_value = fold_case_keeping_offsets(value).strip()
            self._codes[folded_value] = scan_codes(folded_value)

    def merge_results(self, other: Detector) -> None:
        """Adds the stored results of `other`."""
        self._findings |= other._findings
        self._entities |= other._entities
        self._scanned_texts |= other._scanned_texts
        self._codes |= other._codes


@lru_cache(maxsize=8192)  # Keys and canned replies repeat often, and a trial redacts a call twice.
def _detect_entities(text: str, redact_recording_urls: bool) -> tuple[Entity, ...]:
    """When two detectors report the same span, the earlier one determines its kind."""
    scanned = scan_text(text)
    entities: list[Entity] = []
    if ":" in text or "=" in text:
        entities += find_urls(text, redact_recording_urls=redact_recording_urls)
        entities += find_keyed_values(text)
    entities += find_credentials(text, scanned.folded)
    entities += find_emails(text, scanned.folded)
    if scanned.labels:
        entities += find_labeled_values(text, scanned.folded)
    if scanned.can_contain_number:
        entities += find_number_entities(text, scanned.folded)
    entities += [Entity(name.start, name.end, "NAME") for name in find_names(text)]
    return tuple(entities)
