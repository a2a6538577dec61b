"""Detection in a worker process, which must not change what is redacted."""

import asyncio
from itertools import batched

import pytest

from benchmarks.varied_dialogues import generate_turns
from tests.peers.command import expect_phrases, make_turn
from voicetestops.core.results import ScenarioResult, TurnResult
from voicetestops.redaction import detection, detection_worker
from voicetestops.redaction.prefetch import DetectionPrefetcher
from voicetestops.redaction.redactor import Redactor
from voicetestops.redaction.report import redact_scenarios
from voicetestops.utils.worker import Worker

_SECRET = "riverside"


def build_scenarios():
    """Returns one batch for the worker, which is 128 turns."""
    turns = [
        TurnResult(index=0, user=turn.caller_text, assistant=turn.reply, passed=True, status="passed")
        for turn in generate_turns(128)
    ]
    return [
        ScenarioResult(id="a", suite="b", title="Booking", passed=True, status="passed", turns=list(group))
        for group in batched(turns, 4, strict=True)
    ]


def redact_plainly():
    scenarios = build_scenarios()
    redact_scenarios(scenarios, Redactor([_SECRET], redact_personal_data=True))
    return scenarios


async def prefetch(scenarios, *, awaits_worker):
    redactor = Redactor([_SECRET], redact_personal_data=True)
    prefetcher = DetectionPrefetcher(redactor)
    for scenario in scenarios:
        prefetcher.add_scenario(scenario)
    if awaits_worker:
        await prefetcher._sender
    await prefetcher.drain_queue()
    await prefetcher.close()
    return redactor


@pytest.mark.parametrize("awaits_worker", [True, False])
def test_prefetched_results_give_the_same_redaction_without_further_detection(monkeypatch, awaits_worker):
    expected, scenarios = redact_plainly(), build_scenarios()
    redactor = asyncio.run(prefetch(scenarios, awaits_worker=awaits_worker))
    monkeypatch.delattr(detection, "find_dialogue_entities")
    monkeypatch.delattr(detection, "_detect_entities")

    redact_scenarios(scenarios, redactor)

    assert scenarios == expected
    assert "[PHONE]" in repr(scenarios)


def test_failed_worker_changes_no_result(monkeypatch):
    monkeypatch.setattr(detection_worker, "__name__", "voicetestops.redaction.missing_module")
    scenarios = build_scenarios()

    redact_scenarios(scenarios, asyncio.run(prefetch(scenarios, awaits_worker=True)))

    assert scenarios == redact_plainly()


def test_worker_receives_no_secret(monkeypatch):
    batches = []

    async def record_batch(_worker, jobs, redact_recording_urls):
        batches.append(jobs)
        return detection.Detector(redact_recording_urls)

    monkeypatch.setattr(Worker, "call", record_batch)

    asyncio.run(prefetch(build_scenarios(), awaits_worker=True))

    assert "[secret]" in repr(batches)
    assert _SECRET not in repr(batches)


def test_long_run_is_redacted(command, suite, http_agent):
    turn = make_turn("My name is Dana Whitfield, at 202-555-0142.", expect_phrases("name"))

    result = command("--suite", suite([turn]), "--endpoint", http_agent.url, "--repeat", 300)

    assert result.exit_code == 0
    assert "My name is [NAME], at [PHONE]." in str(result.report)
    assert "Whitfield" not in str(result.report)
