"""Reports, check ids, baselines and shards stay compatible with those that the released code wrote."""

from hashlib import sha256

import pytest

from tests.compatibility.released import (
    DATA_DIRECTORY,
    copy_data,
    normalize_junit,
    normalize_report,
    read_json,
)

RUNS = read_json("runs.json")
GATES = read_json("gates.json")
CHANGE_KINDS = ("new", "resolved", "unchanged", "removed", "unchecked")


@pytest.fixture(autouse=True)
def _copy_released_data(command):
    copy_data(command.directory)


@pytest.mark.parametrize("name", RUNS)
def test_run_writes_the_released_report(command, name):
    result = command(*RUNS[name]["arguments"], "--junit", "junit.xml")
    assert result.exit_code == RUNS[name]["exitCode"], result.stderr
    assert normalize_report(result.report) == normalize_report(read_json(f"reports/{name}.json"))
    if RUNS[name].get("junit"):
        expected = normalize_junit(DATA_DIRECTORY / f"reports/{name}.xml")
        assert normalize_junit(command.directory / "junit.xml") == expected


@pytest.mark.parametrize("name", GATES)
def test_released_reports_give_the_released_verdict(command, name):
    expected = GATES[name]
    result = command(*expected["arguments"])
    assert result.exit_code == expected["exitCode"], result.stderr
    if "counts" in expected:
        comparison = result.report["comparison"]
        assert {kind: len(comparison[kind]) for kind in CHANGE_KINDS} == expected["counts"]
    if "diffRow" in expected:
        assert expected["diffRow"] in (command.directory / "diff.md").read_text(encoding="utf-8").splitlines()


def test_released_shard_merges_with_a_current_shard(command):
    command(*RUNS["shard-2"]["arguments"], "--json", "current-shard.json")
    result = command("merge", "reports/shard-1.json", "current-shard.json")
    assert result.exit_code == 1, result.stderr
    assert result.report["summary"] == read_json("reports/merged.json")["summary"]


def test_merge_preserves_every_field_of_a_call_report(command):
    expected = read_json("call-report.json")
    actual = command("merge", "call-report.json").report
    assert actual["scenarios"] == expected["scenarios"]
    del expected["shard"]
    assert normalize_report(actual) == normalize_report(expected)


def test_check_ids_are_unchanged(command):
    """A driver cannot run the call-only checks, so their ids are verified through the shard digest."""
    expected = read_json("check-ids.json")
    arguments = ("--suite", "check-ids-suite.yaml", "--sip-uri", "sip:2000@127.0.0.1:5060", "--shard", "1/3")
    report = command("run", *arguments, SIP_DRIVER_COMMAND='"$VOICE_TESTOPS_PYTHON" -S driver.py').report
    assert report["scenarios"][0]["turns"][0]["assertionIds"] == [
        check_id for _, check_id in expected["text"]
    ]
    plan = [("Check ids", scenario, list(map(tuple, checks))) for scenario, checks in expected.items()]
    assert report["shard"]["of"] == sha256(repr(plan).encode()).hexdigest()[:16]


def test_load_report_keeps_its_fields(command):
    def normalize_load_report(report):
        unstable_keys = ("ourLagMs", "isPastOurLimit", "commonestTrouble")
        steps = [step | {key: type(step[key]) for key in unstable_keys} for step in report["steps"]]
        return report | {"steps": steps}

    expected = read_json("load.json")
    command(*expected["arguments"])
    actual = read_json(command.directory / ".voice-testops/load.json")
    assert normalize_load_report(actual) == normalize_load_report(expected["report"])
