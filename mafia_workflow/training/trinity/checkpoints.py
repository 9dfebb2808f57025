"""Trinity's checkpoints, published in our run folder in the Hugging Face format."""

import json
import os
import shutil
import tarfile
import urllib.request
from pathlib import Path

from safetensors import safe_open

from mafia_workflow.config import Config
from mafia_workflow.errors import RunFailed
from mafia_workflow.models.checkpoint import ADAPTER_FILES, new_checkpoint
from mafia_workflow.training.trinity.translation import job_folder, tinker_url


def is_saved(config: Config, step: int) -> bool:
    """verl saves in the background, and moves this marker when a step's files are whole."""
    marker = job_folder(config) / "latest_checkpointed_iteration.txt"
    return marker.exists() and int(marker.read_text().strip() or 0) >= step


def publish(config: Config, step: int, base_model: str) -> None:
    source = job_folder(config) / f"global_step_{step}"
    with new_checkpoint(Path(config.run_dir), step) as folder:
        if url := tinker_url(config):
            _download(url, (source / "remote_sampler_path.txt").read_text().strip(), folder)
        else:
            _link(source / "actor" / ("lora_adapter" if config.lora else "huggingface"), folder)
        if not list(folder.glob("*.safetensors")):
            raise RunFailed(f"Trinity saved no weights in the Hugging Face format for step {step}. See {source}.")
        if config.lora:
            _complete_adapter_config(folder, base_model)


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
    config_path.unlink()  # It may be a link to Trinity's own file.
    config_path.write_text(json.dumps(adapter, indent=2))


def _link(source: Path, folder: Path) -> None:
    for path in (path for path in source.glob("*") if path.is_file()):
        try:
            os.link(path, folder / path.name)
        except OSError:
            shutil.copy(path, folder)


def _download(url: str, remote_path: str, folder: Path) -> None:
    """This cannot wait: Trinity deletes a step's sampler weights from the service after the next step."""
    import tinker

    # Split here, because the client's own parser refuses the shorter paths that SkyRL gives.
    run, _, checkpoint = remote_path.removeprefix("tinker://").partition("/")
    client = tinker.ServiceClient(base_url=url).create_rest_client()
    address = client.get_checkpoint_archive_url(run, checkpoint).result().url
    with urllib.request.urlopen(address, timeout=300) as reply, tarfile.open(fileobj=reply, mode="r|*") as archive:
        for member in archive:
            if (name := Path(member.name).name) in ADAPTER_FILES and (content := archive.extractfile(member)):
                (folder / name).write_bytes(content.read())
