"""Waiting for a server that is down, once the openai client has used up its own retries."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import TypeVar

from mafia_workflow.config.schema import Hosted
from mafia_workflow.errors import Outage

log = logging.getLogger(__name__)

T = TypeVar("T")

_PAUSE_SECONDS = 1
_OUTAGE_PAUSE_SECONDS = 15

# Whoever waits for a game may set this. It is told the cause before each further try, and None after a success.
on_retry: ContextVar[Callable[[str | None], None]] = ContextVar("on_retry", default=lambda _: None)


def is_transient(status: int) -> bool:
    """Whether the openai client tries again after this status."""
    return status in (408, 409, 429) or status >= 500


class Transient(Exception):
    """A failure that may pass. The message continues the server's address.

    `was_retried` is false for a failure that the openai client took for a success, such as an error within a 200.
    """

    def __init__(self, cause: str, retry_after: str = "", was_reached: bool = True, was_retried: bool = True) -> None:
        super().__init__(cause)
        self.retry_after = int(retry_after) if retry_after.isdecimal() and len(retry_after) < 10 else 0
        self.was_reached = was_reached
        self.was_retried = was_retried


@dataclass
class _Health:
    successes: int = 0
    down_since: float | None = None
    is_announced: bool = False


@cache
def _health(_url: str) -> _Health:
    """What is known of a server. All of a process's calls to it share this."""
    return _Health()


async def outlasting_outages(call: Callable[[], Awaitable[T]], url: str, hosted: Hosted) -> T:
    """Make a call, and go on making it for `hosted.outage_seconds` while the server answers nobody."""
    health = _health(url)
    successes_seen = health.successes
    for attempt in count():
        try:
            result = await call()
            break
        except Transient as failure:
            health.down_since = health.down_since or time.monotonic()
            patience = health.down_since + hosted.outage_seconds - time.monotonic()
            # An address at which nothing has ever listened is more likely mistyped than down.
            is_down = health.successes == successes_seen and (failure.was_reached or health.successes > 0)
            # A server that answers others, and says when to come back, is only busy.
            is_busy = failure.retry_after > 0 and attempt < hosted.retries
            if not failure.was_retried and attempt < hosted.retries:
                pause: float = _PAUSE_SECONDS
            elif hosted.retries and patience > 0 and (is_down or is_busy):
                pause = min(max(failure.retry_after, _OUTAGE_PAUSE_SECONDS), patience)
                _announce(health, f"{url} {failure}", patience)
            else:
                raise Outage(f"{url} {failure}") from None
            successes_seen = health.successes
            on_retry.get()(f"{url} {failure}")
            await asyncio.sleep(pause)
    health.successes += 1
    health.down_since = None
    health.is_announced = False
    on_retry.get()(None)
    return result


def _announce(health: _Health, cause: str, patience: float) -> None:
    if not health.is_announced:
        health.is_announced = True
        log.warning("%s Waiting for it, for up to %d seconds (hosted.outage_seconds).", cause, patience)
