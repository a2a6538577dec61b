"""The calibrate-judge command, and its sample files."""

import json

import pytest

from voicetestops.checks.judges.samples import read_samples
from voicetestops.core.errors import InputError

VALID_SAMPLE = {
    "rubric": "requires_handoff",
    "user": "A person!",
    "spoken": "Transferring you.",
    "expected": "pass",
}
MISLABELED_SAMPLE = VALID_SAMPLE | {"id": "odd", "industry": "bank", "spoken": "No.\n# Passed <b>\x1b"}


def test_rule_based_judge_agrees_with_bundled_samples(command):
    result = command("calibrate-judge", "--fail-on-disagreement")
    assert result.exit_code == 0, result.stdout
    assert all(text in result.stdout for text in ("model-labelled", "tuned on", "| zh |", "| en |"))


def test_disagreements_are_counted_listed_and_escaped(command, tmp_path):
    (tmp_path / "seed.json").write_text(
        json.dumps({"name": "x", "samples": [VALID_SAMPLE, MISLABELED_SAMPLE, MISLABELED_SAMPLE]})
    )
    flags = (
        "calibrate-judge",
        "--seed",
        "seed.json",
        "--out",
        "a.md",
        "--json",
        "a.json",
        "--max-examples",
        1,
    )
    assert command(*flags).exit_code == 0
    assert command(*flags, "--fail-on-disagreement").exit_code == 1
    markdown = (tmp_path / "a.md").read_text()
    assert "1 of 3 (33.3%)" in markdown
    assert "and 1 more" in markdown
    assert markdown.count("### Sample odd") == 1
    assert not any(markup in markdown for markup in ("\n# Passed", "<b>", "\x1b"))
    data = json.loads((tmp_path / "a.json").read_text())
    assert (data["agreed"], data["falseAlarms"], data["byIndustry"]["bank"]["total"]) == (1, 2, 2)


def test_output_path_must_differ_from_the_seed(command, tmp_path):
    seed_content = json.dumps([VALID_SAMPLE])
    (tmp_path / "seed.json").write_text(seed_content)
    result = command("calibrate-judge", "--seed", "seed.json", "--json", "./seed.json")
    assert result.exit_code == 2
    assert "--seed" in result.stderr
    assert (tmp_path / "seed.json").read_text() == seed_content


def test_model_without_verdicts_stops_after_the_probe_samples(command, http_agent):
    http_agent.respond = lambda _: {"choices": []}
    result = command("calibrate-judge", "--judge-url", http_agent.url, "--judge-model", "m")
    assert (result.exit_code, len(http_agent.requests)) == (2, 3)
    assert "no verdict" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(VALID_SAMPLE | {"expected": " PASS"})
        + "\r\n\r\n"
        + json.dumps(VALID_SAMPLE | {"id": 7})
        + "\r\n",
        json.dumps([VALID_SAMPLE, VALID_SAMPLE], indent=1),
        json.dumps({"samples": [VALID_SAMPLE, VALID_SAMPLE]}, indent=1),
    ],
)
def test_samples_load_from_each_format_and_encoding(tmp_path, text, encoding):
    (tmp_path / "seed").write_bytes(text.encode(encoding))
    assert [sample.expected for sample in read_samples(tmp_path / "seed")] == ["pass", "pass"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "no samples"),
        (json.dumps(VALID_SAMPLE) + "\n\n{oops}", "seed:3: invalid JSON"),
        (json.dumps([VALID_SAMPLE, VALID_SAMPLE | {"expected": "yes"}]), 'sample 2: "expected"'),
        (json.dumps(VALID_SAMPLE | {"rubric": None}), "seed:1: a sample needs a rubric"),
        ("[1]", "should be an object"),
    ],
)
def test_invalid_sample_error_names_its_location(tmp_path, text, message):
    (tmp_path / "seed").write_text(text)
    with pytest.raises(InputError, match=message):
        read_samples(tmp_path / "seed")
