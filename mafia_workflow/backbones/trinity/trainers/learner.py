"""The Ray actor that holds Trinity's trainer, for verl or for Tinker."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.loss_totals import step_metrics, update_metrics
from mafia_workflow.algorithms.losses import terms_in_use
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.config import Config
from mafia_workflow.training.records.metrics import Metrics


class TrinityLearner:
    def __init__(self, config: Config, trinity_config: Any) -> None:
        self._config = config
        self._trinity = trinity_config

    async def start(self, checkpoint: Path | None) -> None:
        from trinity.common.constants import SyncMethod
        from trinity.manager.synchronizer import Synchronizer

        if self._config.cluster.tinker or self._trinity.synchronizer.sync_method == SyncMethod.MEMORY:
            Synchronizer.get_actor(self._trinity)  # The weights, or their address, pass through it.
        self._trainer = self._trainer_class()(self._trinity, self._config.seed, checkpoint)
        await self._trainer.prepare()

    async def update(self, step: int, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> Metrics:
        norms = {}
        if hyperparameters.measures_terms and not self._config.cluster.tinker:
            for term in terms_in_use(samples, hyperparameters):
                self._use(replace(hyperparameters, only_term=term), samples)
                norms[f"grad_norm/{term}"] = await self._trainer.gradient_norm(step, samples)
        self._use(hyperparameters, samples)
        updates = [await self._update(step, samples) for _ in range(self._config.algorithm.updates_per_step)]
        counts = {"trinity/samples": len(samples), "trinity/updates": len(updates)}
        metrics = step_metrics(updates, samples) | norms | counts
        # JSON has no NaN.
        return {name: value for name, value in metrics.items() if math.isfinite(value)}

    async def gap(self, adapter_folder: Path, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> float:
        """The mean gap between the samples' recorded log-probabilities and this adapter's. No weight changes."""
        self._use(hyperparameters, samples)
        await self._trainer.score_with(adapter_folder, samples)
        return update_metrics(self._trainer.take_loss_totals())["logprob_gap_mean"]

    def _use(self, hyperparameters: Hyperparameters, samples: Sequence[Sample]) -> None:
        algorithm = self._trinity.algorithm
        ours = {"hyperparameters": asdict(hyperparameters), "averaged_over": self._trainer.averaged_over(samples)}
        # A rate given in the `trinity:` block is scheduled as ours would be.
        rate = algorithm.optimizer.lr * hyperparameters.learning_rate / self._config.algorithm.learning_rate
        optimiser = replace(algorithm.optimizer, lr=rate)
        self._trainer.use(
            replace(algorithm, policy_loss_fn_args=algorithm.policy_loss_fn_args | ours, optimizer=optimiser)
        )

    async def _update(self, step: int, samples: Sequence[Sample]) -> Metrics:
        theirs = await self._trainer.update(step, samples)
        ours = update_metrics(self._trainer.take_loss_totals())
        if "actor/grad_norm" in theirs:
            ours["grad_norm"] = float(theirs["actor/grad_norm"])
        if not math.isfinite(ours.get("grad_norm", 0.0)):
            ours = {"updates_skipped": 1}
        return ours | {f"trinity/{name}": float(value) for name, value in theirs.items()}

    async def set_reference(self, checkpoint: Path) -> None:
        await self._trainer.set_reference(checkpoint)

    async def reset_optimiser(self) -> None:
        await self._trainer.reset_optimiser()

    async def save(self, step: int, folder: Path) -> None:
        await self._trainer.save(step, folder)

    async def adapter(self) -> Adapter:
        return self._trainer.adapter()

    async def send_weights(self) -> None:
        await self._trainer.send_weights()

    async def weight_sync_info(self) -> Any:
        return await self._trainer.get_weight_sync_info()

    async def join_weight_sync(self, group: dict[str, Any]) -> None:
        await self._trainer.setup_weight_sync_group(**group)

    async def is_alive(self) -> bool:
        """Trinity's synchronizer asks, and ends when there is no answer."""
        return True

    def _trainer_class(self) -> Any:
        if self._config.cluster.tinker:
            from mafia_workflow.backbones.trinity.trainers.tinker_trainer import TinkerTrainer

            return TinkerTrainer
        from mafia_workflow.backbones.trinity.trainers.verl_trainer import VerlTrainer

        return VerlTrainer
