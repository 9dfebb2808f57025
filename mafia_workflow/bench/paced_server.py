"""A server that answers vLLM's completion requests at a GPU's pace, with no model behind it.

The requests in flight share the pace equally, as in a batch.
"""

import asyncio
import heapq
import itertools
import multiprocessing
import random
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from aiohttp import web

TOKENS_A_SECOND = 5000
# The mean is that of a 4B model's replies in free speech.
_REPLY_TOKENS = range(30, 203)
_TICK_SECONDS = 0.002


class _Pace:
    def __init__(self) -> None:
        # How many tokens a request would have had, if it had been in flight from the start.
        self._progress = 0.0
        self._in_flight: list[tuple[float, int, asyncio.Event]] = []
        self._numbers = itertools.count()
        self._updated = time.monotonic()

    async def wait_for(self, tokens: int) -> None:
        self._advance()
        done = asyncio.Event()
        heapq.heappush(self._in_flight, (self._progress + tokens, next(self._numbers), done))
        await done.wait()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._advance()

    def _advance(self) -> None:
        now = time.monotonic()
        if self._in_flight:
            self._progress += (now - self._updated) * TOKENS_A_SECOND / len(self._in_flight)
        self._updated = now
        while self._in_flight and self._in_flight[0][0] <= self._progress:
            _, _, done = heapq.heappop(self._in_flight)
            done.set()


def _reply(body: dict[str, Any], words: Sequence[int], dice: random.Random) -> dict[str, Any]:
    if "allowed_token_ids" in body:
        ids = [dice.choice(body["allowed_token_ids"])]
    elif body.get("ignore_eos"):
        ids = dice.choices(words, k=body["max_tokens"])
    else:
        length = min(dice.choice(_REPLY_TOKENS), body["max_tokens"])
        ids = [*dice.choices(words, k=length - 1), body["stop_token_ids"][-1]]
    tokens = [f"token_id:{token}" for token in ids]
    return {"tokens": tokens, "token_logprobs": [-1.0] * len(ids), "top_logprobs": [{token: -1.0} for token in tokens]}


async def _application(words: Sequence[int]) -> web.Application:
    pace = _Pace()
    dice = random.Random(0)

    async def complete(request: web.Request) -> web.Response:
        reply = _reply(await request.json(), words, dice)
        await pace.wait_for(len(reply["tokens"]))
        return web.json_response({"choices": [{"logprobs": reply}]})

    application = web.Application()
    application.router.add_post("/v1/completions", complete)
    application[web.AppKey("pace", object)] = asyncio.create_task(pace.run())
    return application


def _serve(listener: socket.socket, words: Sequence[int], started: Any) -> None:
    web.run_app(_application(words), sock=listener, backlog=4096, print=lambda _: started.set())


@contextmanager
def paced_server(words: Sequence[int]) -> Iterator[str]:
    """Yields its address. Its replies are made of these tokens."""
    context = multiprocessing.get_context("spawn")
    started = context.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = context.Process(target=_serve, args=(listener, words, started), daemon=True)
        process.start()
        try:
            started.wait(60)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()
