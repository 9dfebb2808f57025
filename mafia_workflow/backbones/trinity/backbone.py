"""The Trinity backbone: its engines sample, its trainer learns, and our loop tells each when.

Trinity's own launcher lets an explorer and a trainer run free, with a queue of samples between them. Here every
exchange is a call with a time limit, so no game meets stale weights and nothing waits for ever.
"""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from trinity.manager.synchronizer import Synchronizer

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.backbones.adapter_check import Load, check_sampler_follows, generate_all
from mafia_workflow.backbones.trinity.engine import TrinityEngine
from mafia_workflow.backbones.trinity.engines import Engines
from mafia_workflow.backbones.trinity.rollout_worker import TrinityRolloutWorker
from mafia_workflow.backbones.trinity.trainers.learner import TrinityLearner
from mafia_workflow.backbones.trinity.trainers.verl_settings import prepare_for_verl
from mafia_workflow.backbones.trinity.waiting import wait
from mafia_workflow.backbones.trinity.weight_sync import AdapterSync, weight_sync
from mafia_workflow.checkpoint_format import Adapter, step_of
from mafia_workflow.engines.interface import SamplingRequest, Tokens
from mafia_workflow.ray_workers import Workers
from mafia_workflow.training.backbone import Rollout
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.records.metrics import Metrics
from mafia_workflow.training.schedules import hyperparameters_at
from mafia_workflow.workflow.arena import share_out
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.traces.trajectory import Trajectory

log = logging.getLogger(__name__)


class TrinityBackbone:
    stale_gap: Callable[[Sequence[Sample]], float] | None = None
    dtype: str | None = None

    def __init__(self, plan: Plan, trinity_config: Any) -> None:
        self._plan = plan
        self._trinity = trinity_config
        # A Tinker service scores at temperature 1, whatever it sampled at.
        self.scores_as_sampled = not plan.config.cluster.tinker or plan.config.model.temperature == 1
        if not plan.config.cluster.tinker:
            prepare_for_verl(trinity_config)
        self._learner: Any = ray.remote(TrinityLearner).options(num_cpus=0).remote(plan.config, trinity_config)
        self._engines = Engines(plan, trinity_config)
        self._sync = weight_sync(trinity_config, self._learner, self._engines)
        # The step whose end the learner is at. It is None during an update, and after one that failed.
        self._step: int | None = None

    def start(self, checkpoint: Path | None) -> None:
        if self._trinity.mode == "colocate" or self._plan.config.cluster.tinker:
            # vLLM measures a card's free memory as it starts, and Tinker's engines look for the trainer's synchronizer.
            wait(self._trinity, "start its trainer", self._learner.start.remote(checkpoint))
            wait(self._trinity, "start its engines", self._engines.start())
        else:
            wait(self._trinity, "start", self._learner.start.remote(checkpoint), self._engines.start())
        wait(self._trinity, "connect its trainer to its engines", self._sync.connect())
        self._step = step_of(checkpoint) if checkpoint else 0
        if checkpoint:
            self._send_weights(self._step)
        links = self._engines.links()
        arguments = [(self._plan.players, link) for link in links]
        self._workers = Workers(TrinityRolloutWorker, arguments, [{"num_cpus": 0}] * len(links))
        if isinstance(self._sync, AdapterSync):
            self._check_adapters(self._sync, links[0].policy_engine, links[0].concurrent_games)

    def _check_adapters(self, sync: AdapterSync, engine_name: str, games: int) -> None:
        """The engines are all alike, so one is tried."""

        def sample(adapter: Adapter, requests: Sequence[SamplingRequest]) -> list[Tokens]:
            sync.offer(adapter)
            engine = TrinityEngine(engine_name, self._plan.config.cluster, sync.weights.adapter_folder)
            return generate_all(engine, requests)

        def gap(adapter: Adapter, samples: Sequence[Sample]) -> float:
            scoring = self._learner.gap.remote(sync.offer(adapter), samples, hyperparameters_at(self._plan.config, 1))
            return wait(self._trinity, "score a test adapter", scoring)[0]

        (adapter,) = wait(self._trinity, "give its adapter", self._learner.adapter.remote())
        config, policy = self._plan.config, self._plan.players.policy
        load = Load.of_a_step(config.game_rules, policy, games, self._trinity.model.max_model_len)
        check_sampler_follows(adapter, policy, sample, gap, load)

    def begin_rollout(self, groups: Sequence[Sequence[Match]]) -> Rollout:
        matches = [match for group in groups for match in group]
        self._sync.offer_opponents(matches)
        # Equal runs of games, so that the engines finish together and most of a group shares one prefix cache.
        size = math.ceil(len(matches) / len(self._workers))
        shares = [matches[start : start + size] for start in range(0, len(matches), size)]
        played = share_out(shares, self._workers, Trajectory.of, self._sync.weights)

        def finish() -> list[list[Trajectory]]:
            trajectories = (trajectory for share in played() for trajectory in share)
            return [[next(trajectories) for _ in group] for group in groups]

        return finish

    def update(self, step: int, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> Metrics:
        if not samples:
            self._step = step
            return {"trained_tokens": 0}
        began = time.monotonic()
        self._step = None
        update = self._learner.update.remote(step, samples, hyperparameters)
        (metrics,) = wait(self._trinity, f"make the update of step {step}", update)
        if "updates_skipped" in metrics:
            log.warning("The loss or its gradient is not finite, so this update is skipped.")
        self._send_weights(step)
        self._step = step
        return metrics | {"learner_seconds": time.monotonic() - began}

    def reset_optimiser(self) -> None:
        step, self._step = self._step, None
        wait(self._trinity, "reset its optimiser", self._learner.reset_optimiser.remote())
        self._step = step

    def set_reference(self, checkpoint: Path) -> None:
        wait(self._trinity, "load the KL reference", self._learner.set_reference.remote(checkpoint.absolute()))

    def can_save(self, step: int) -> bool:
        return step == self._step

    def save(self, step: int, folder: Path) -> None:
        # A save that is cut short may still be writing, so it is not tried again.
        self._step = None
        wait(self._trinity, f"save step {step}", self._learner.save.remote(step, folder.absolute()))
        self._step = step

    def close(self) -> None:
        self._engines.shut_down()
        self._sync.close()
        # The other actors end with our job. The synchronizer is detached, and would outlive it.
        with suppress(ValueError):
            ray.kill(Synchronizer.get_actor(namespace=self._trinity.ray_namespace))

    def _send_weights(self, step: int) -> None:
        wait(self._trinity, f"send the weights of step {step} to its engines", self._sync.send(step))
