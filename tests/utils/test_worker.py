"""The worker process: results, crashes and stderr."""

import asyncio
import logging

import pytest

from voicetestops.utils.worker import Worker, WorkerExitError

WORKER_SOURCE = """
import sys
from voicetestops.utils.worker import serve

def divide_numbers(dividend, divisor):
    print("x" * 2**20, file=sys.stderr, flush=True)  # Larger than a pipe's buffer.
    print("This must not corrupt the result.", flush=True)
    return dividend / divisor

serve(divide_numbers)
"""


@pytest.fixture
def worker_call(tmp_path, monkeypatch):
    """A function that calls `divide_numbers` in one worker."""
    (tmp_path / "division_worker.py").write_text(WORKER_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    worker = Worker("division_worker")
    with asyncio.Runner() as runner:
        yield lambda *arguments: runner.run(asyncio.wait_for(worker.call(*arguments), 60))
        runner.run(worker.close())


def test_large_output_does_not_block_the_worker(worker_call):
    assert [worker_call(dividend, 2) for dividend in (2, 4, 6)] == [1, 2, 3]


def test_crash_reports_stderr_and_the_next_call_restarts_the_worker(worker_call, caplog):
    with caplog.at_level(logging.DEBUG), pytest.raises(WorkerExitError, match=r"^exit code 1$") as raised:
        worker_call(1, 0)
    assert "ZeroDivisionError" in raised.value.stderr_tail
    assert len(raised.value.stderr_tail) <= 4096
    assert "ZeroDivisionError" in caplog.text
    assert worker_call(4, 2) == 2
