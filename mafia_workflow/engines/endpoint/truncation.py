"""Noticing that a server drops part of a long prompt without saying so, as Ollama does."""

import math
import secrets
from collections.abc import Awaitable, Callable, Sequence

from mafia_workflow.engines.chat import Message, Query

# No text runs at more than this, so a server that counts fewer tokens has not counted it all.
_MOST_BYTES_PER_TOKEN = 6
# No server's context is smaller. A count below this is a placeholder, or leaves out what was cached.
_SMALLEST_CONTEXT = 256
# More than the mark in front of a prompt can add to its count.
_MARK_TOKENS = 32
# A prompt with this many times the bytes of another has more tokens.
_CLEARLY_LONGER = 1.15


def bytes_in(messages: Sequence[Message]) -> int:
    return sum(len(message["content"].encode()) for message in messages)


class Truncation:
    """What one endpoint's counts of prompt tokens have shown.

    A count that is too low has two causes. The server cut the prompt, or it does not count what it had cached.
    To tell which, the prompt is sent once more behind a random mark, which no cache has seen.
    """

    def __init__(self, count_tokens: Callable[[Sequence[Message]], Awaitable[int]]) -> None:
        self._count_tokens = count_tokens
        # The longest prompt that was shown to be read whole, and the shortest that was shown to be cut.
        self._whole_bytes = 0
        self._whole_tokens = 0
        self._cut_bytes = math.inf

    async def was_cut(self, query: Query, counted: int) -> bool:
        size = bytes_in(query.messages)
        if size <= self._whole_bytes or not _is_too_low(counted, query):
            return False
        if size >= self._cut_bytes:
            return True
        first, *others = query.messages
        uncached = await self._count_tokens(
            [first | {"content": f"{secrets.token_hex(4)}\n{first['content']}"}, *others]
        )
        was_nothing_cached = uncached <= counted + _MARK_TOKENS
        has_stopped_growing = size > self._whole_bytes * _CLEARLY_LONGER and uncached <= self._whole_tokens
        if was_nothing_cached or has_stopped_growing or _is_too_low(uncached, query):
            self._cut_bytes = min(self._cut_bytes, size)
            return True
        if uncached > self._whole_tokens:
            self._whole_bytes, self._whole_tokens = size, uncached
        return False


def _is_too_low(counted: int, query: Query) -> bool:
    """Whether a count has not grown with the chat, or is too small for the prompt's text."""
    has_not_grown = query.previous is not None and counted <= query.previous.prompt_tokens
    return counted >= _SMALLEST_CONTEXT and (
        has_not_grown or counted * _MOST_BYTES_PER_TOKEN < bytes_in(query.messages)
    )
