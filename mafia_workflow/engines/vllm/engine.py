"""A vLLM server, behind our `AdapterEngine` interface."""

import asyncio
import logging
import shutil
import time
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import aiohttp
import httpx
import numpy as np

from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.engines.adapter_folder import AdapterFolder
from mafia_workflow.engines.drawing import draw, running_sum
from mafia_workflow.engines.interface import SamplingRequest, Tokens, Trie, sampled_tokens
from mafia_workflow.engines.vllm.connection import Connection
from mafia_workflow.errors import BadInput, Outage, RunFailed

log = logging.getLogger(__name__)

# A reply waits behind all the others that are in play.
_REPLY_TIMEOUT = aiohttp.ClientTimeout(total=1800)
_RESTART_SECONDS = 900
_ATTEMPTS = 3
# vLLM's default for `--max-logprobs`.
_MOST_LOGPROBS = 20
# Without these, a server would take them from the model's generation config.
_WHOLE_DISTRIBUTION = {"top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}

Body = dict[str, Any]


class VllmEngine:
    """A client of one model on a vLLM server. An adapter's name must always mean the same weights.

    vLLM keeps the cached prefixes of a name that is loaded again (vllm-project/vllm#42125).
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._address = connection.address
        self._is_down = False

    def load_adapter(self, name: str, adapter: Adapter) -> None:
        # These import PyTorch, which the workers that only play do not need.
        from transformers import AutoConfig

        from mafia_workflow.engines import lora, pretrained

        base_config = pretrained.load(AutoConfig, self.connection.path)
        AdapterFolder(self.connection.adapter_folder).add(name, lora.for_vllm(adapter, base_config))
        self._announce(name)

    def unload_adapter(self, name: str) -> None:
        with suppress(httpx.TransportError):
            self._address.call("POST", "/v1/unload_lora_adapter", {"lora_name": self._served_name(name)})
        shutil.rmtree(self.connection.adapter_folder / name, ignore_errors=True)

    async def generate(self, request: SamplingRequest) -> Tokens:
        if request.trie:
            return await self._choose(request, request.trie)
        options: Body = {"max_tokens": request.max_tokens, "stop_token_ids": sorted(request.stop_ids), "logprobs": 0}
        options |= {"top_p": request.top_p or 1.0, "top_k": request.top_k or 0}
        sampled = await self.complete(request, self._body(request, []) | options)
        return sampled_tokens(request, list(map(_token_id, sampled["tokens"])), sampled["token_logprobs"])

    async def _choose(self, request: SamplingRequest, trie: Trie) -> Tokens:
        """`allowed_token_ids` holds for a whole request, so each fork of the trie takes one."""
        reply: list[int] = []
        logprobs: list[float] = []
        masks: list[tuple[int, ...]] = []
        forks: dict[int, list[float]] = {}
        while trie:
            allowed = tuple(sorted(trie))
            token, logprob = allowed[0], 0.0
            if len(allowed) > 1:
                token, by_token = await self._sample_among(request, reply, allowed)
                known = sorted(by_token)
                fork = [by_token[each] for each in known]
                is_whole = len(known) == len(allowed)
                if is_whole:
                    forks[len(reply)] = fork
                # With the whole distribution in hand, or all that a cut leaves, the draw is our own keyed one.
                if request.temperature and (is_whole or request.top_p or request.top_k):
                    cumulative = running_sum(np.array(fork), request.top_p, request.top_k)
                    token = known[draw(request, len(reply), cumulative)]
                logprob = by_token[token]
            reply.append(token)
            logprobs.append(logprob)
            masks.append(allowed)
            trie = trie[token]
        return Tokens(request.prompt, reply, logprobs, masks, forks)

    async def _sample_among(
        self, request: SamplingRequest, begun: list[int], allowed: tuple[int, ...]
    ) -> tuple[int, dict[int, float]]:
        options = {"max_tokens": 1, "allowed_token_ids": allowed, "logprobs": min(len(allowed), _MOST_LOGPROBS)}
        sampled = await self.complete(request, self._body(request, begun) | options)
        (token,) = sampled["tokens"]
        (likeliest,) = sampled["top_logprobs"]
        logprobs = likeliest | {token: sampled["token_logprobs"][0]}
        by_token = {_token_id(each): logprob for each, logprob in logprobs.items()}
        if not by_token.keys() <= set(allowed):
            raise RunFailed(
                f"vLLM at {self._address.url} did not keep to allowed_token_ids. "
                "Start it as docs/gpu.md says, or use workflow_args.answer: text."
            )
        return _token_id(token), by_token

    def _body(self, request: SamplingRequest, begun: list[int]) -> Body:
        # It has no seed: vLLM samples seeded requests one by one, and its CPU build crashes on a long one.
        return {
            "model": self._served_name(request.adapter) if request.adapter else self.connection.model,
            "prompt": request.prompt + begun,
            "temperature": request.temperature,
            "cache_salt": self.connection.client_id,
            "return_tokens_as_token_ids": True,
            **_WHOLE_DISTRIBUTION,
        }

    async def complete(self, request: SamplingRequest, body: Body) -> Any:
        """The sampled tokens with their log-probabilities. If the server dies, it is asked again once it is back."""
        url = self._address.url
        for _ in range(_ATTEMPTS + 1):  # One more, to load the adapter.
            try:
                status, answer = await self._post(body)
            except TimeoutError:
                raise Outage(f"vLLM at {url} gave no reply in {_REPLY_TIMEOUT.total:g} seconds.") from None
            except aiohttp.ClientError as error:
                status, answer = HTTPStatus.SERVICE_UNAVAILABLE, str(error)
            if status == HTTPStatus.OK:
                return answer["choices"][0]["logprobs"]
            if status == HTTPStatus.NOT_FOUND and request.adapter:
                await asyncio.to_thread(self._announce, request.adapter)
            elif status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                await self._wait_until_up()
            else:
                raise RunFailed(f"vLLM at {url} refused a request: {answer!r}")
        raise Outage(f"vLLM at {url} failed again and again: {answer!r}")

    async def _post(self, body: Body) -> tuple[int, Any]:
        options: dict[str, Any] = {"json": body, "headers": self._address.headers, "timeout": _REPLY_TIMEOUT}
        async with aiohttp.request("POST", f"{self._address.url}/v1/completions", **options) as response:
            if response.status != HTTPStatus.OK:
                return response.status, (await response.text())[:400]
            return response.status, await response.json()

    async def _wait_until_up(self) -> None:
        if not self._is_down:
            log.warning("vLLM at %s has failed. The games wait for it, and then go on.", self._address.url)
        self._is_down = True
        deadline = time.monotonic() + _RESTART_SECONDS
        while self._is_down:
            if time.monotonic() > deadline:
                raise RunFailed(f"vLLM at {self._address.url} has not come back in {_RESTART_SECONDS} seconds.")
            await asyncio.sleep(2)
            with suppress(aiohttp.ClientError, TimeoutError):
                async with aiohttp.request("GET", f"{self._address.url}/health") as health:
                    self._is_down = not health.ok

    def _announce(self, name: str) -> None:
        """Have the server load an adapter from our folder. One that is down is told when it misses the adapter."""
        folder = self.connection.adapter_folder / name
        body = {"lora_name": self._served_name(name), "lora_path": str(folder)}
        try:
            response = self._address.call("POST", "/v1/load_lora_adapter", body)
        except httpx.TransportError:
            return
        if not response.is_success and "already been loaded" not in response.text and self._address.is_up():
            raise BadInput(
                f"vLLM at {self._address.url} cannot load an adapter: {response.text[:400]!r}. It needs --enable-lora, "
                f"a high enough --max-lora-rank and VLLM_ALLOW_RUNTIME_LORA_UPDATING=1. It must be able to read "
                f"{folder}, which is under $TMPDIR."
            )

    def _served_name(self, adapter: str) -> str:
        return f"{self.connection.client_id}-{adapter}"


def _token_id(token: str) -> int:
    return int(token.removeprefix("token_id:"))
