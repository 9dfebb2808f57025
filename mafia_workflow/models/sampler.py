"""Continuous batching: every waiting reply of every game advances in the same forward pass."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import torch
from torch import Tensor

from mafia_workflow.config.schema import Sampling
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.models.backend import Completion, Query, Tokens
from mafia_workflow.models.idle_loop import when_idle
from mafia_workflow.models.network import Network
from mafia_workflow.models.prefix_cache import Cursor, PlainScorer, PrefixCache
from mafia_workflow.models.pretrained import stop_ids
from mafia_workflow.models.template import ChatTemplate, Trie
from mafia_workflow.rules import chance


def _distribution(logits: Tensor, temperature: float) -> tuple[np.ndarray, np.ndarray]:
    """Log-probabilities, and the running sum of the probabilities."""
    logprobs = torch.log_softmax(logits / (temperature or 1.0), -1).numpy()
    mass = np.exp(logprobs).cumsum(dtype=np.float64)
    if not np.isfinite(mass[-1]):
        raise RunFailed("The model's output is not a number. Its weights are damaged or have diverged.")
    return logprobs, mass


@dataclass(eq=False)
class _Job:
    backend: "LocalBackend"
    seed: int
    cursor: Cursor
    trie: Trie | None
    tokens: Tokens
    done: asyncio.Future[None] = field(default_factory=asyncio.Future)

    def sample(self, logprobs: np.ndarray, mass: np.ndarray) -> None:
        # The draw is keyed, so a reply does not depend on what else is in the batch.
        point = chance.uniform(self.seed, len(self.tokens.reply)) * mass[-1]
        index = int(mass.searchsorted(point, "right") if self.backend.sampling.temperature else logprobs.argmax())
        if allowed := self.cursor.allowed:
            self.tokens.forks[len(self.tokens.reply)] = logprobs.tolist()
        self._append(allowed[index] if allowed else index, float(logprobs[index]))
        self.settle()

    def settle(self) -> None:
        """Go on to the next point that needs the model. Tokens with no alternative do not."""
        while self.trie and len(self.trie) == 1:
            self._append(next(iter(self.trie)), 0.0)
        reply = self.tokens.reply
        if self.trie:
            self.cursor.allowed = tuple(sorted(self.trie))
        elif reply and (
            reply[-1] in self.backend.template.stop_ids or len(reply) >= self.backend.sampling.max_reply_tokens
        ):
            self.done.set_result(None)

    def _append(self, token: int, logprob: float) -> None:
        self.cursor.tokens.append(token)
        self.tokens.reply.append(token)
        self.tokens.logprobs.append(logprob)
        if self.trie and self.tokens.allowed is not None:
            self.tokens.allowed.append(tuple(sorted(self.trie)))
            self.trie = self.trie[token]


class Sampler:
    """One per network, shared by all the seats that play on it, whatever their adapter."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.scorer = PrefixCache(network) if network.packable else PlainScorer(network)
        self._running: list[_Job] = []
        self._arrived: list[_Job] = []
        self._scheduled_on: asyncio.AbstractEventLoop | None = None

    async def finish(self, job: _Job) -> None:
        self.scorer.work.calls += 1
        job.settle()
        self._arrived.append(job)
        self._schedule()
        await job.done

    def _schedule(self) -> None:
        if self._scheduled_on is not (loop := asyncio.get_running_loop()):
            self._scheduled_on = loop
            when_idle(self._step)

    def _step(self) -> None:
        self._scheduled_on = None
        # Sorted, because the order of arrival depends on timing.
        arrived, self._arrived = sorted(self._arrived, key=lambda job: job.seed), []
        self._running = [job for job in self._running + arrived if not job.done.done()]
        if not self._running:
            return
        # A pass runs one adapter. Serving the fullest queue lets the others fill up.
        ((adapter, _),) = Counter(job.backend.adapter for job in self._running).most_common(1)
        jobs = [job for job in self._running if job.backend.adapter == adapter]
        try:
            with torch.no_grad():
                rows = self.network.within_memory(lambda: self.scorer.logits(adapter, [job.cursor for job in jobs]))
            distribution = cache(_distribution)
            for job, logits in zip(jobs, rows, strict=True):
                if logits is not None:
                    job.sample(*distribution(logits, job.backend.sampling.temperature))
        except Exception as error:
            for job in jobs:
                if not job.done.done():
                    job.done.set_exception(error)
        self._schedule()


class LocalBackend:
    """A network, one of its adapters or none, and how to sample from it."""

    def __init__(self, sampler: Sampler, adapter: str | None, sampling: Sampling) -> None:
        self.sampler, self.adapter, self.sampling = sampler, adapter, sampling
        network = sampler.network
        native = getattr(network.config, "max_position_embeddings", None) or 2048
        if sampling.context_tokens and sampling.context_tokens > sampler.scorer.capacity:
            raise BadInput(
                f"local.cache_mb holds {sampler.scorer.capacity} tokens of {network.path}, "
                f"fewer than context_tokens ({sampling.context_tokens}). Raise one or lower the other."
            )
        context = min(sampling.context_tokens or native, native, sampler.scorer.capacity)
        limit = context - sampling.max_reply_tokens
        stops = stop_ids(network.model.generation_config)
        self.template = ChatTemplate(network.tokenizer, limit, sampling.thinking, stops)

    async def complete(self, query: Query) -> Completion:
        rendered, prompt = self.template.prompt(query)
        trie = self.template.trie(query.choices) if query.choices else None
        tokens = Tokens(prompt, [], [], [] if trie else None)
        before = query.previous.tokens.prompt if query.previous and query.previous.tokens else []
        cursor = Cursor(prompt.copy(), len(before) if prompt[: len(before)] == before else 0)
        await self.sampler.finish(_Job(self, query.seed, cursor, trie, tokens))
        return self.template.completion(rendered, tokens, query.choices or ())
