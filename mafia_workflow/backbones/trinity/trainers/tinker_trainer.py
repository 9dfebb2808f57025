"""Trinity's Tinker trainer, with our schedules and checkpoints."""

import json
import secrets
import tarfile
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors import safe_open
from trinity.algorithm import POLICY_LOSS_FN
from trinity.trainer.tinker.tinker_trainer import TinkerTrainerWrapper

from mafia_workflow.algorithms.loss_totals import LossTotals
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.backbones.trinity.trainers.experiences import tinker_batch
from mafia_workflow.checkpoint_format import ADAPTER_FILES, step_of
from mafia_workflow.training.records.metrics import Metrics

# The optimiser stays with the service. This file of a checkpoint has its address there.
_STATE = "tinker_state.txt"


class TinkerTrainer(TinkerTrainerWrapper):
    def __init__(self, trinity_config: Any, seed: int, checkpoint: Path | None) -> None:
        super().__init__(trinity_config)
        _point_at(checkpoint, Path(trinity_config.checkpoint_job_dir))

    def use(self, algorithm: Any) -> None:
        """These settings of Trinity's for the updates from now on."""
        self.algorithm_config = algorithm
        self.policy_loss_fn = POLICY_LOSS_FN.get(algorithm.policy_loss_fn)("tinker", **algorithm.policy_loss_fn_args)

    async def update(self, step: int, samples: Sequence[Sample]) -> Metrics:
        return await self.train_step(tinker_batch(samples))

    def averaged_over(self, samples: Sequence[Sample]) -> int:
        return len(samples)

    def take_loss_totals(self) -> list[LossTotals]:
        return [self.policy_loss_fn.step_loss.take_totals()]

    async def set_reference(self, checkpoint: Path) -> None:
        saved = await self.service_client.create_training_client_from_state_async((checkpoint / _STATE).read_text())
        saving = await saved.save_weights_for_sampler_async(f"reference-{secrets.token_hex(4)}")
        self.ref_client = await self.service_client.create_sampling_client_async(model_path=(await saving).path)

    async def reset_optimiser(self) -> None:
        """A client made from a saved state gets its weights alone."""
        self.actor_client = await self.service_client.create_training_client_from_state_async(await self._saved_state())
        self.model_info = await self.actor_client.get_info_async()

    async def send_weights(self) -> None:
        await self.upload_state_dict()

    async def save(self, step: int, folder: Path) -> None:
        (folder / _STATE).write_text(await self._saved_state())
        await self.save_state_dict()
        # Split here, because the client's own parser refuses the shorter paths that SkyRL gives.
        run, _, name = self.latest_remote_sampler_path.removeprefix("tinker://").partition("/")
        archive = await self.checkpoint_manager.get_checkpoint_archive_url_async(run, name)
        _download_adapter(archive.url, folder)
        _complete_adapter_config(folder, self.config.model.model_path)

    async def _saved_state(self) -> str:
        saving = await self.actor_client.save_state_async(f"state-{self.train_step_num}-{secrets.token_hex(4)}")
        return (await saving).path


def _point_at(checkpoint: Path | None, job_folder: Path) -> None:
    """Trinity resumes from what these files of its own name. A killed run may have left them at a later step."""
    newest_state = job_folder / "latest_checkpointed_iteration.txt"
    newest_state.unlink(missing_ok=True)
    (job_folder / "latest_state_dict_iteration.txt").unlink(missing_ok=True)
    if checkpoint:
        step_folder = job_folder / f"global_step_{step_of(checkpoint)}"
        step_folder.mkdir(exist_ok=True)
        (step_folder / "remote_checkpoint_path.txt").write_text((checkpoint / _STATE).read_text())
        newest_state.write_text(str(step_of(checkpoint)))


def _download_adapter(url: str, folder: Path) -> None:
    with urllib.request.urlopen(url, timeout=300) as reply, tarfile.open(fileobj=reply, mode="r|*") as archive:
        for member in archive:
            name = Path(member.name).name
            content = archive.extractfile(member) if name in ADAPTER_FILES else None
            if content:
                (folder / name).write_bytes(content.read())


def _complete_adapter_config(folder: Path, base_model: str) -> None:
    """SkyRL names no target modules. PEFT would then load only its default ones, and drop the rest."""
    config_path, weights_path = (folder / name for name in ADAPTER_FILES)
    with safe_open(weights_path, "numpy") as weights:
        names = weights.keys()
    adapter = json.loads(config_path.read_text()) | {
        "base_model_name_or_path": base_model,
        "task_type": "CAUSAL_LM",
        "target_modules": sorted({name.partition(".lora_")[0].rpartition(".")[2] for name in names}),
    }
    config_path.write_text(json.dumps(adapter, indent=2))
