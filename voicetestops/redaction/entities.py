"""The entity type that all detectors return, and the placeholders that replace entities."""

import re
from collections import Counter
from typing import NamedTuple

MASK = "[secret]"
SECRET = "secret"
#: The labels of the placeholders that redaction writes.
KINDS = (
    SECRET,
    "NAME",
    "PHONE",
    "EMAIL",
    "ADDRESS",
    "BIRTH_DATE",
    "CARD",
    "LAST_DIGITS",
    "ID",
    "CALL_ID",
    "URL",
)
#: Also matches the placeholders of other tools.
PLACEHOLDER = re.compile(r"\[(?:secret|[A-Z]{2,20}(?:_[A-Z]{2,20}){0,3})(?:_\d{1,9})?\]")


class Entity(NamedTuple):
    """A span of text that contains a secret or personal data."""

    start: int
    end: int
    #: The placeholder's label, such as "PHONE". None protects the span and its content from redaction.
    kind: str | None
    #: The canonical form, which is equal for all variants of one value. By default, the case-folded text.
    identity: str = ""
    #: Whether the evidence also fits a product or a place. Its parts are then masked in one conversation.
    is_tentative: bool = False


class PlaceholderTable:
    """Assigns each distinct value a numbered placeholder."""

    def __init__(self) -> None:
        self._assigned: dict[tuple[str, str], str] = {}
        self._reserved: set[str] = set()
        self._issued: set[str] = set()
        self._counts_by_kind = Counter[str]()

    def reserve_placeholders(self, text: str) -> None:
        """Reserves the placeholders in `text`, which stand for values that were redacted earlier."""
        if "[" in text:
            self._reserved.update(set(PLACEHOLDER.findall(text)) - self._issued)

    @property
    def has_reservations(self) -> bool:
        """Whether the input already had a placeholder for personal data."""
        return len(self._reserved) > (MASK in self._reserved)

    def is_kind_reserved(self, kind: str) -> bool:
        """Returns whether the input already had a placeholder of `kind`."""
        return f"[{kind}]" in self._reserved

    def assign_placeholder(self, kind: str, identity: str) -> str:
        """Returns the placeholder of a value, and assigns the next free one on first use."""
        key = (kind, identity)
        while key not in self._assigned:
            self._counts_by_kind[kind] += 1
            number = self._counts_by_kind[kind]
            placeholder = f"[{kind}]" if number == 1 else f"[{kind}_{number}]"
            if placeholder not in self._reserved:
                self._assigned[key] = placeholder
                self._issued.add(placeholder)
        return self._assigned[key]
