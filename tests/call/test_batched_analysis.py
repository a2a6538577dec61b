"""Analysis in the worker process must give the results of analysis on the event loop."""

import asyncio

import numpy as np
import psutil
import pytest

from voicetestops.audio.buffer import AudioBuffer
from voicetestops.audio.echo import EchoSuppressor
from voicetestops.audio.vad import VadSegmenter, detect_voice_activity
from voicetestops.call import batched_analysis
from voicetestops.call.batched_analysis import get_batch_analyzer
from voicetestops.call.poll_scheduler import PollScheduler

RATE = 8000


async def start_analyzer(vad_model):
    analyzer = get_batch_analyzer(vad_model, RATE)
    async with asyncio.timeout(60):
        while not analyzer.is_ready:
            await asyncio.sleep(0.01)
    return analyzer


def list_workers():
    children = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in children if "voicetestops.call.analysis_process" in child.cmdline()]


def test_batched_streams_have_the_results_of_single_streams(vad_model, synthesize_speech):
    streams = [
        np.tile(np.pad(synthesize_speech(word).samples, (1000 * index, RATE)), 2)
        for index, word in enumerate(["Okay.", "Yes.", "No."])
    ]

    async def analyze_stream(samples):
        analyzer, segmenter = await start_analyzer(vad_model), VadSegmenter(vad_model, RATE)
        await analyzer.advance_vad(segmenter, samples[: len(samples) // 2])
        await analyzer.advance_vad(segmenter, samples)
        return segmenter.get_result()

    async def analyze_streams():
        return await asyncio.gather(*map(analyze_stream, streams))

    expected = [detect_voice_activity(AudioBuffer(samples, RATE), vad_model) for samples in streams]
    assert [len(result.segments) for result in expected] == [2, 2, 2]
    assert asyncio.run(analyze_streams()) == expected
    assert list_workers() == []


@pytest.mark.parametrize("disruption", ["overtaken", "cancelled", "worker killed"])
def test_stream_can_advance_while_its_batch_is_pending(vad_model, synthesize_speech, disruption):
    samples = np.pad(synthesize_speech("Okay.").samples, RATE)

    async def analyze_stream():
        analyzer, segmenter = await start_analyzer(vad_model), VadSegmenter(vad_model, RATE)
        task = asyncio.create_task(analyzer.advance_vad(segmenter, samples))
        if disruption == "worker killed":
            (worker,) = list_workers()
            worker.suspend()
            await asyncio.sleep(0.1)
            worker.kill()
            await task
        await asyncio.sleep(0)
        if disruption == "cancelled":
            task.cancel()
        segmenter.advance(samples)
        await asyncio.wait([task])
        assert task.cancelled() if disruption == "cancelled" else task.exception() is None
        return segmenter.get_result()

    assert asyncio.run(analyze_stream()) == detect_voice_activity(AudioBuffer(samples, RATE), vad_model)


def test_idle_worker_exits_and_is_replaced_on_demand(vad_model, monkeypatch):
    monkeypatch.setattr(batched_analysis, "_IDLE_TIMEOUT_S", 0)

    async def outlast_worker():
        analyzer = get_batch_analyzer(vad_model, RATE)
        await analyzer.task
        assert list_workers() == []
        replacement = get_batch_analyzer(vad_model, RATE)
        assert replacement is not analyzer
        await replacement.task

    asyncio.run(outlast_worker())


def test_echo_is_suppressed_as_on_the_event_loop(vad_model, synthesize_speech):
    speech = synthesize_speech("What are your opening hours?").samples
    sent = np.pad(speech, (RATE, 3 * RATE))
    received = np.roll(sent // 4, RATE // 5)
    direct, batched = EchoSuppressor(RATE), EchoSuppressor(RATE)
    for suppressor in (direct, batched):
        suppressor.expect_echo(RATE + len(speech))

    async def suppress_echo():
        analyzer = await start_analyzer(vad_model)
        await analyzer.advance_echo_suppressor(
            batched, lambda: batched.advance_until_search(sent, received, 0)
        )

    asyncio.run(suppress_echo())
    direct.advance(sent, received, 0)
    assert np.array_equal(batched.samples, direct.samples)
    assert np.std(batched.samples) < np.std(received) / 10


def test_a_backlog_of_polls_leaves_the_event_loop_other_iterations(monkeypatch):
    admitted_counts = [0]

    async def run_polls():
        loop, scheduler = asyncio.get_running_loop(), PollScheduler()
        monkeypatch.setattr(loop, "time", lambda: sum(admitted_counts))  # Each poll takes 1 s.

        async def poll():
            await scheduler.wait_for_admission()
            admitted_counts[-1] += 1

        polls = asyncio.gather(*(poll() for _ in range(100)))
        while not polls.done():
            await asyncio.sleep(0)
            admitted_counts.append(0)

    asyncio.run(run_polls())
    assert sum(admitted_counts) == 100
    assert max(admitted_counts) <= 20
