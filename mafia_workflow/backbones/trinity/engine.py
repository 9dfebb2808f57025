"""One of Trinity's inference engines, behind our `Engine` interface.

Trinity's chat call tokenises the whole history again, and sampled tokens often come back as other ids.
A seat's turns would then not merge. So we apply the template ourselves and send token ids.
"""

import asyncio
import time
from pathlib import Path
from typing import Any

import ray
from scipy.special import log_softmax

from mafia_workflow.config.schema import Cluster
from mafia_workflow.engines.interface import SamplingRequest, Tokens, sampled_tokens
from mafia_workflow.errors import Outage, RunFailed
from mafia_workflow.rules import chance

_DECISIVE_BIAS = 100.0


class TrinityEngine:
    """With a `version`, each reply is checked to come from the weights of that step."""

    def __init__(
        self, actor_name: str, cluster: Cluster, adapter_folder: Path | None = None, version: int | None = None
    ) -> None:
        self._name = actor_name
        self._cluster = cluster
        self._adapter_folder = adapter_folder
        self._version = version
        self._last_reply = time.monotonic()
        try:
            self._actor = ray.get_actor(actor_name)
        except ValueError:
            raise self._lost("has died") from None

    async def generate(self, request: SamplingRequest) -> Tokens:
        sent = time.monotonic()
        limit = self._cluster.call_timeout_seconds
        try:
            async with asyncio.timeout(limit):
                tokens = await (self._weigh(request, sorted(request.trie)) if request.trie else self._sample(request))
                await self._check_version()
        except TimeoutError:
            within = f"within cluster.call_timeout_seconds ({limit:g})"
            if self._last_reply < sent:
                raise self._lost(f"has stopped answering: it gave no reply at all {within}") from None
            raise Outage(f"An engine did not finish a reply {within}.") from None
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            if isinstance(error, ray.exceptions.RayActorError) or "EngineDeadError" in cause:
                raise self._lost("has died") from None
            raise Outage(f"An engine failed: {cause}") from None
        self._last_reply = time.monotonic()
        return tokens

    async def _weigh(self, request: SamplingRequest, allowed: list[int]) -> Tokens:
        """One token among a few, with the log-probability of each. Beliefs need no more of a trie than that."""
        if self._cluster.tinker:
            scored = await asyncio.gather(*(self._actor.logprobs.remote([*request.prompt, each]) for each in allowed))
            logits = [float(logprobs[-1]) for logprobs in scored]
        else:
            # An equal bias keeps their odds. Trinity's workers lack the `mask_repair` that `allowed_token_ids` needs.
            bias = dict.fromkeys(allowed, _DECISIVE_BIAS)
            options = {"n": 1, "max_tokens": 1, "temperature": 1.0, "logit_bias": bias, "logprobs": len(allowed)}
            prompt, adapter = {"prompt_token_ids": request.prompt}, self._lora_request(request.adapter)
            (likeliest,) = (await self._actor._generate_internal.remote(prompt, adapter, **options)).outputs[0].logprobs
            if not likeliest.keys() >= set(allowed):
                raise RunFailed("beliefs: vLLM did not give a probability for each answer.")
            logits = [likeliest[each].logprob for each in allowed]
        fork = log_softmax(logits).tolist()
        return Tokens(request.prompt, [allowed[fork.index(max(fork))]], [max(fork)], [tuple(allowed)], {0: fork})

    async def _sample(self, request: SamplingRequest) -> Tokens:
        (sequence,) = (await self._response(request)).sequences
        return sampled_tokens(request, sequence.tokens, sequence.logprobs)

    async def _response(self, request: SamplingRequest) -> Any:
        from tinker.types import ModelInput, SamplingParams

        # Without a seed of its own, every request would get the engine's, and a group would be one game.
        options = {"seed": request.seed % 2**31, "temperature": request.temperature, "max_tokens": request.max_tokens}
        options |= {"top_p": request.top_p or 1.0, "top_k": request.top_k or -1}
        if self._cluster.tinker:
            return await self._actor._generate_internal.remote({"prompt_token_ids": request.prompt}, **options)
        return await self._actor.sample.remote(
            prompt=ModelInput.from_ints(request.prompt),
            num_samples=1,
            sampling_params=SamplingParams(**options),
            lora_request=self._lora_request(request.adapter),
        )

    def _lora_request(self, adapter: str | None) -> Any:
        """vLLM loads the folder when it first meets this id, and evicts it by itself."""
        if adapter is None or self._adapter_folder is None:
            return None
        from vllm.lora.request import LoRARequest

        return LoRARequest(adapter, 1 + chance.number(adapter) % (2**31 - 1), str(self._adapter_folder / adapter))

    async def _check_version(self) -> None:
        if self._version is None:
            return
        # Before its first sync, Tinker's engine says -1.
        held = max(0, await self._actor.get_model_version.remote())
        if held != self._version:
            raise RunFailed(f"The engine {self._name} holds the weights of step {held}, not of step {self._version}.")

    def _lost(self, how: str) -> RunFailed:
        return RunFailed(f"The engine {self._name} {how}. Its log is among Ray's. The same command resumes.")
