"""Escapes untrusted text, from a suite or an agent, for each output format."""

import re
import sys
from io import TextIOWrapper

#: Control characters except tab and line feed, line separators, bidirectional formatting characters,
#: surrogates and noncharacters.
_UNPRINTABLE_RANGES = (
    r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff"
)
_UNPRINTABLE = re.compile(rf"[{_UNPRINTABLE_RANGES}]")
_UNPRINTABLE_IN_LINE = re.compile(rf"[{_UNPRINTABLE_RANGES}\t\n]")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|~&#!$]")
#: A position inside a mention, an issue reference or a URL, which GitHub would turn into a link.
_AUTOLINK_POSITION = re.compile(r"(?<=@)(?=\w)|(?<=#)(?=\d)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)
_WORD_JOINER = "\u2060"


def escape_html_controls(html: str) -> str:
    """Escapes the unprintable characters that HTML escaping leaves. Tabs and line feeds are kept."""
    return _UNPRINTABLE.sub(_escape_character, html.replace("\r\n", "\n"))


def escape_xml(text: str) -> str:
    """Returns one printable line, without the attachment directive of Jenkins and GitLab.

    The XML serializer escapes the markup characters.
    """
    return _escape_line(text).replace("[[ATTACHMENT", "[ [ATTACHMENT")


def escape_terminal(text: str) -> str:
    """Returns one printable line that a CI runner does not parse as a logging command."""
    line = _escape_line(text)
    if "::" in line:
        line = re.sub(r"^(\s*):(?=:)", r"\1: ", line)
    return line.replace("##[", "## [").replace("##vso[", "## vso[")


def escape_markdown(text: str) -> str:
    """Returns one line without Markdown syntax or autolinks. It is not safe at the start of a line."""
    line = _AUTOLINK_POSITION.sub(_WORD_JOINER, _escape_line(text))
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", line)


def configure_output_encoding() -> None:
    """Makes stdout escape a character that its encoding lacks, instead of raising an error."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _escape_line(text: str) -> str:
    """Replaces each character that a terminal or an XML parser would interpret with its Python escape."""
    return _UNPRINTABLE_IN_LINE.sub(_escape_character, text)


def _escape_character(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
