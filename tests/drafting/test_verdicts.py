"""`transcript-trial` passes each good call, and reports the expected risk in each faulty one."""

from pathlib import Path

import pytest
import yaml


def load_calls(label):
    """Returns the calls under the key `label` in all data files, by name."""
    calls = {}
    for path in sorted(Path(__file__).parent.glob("*calls.yaml")):
        calls |= yaml.safe_load(path.read_bytes())[label]
    return calls


GOOD_CALLS = load_calls("good")
FAULTY_CALLS = load_calls("faulty")


@pytest.fixture
def trial_runner(cli, call):
    def run_trial(transcript):
        input_path = call(*transcript.splitlines())
        return cli("transcript-trial", "--input", input_path, "--fail-on-severity", "minor")

    return run_trial


@pytest.mark.parametrize("name", GOOD_CALLS)
def test_good_call_passes(trial_runner, name):
    result = trial_runner(GOOD_CALLS[name])
    assert result.exit_code == 0, result.stdout


@pytest.mark.parametrize("name", FAULTY_CALLS)
def test_faulty_call_fails_with_expected_risk(trial_runner, name):
    turn_number, risk_title = FAULTY_CALLS[name]["fault"]
    result = trial_runner(FAULTY_CALLS[name]["call"])
    assert result.exit_code == 1
    assert f"Found in turn {turn_number}: {risk_title}" in result.stdout
