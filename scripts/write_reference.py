"""Generates docs/reference.md from the suite schema, checks, commands and settings.

A test fails when the file is out of date.
"""

from collections.abc import Iterable, Iterator, Sequence
from inspect import getdoc
from pathlib import Path
from typing import Any, NamedTuple, get_args

import click

from voicetestops.checks.base import Check, SuiteModel
from voicetestops.checks.registry import CHECKS
from voicetestops.cli.main import PROGRAM, commands
from voicetestops.settings.fields import get_flags, get_variables
from voicetestops.settings.model import Settings
from voicetestops.suite.caller import CallerProfile, CallerRule
from voicetestops.suite.merchant import BookingRules, Faq, Merchant, Package
from voicetestops.suite.model import Greeting, Limits, LineQuality, Scenario, Suite, Turn
from voicetestops.suite.schema import build_plain_schema

REFERENCE_PATH = Path(__file__).parent.parent / "docs" / "reference.md"

_SUITE_SCHEMA = build_plain_schema()
_SUITE_MODELS = (
    *(Suite, Scenario, Greeting, Turn, CallerProfile, CallerRule, Limits, LineQuality),
    *(Merchant, Package, Faq, BookingRules),
)
#: Documented once above the table of checks, and not in each row.
_COMMON_CHECK_KEYS = ("`type`", "`severity`", "`minPassRate`")


class _KeyRow(NamedTuple):
    """The Markdown cells that document one key of a suite file."""

    key: str
    value_type: str
    presence: str
    description: str


def _render_table(headings: Sequence[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    for cells in (headings, ["---"] * len(headings), *rows):
        yield "| " + " | ".join(map(_format_cell, cells)) + " |"
    yield ""


def _format_cell(text: str) -> str:
    """Returns `text` on one line, with each pipe escaped."""
    return " ".join(text.split()).replace("|", "\\|")


def _format_code_list(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def _describe_type(schema: dict[str, Any]) -> str:
    """Returns the type that the JSON Schema `schema` accepts, in Markdown."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return "any JSON" if name == "JsonValue" else f"[{name}](#{name.lower()})"
    if len(schema.get("oneOf", [])) == len(CHECKS):
        return "[checks](#checks)"
    if variants := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(_describe_type(variant) for variant in variants if variant.get("type") != "null")
    if "enum" in schema:
        return f"one of {_format_code_list(schema['enum'])}"
    if schema["type"] == "array":
        return f"list of {_describe_type(schema['items'])}"
    if schema.get("pattern", "").startswith("^"):
        return f"string matching `{schema['pattern']}`"
    return str(schema["type"])


def _list_key_rows(model: type[SuiteModel]) -> Iterator[_KeyRow]:
    model_schema = _SUITE_SCHEMA["$defs"].get(model.__name__, _SUITE_SCHEMA)
    for key, key_schema in model_schema["properties"].items():
        default = key_schema.get("default")
        if key in model_schema.get("required", []):
            presence = "required"
        elif default is None:
            presence = "optional"
        else:
            presence = f"default `{str(default).lower()}`"
        yield _KeyRow(f"`{key}`", _describe_type(key_schema), presence, key_schema.get("description", ""))


def _build_check_row(type_name: str, check_class: type[Check]) -> list[str]:
    key_descriptions = []
    for row in _list_key_rows(check_class):
        if row.key not in _COMMON_CHECK_KEYS:
            presence_note = "" if row.presence == "required" else f" ({row.presence})"
            key_descriptions.append(f"{row.key}: {row.value_type}{presence_note}")
    return [
        f"`{type_name}`",
        "; ".join(key_descriptions),
        getdoc(check_class) or "",
        _format_code_list(check_class.codes),
    ]


def _render_suite_section() -> Iterator[str]:
    yield "## Suite files\n"
    for model in _SUITE_MODELS:
        yield f"### {model.__name__}\n"
        yield from _render_table(("Key", "Value", "Presence", "Meaning"), _list_key_rows(model))


def _render_checks_section() -> Iterator[str]:
    severity_field = Check.model_fields["severity"]
    severities = _format_code_list(get_args(severity_field.annotation))
    yield "## Checks\n"
    yield f"Every check has a `type` and a `severity`: {severities}."
    yield f"The default is `{severity_field.default}`."
    yield "An optional `minPassRate` (0.8 or 80%) is the ratio of runs that must pass with `--repeat`.\n"
    rows = [_build_check_row(type_name, check_class) for type_name, check_class in CHECKS.items()]
    yield from _render_table(("Type", "Keys", "Passes when", "Failure codes"), rows)


def _render_commands_section() -> Iterator[str]:
    yield "## Commands\n"
    yield f"`{PROGRAM} COMMAND`. When the first argument is a flag, the command is `run`.\n"
    for command in commands.commands.values():
        context = click.Context(command)
        yield f"### {command.name}\n"
        yield f"`{' '.join([PROGRAM, str(command.name), *command.collect_usage_pieces(context)])}`\n"
        yield f"{(command.help or '').strip()}\n"
        rows = []
        for parameter in command.params:
            if isinstance(parameter, click.Option) and (help_record := parameter.get_help_record(context)):
                flags, help_text = help_record
                rows.append([f"`{flags}`", help_text])
        yield from _render_table(("Flag", "Meaning"), rows)


def _render_variables_section() -> Iterator[str]:
    yield "## Variables\n"
    yield "Each flag of `run` has an environment variable: `--sip-uri` has `VOICE_TESTOPS_SIP_URI`. A flag"
    yield "overrides its variable, an empty variable counts as unset, and the variable of a repeatable flag"
    yield "takes one value per line. The following settings have no flag.\n"
    rows = []
    for field in Settings.model_fields.values():
        if not get_flags(field):
            default = f"`{field.default}`" if field.default else ""
            rows.append([_format_code_list(get_variables(field)), default, field.description or ""])
    yield from _render_table(("Variable", "Default", "Meaning"), rows)


def render_reference() -> str:
    """Returns the up-to-date text of docs/reference.md."""
    lines = [
        "# Reference\n",
        "Generated from the code by `scripts/write_reference.py`.\n",
        *_render_suite_section(),
        *_render_checks_section(),
        *_render_commands_section(),
        *_render_variables_section(),
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    REFERENCE_PATH.write_text(render_reference(), encoding="utf-8")
