"""Starting Trinity's inference engines, and pairing them with our rollout workers."""

import math
import os
from typing import Any

import ray
from trinity.common.models.allocator import Allocator

from mafia_workflow.backbones.trinity.rollout_worker import Link
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.player_names import PAST

_SHUTDOWN_SECONDS = 30


class Engines:
    def __init__(self, plan: Plan, trinity_config: Any) -> None:
        self._plan = plan
        self._trinity = trinity_config
        # Trinity's `ModelWrapper` of each engine.
        self.policy: list[Any] = []
        self._auxiliary: list[Any] = []
        explorer = self._trinity.explorer
        self._allocator = Allocator(explorer)
        for auxiliary in explorer.auxiliary_models:
            # Trinity's validator turns on an HTTP server with no key. We call the actors themselves.
            auxiliary.enable_openai_api = False
        if explorer.rollout_model.enable_lora:
            explorer.rollout_model.lora_kwargs["max_loras"] = self._adapters_in_play()
        if self._trinity.mode == "colocate":
            _share_the_trainers_card(explorer.rollout_model)

    async def start(self) -> None:
        self.policy, auxiliaries = await self._allocator.create_all_models()
        self._auxiliary = [engine for engines in auxiliaries for engine in engines]

    def links(self) -> list[Link]:
        """One for each rollout worker. There are enough of those to keep every engine busy."""
        explorer = self._trinity.explorer
        policy = [self._allocator.get_actor_name("rollout", n, 0) for n in range(len(self.policy))]
        auxiliaries = explorer.auxiliary_models[0].engine_num if explorer.auxiliary_models else 0
        auxiliary = [self._allocator.get_actor_name("auxiliary_0", n, 0) for n in range(auxiliaries)]
        workers = max(len(policy), len(auxiliary))
        games = math.ceil(explorer.runner_per_model * len(policy) / workers)
        return [
            Link(policy[place % len(policy)], auxiliary[place % len(auxiliary)] if auxiliary else None, games)
            for place in range(workers)
        ]

    def shut_down(self) -> None:
        """vLLM's own processes would otherwise keep their cards for a while."""
        calls = [actor.shutdown.remote() for engine in (*self.policy, *self._auxiliary) for actor in engine.models]
        ray.wait(calls, num_returns=len(calls), timeout=_SHUTDOWN_SECONDS)

    def _adapters_in_play(self) -> int:
        players = self._plan.players
        saved = sum(spec.adapter is not None for spec in players.frozen)
        past = self._plan.config.opponents.pool_size if players.uses(PAST) else 0
        return 1 + saved + past


def _share_the_trainers_card(engine: Any) -> None:
    """Trinity would have Ray reserve the one GPU twice, and wait for ever (agentscope-ai/Trinity-RFT#602)."""
    engine.gpu_per_engine = 0
    engine.cuda_visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
