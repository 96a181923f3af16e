"""Graceful shutdown on SIGINT (Ctrl-C), SIGTERM and SIGHUP, with a timeout."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
SHUTDOWN_TIMEOUT_SECONDS = 7.0
"""Measured from the signal, so that the process exits within 10 s."""


class ShutdownTimeout(BaseException):
    """The shutdown took longer than `SHUTDOWN_TIMEOUT_SECONDS`."""


class ShutdownSignal:
    """Records whether, and when, a shutdown was requested."""

    def __init__(self) -> None:
        self._requested_at: float | None = None
        self._is_finalizing = False

    def request_shutdown(self, *_: Any) -> None:
        """Raise KeyboardInterrupt on the first signal only: job schedulers repeat theirs."""
        if self._requested_at is None:
            self._requested_at = time.monotonic()
            if not self._is_finalizing:
                raise KeyboardInterrupt
            self._start_timer()

    @property
    def is_requested(self) -> bool:
        return self._requested_at is not None

    def check(self) -> None:
        """Raise KeyboardInterrupt after a signal: a finalizer or library may swallow the first."""
        if self.is_requested:
            raise KeyboardInterrupt

    @contextmanager
    def enforce_shutdown_timeout(self) -> Iterator[None]:
        """Let the block run despite a signal, until the timeout raises `ShutdownTimeout` in it."""
        previous_handler = signal.getsignal(signal.SIGALRM)
        self._is_finalizing = True
        try:
            self._start_timer()
            yield
        finally:
            self._is_finalizing = False
            if self.is_requested:
                signal.setitimer(signal.ITIMER_REAL, 0)
                signal.signal(signal.SIGALRM, previous_handler)

    def _start_timer(self) -> None:
        if self._requested_at is not None:
            remaining_seconds = self._requested_at + SHUTDOWN_TIMEOUT_SECONDS - time.monotonic()
            signal.signal(signal.SIGALRM, _raise_timeout)
            signal.setitimer(signal.ITIMER_REAL, max(remaining_seconds, 0.01), 0.2)


def _raise_timeout(*_: Any) -> None:
    raise ShutdownTimeout


@contextmanager
def handle_shutdown_signals() -> Iterator[ShutdownSignal]:
    """Install handlers for `SIGNALS` during the block, and yield their state."""
    shutdown = ShutdownSignal()
    with preserve_signal_handlers() as handlers:
        for number, handler in handlers.items():
            if handler != signal.SIG_IGN:  # as under nohup
                signal.signal(number, shutdown.request_shutdown)
        yield shutdown


@contextmanager
def preserve_signal_handlers() -> Iterator[dict[int, Any]]:
    """Yield the handlers by signal number (none off the main thread), and restore them on exit."""
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {n: signal.getsignal(n) for n in SIGNALS if is_main}
    handlers = {number: handler for number, handler in handlers.items() if handler is not None}
    try:
        yield handlers
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
