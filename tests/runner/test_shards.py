"""The --shard flag and the `merge` command."""

import pytest

from tests.peers.command import expect_phrases, forbid_pattern, make_turn


@pytest.fixture
def run_flags(suite, http_agent):
    """The flags of a run of two suites with five scenarios each. Four scenarios have a minor failure."""
    checks = [expect_phrases("hi"), forbid_pattern("[24]", severity="minor")]
    scenarios = [[make_turn(f"Hi {index}", *checks)] for index in range(5)]
    for name in ("a", "b"):
        suite(*scenarios, file_name=f"suites/{name}.json", name=name)
    return ("--suite", "suites", "--endpoint", http_agent.url)


@pytest.fixture
def shard_paths(command, run_flags):
    """The JSON reports of the four shards of that run, under the directory "shards"."""
    paths = [f"shards/{number}/report.json" for number in range(1, 5)]
    for number, path in enumerate(paths, start=1):
        command(*run_flags, "--shard", f"{number}/4", "--json", path)
    return paths


def get_verdicts(report):
    scenario_verdicts = [
        (scenario["suite"], scenario["id"], scenario["status"], scenario["turns"][0]["failures"])
        for scenario in report["scenarios"]
    ]
    return report["summary"], scenario_verdicts


@pytest.mark.usefixtures("shard_paths")
def test_merged_shards_have_the_verdicts_of_an_unsharded_run(command, run_flags):
    expected_verdicts = get_verdicts(command(*run_flags).report)
    baseline_path = command.save_report("old.json")

    result = command("merge", "shards")

    assert result.exit_code == 1
    assert get_verdicts(result.report) == expected_verdicts
    assert "shard" not in result.report
    assert command("merge", "shards", "--fail-on-severity", "major").exit_code == 0
    comparison_result = command("merge", "shards", "--baseline", baseline_path, "--fail-on-new")
    assert "0 new, 0 resolved, 4 unchanged\n" in comparison_result.stdout


def test_merge_rejects_missing_duplicate_and_unrelated_reports(command, run_flags, shard_paths):
    command(*run_flags, "--json", "unsharded.json")
    command(*run_flags, "--scenario", "s1,s2", "--shard", "4/4", "--json", "other.json")
    incomplete_paths = [shard_paths[2], shard_paths[0], shard_paths[1]]

    for extra_paths, expected_message in [
        ([], "No report for shard 4/4"),
        (["shards"], "twice"),
        (["unsharded.json"], "not the report of a shard"),
        (["other.json"], "different runs"),
    ]:
        result = command("merge", *incomplete_paths, *extra_paths)
        assert result.exit_code == 2
        assert expected_message in result.stderr


@pytest.mark.parametrize(
    ("shard", "expected_message"), [("0/2", "counting from 1"), ("3/2", "2/4"), ("1/3", "only 1 scenarios")]
)
def test_invalid_shard_is_rejected(command, suite, shard, expected_message):
    suite_path = suite([make_turn("Hi", expect_phrases("a"))])
    result = command("--suite", suite_path, "--agent", "local-receptionist", "--shard", shard)
    assert result.exit_code == 2
    assert expected_message in result.stderr
