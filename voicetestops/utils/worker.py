"""Calls a function in a worker process, where it cannot block the event loop."""

import asyncio
import fcntl
import logging
import os
import pickle
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

logger = logging.getLogger(__name__)

#: Each message is a pickle, prefixed with its length in bytes.
_LENGTH_PREFIX = struct.Struct("<I")
_MAX_STDERR_TAIL_BYTES = 4096
#: Linux's limit without privileges. A request takes a loop iteration for each time that it fills the pipe.
_REQUEST_PIPE_BYTES = 2**20
_STDOUT_FD = 1
_STDERR_FD = 2


class WorkerExitError(Exception):
    """The worker process exited during a call. The message is "signal N" or "exit code N"."""

    def __init__(self, returncode: int, stderr_tail: str) -> None:
        super().__init__(f"signal {-returncode}" if returncode < 0 else f"exit code {returncode}")
        self.returncode = returncode
        self.stderr_tail = stderr_tail


class Worker:
    """Runs a module that calls `serve`. The process starts on first use, and restarts after it exits."""

    def __init__(self, module: str, *, niceness: int = 0) -> None:
        """`niceness` is added to that of this process, which lowers the worker's priority."""
        self._module = module
        self._niceness = niceness
        self._process: asyncio.subprocess.Process | None = None
        self._stderr_reader: asyncio.Task[str] | None = None
        self._call_lock = asyncio.Lock()

    async def call(self, *arguments: object) -> Any:
        """Returns the served function's result. Raises WorkerExitError if the process exits first."""
        async with self._call_lock:
            process = self._process
            if process is None or process.returncode is not None:  # An idle process loses no work.
                process = await self._start_process()
            stderr_reader = self._stderr_reader
            assert process.stdin and process.stdout and stderr_reader
            try:
                process.stdin.write(_encode_message(arguments))
                (length,) = _LENGTH_PREFIX.unpack(await process.stdout.readexactly(_LENGTH_PREFIX.size))
                return pickle.loads(await process.stdout.readexactly(length))
            except asyncio.IncompleteReadError:
                self._process = None
                error = WorkerExitError(await process.wait(), await stderr_reader)
                logger.debug(
                    "Worker %s ended with %s. Its stderr: %s", self._module, error, error.stderr_tail
                )
                raise error from None
            except asyncio.CancelledError:
                await self.close()  # Otherwise the next call would receive this call's result.
                raise

    async def close(self) -> None:
        """Kills the process, if it is running."""
        process = self._process
        if process is None:
            return
        self._process = None
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()

    async def _start_process(self) -> asyncio.subprocess.Process:
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-P",
            "-m",
            self._module,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            # Ctrl-C does not reach another process group, so an interrupted run can still evaluate its calls.
            process_group=0,
        )
        assert process.stderr
        if self._niceness:
            with suppress(OSError):  # The process may have exited.
                os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + self._niceness)
        self._process = process
        self._stderr_reader = asyncio.create_task(_read_tail(process.stderr))
        logger.debug("Started worker %s as process %d", self._module, process.pid)
        return process


def serve(function: Callable[..., object]) -> None:
    """Runs in the worker process, and calls `function` for each request until stdin closes."""
    with suppress(AttributeError, OSError):  # Only Linux has this option.
        fcntl.fcntl(sys.stdin, fcntl.F_SETPIPE_SZ, _REQUEST_PIPE_BYTES)
    result_pipe = os.fdopen(os.dup(_STDOUT_FD), "wb")
    os.dup2(_STDERR_FD, _STDOUT_FD)  # Native libraries print to stdout, which would corrupt the results.
    while prefix := sys.stdin.buffer.read(_LENGTH_PREFIX.size):
        (length,) = _LENGTH_PREFIX.unpack(prefix)
        arguments = pickle.loads(sys.stdin.buffer.read(length))
        result_pipe.write(_encode_message(function(*arguments)))
        result_pipe.flush()


def _encode_message(value: object) -> bytes:
    body = pickle.dumps(value)
    return _LENGTH_PREFIX.pack(len(body)) + body


async def _read_tail(stream: asyncio.StreamReader) -> str:
    """Drains `stream`, so that the writer never blocks on a full pipe, and returns its last bytes as text."""
    tail = b""
    while chunk := await stream.read(2**16):
        tail = (tail + chunk)[-_MAX_STDERR_TAIL_BYTES:]
    return tail.decode(errors="replace").strip()
