"""When a failed call is made again: a few times for a fault of its own, and for minutes while the server is down."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from itertools import count
from typing import TypeVar

from mafia_workflow.config.schema import Hosted
from mafia_workflow.errors import Outage

log = logging.getLogger(__name__)

T = TypeVar("T")

_FIRST_DELAY_SECONDS = 0.5
_LONGEST_DELAY_SECONDS = 15


# Whoever waits for a game may set this. It is told the cause before each further try, and None after a success.
on_retry: ContextVar[Callable[[str | None], None]] = ContextVar("on_retry", default=lambda _: None)


class Transient(Exception):
    """A failure that may pass. The message continues the server's address."""

    def __init__(self, cause: str, retry_after: str = "", was_reached: bool = True) -> None:
        super().__init__(cause)
        self.retry_after = _seconds(retry_after)
        self.was_reached = was_reached


@dataclass
class _Health:
    successes: int = 0
    down_since: float | None = None
    is_announced: bool = False


@cache
def _health(_url: str) -> _Health:
    """All of a process's calls to one server share what they learn of it."""
    return _Health()


async def with_retries(call: Callable[[], Awaitable[T]], url: str, hosted: Hosted) -> T:
    health = _health(url)
    successes_seen = health.successes
    for attempt in count():
        try:
            result = await call()
        except Transient as failure:
            health.down_since = health.down_since or time.monotonic()
            patience = health.down_since + hosted.outage_seconds - time.monotonic()
            if attempt >= hosted.retries:
                # An address at which nothing has ever listened is more likely mistyped than down.
                is_down = health.successes == successes_seen and (failure.was_reached or health.successes > 0)
                if not (hosted.retries and is_down and patience > 0):
                    raise Outage(f"{url} {failure}") from None
            successes_seen = health.successes
            on_retry.get()(f"{url} {failure}")
            backoff = min(_FIRST_DELAY_SECONDS * 2 ** min(attempt, 10), _LONGEST_DELAY_SECONDS)
            delay = max(min(failure.retry_after, patience), backoff * random.uniform(0.75, 1))
            if (attempt >= hosted.retries or delay > _LONGEST_DELAY_SECONDS) and not health.is_announced:
                health.is_announced = True
                log.warning(
                    "%s %s Waiting for it, for up to %d seconds (hosted.outage_seconds).", url, failure, patience
                )
            await asyncio.sleep(delay)
        else:
            health.successes += 1
            health.down_since = None
            health.is_announced = False
            on_retry.get()(None)
            break
    return result


def _seconds(retry_after: str) -> float:
    """The header is a number of seconds, or a date."""
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0.0
