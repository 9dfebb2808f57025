"""Showing how many games have been played, and the time left."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_PROGRESS_SECONDS = 5
# Games that are there this soon after the start were stored or scripted.
_INSTANT_SECONDS = 2
# Many games are in play at once, so the first few to end say nothing of the pace.
_SHARE_BEFORE_AN_ESTIMATE = 0.05


class _Pace:
    """The time left, at the pace so far. Stored games come first and take no time, so they are left out of it."""

    def __init__(self, total: int) -> None:
        self.finished = 0
        self._total = total
        self._started = time.monotonic()
        self._instant = 0

    def add(self, games: int) -> None:
        self.finished += games
        if time.monotonic() - self._started < _INSTANT_SECONDS:
            self._instant = self.finished

    def time_left(self) -> str:
        timed = self.finished - self._instant
        if timed <= _SHARE_BEFORE_AN_ESTIMATE * (self._total - self._instant):
            return ""
        seconds = (time.monotonic() - self._started) / timed * max(0, self._total - self.finished)
        return f"about {timedelta(seconds=round(seconds))} left"


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar on standard error. Where that is no terminal, a line every few seconds."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    console = Console(stderr=True)
    pace = _Pace(total)
    if console.is_terminal:
        columns = "playing", BarColumn(), MofNCompleteColumn(), "{task.description}"
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=total)

            def move_the_bar(done: int) -> None:
                pace.add(done)
                bar.update(task, advance=done, description=pace.time_left())

            yield move_the_bar
        return
    said = time.monotonic()

    def say_at_times(done: int) -> None:
        nonlocal said
        pace.add(done)
        if time.monotonic() - said >= _PROGRESS_SECONDS:
            said = time.monotonic()
            parts = f"played {pace.finished:,} of {total:,}", pace.time_left()
            console.print(", ".join(filter(None, parts)), highlight=False)

    yield say_at_times
