"""Removes secrets and personal data from everything that is printed or written."""

from voicetestops.redaction.entities import MASK, PLACEHOLDER
from voicetestops.redaction.redactor import Redactor

__all__ = ["MASK", "PLACEHOLDER", "Redactor"]
