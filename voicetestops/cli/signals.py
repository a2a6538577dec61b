"""Turns termination signals into an orderly stop, so that calls are hung up and reports are written."""

import signal
from types import FrameType
from typing import Any, Self

from voicetestops.runner.conversation_loop import StopSignal

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SIGNAL_EXIT_CODE_BASE = 128


class SignalHandler:
    """While its block runs, the first signal requests `stop_signal`, and later ones are ignored."""

    def __init__(self) -> None:
        self.stop_signal = StopSignal()
        #: The conventional exit code of the first signal, or None if none came.
        self.exit_code: int | None = None
        self._previous_handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        for number in _STOP_SIGNALS:
            is_under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not is_under_nohup:
                self._previous_handlers[number] = signal.signal(number, self._handle_signal)
        return self

    def __exit__(self, *exception_info: object) -> None:
        # After a signal the process is on its way out, and a repeated one must not abort its clean-up.
        if self.exit_code is None:
            for number, handler in self._previous_handlers.items():
                signal.signal(number, handler)

    def _handle_signal(self, number: int, frame: FrameType | None) -> None:
        if self.exit_code is None:
            self.exit_code = _SIGNAL_EXIT_CODE_BASE + number
        self.stop_signal.request()
