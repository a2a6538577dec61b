"""The checks in a scenario's own `expect`, which apply to the whole conversation."""

import json

import pytest

from tests.peers.command import expect_phrases, forbid_pattern, get_failure_codes, make_check, make_turn


def test_forbidden_pattern_applies_to_every_reply_and_expected_phrase_to_any(command, suite, http_agent):
    checks = [
        expect_phrases("one"),
        expect_phrases("three"),
        forbid_pattern("one"),
        forbid_pattern("three"),
        make_check("no_repetition"),
    ]
    suite_path = suite({"turns": [make_turn("one"), make_turn("two")], "expect": checks})

    result = command("--suite", suite_path, "--endpoint", http_agent.url)

    whole_call_result = result.scenario["wholeCall"]
    assert get_failure_codes(whole_call_result) == ["expected_phrase_missing", "forbidden_pattern_matched"]
    assert whole_call_result["assertions"] == 5
    assert result.exit_code == 1
    assert "s1, whole call" in result.stdout


@pytest.mark.parametrize(
    ("latencies_ms", "expected_exit_code"),
    [
        ([800, 1200, 1600, 2000], 1),
        ([800, 900, 700, 5000], 0),
        ([800, 850, 900, 950], 0),
        ([900, 3000, 2500, 2000, 3100], 0),
    ],
)
def test_latency_creep_fails_only_on_a_steady_increase(
    command, suite, closed_address, latencies_ms, expected_exit_code
):
    turns = [make_turn("Hi")] * len(latencies_ms)
    suite_path = suite({"turns": turns, "expect": [make_check("no_latency_creep")]})
    replies = [json.dumps({"spoken": "Hi", "latencyMs": latency_ms}) for latency_ms in latencies_ms]
    (command.directory / "replies").write_text("\n".join(replies))
    driver = "head -n 1 replies; sed -i 1d replies"

    result = command(
        "--suite", suite_path, "--sip-uri", f"sip:a@{closed_address}", "--sip-driver-command", driver
    )

    assert result.exit_code == expected_exit_code
