"""One of Trinity's inference engines as a seat's backend.

Trinity's chat call tokenises the whole history again, and sampled tokens often come back as other ids.
A seat's turns would then not merge. So we apply the template ourselves and send token ids.
"""

import asyncio
import math
from functools import lru_cache
from typing import Any

import ray
import tinker
from transformers import GenerationConfig

from mafia_workflow.config.schema import Sampling
from mafia_workflow.errors import BadInput, Outage, RunFailed
from mafia_workflow.models.backend import Completion, Query, Tokens
from mafia_workflow.models.pretrained import load, load_tokenizer, stop_ids
from mafia_workflow.models.template import ChatTemplate


@lru_cache(maxsize=4)
def _template(path: str, sampling: Sampling) -> ChatTemplate:
    limit = (sampling.context_tokens or 0) - sampling.max_reply_tokens
    try:
        stops = stop_ids(load(GenerationConfig, path))
    except BadInput:
        stops = []  # Not every model has a generation config.
    return ChatTemplate(load_tokenizer(path), limit, sampling.thinking, stops)


class Engine:
    def __init__(self, wrapper: Any, sampling: Sampling, timeout_seconds: float) -> None:
        self._wrapper, self._sampling, self._timeout = wrapper, sampling, timeout_seconds
        self._template = _template(wrapper.config.model_path, sampling)

    async def complete(self, query: Query) -> Completion:
        rendered, prompt = self._template.prompt(query)
        try:
            async with asyncio.timeout(self._timeout):
                sequence = (await self._sample(prompt, query.seed % 2**31)).sequences[0]
        except TimeoutError:
            raise Outage(f"An engine gave no reply within cluster.call_timeout_seconds ({self._timeout:g}).") from None
        except ray.exceptions.RayError as error:
            raise Outage(f"An engine failed: {str(error).strip().splitlines()[-1]}") from None
        # Not every Tinker server stops at the end of a turn.
        ends = (at + 1 for at, token in enumerate(sequence.tokens) if token in self._template.stop_ids)
        length = next(ends, len(sequence.tokens))
        logprobs = [float(logprob) for logprob in sequence.logprobs[:length]]
        if not all(map(math.isfinite, logprobs)):
            raise RunFailed("An engine's log-probabilities are not numbers. The weights have diverged.")
        return self._template.completion(rendered, Tokens(prompt, list(sequence.tokens[:length]), logprobs))

    async def _sample(self, prompt: list[int], seed: int) -> Any:
        actor, sampling = self._wrapper.model, self._sampling
        # Without a seed of its own, every request would get the engine's, and a group would be one game.
        options = {"seed": seed, "temperature": sampling.temperature, "max_tokens": sampling.max_reply_tokens}
        if self._wrapper.config.engine_type == "tinker":
            return await actor._generate_internal.remote({"prompt_token_ids": prompt}, **options)
        return await actor.sample.remote(
            prompt=tinker.types.ModelInput.from_ints(prompt),
            num_samples=1,
            sampling_params=tinker.types.SamplingParams(**options),
            lora_request=await self._wrapper.get_lora_request_async(),
        )
