"""The engine in this process, with continuous batching: the waiting replies of all games advance together."""

import asyncio
from collections import Counter
from functools import cache

import numpy as np
import torch
from torch import Tensor

from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.engines.drawing import draw, running_sum
from mafia_workflow.engines.idle_loop import when_idle
from mafia_workflow.engines.interface import SamplingRequest, Tokens
from mafia_workflow.engines.transformers.decoder import Cursor, Decoder
from mafia_workflow.engines.transformers.layer_cache import FrozenLayerCache
from mafia_workflow.engines.transformers.model import LoadedModel
from mafia_workflow.engines.transformers.padded_batches import PaddedBatches
from mafia_workflow.engines.transformers.prefix_cache import PrefixCache
from mafia_workflow.errors import RunFailed

_DEFAULT_CONTEXT = 2048


class TransformersEngine:
    """One for each model, shared by all the seats that play on it, whatever their adapter."""

    def __init__(self, model: LoadedModel) -> None:
        self.model = model
        self.frozen_cache = FrozenLayerCache(model) if model.tree_forward else None
        self.decoder: Decoder = PrefixCache(self.frozen_cache) if self.frozen_cache else PaddedBatches(model)
        self.cache_tokens = self.decoder.capacity
        self.context_tokens = getattr(model.config, "max_position_embeddings", None) or _DEFAULT_CONTEXT
        self.requests = 0
        self._running: list[_Reply] = []
        self._arrived: list[_Reply] = []
        self._scheduled_on: asyncio.AbstractEventLoop | None = None

    def load_adapter(self, name: str, adapter: Adapter) -> None:
        self.model.adapters.load(name, adapter)
        self.decoder.forget(name)

    def unload_adapter(self, name: str) -> None:
        self.model.adapters.unload(name)
        self.decoder.forget(name)

    def clear_cache(self) -> None:
        self.decoder.clear()

    async def generate(self, request: SamplingRequest) -> Tokens:
        self.requests += 1
        reply = _Reply(request)
        self._arrived.append(reply)
        self._schedule()
        return await reply.future

    def _schedule(self) -> None:
        loop = asyncio.get_running_loop()
        if self._scheduled_on is not loop:
            self._scheduled_on = loop
            when_idle(self._step)

    def _step(self) -> None:
        self._scheduled_on = None
        # Sorted, because the order of arrival depends on timing.
        self._running += sorted(self._arrived, key=lambda reply: reply.request.seed)
        self._arrived = []
        self._running = [reply for reply in self._running if not reply.future.done()]
        if not self._running:
            return
        # A forward pass runs one adapter. Serving the fullest queue lets the others fill up.
        ((adapter, _),) = Counter(reply.request.adapter for reply in self._running).most_common(1)
        replies = [reply for reply in self._running if reply.request.adapter == adapter]
        try:
            self._advance(adapter, replies)
        except Exception as error:
            for reply in replies:
                if not reply.future.done():
                    reply.future.set_exception(error)
        self._schedule()

    @torch.no_grad()
    def _advance(self, adapter: str | None, replies: list["_Reply"]) -> None:
        cursors = [reply.cursor for reply in replies]
        rows = self.model.within_memory(lambda: self.decoder.logits(adapter, cursors))
        distribution = cache(_distribution)
        for reply, logits in zip(replies, rows, strict=True):
            if logits is not None:
                request = reply.request
                reply.sample(*distribution(logits, request.temperature, request.top_p, request.top_k))


class _Reply:
    """A request that is being answered."""

    def __init__(self, request: SamplingRequest) -> None:
        self.request = request
        self.cursor = Cursor(request.prompt.copy(), request.resent_tokens)
        self.future: asyncio.Future[Tokens] = asyncio.Future()
        self._masks: list[tuple[int, ...]] = []
        self._tokens = Tokens(request.prompt, [], [], self._masks if request.trie else None)
        self._trie = request.trie
        self._go_to_next_choice()

    def sample(self, logprobs: np.ndarray, cumulative: np.ndarray) -> None:
        place = len(self._tokens.reply)
        index = draw(self.request, place, cumulative) if self.request.temperature else int(logprobs.argmax())
        allowed = self.cursor.allowed
        if allowed:
            self._tokens.forks[place] = logprobs.tolist()
        self._append(allowed[index] if allowed else index, float(logprobs[index]))
        self._go_to_next_choice()

    def _go_to_next_choice(self) -> None:
        """Tokens with no alternative do not need the model."""
        while self._trie and len(self._trie) == 1:
            self._append(next(iter(self._trie)), 0.0)
        reply = self._tokens.reply
        if self._trie:
            self.cursor.allowed = tuple(sorted(self._trie))
        elif reply and (reply[-1] in self.request.stop_ids or len(reply) >= self.request.max_tokens):
            self.future.set_result(self._tokens)

    def _append(self, token: int, logprob: float) -> None:
        self.cursor.tokens.append(token)
        self._tokens.reply.append(token)
        self._tokens.logprobs.append(logprob)
        if self._trie:
            self._masks.append(tuple(sorted(self._trie)))
            self._trie = self._trie[token]


def _distribution(
    logits: Tensor, temperature: float, top_p: float | None, top_k: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The log-probabilities of the whole distribution, and the running sum of the part that is drawn from."""
    logprobs = torch.log_softmax(logits / (temperature or 1.0), -1).numpy()
    cumulative = running_sum(logprobs, top_p, top_k)
    if not np.isfinite(cumulative[-1]):
        raise RunFailed("The model's output is not a number. Its weights are damaged or have diverged.")
    return logprobs, cumulative
