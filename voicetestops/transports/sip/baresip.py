"""Runs one baresip process in a private directory, and controls it through its TCP control socket."""

import asyncio
import json
import logging
import os
import shutil
import signal
import socket
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from voicetestops.audio.buffer import AudioBuffer
from voicetestops.core.errors import ConfigurationError, DependencyError
from voicetestops.transports.base import get_loop_time
from voicetestops.transports.sip.config import SILENCE_FILE_NAME, Account, BaresipConfig
from voicetestops.transports.sip.dialog import Dialog
from voicetestops.transports.sip.fallback_bye import send_fallback_hang_up
from voicetestops.transports.sip.message import SipMessage
from voicetestops.transports.sip.output import BaresipOutput, strip_colors
from voicetestops.transports.sip.trace import SipTrace

logger = logging.getLogger(__name__)

#: baresip hangs up when its source file ends, so every source file ends with this much silence.
TRAILING_SILENCE_S = 30

_START_TIMEOUT_S = 10
_CONNECT_RETRY_INTERVAL_S = 0.005
_COMMAND_TIMEOUT_S = 10
#: Long enough for a BYE to be challenged, resent and answered.
_SHUTDOWN_TIMEOUT_S = 3
#: RFC 3261 retransmits an unconfirmed BYE or CANCEL for this long.
_HANG_UP_TIMEOUT_S = 32
_HANG_UP_POLL_INTERVAL_S = 0.5
#: baresip truncates a command at 1023 bytes, which include "uanew ".
_MAX_ACCOUNT_BYTES = 1017
_MAX_RECENT_LOG_LINES = 8
#: Most of baresip's CPU time is its sender waking every 4 ms. Linux may extend each sleep by this.
_TIMER_SLACK_NS = 6_000_000

# The watchdog shell outlives this process. When its stdin closes, even because this process got SIGKILL,
# it terminates baresip, which hangs up first. SIGPIPE is ignored so that baresip survives logging to a
# closed pipe. $1 is the directory, $2 is any timer slack in nanoseconds, and the other arguments are the
# command. The first line of stdin is the password.
_WATCHDOG_SCRIPT = """
trap '' PIPE
directory=$1
[ -z "$2" ] || { echo "$2" >/proc/self/timerslack_ns; } 2>/dev/null
shift 2
IFS= read -r password
printf '%s\\n' "$password" "$password" | "$@" &
exec >&- 2>&-
read -r _
kill $!
wait
rm -rf -- "$directory"
"""

#: An event or a command response from the control socket.
type ControlMessage = dict[str, Any]


class Baresip:
    """A running baresip process. Create one with `run_baresip`."""

    def __init__(
        self, directory: Path, rate: int, watchdog: asyncio.subprocess.Process, output: BaresipOutput
    ) -> None:
        self.directory = directory
        self.rate = rate
        # These handlers are called as soon as the output is read, so that they can take a timestamp.
        self.on_event: Callable[[ControlMessage], None] = lambda event: None
        self.on_log_line: Callable[[str], None] = lambda line: None
        self.on_sip_message: Callable[[SipMessage], None] = lambda message: None
        #: The call that `dial` placed.
        self.dialog: Dialog | None = None
        #: The INVITE of the latest call, dialled or incoming.
        self.latest_invite: SipMessage | None = None
        self.trace = SipTrace()
        self.recent_log_lines: deque[str] = deque(maxlen=_MAX_RECENT_LOG_LINES)
        self._watchdog = watchdog
        self._output = output
        output.on_log_line = self._handle_log_line
        output.on_sip_message = self._handle_sip_message
        self._pending_responses: deque[asyncio.Future[ControlMessage]] = deque()
        self._control_writer: asyncio.StreamWriter | None = None
        self._control_task: asyncio.Task[None] | None = None
        self._exit_task = asyncio.create_task(self._wait_for_exit())

    async def send_command(self, name: str, parameters: str = "") -> ControlMessage:
        """Returns the response, which has "ok" and "data". Raises DependencyError if none arrives."""
        self.raise_if_exited()
        assert self._control_writer and self._control_task
        body = json.dumps({"command": name, "params": parameters}).encode()
        response: asyncio.Future[ControlMessage] = asyncio.Future()
        self._pending_responses.append(response)
        self._control_writer.write(b"%d:%s," % (len(body), body))  # A netstring.
        response_or_exit: list[asyncio.Future[Any]] = [response, self._control_task]
        await asyncio.wait(response_or_exit, timeout=_COMMAND_TIMEOUT_S, return_when=asyncio.FIRST_COMPLETED)
        if not response.done():
            self.raise_if_exited()
            raise DependencyError(
                f"baresip did not respond within {_COMMAND_TIMEOUT_S} s. The machine may be overloaded."
            )
        return response.result()

    async def dial(self, parameters: str) -> ControlMessage:
        """Places the only call of this process, and tracks it in `dialog`. A redirect is not followed."""
        self.dialog = Dialog()
        self._output.set_lockstep(is_enabled=True)
        return await self.send_command("dial", parameters)

    @property
    def has_exited(self) -> bool:
        """True once baresip's stderr or its control socket has closed."""
        return self._exit_task.done() or (self._control_task is not None and self._control_task.done())

    def raise_if_exited(self) -> None:
        """Raises DependencyError, with the last log lines, if baresip has exited."""
        if self.has_exited:
            raise DependencyError(f"baresip exited unexpectedly. {self._format_recent_log()}")

    async def connect(self, control_port: int) -> None:
        """Connects to the control socket, retrying while baresip starts. Raises DependencyError."""
        deadline = get_loop_time() + _START_TIMEOUT_S
        while self._control_writer is None:
            self.raise_if_exited()
            try:
                reader, self._control_writer = await asyncio.open_connection("127.0.0.1", control_port)
            except ConnectionError:
                if get_loop_time() > deadline:
                    raise DependencyError(
                        f"baresip did not start within {_START_TIMEOUT_S} s. {self._format_recent_log()}"
                    ) from None
                await asyncio.sleep(_CONNECT_RETRY_INTERVAL_S)
        self._control_task = asyncio.create_task(self._read_control_messages(reader))

    async def close(self) -> None:
        """Lets baresip hang up, unregister and exit. Waits longer only while the hang-up is unconfirmed."""
        assert self._watchdog.stdin
        self._watchdog.stdin.close()
        deadline = get_loop_time() + _HANG_UP_TIMEOUT_S
        dialog = self.dialog or Dialog()
        await asyncio.wait([self._exit_task], timeout=_SHUTDOWN_TIMEOUT_S)
        while dialog.is_open and not self._exit_task.done() and get_loop_time() < deadline:
            await asyncio.wait([self._exit_task], timeout=_HANG_UP_POLL_INTERVAL_S)
        if not self._exit_task.done():
            self.kill()
        await self._watchdog.wait()
        if self._control_writer:
            self._control_writer.close()
        await self._exit_task
        if dialog.is_open and get_loop_time() < deadline:
            await send_fallback_hang_up(dialog, self.trace, deadline - get_loop_time())
        elif not dialog.response:  # The INVITE may have arrived, and only its responses been lost.
            await send_fallback_hang_up(dialog, self.trace, _HANG_UP_POLL_INTERVAL_S)

    def kill(self) -> None:
        """Ends baresip at once, without a hang-up."""
        logger.debug("Killing baresip (process group %d)", self._watchdog.pid)
        with suppress(ProcessLookupError):
            os.killpg(self._watchdog.pid, signal.SIGKILL)

    def _format_recent_log(self) -> str:
        return f"Last log lines: {' | '.join(self.recent_log_lines)}"

    async def _wait_for_exit(self) -> None:
        """Reads stderr to its end. stdout never ends, because this process keeps it open."""
        assert self._watchdog.stderr
        async for line in self._watchdog.stderr:
            if text := strip_colors(line.decode(errors="replace")):
                self._handle_log_line(text)
        self._output.read_available()
        logger.debug("baresip exited (process group %d)", self._watchdog.pid)

    def _handle_log_line(self, line: str) -> None:
        self.recent_log_lines.append(line)
        self.on_log_line(line)

    def _handle_sip_message(self, message: SipMessage) -> None:
        self.trace.record(message)
        # A reason phrase may quote the caller's number.
        logger.debug("SIP %s%s", f"{message.status} to " if message.status else "", message.method)
        if message.method == "INVITE" and message.request_uri and not message.get_parameter("to", "tag"):
            self.latest_invite = message
        if self.dialog:
            self.dialog.record(message)
            if self.dialog.was_answered:
                self._output.set_lockstep(is_enabled=False)
            elif self.dialog.was_redirected and message.method == "ACK":
                # baresip's next message is an INVITE to the redirect target, and no setting prevents it.
                self._output.on_trace_start = self.kill
        self.on_sip_message(message)

    async def _read_control_messages(self, reader: asyncio.StreamReader) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                # Each message is a netstring: "LENGTH:BODY,".
                length = int((await reader.readuntil(b":"))[:-1])
                body = (await reader.readexactly(length + 1))[:-1]
                message = json.loads(body.decode(errors="replace"), strict=False)
                if message.get("event"):
                    self.on_event(message)
                elif message.get("response"):
                    self._pending_responses.popleft().set_result(message)


@asynccontextmanager
async def run_baresip(
    config: BaresipConfig,
    accounts: list[Account],
    *,
    local_ip: str | None,
    sip_port: int = 0,
    password: str | None = None,
    saves_cpu: bool = False,
) -> AsyncIterator[Baresip]:
    """Yields a baresip that accepts commands. On exit it hangs up, unregisters and terminates.

    With `saves_cpu`, on Linux, its packets leave with up to 10 ms of jitter instead of 4 ms.
    """
    setup = config.build_account_setup(accounts, password)
    if any(len(entry.encode()) > _MAX_ACCOUNT_BYTES for entry in setup.command_entries):
        raise ConfigurationError(
            f"The SIP addresses, credentials and headers exceed baresip's {_MAX_ACCOUNT_BYTES} bytes. "
            "Shorten --sip-header or the scenario's metadata."
        )
    with ExitStack() as cleanup:
        directory = Path(tempfile.mkdtemp(prefix="voice-testops-"))
        cleanup.callback(shutil.rmtree, directory, ignore_errors=True)
        control_port = cleanup.enter_context(_reserve_tcp_port())
        config_text = config.render_config_file(
            local_ip=local_ip, sip_port=sip_port, control_port=control_port
        )
        _write_startup_files(directory, config_text, setup.file_entries, config.rate)
        output = cleanup.enter_context(closing(BaresipOutput()))
        command = [config.program, "-s", "-f", ".", *setup.arguments]
        watchdog = await _start_watchdog(command, directory, output.writer, saves_cpu=saves_cpu)
        baresip = Baresip(directory, config.rate, watchdog, output)
        try:
            assert watchdog.stdin
            watchdog.stdin.write(f"{setup.prompt_password}\n".encode())
            await baresip.connect(control_port)
            for entry in setup.command_entries:
                await baresip.send_command("uanew", entry)
            logger.debug("baresip started (process group %d)", watchdog.pid)
            yield baresip
        finally:
            close_task = asyncio.create_task(baresip.close())
            try:
                await asyncio.shield(close_task)
            finally:
                await close_task  # Cancellation must not interrupt the BYE.


@contextmanager
def _reserve_tcp_port() -> Iterator[int]:
    """Yields a port that is bound but not listening, so that baresip can bind it and nothing else gets it."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]


def _write_startup_files(directory: Path, config_text: str, account_entries: list[str], rate: int) -> None:
    (directory / "config").write_text(config_text, encoding="utf-8")
    (directory / "accounts").write_text("".join(f"{entry}\n" for entry in account_entries), encoding="utf-8")
    empty_audio = AudioBuffer(np.zeros(0, np.int16), rate)
    empty_audio.write_wav(directory / SILENCE_FILE_NAME, trailing_silence_s=TRAILING_SILENCE_S)


async def _start_watchdog(
    command: list[str], directory: Path, stdout: socket.socket, *, saves_cpu: bool
) -> asyncio.subprocess.Process:
    timer_slack = str(_TIMER_SLACK_NS) if saves_cpu else ""
    return await asyncio.create_subprocess_exec(
        *("/bin/sh", "-c", _WATCHDOG_SCRIPT, "sh", str(directory), timer_slack, *command),
        cwd=directory,
        stdin=asyncio.subprocess.PIPE,
        stdout=stdout.fileno(),
        stderr=asyncio.subprocess.PIPE,
        process_group=0,  # Ctrl-C must not reach baresip, so that this process can end the call in order.
    )
