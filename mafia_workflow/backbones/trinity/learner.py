"""The Ray actor that holds Trinity's trainer, for verl or for Tinker."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.config import Config
from mafia_workflow.training.metrics import Metrics


class Learner:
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
        """The metrics are those of the first update, when the weights are still the ones that played."""
        from mafia_workflow.backbones.trinity.loss import step_metrics

        algorithm = self._trinity.algorithm
        loss_arguments = algorithm.policy_loss_fn_args | {"hyperparameters": asdict(hyperparameters)}
        # A rate given in the `trinity:` block is scheduled as ours would be.
        rate = algorithm.optimizer.lr * hyperparameters.learning_rate / self._config.algorithm.learning_rate
        optimiser = replace(algorithm.optimizer, lr=rate)
        self._trainer.use(replace(algorithm, policy_loss_fn_args=loss_arguments, optimizer=optimiser))
        updates = [await self._trainer.update(step, samples) for _ in range(self._config.algorithm.updates_per_step)]
        theirs = updates[0] | {"samples": len(samples), "updates": len(updates)}
        ours = step_metrics(theirs, hyperparameters.listening_coefficient)
        ours["trained_tokens"] = sum(len(sample.targets) for sample in samples if not sample.is_label)
        if not math.isfinite(ours.get("grad_norm", 0.0)):
            ours = {"trained_tokens": 0, "updates_skipped": 1}
        metrics = ours | {f"trinity/{name}": float(value) for name, value in theirs.items()}
        # JSON has no NaN.
        return {name: value for name, value in metrics.items() if math.isfinite(value)}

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
            from mafia_workflow.backbones.trinity.tinker_trainer import TinkerTrainer

            return TinkerTrainer
        from mafia_workflow.backbones.trinity.verl_trainer import VerlTrainer

        return VerlTrainer
