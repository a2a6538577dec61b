"""Serves the demo receptionist, in this process or in a child process.

The call servers are in `voice_server`, which needs the voice extra.
"""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection as PipeEnd

from voicetestops.core.errors import ConfigurationError, DependencyError, SetupError
from voicetestops.demo import BOOKING_FAULTS, SIP_ONLY_FAULTS, DemoAddresses, DemoOptions
from voicetestops.demo.booking.sessions import BookingSessions
from voicetestops.demo.http_server import DemoHttpServer
from voicetestops.settings.model import Settings
from voicetestops.utils.dependencies import require_voice_extra

logger = logging.getLogger(__name__)

_DEFAULT_HTTP_PORT = 4318
_DEFAULT_STATE_PORT = 4320
#: The caller imports these while the agent starts.
_CALLER_MODULES = ("voicetestops.agents.voice", "piper_tts", "pywhispercpp.model")


def serve_demo_agent(
    options: DemoOptions, settings: Settings, on_ready: Callable[[DemoAddresses], None]
) -> None:
    """Serves until interrupted, and passes the agent's addresses to `on_ready`."""
    if options.fault and not _supports_fault(options.transport_name, options.fault):
        raise ConfigurationError(
            f"--over {options.transport_name} does not support the fault {options.fault}. Use --over sip."
        )
    sessions = BookingSessions(options)
    if options.transport_name == "http":
        if options.state_port is not None:
            raise ConfigurationError("--over http serves the state URL at --port. Omit --state-port.")
        with DemoHttpServer(_DEFAULT_HTTP_PORT if options.port is None else options.port, sessions) as server:
            on_ready(DemoAddresses(server.turn_url, server.state_url))
            server.serve_forever()
        return
    require_voice_extra()
    from voicetestops.demo.voice_server import serve_calls

    with _bind_state_server(options, sessions) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            serve_calls(
                options,
                sessions,
                settings,
                lambda address: on_ready(DemoAddresses(address, server.state_url)),
            )
        finally:
            server.shutdown()


def _supports_fault(transport_name: str, fault: str) -> bool:
    if fault in SIP_ONLY_FAULTS:
        return transport_name == "sip"
    return transport_name != "http" or fault in BOOKING_FAULTS


def _bind_state_server(options: DemoOptions, sessions: BookingSessions) -> DemoHttpServer:
    if options.state_port is None and options.port != 0:
        with suppress(OSError):  # Another demo agent may have the default port.
            return DemoHttpServer(_DEFAULT_STATE_PORT, sessions)
    return DemoHttpServer(options.state_port or 0, sessions)


@contextmanager
def serve_in_subprocess(options: DemoOptions, settings: Settings) -> Iterator[DemoAddresses]:
    """Yields the addresses of an agent in a child process, which cannot stall the caller's event loop."""
    context = multiprocessing.get_context("fork")  # Safe, since no thread has started yet.
    parent_end, child_end = context.Pipe()
    process = context.Process(
        target=_serve_until_parent_closes, args=(options, settings, parent_end, child_end)
    )
    process.start()
    child_end.close()
    logger.debug("Started the demo agent (pid %s)", process.pid)
    try:
        if options.transport_name != "http":
            with suppress(ImportError):  # The child reports a missing extra.
                for module in _CALLER_MODULES:
                    import_module(module)
        yield _receive_addresses(parent_end)
        if parent_end.poll():
            with suppress(EOFError):
                raise DependencyError(f"The demo agent exited: {parent_end.recv()}")
    finally:
        parent_end.close()
        process.join()
        logger.debug("The demo agent exited with code %s", process.exitcode)


def _receive_addresses(parent_end: PipeEnd) -> DemoAddresses:
    """Returns the addresses that the child sends, or raises the error that it sends instead."""
    try:
        result: DemoAddresses | Exception = parent_end.recv()
    except EOFError:
        raise DependencyError("The demo agent exited during startup.") from None
    if isinstance(result, Exception):
        raise result
    return result


def _serve_until_parent_closes(
    options: DemoOptions, settings: Settings, parent_end: PipeEnd, child_end: PipeEnd
) -> None:
    parent_end.close()
    os.setpgid(0, 0)  # Ctrl-C must not reach the agent, so that the caller hangs up first.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt_on_pipe_close() -> None:
        child_end.poll(timeout=None)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    threading.Thread(target=interrupt_on_pipe_close, daemon=True).start()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        try:
            serve_demo_agent(options, settings, child_end.send)
        except (SetupError, OSError) as error:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            child_end.send(error)
