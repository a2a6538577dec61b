"""The timer slack with which baresip runs among many calls."""

import asyncio
import socket
from pathlib import Path

import pytest

from voicetestops.transports.sip.baresip import _start_watchdog

SLACK_PATH = Path("/proc/self/timerslack_ns")


@pytest.mark.skipif(not SLACK_PATH.exists(), reason="only Linux has timer slack")
@pytest.mark.parametrize("saves_cpu", [False, True])
def test_command_has_a_larger_slack_only_to_save_cpu_time(tmp_path, saves_cpu):
    async def read_slack_ns():
        reader, writer = socket.socketpair()
        with reader, writer:
            reader.settimeout(30)
            watchdog = await _start_watchdog(["cat", str(SLACK_PATH)], tmp_path, writer, saves_cpu=saves_cpu)
            watchdog.stdin.write(b"\n")
            try:
                return int(reader.recv(100))
            finally:
                watchdog.stdin.close()
                await watchdog.wait()

    assert asyncio.run(read_slack_ns()) == (6_000_000 if saves_cpu else int(SLACK_PATH.read_text()))
