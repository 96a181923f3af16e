"""A background job queue with retries and exponential backoff, for a slow or failing service."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from tenacity import RetryCallState, Retrying, wait_exponential

from harness.errors import format_error_cause

logger = logging.getLogger(__name__)
MAX_BACKOFF_SECONDS, FINAL_ATTEMPTS = 30, 3


class RetryQueue:
    """Retries each job until it succeeds, so jobs must be idempotent.

    `on_outage` receives the cause, once per series of consecutive failures.
    """

    def __init__(self, on_outage: Callable[[str], None]) -> None:
        self._on_outage, self._changed = on_outage, threading.Condition()
        self._jobs: deque[Callable[[], object]] = deque()
        self._failure_count = 0
        self._is_awaited = self._is_closed = False
        threading.Thread(target=self._run_jobs, daemon=True).start()

    def add(self, job: Callable[[], object]) -> None:
        """Enqueue `job`."""
        with self._changed:
            self._jobs.append(job)
            self._changed.notify_all()

    def wait(self) -> bool:
        """Wait until no job is left (True) or `FINAL_ATTEMPTS` more attempts in a row fail."""
        with self._changed:
            self._is_awaited, initial_count = True, self._failure_count
            self._changed.notify_all()
            try:
                while self._jobs and self._failure_count < initial_count + FINAL_ATTEMPTS:
                    self._changed.wait()
                    initial_count = min(initial_count, self._failure_count)
            finally:
                self._is_awaited = False
            return not self._jobs

    def close(self) -> None:
        """Start no further job."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _run_jobs(self) -> None:
        backoff = wait_exponential(max=MAX_BACKOFF_SECONDS)
        retrying = Retrying(self._sleep, wait=backoff, after=self._handle_failure)
        while not self._is_closed:
            retrying(self._run_next_job)

    def _run_next_job(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._is_closed)
        if not self._is_closed:
            self._jobs[0]()
            with self._changed:
                self._jobs.popleft()
                self._failure_count = 0
                self._changed.notify_all()

    def _handle_failure(self, state: RetryCallState) -> None:
        cause = format_error_cause(state.outcome.exception())  # type: ignore[arg-type, union-attr]
        logger.info("Attempt %d failed and will be retried: %s", state.attempt_number, cause)
        if state.attempt_number == 1 and not self._is_closed:
            with suppress(Exception, SystemExit):  # such as a closed pipe; the jobs must continue
                self._on_outage(cause)
        with self._changed:
            self._jobs.rotate(-1)  # a failing job must not block the others
            self._failure_count += 1
            self._changed.notify_all()

    def _sleep(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._is_awaited or self._is_closed, seconds)
