"""Measures the error of the reported latencies, against packet timestamps.

The reference is a tcpdump capture of the peer's port, or the peer's own log for teaport and WebRTC.
On a socket, the agent's audio counts when a carrier would play it: on arrival, or after the audio before it.
LiveKit has its own benchmark, livekit_timing.

Usage: [tests/peers/gateways/livekit_network.sh] python -m benchmarks.call_timing [--cases CASE...]
"""

import argparse
import asyncio
import os
import random
import time
from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

from benchmarks.remote_party import VAD_MODEL, load_voice, run_command, write_suite
from benchmarks.transport_cases import SOCKET_CASES, add_cases_argument, serve_cases
from tests.peers.capture import RTP_PORTS, capture_packets, read_sample_times_by_call
from tests.peers.command import make_check, make_turn
from tests.peers.wire_audio import read_opus_sample_times, read_socket_sample_times
from voicetestops.audio.buffer import AUDIBLE_AMPLITUDE, AudioBuffer, Samples
from voicetestops.call.call import Call
from voicetestops.transports.base import Connection
from voicetestops.transports.paced_connection import PacedConnection
from voicetestops.transports.serialized_connection import SerializedConnection

#: Each round is a question with a long reply, and then a barge-in with a short reply.
_ROUND_COUNT = 10
_QUESTION_TURN = make_turn("Are you open?", make_check("max_latency_ms", value=9000))
_BARGE_IN_TURN = make_turn("No I mean on a Monday morning.", interruptAfterMs=700)
_REPLY_TEXT = "Barbara and Danny are normally available all morning and many more are around on Monday."
_LONG_REPLY_S = 9
_SHORT_REPLY_S = 1
_SAMPLE_RATE = 8000
#: The reply starts at its first sample above this amplitude, so that its onset is unambiguous.
_ONSET_AMPLITUDE = 3000
#: A longer silence in the caller's audio separates two turns.
_MIN_TURN_GAP_S = 0.7
_CALLER_TIMEOUT_S = 60
_MAX_PACKET_SIZE = 2**17


class _TimingErrors(NamedTuple):
    """The 95th percentile of the absolute error of each metric, and the first one's signed median."""

    first_word_ms: float
    barge_in_stop_ms: float
    median_first_word_ms: float


class _TimedAgent:
    """Replies after random delays, stops on barge-in, and logs the time of each audible sample."""

    def __init__(self) -> None:
        speech = load_voice("en_US-ljspeech-medium").synthesize(_REPLY_TEXT, "en").resample(_SAMPLE_RATE)
        onset_index = np.argmax(np.abs(speech.samples) > _ONSET_AMPLITUDE)
        self._reply_samples = speech.samples[onset_index:]
        self._random = random.Random(1)
        #: Only a teaport call is logged, since its socket cannot be captured.
        self.caller_sample_times: list[float] = []
        self.agent_sample_times: list[float] = []

    async def handle_call(self, connection: Connection) -> None:
        """Replies to every turn, and waits for the caller to hang up."""
        if isinstance(connection, PacedConnection) and not isinstance(connection, SerializedConnection):
            _log_audible_samples(connection, "receive_audio", self.caller_sample_times, is_played_out=False)
            _log_audible_samples(connection, "send_frame", self.agent_sample_times, is_played_out=True)
        call = Call(connection, VAD_MODEL)
        for turn_index in range(2 * _ROUND_COUNT):
            await self._reply_to_turn(call, turn_index)
        await call.sleep(_CALLER_TIMEOUT_S)

    async def _reply_to_turn(self, call: Call, turn_index: int) -> None:
        expects_barge_in = turn_index % 2 == 0
        duration_s = _LONG_REPLY_S if expects_barge_in else _SHORT_REPLY_S
        await call.wait_until(lambda: len(call.speech.segments) > turn_index, _CALLER_TIMEOUT_S)
        await call.sleep(self._random.uniform(0.5, 1))
        await call.play(AudioBuffer(self._reply_samples[: _SAMPLE_RATE * duration_s], _SAMPLE_RATE))
        if expects_barge_in:
            await call.wait_until(lambda: call.speech.speech_start_index is not None, duration_s)
            await call.sleep(self._random.uniform(0.1, 0.6))
            await call.stop()


def _log_audible_samples(
    connection: PacedConnection, method_name: str, sample_times: list[float], *, is_played_out: bool
) -> None:
    """Wraps a method of `connection`, so that it appends each audible sample's time to `sample_times`.

    With `is_played_out`, a frame cannot start before the previous one has ended.
    """
    method: Callable[..., None] = getattr(connection, method_name)
    playout_end_time = 0.0

    def log_and_forward(samples: Samples, *other_arguments: object) -> None:
        nonlocal playout_end_time
        start_time = max(time.monotonic(), playout_end_time)
        if is_played_out and samples.any():  # The agent does not send a silent frame.
            playout_end_time = start_time + len(samples) / connection.rate
        audible_indices = np.flatnonzero(np.abs(samples.astype(int)) > AUDIBLE_AMPLITUDE)
        sample_times.extend(start_time + audible_indices / connection.rate)
        method(samples, *other_arguments)

    setattr(connection, method_name, log_and_forward)


def _compute_errors(
    turn_results: list[dict[str, Any]], caller_times: NDArray[np.float64], agent_times: NDArray[np.float64]
) -> _TimingErrors:
    """Compares the reported metrics with the times of each party's audible samples."""
    is_turn_gap = np.diff(caller_times) > _MIN_TURN_GAP_S
    start_times = caller_times[np.append(True, is_turn_gap)]
    end_times = caller_times[np.append(is_turn_gap, True)]
    first_word_errors_ms = []
    barge_in_errors_ms = []
    for start_time, end_time, turn in zip(start_times, end_times, turn_results, strict=True):
        reply_start_time = agent_times[agent_times > end_time][0]
        first_word_errors_ms.append(turn["latencyMs"] - 1000 * (reply_start_time - end_time))
        is_barge_in = turn["index"] % 2 == 1
        if is_barge_in:
            stop_time = agent_times[agent_times < end_time][-1]
            barge_in_errors_ms.append(turn["voiceMetrics"]["bargeInStopMs"] - 1000 * (stop_time - start_time))
    return _TimingErrors(
        first_word_ms=np.percentile(np.abs(first_word_errors_ms), 95),
        barge_in_stop_ms=np.percentile(np.abs(barge_in_errors_ms), 95),
        median_first_word_ms=np.median(first_word_errors_ms),
    )


async def _measure_cases(cases: Sequence[str], directory: Path) -> dict[str, _TimingErrors]:
    """Places one call over each of `cases`, all at once."""
    os.environ["TEST_PACKET_LOG_DIRECTORY"] = str(directory)
    scenario = {"greeting": False, "turns": [_QUESTION_TURN, _BARGE_IN_TURN] * _ROUND_COUNT}
    write_suite(directory / "suite.json", [scenario])
    capture_path = directory / "calls.pcap"
    agent = _TimedAgent()

    async def run_case(case: str) -> list[dict[str, Any]]:
        (directory / f"{case}-run").mkdir()
        flags = ["--suite", str(directory / "suite.json"), "--asr", "none"]
        variables = variables_by_case[case] | {"RTP_PORTS": RTP_PORTS}
        (result,) = await run_command(directory / f"{case}-run", flags, variables)
        return result["turns"]

    async with serve_cases(cases, agent.handle_call) as variables_by_case:
        ports = {
            case: urlsplit(variables["ENDPOINT"]).port
            for case, variables in variables_by_case.items()
            if case in SOCKET_CASES
        }
        filters = [f"udp portrange {RTP_PORTS}", *(f"tcp port {port}" for port in ports.values())]
        with capture_packets(capture_path, " or ".join(filters), _MAX_PACKET_SIZE):
            turns_by_case = dict(zip(cases, await asyncio.gather(*map(run_case, cases)), strict=True))

    def read_sample_times(case: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        if case == "sip":
            return next(iter(read_sample_times_by_call(capture_path).values()))
        if case == "teaport":
            return np.array(agent.caller_sample_times), np.array(agent.agent_sample_times)
        if case in SOCKET_CASES:
            return read_socket_sample_times(capture_path, ports[case], case)
        return read_opus_sample_times(directory / case)

    return {case: _compute_errors(turns, *read_sample_times(case)) for case, turns in turns_by_case.items()}


def main() -> None:
    """Prints a Markdown table with one row per transport case."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_cases_argument(parser, excluded_cases=["livekit"])
    parser.add_argument("--concurrency", type=int, default=4, help="calls at a time")
    arguments = parser.parse_args()
    print("| Transport | Time to first word, p95 error | Its median error | Barge-in stop, p95 error |")
    print("| --- | --- | --- | --- |")
    for cases in batched(arguments.cases, arguments.concurrency, strict=False):
        with TemporaryDirectory() as directory:
            for case, errors in asyncio.run(_measure_cases(cases, Path(directory))).items():
                print(
                    f"| {case} | {errors.first_word_ms:.1f} ms | {errors.median_first_word_ms:+.1f} ms "
                    f"| {errors.barge_in_stop_ms:.1f} ms |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
