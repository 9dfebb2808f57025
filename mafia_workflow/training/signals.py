"""Ctrl-C and SIGTERM: both interrupt a run, except while it is saving."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


@contextmanager
def _handled(handler: Callable[[int, Any], Any]) -> Iterator[None]:
    # Only the main thread may set handlers, and only it is ever interrupted.
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in signals}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


def stoppable() -> AbstractContextManager[None]:
    return _handled(signal.default_int_handler)


@contextmanager
def held_back() -> Iterator[None]:
    received: list[int] = []
    with _handled(lambda number, _: received.append(number)):
        yield
    if received:
        raise KeyboardInterrupt
