"""What every engine does: token ids in, and token ids with their log-probabilities out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.errors import RunFailed

# Each token that can come next, with the tokens that can follow it.
Trie = dict[int, "Trie"]


@dataclass(frozen=True, slots=True)
class SamplingRequest:
    prompt: list[int]
    seed: int
    temperature: float
    max_tokens: int
    stop_ids: frozenset[int]
    # The name of a loaded adapter. None is the model without one.
    adapter: str | None = None
    # Under `choice`, the legal replies.
    trie: Trie | None = None
    # How much of the prompt this seat has sent before. An engine should find that much in its cache.
    resent_tokens: int = 0
    top_p: float | None = None
    top_k: int | None = None


@dataclass(frozen=True, slots=True)
class Tokens:
    """The ids that the model really saw and sampled. Training uses these and never the text."""

    prompt: list[int]
    reply: list[int]
    logprobs: list[float]
    # The ids that each reply token was sampled among. A lone id was forced, and None is the whole vocabulary.
    allowed: Sequence[tuple[int, ...] | None] | None = None
    # Under `choice`, by place in the reply: the log-probability of each allowed id, where there were several.
    forks: dict[int, list[float]] = field(default_factory=dict)


class Engine(Protocol):
    async def generate(self, request: SamplingRequest) -> Tokens:
        """Raises `Outage` when the model cannot be reached."""
        ...


class AdapterEngine(Engine, Protocol):
    """An engine that takes adapters from us. Trinity's engines get theirs from its trainer."""

    def load_adapter(self, name: str, adapter: Adapter) -> None:
        """Requests that name it get these weights from now on. Not every engine can take a name twice."""
        ...

    def unload_adapter(self, name: str) -> None: ...


def sampled_tokens(request: SamplingRequest, reply: Sequence[int], logprobs: Sequence[float]) -> Tokens:
    """A server's reply, cut after its first stop token. Not every server stops at the end of a turn."""
    ends = (place + 1 for place, token in enumerate(reply) if token in request.stop_ids)
    length = next(ends, len(reply))
    kept = [float(logprob) for logprob in logprobs[:length]]
    if not all(map(math.isfinite, kept)):
        raise RunFailed("An engine's log-probabilities are not numbers. The weights have diverged.")
    return Tokens(request.prompt, list(reply[:length]), kept)
