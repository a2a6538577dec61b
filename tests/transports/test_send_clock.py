"""The timer that all paced connections share, in virtual time."""

import asyncio

import numpy as np
import pytest

from tests.call.simulation import run_in_virtual_time
from voicetestops.transports.base import AudioFrame, get_loop_time
from voicetestops.transports.paced_connection import FRAME_S, PacedConnection


class LoggingConnection(PacedConnection):
    def __init__(self, max_frame_count=100):
        super().__init__(8000)
        self.send_times_ms = []
        self._max_frame_count = max_frame_count

    def send_frame(self, frame):
        if len(self.send_times_ms) == self._max_frame_count:
            raise RuntimeError("a faulty transport")
        self.send_times_ms.append(round(1000 * get_loop_time()))


@pytest.mark.parametrize("is_first_faulty", [False, True])
def test_each_call_keeps_its_own_phase_and_outlasts_the_end_of_another(is_first_faulty):
    async def run_calls():
        first, second = LoggingConnection(2 if is_first_faulty else 100), LoggingConnection()
        first.mark_answered()
        await asyncio.sleep(0.007)
        second.mark_answered()
        await asyncio.sleep(0.025)
        if not is_first_faulty:
            first.mark_ended()
        await asyncio.sleep(0.06)
        return first.send_times_ms, second.send_times_ms

    assert run_in_virtual_time(run_calls()) == ([0, 20], [7, 27, 47, 67, 87])


def receive_with_stall(arrival_times, stall_start, stall_s):
    """Returns the frames that are played out if one arrives at each of `arrival_times`."""

    async def run_call():
        loop, connection = asyncio.get_running_loop(), LoggingConnection()
        connection.mark_answered()

        def stall():
            loop._virtual_selector.elapsed_s += stall_s

        loop.call_at(stall_start, stall)
        for arrival_time in arrival_times:  # A socket's reader also runs one iteration after its data came.
            loop.call_at(arrival_time, loop.call_soon, connection.receive_audio, np.ones(160, np.int16))
        await asyncio.sleep(1.5)
        return [event for event in connection.poll_events() if isinstance(event, AudioFrame)]

    return [frame for frame in run_in_virtual_time(run_call()) if frame.direction == "in"]


@pytest.mark.parametrize("stall_s", [0.04, 0.15, 0.5])
def test_stall_does_not_delay_the_rest_of_a_continuous_stream(stall_s):
    arrival_times = [0.005 + index * FRAME_S for index in range(50)]
    frames = receive_with_stall(arrival_times, 0.11, stall_s)
    assert [frame.timestamp for frame in frames] == pytest.approx(arrival_times)
    assert frames[-1].uncertainty_s == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("stall_s", [0.15, 0.5])
@pytest.mark.parametrize("arrival_ratio", [0.1, 0.9])
def test_audio_that_starts_during_a_stall_is_within_its_uncertainty(stall_s, arrival_ratio):
    arrival_time = 0.31 + arrival_ratio * stall_s
    (frame,) = receive_with_stall([arrival_time], 0.31, stall_s)
    assert abs(frame.timestamp - arrival_time) <= frame.uncertainty_s <= stall_s / 2


@pytest.mark.parametrize(("stall_s", "expected_sizes"), [(0, [1600]), (0.07, [800, 320, 480])])
def test_sent_silence_is_merged_except_across_a_stall(stall_s, expected_sizes):
    async def run_call():
        loop, connection = asyncio.get_running_loop(), LoggingConnection()
        connection.mark_answered()
        await asyncio.sleep(0.095)
        loop._virtual_selector.elapsed_s += stall_s
        await asyncio.sleep(0.095 - stall_s)
        frames = [event for event in connection.poll_events() if isinstance(event, AudioFrame)]
        return [len(frame.samples) for frame in frames], len(connection.send_times_ms)

    assert run_in_virtual_time(run_call()) == (expected_sizes, 10)
