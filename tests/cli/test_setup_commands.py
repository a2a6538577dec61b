"""The `doctor`, `list` and `schema` commands, and the example suites that they refer to."""

import json
from typing import get_args

import jsonschema
import pytest
import yaml

from scripts.write_reference import REFERENCE_PATH, render_reference
from tests.peers.command import REPOSITORY, expect_phrases, make_check, make_turn
from voicetestops.core.conversation import Industry

EXAMPLE_DIRECTORY = REPOSITORY / "examples/voice-testops"


def test_every_listed_example_passes_against_the_demo_agent_and_the_local_receptionist(command):
    endpoint = command.start_demo_agent("--over", "http")
    listed_paths = [line.strip() for line in command("list").stdout.splitlines() if line.endswith(".json")]
    assert len(listed_paths) == 2 * len(get_args(Industry))
    suite_flags = []
    for path in (*listed_paths, EXAMPLE_DIRECTORY / "openclaw-suite.json"):
        suite_flags += ["--suite", path]

    assert command(*suite_flags, "--endpoint", endpoint).exit_code == 0
    assert command(*suite_flags, "--agent", "local-receptionist").exit_code == 0


def test_list_filters_are_normalized(command):
    assert command("list", "--lang", "ZH", "--industry", "Real-Estate").stdout.count(".json") == 1


@pytest.mark.parametrize(
    ("response", "expected_statuses", "expected_exit_code"),
    [
        ({"spoken": "Hi"}, ["ok", "ok", "skipped"], 0),
        ({"spoken": "Hi", "summary": {"intent": "pricing"}}, ["ok", "ok", "failed"], 1),
        ({"spoken": " "}, ["ok", "failed", "skipped"], 1),
        (b"Hi", ["failed", "skipped", "skipped"], 1),
        ((401, {}), ["failed", "skipped", "skipped"], 1),
    ],
)
def test_doctor_diagnoses_an_http_agent_with_one_request(
    command, suite, http_agent, response, expected_statuses, expected_exit_code
):
    http_agent.respond = lambda _: response
    suite_path = suite([make_turn("First"), make_turn("Second")])

    result = command("doctor", "--endpoint", http_agent.url, "--suite", suite_path)

    assert [line.split()[0] for line in result.stdout.splitlines()[:3]] == expected_statuses
    assert result.exit_code == expected_exit_code
    (request,) = http_agent.requests
    assert (request["body"]["customerText"], request["body"]["messages"]) == ("First", [])


def test_schema_accepts_the_examples_and_rejects_invalid_turns(command):
    assert command("schema", "--out", "a/schema.json").exit_code == 0
    schema = json.loads(command("schema").stdout)
    assert schema == json.loads((command.directory / "a/schema.json").read_bytes())
    assert jsonschema.validators.validator_for(schema, None) is jsonschema.Draft202012Validator

    for path in EXAMPLE_DIRECTORY.glob("*-suite*"):
        jsonschema.validate(yaml.safe_load(path.read_bytes()), schema)

    invalid_turns = [
        {"user": "Hi", "expects": []},
        {},
        make_turn("Hi", expect_phrases()),
        make_turn("Hi", make_check("unknown_type")),
    ]
    for turn in invalid_turns:
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"name": "a", "scenarios": [{"id": "a", "turns": [turn]}]}, schema)


def test_reference_page_is_up_to_date():
    assert REFERENCE_PATH.read_text(encoding="utf-8") == render_reference(), "Run scripts/write_reference.py"


def test_reference_table_rows_are_single_lines():
    lines = render_reference().splitlines()
    assert [line for line in lines if line.startswith("| ") != line.endswith(" |")] == []
