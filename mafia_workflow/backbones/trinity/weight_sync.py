"""Getting each update's weights from the learner to the policy's engines."""

import asyncio
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import AutoConfig
from trinity.common.constants import SyncMethod

from mafia_workflow.backbones.trinity.engines import Engines
from mafia_workflow.backbones.trinity.rollout_worker import Weights
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.engines import lora, pretrained
from mafia_workflow.engines.adapter_folder import AdapterFolder
from mafia_workflow.workflow.episode import Match


def weight_sync(trinity_config: Any, learner: Any, engines: Engines) -> "AdapterSync | ModelSync":
    if trinity_config.explorer.rollout_model.enable_lora:
        base_config = pretrained.load(AutoConfig, trinity_config.model.model_path)
        return AdapterSync(Path(trinity_config.checkpoint_job_dir, "adapters"), learner, base_config)
    return ModelSync(trinity_config, learner, engines)


class AdapterSync:
    """LoRA on vLLM. An adapter is a folder on the shared disk, and each request names the one that it wants.

    The name is a hash of the weights. So a request cannot get other weights, or another adapter's cached prefixes.
    """

    def __init__(self, path: Path, learner: Any, base_config: Any) -> None:
        self._folder = AdapterFolder(path)
        self._base_config = base_config
        self._learner = learner
        self.weights = Weights(adapter_folder=path)

    async def connect(self) -> None:
        """The engines need no link to the learner."""

    async def send(self, step: int) -> None:
        adapter = await self._learner.adapter.remote()
        self.offer(adapter)
        self.weights = Weights(adapter_folder=self._folder.path, adapter=adapter.name)

    def offer(self, adapter: Adapter) -> Path:
        """Write an adapter where the engines read it, and return its folder."""
        return self._folder.add(adapter.name, lora.for_vllm(adapter, self._base_config))

    def offer_opponents(self, matches: Sequence[Match]) -> None:
        adapters = {spec.adapter for match in matches for spec in match.lineup.specs if spec.adapter}
        for adapter in adapters:
            self.offer(adapter)
        self._folder.keep_only({self.weights.adapter, *(adapter.name for adapter in adapters)})

    def close(self) -> None:
        self._folder.keep_only(set())


class ModelSync:
    """A full tune, or Tinker. The engines swap their weights, and say which step's they hold."""

    def __init__(self, trinity_config: Any, learner: Any, engines: Engines) -> None:
        self._trinity = trinity_config
        self._learner = learner
        self._engines = engines
        self._method = trinity_config.synchronizer.sync_method
        self.weights = Weights(version=0)

    async def connect(self) -> None:
        """Under NCCL, the trainer is rank 0 of the engines' process group. Otherwise the first engine is."""
        if self._trinity.model.tinker.enable:
            return
        engines = self._engines.policy
        options = self._trinity.synchronizer
        gpus = self._trinity.cluster.rollout_gpu_num // len(engines)
        first_rank = 1 if self._method == SyncMethod.NCCL else 0
        if first_rank:
            address, port, shapes = await self._learner.weight_sync_info.remote()
            await asyncio.gather(*(engine.set_state_dict_meta(shapes) for engine in engines))
        else:
            address, port = await engines[0].get_available_address_async(random_port=True)
        group = {
            "master_address": address,
            "master_port": port,
            "world_size": first_rank + gpus * len(engines),
            "group_name": options.group_name,
            "timeout": options.sync_timeout,
        }
        joining = [
            engine.init_process_group(rank_offset=first_rank + place * gpus, **group)
            for place, engine in enumerate(engines)
        ]
        if first_rank:
            joining.append(self._learner.join_weight_sync.remote(group))
        await asyncio.gather(*joining)

    async def send(self, step: int) -> None:
        sending = self._learner.send_weights.remote()
        if self._method != SyncMethod.NCCL:
            await sending  # Only a broadcast needs both ends at once.
        limit = self._trinity.synchronizer.sync_timeout
        receiving = [engine.sync_model_weights(step, self._method, timeout=limit) for engine in self._engines.policy]
        await asyncio.gather(sending, *receiving)
        self.weights = Weights(version=step)
        # Under checkpoint sync, it holds the whole model.
        shutil.rmtree(Path(self._trinity.checkpoint_job_dir, f"global_step_{step}"), ignore_errors=True)

    def offer_opponents(self, matches: Sequence[Match]) -> None:
        """These engines hold the policy alone."""

    def close(self) -> None:
        """The process group ends with its members."""
