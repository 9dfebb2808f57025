"""The check before step 1 that the sampler follows an adapter as the learner does.

A sampler can load an adapter without a word and ignore it. A fresh adapter changes nothing, so the gap of a first step
cannot show that. Here the sampler writes with an adapter of random weights, and the learner scores those tokens twice:
with that adapter, and with the one that it was made from.
"""

import asyncio
import json
import logging
import math
from collections.abc import Callable, Sequence

import safetensors.torch
import torch

from mafia_workflow.algorithms.samples import Sample, step_samples
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.engines import idle_loop, pretrained
from mafia_workflow.engines.interface import AdapterEngine, Engine, SamplingRequest, Tokens
from mafia_workflow.errors import RunFailed
from mafia_workflow.rules import Side
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.traces.sequences import Target

log = logging.getLogger(__name__)

_PROMPT = "The village woke to find"
_REPLIES = 4
_REPLY_TOKENS = 8
# How far the noise moves a layer's output, as a share of its input. Each is tried until the model moves enough.
_STRENGTHS = (0.1, 0.3, 1.0)
# In nats a token. It is well above the rounding of bfloat16.
_ENOUGH = 0.5
# The share of the move by which the sampler may miss the learner.
_TOLERANCE = 1 / 3

# The replies to these requests, sampled with this adapter.
Sampler = Callable[[Adapter, Sequence[SamplingRequest]], list[Tokens]]
# The mean gap between these samples' recorded log-probabilities and the learner's, with this adapter.
Gap = Callable[[Adapter, Sequence[Sample]], float]


def check_sampler_follows(adapter: Adapter, policy: PlayerSpec, sample: Sampler, gap: Gap) -> None:
    """Raise `RunFailed` unless a change to the learner's `adapter` moves the sampler and the learner alike."""
    prompt = pretrained.load_any_tokenizer(policy.model).encode(_PROMPT)
    for strength in _STRENGTHS:
        noisy = _with_noise(adapter, strength)
        requests = [
            SamplingRequest(prompt, seed, policy.sampling.temperature, _REPLY_TOKENS, frozenset(), noisy.name)
            for seed in range(_REPLIES)
        ]
        samples = step_samples([[_as_sample(reply)] for reply in sample(noisy, requests)], length_normalisation=False)
        miss, move = gap(noisy, samples), gap(adapter, samples)
        if max(miss, move) >= _ENOUGH:
            break
    log.debug("A test adapter moved the sampler by %.2g nats a token, and it missed the learner by %.2g.", move, miss)
    if miss > _TOLERANCE * move:
        raise RunFailed(
            f"The sampler does not follow the adapter on {policy.model}, so training would learn from games that other "
            f"weights played. With a test adapter, the sampler is {miss:.2g} nats a token from the learner with that "
            f"adapter, and {move:.2g} from the learner without it. If a server samples, check that it has the same "
            "model, unquantised. If it has, vLLM cannot adapt this family: use the local backbone, with "
            "local.engine: transformers."
        )


def sampler_on(engine: AdapterEngine) -> Sampler:
    """A sampler that loads the adapter into this engine, and unloads it afterwards."""

    def sample(adapter: Adapter, requests: Sequence[SamplingRequest]) -> list[Tokens]:
        engine.load_adapter(adapter.name, adapter)
        try:
            return generate_all(engine, requests)
        finally:
            engine.unload_adapter(adapter.name)

    return sample


def generate_all(engine: Engine, requests: Sequence[SamplingRequest]) -> list[Tokens]:
    async def together() -> list[Tokens]:
        return await asyncio.gather(*map(engine.generate, requests))

    return idle_loop.run(together())


def _with_noise(adapter: Adapter, strength: float) -> Adapter:
    """The adapter with noise added to B. PEFT draws A so that its outputs have a third of their input's variance."""
    generator = torch.Generator().manual_seed(0)
    scaling = json.loads(adapter.config)["lora_alpha"] / adapter.rank
    spread = strength * math.sqrt(3 / adapter.rank) / scaling
    weights = safetensors.torch.load(adapter.weights)
    for key in sorted(weights):
        if ".lora_B." in key:
            weights[key] = weights[key] + spread * torch.randn(weights[key].shape, generator=generator)
    return Adapter(adapter.config, safetensors.torch.save(weights, metadata={"format": "pt"}))


def _as_sample(tokens: Tokens) -> Sample:
    start = len(tokens.prompt)
    targets = [Target(start + at, logprob, None, 0, rejected=False) for at, logprob in enumerate(tokens.logprobs)]
    return Sample("", Side.TOWN, tokens.prompt + tokens.reply, targets)
