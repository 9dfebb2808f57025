"""A limit on how long we wait for the user's own code."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

# A wait is named on the terminal this often.
NOTICE_SECONDS = 30.0


class NoAnswer(BaseException):
    """It is no `Exception`, so that the code which is cut short cannot swallow it."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"no answer in {seconds:g} seconds. reward.timeout_seconds sets that limit")


@contextmanager
def time_limit(who: str, seconds: float) -> Iterator[None]:
    """Raise `NoAnswer` in the block once its time is up. Python lets only the main thread be interrupted."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    deadline = time.monotonic() + seconds

    def ring(*_: object) -> None:
        left = deadline - time.monotonic()
        if left <= 0:
            raise NoAnswer(seconds)
        log.warning("Waiting for %s.", who)
        signal.setitimer(signal.ITIMER_REAL, min(NOTICE_SECONDS, left))

    handler = signal.signal(signal.SIGALRM, ring)
    timer = signal.setitimer(signal.ITIMER_REAL, min(NOTICE_SECONDS, seconds))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
