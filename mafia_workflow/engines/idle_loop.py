"""An event loop that runs the model whenever it would otherwise sleep.

At that moment every game is waiting for a reply, so the batch is as large as it can be, and what is in
it does not depend on timing.
"""

import asyncio
import selectors
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

# A ReActAgent naps for 1 ms after each reply. A timer this near is a game that is still moving, and fires at once.
_NAP_SECONDS = 0.002
_STARTING = threading.Lock()


class _Selector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self.chores: deque[Callable[[], None]] = deque()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is not None and timeout <= _NAP_SECONDS:
            return super().select(0)
        if not self.chores:
            return super().select(timeout)
        if ready := super().select(0):
            return ready
        self.chores.popleft()()
        return []


class IdleLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        selector = _Selector()
        super().__init__(selector)
        self.chores = selector.chores
        # asyncio fires every timer that is due within this. Waiting the naps out cost 28% of a step of short games.
        self._clock_resolution = _NAP_SECONDS


def when_idle(chore: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    if isinstance(loop, IdleLoop):
        loop.chores.append(chore)
    else:
        loop.call_later(_NAP_SECONDS, chore)


@cache
def _background(name: str) -> IdleLoop:
    loop = IdleLoop()
    threading.Thread(target=_keep_running, args=[loop], name=name, daemon=True).start()
    return loop


def _keep_running(loop: IdleLoop) -> None:
    """A `sys.exit` in any task stops the loop. That task has failed by then, and whoever awaits it must hear so."""
    while True:
        with suppress(SystemExit):
            loop.run_forever()


def run_in_background(work: Coroutine[Any, Any, T], name: str) -> T:
    """Wait for work on a loop with a thread of its own. There is one for each name, and it lasts."""
    with _STARTING:
        loop = _background(name)
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return future.result()
    finally:
        future.cancel()


def run(work: Coroutine[Any, Any, T]) -> T:
    if asyncio._get_running_loop():  # As in a notebook.
        return run_in_background(work, "games")
    # The task itself returns nothing. Python 3.11's Runner prints it, result and all, as it restores a signal handler.
    results: list[T] = []

    async def keep() -> None:
        results.append(await work)

    with asyncio.Runner(loop_factory=IdleLoop) as runner:
        runner.run(keep())
    return results[0]
