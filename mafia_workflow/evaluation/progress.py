"""Showing how many games have been played."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PROGRESS_SECONDS = 5


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar on standard error. Where that is no terminal, a line every few seconds."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if console.is_terminal:
        with Progress(console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("playing", total=total)
            yield lambda done: bar.advance(task, done)
        return
    finished, said = 0, time.monotonic()

    def advance(done: int) -> None:
        nonlocal finished, said
        finished += done
        if time.monotonic() - said >= _PROGRESS_SECONDS:
            said = time.monotonic()
            console.print(f"played {finished:,} of {total:,}", highlight=False)

    yield advance
