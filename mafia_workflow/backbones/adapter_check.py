"""The check before step 1 that the sampler follows an adapter as the learner does.

A sampler can load an adapter without a word and ignore it. A fresh adapter changes nothing, so the gap of a first step
cannot show that. Here the sampler writes with an adapter of random weights, and the learner scores those tokens twice:
with that adapter, and with the one that it was made from.

vLLM's LoRA kernel can fail only at a high rank, in a large batch or on a long prompt (vllm-project/vllm#48590 and
#52568). So the adapter has the run's rank, and vLLM gets a load like a step's.
"""

import asyncio
import json
import logging
import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch

from mafia_workflow.algorithms.samples import Sample, step_samples
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.engines import idle_loop, pretrained
from mafia_workflow.engines.interface import AdapterEngine, Engine, SamplingRequest, Tokens
from mafia_workflow.engines.vllm.memory import LONGEST_OVER_USUAL
from mafia_workflow.errors import RunFailed
from mafia_workflow.rules import Rules, Side
from mafia_workflow.workflow.concurrency import chat_tokens
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.traces.sequences import Target

log = logging.getLogger(__name__)

_WORDS = "Alice said that she had seen Bob by the mill at night, and nobody believed her."
_ENDING = " The village woke to find"
# Replies are compared a few at a time, so that the good ones cannot hide a fault on the longest prompts.
_REPLIES_A_PART = 8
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


class Load(NamedTuple):
    replies: int
    # The prompts' mean length, and that of the last.
    usual_tokens: int
    longest_tokens: int

    @classmethod
    def of_a_step(cls, rules: Rules, policy: PlayerSpec, games: int, context_tokens: int) -> "Load":
        longest = min(chat_tokens(rules, policy), context_tokens - _REPLY_TOKENS - 1)
        return cls(games, longest // LONGEST_OVER_USUAL, longest)


# For our own engine, which runs the learner's very layers.
LIGHT_LOAD = Load(replies=4, usual_tokens=4, longest_tokens=8)


def check_sampler_follows(adapter: Adapter, policy: PlayerSpec, sample: Sampler, gap: Gap, load: Load) -> None:
    """Raise `RunFailed` unless a change to the learner's `adapter` moves the sampler and the learner alike."""
    prompts = _prompts(policy.model, load)
    for strength in _STRENGTHS:
        noisy = _with_noise(adapter, strength)
        requests = [
            SamplingRequest(prompt, seed, policy.sampling.temperature, _REPLY_TOKENS, frozenset(), noisy.name)
            for seed, prompt in enumerate(prompts)
        ]
        samples = [[_as_sample(reply)] for reply in sample(noisy, requests)]
        parts = [
            step_samples(samples[start : start + _REPLIES_A_PART], length_normalisation=False)
            for start in range(0, len(samples), _REPLIES_A_PART)
        ]
        # NumPy's maximum keeps a NaN.
        miss = float(np.max([gap(noisy, part) for part in parts]))
        move = gap(adapter, parts[0])
        if max(miss, move) >= _ENOUGH:
            break
    log.debug("A test adapter moved the sampler by %.2g nats a token, and it missed the learner by %.2g.", move, miss)
    if not miss <= _TOLERANCE * move:
        raise RunFailed(
            f"The sampler does not follow the adapter on {policy.model}, so training would learn from games that other "
            f"weights played. With a test adapter, the sampler is {miss:.2g} nats a token from the learner with that "
            f"adapter, and {move:.2g} from the learner without it. If a server samples, check that it has the same "
            "model, unquantised. If it has, vLLM cannot adapt this family, or not at this rank on this card. Try "
            "a lower lora.rank, or the local backbone with local.engine: transformers."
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


def _prompts(model: str, load: Load) -> list[list[int]]:
    """From the shortest. They are jumbled words, so that no cache can spare the sampler a part of them."""
    tokenizer = pretrained.load_any_tokenizer(model)
    words, ending = (tokenizer.encode(text, add_special_tokens=False) for text in (_WORDS, _ENDING))
    lengths = [2 * load.usual_tokens * number // load.replies for number in range(1, load.replies)]
    jumble = random.Random(0)
    return [jumble.choices(words, k=length - len(ending)) + ending for length in [*lengths, load.longest_tokens]]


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
