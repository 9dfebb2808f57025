"""Trinity's verl trainer, with one update for each step, and with our checkpoints."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ray
from trinity.common.constants import SyncMethod
from trinity.trainer.verl.trainer import VERLTrainer

from mafia_workflow.algorithms.loss_totals import LossTotals
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.backbones.trinity.trainers.experiences import verl_batch
from mafia_workflow.backbones.trinity.trainers.verl_worker import VerlWorker, pad_without_flash_attn
from mafia_workflow.checkpoint_format import Adapter, step_of, write_adapter
from mafia_workflow.training.records.metrics import Metrics


class VerlTrainer(VERLTrainer):
    def __init__(self, trinity_config: Any, seed: int, checkpoint: Path | None) -> None:
        self._seed = seed
        self._checkpoint = checkpoint and checkpoint.absolute()
        self._is_lora = trinity_config.model.lora_configs is not None
        pad_without_flash_attn()
        super().__init__(trinity_config)

    def _init_workers(self) -> None:
        self.role_worker_mapping: dict[Any, Any] = dict.fromkeys(self.role_worker_mapping, ray.remote(VerlWorker))
        self.config.seed = self._seed
        if self._is_lora:
            # The frozen weights are not saved with each checkpoint. The adapter is loaded as the model is built.
            self.config.actor.checkpoint.save_contents = ["optimizer", "extra"]
            self.config.actor.checkpoint.load_contents = ["optimizer", "extra"]
            if self._checkpoint:
                self.config.model.lora_adapter_path = str(self._checkpoint)
        super()._init_workers()

    def _load_checkpoint(self) -> None:
        if self._checkpoint:
            self.actor_rollout_wg.load_checkpoint(str(self._checkpoint), del_local_after_load=False)
            self.global_steps = step_of(self._checkpoint)

    def use(self, algorithm: Any) -> None:
        """These settings of Trinity's for the updates from now on."""
        engine_type = self.global_config.explorer.rollout_model.engine_type
        self.actor_rollout_wg.set_trinity_config(algorithm, engine_type, self.global_config.ray_namespace)
        self.actor_rollout_wg.set_learning_rate(algorithm.optimizer.lr)

    async def update(self, step: int, samples: Sequence[Sample]) -> Metrics:
        batch = verl_batch(samples, self.global_config.model.temperature, self.averaged_over(samples))
        # verl makes an update for each mini-batch, and a step's samples are as many as its chats happened to be.
        self.config.actor.ppo_mini_batch_size = len(batch)
        self.global_steps = step - 1
        return await self.train_step(batch)

    async def gradient_norm(self, step: int, samples: Sequence[Sample]) -> float:
        """The norm of the gradient of the loss in use. The weights and the optimiser stay as they are."""
        self.actor_rollout_wg.hold_updates(True)
        metrics = await self.update(step, samples)
        self.actor_rollout_wg.hold_updates(False)
        return float(metrics["actor/grad_norm"])

    async def score_with(self, adapter_folder: Path, samples: Sequence[Sample]) -> None:
        """Compute the loss with another adapter's weights, for its totals. The trained ones are put back."""
        self.actor_rollout_wg.swap_adapter(str(adapter_folder))
        await self.gradient_norm(self.global_steps + 1, samples)
        self.actor_rollout_wg.swap_adapter(None)

    def averaged_over(self, samples: Sequence[Sample]) -> int:
        """verl sums the micro-batches of a data-parallel shard, and averages the shards."""
        return self.global_config.cluster.trainer_gpu_num // self.global_config.trainer.ulysses_sequence_parallel_size

    def take_loss_totals(self) -> list[LossTotals]:
        """One for each shard. The ranks that share a sequence are neighbours, and compute the same loss."""
        return self.actor_rollout_wg.take_loss_totals()[:: self.global_config.trainer.ulysses_sequence_parallel_size]

    async def set_reference(self, checkpoint: Path) -> None:
        self.actor_rollout_wg.set_reference(str(checkpoint))

    async def reset_optimiser(self) -> None:
        self.actor_rollout_wg.reset_optimiser()

    def adapter(self) -> Adapter:
        return self.actor_rollout_wg.adapter()[0]

    async def send_weights(self) -> None:
        method = self.global_config.synchronizer.sync_method
        if method == SyncMethod.NCCL:
            self.sync_weight_nccl()
        elif method == SyncMethod.MEMORY:
            await self.upload_state_dict()
        else:
            await self.save_state_dict()
            await self.wait_for_save()

    async def save(self, step: int, folder: Path) -> None:
        """verl's shards, to resume from, beside the weights in the Hugging Face format."""
        self.actor_rollout_wg.save_shards(str(folder), with_whole_model=not self._is_lora)
        whole_model = folder / "huggingface"
        if self._is_lora:
            write_adapter(folder, self.adapter())
        else:
            _declare_dtype(whole_model, self.config.actor.fsdp_config.model_dtype)
            for path in whole_model.iterdir():
                path.rename(folder / path.name)
        shutil.rmtree(whole_model)


def _declare_dtype(model: Path, verl_dtype: str) -> None:
    """verl declares bfloat16 whatever it wrote, and transformers would round the weights to that as it loads them."""
    from verl.utils.torch_dtypes import PrecisionType

    path = model / "config.json"
    dtype = str(PrecisionType.to_dtype(verl_dtype)).removeprefix("torch.")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"dtype": dtype}, indent=2))
