"""What `model.path` means when it names an adapter, a checkpoint folder or `run:`.

Such a run merges those weights into a whole model in its own folder, and takes that for its base. So the frozen
auxiliary, the KL reference and step 0 are those weights, on every backbone.
"""

import json
import logging
from pathlib import Path

from mafia_workflow.checkpoint_format import ADAPTER_FILES, Adapter, is_checkpoint, read_adapter, read_adapter_files
from mafia_workflow.errors import BadInput
from mafia_workflow.workflow.peft_settings import obstacle_to_playing

log = logging.getLogger(__name__)

INITIAL_MODEL = "initial_model"


def is_adapter_folder(path: str) -> bool:
    folder = Path(path).expanduser()
    return (folder / ADAPTER_FILES[0]).is_file() and not (folder / "config.json").is_file()


def needs_merging(model_path: str) -> bool:
    return model_path.startswith("run:") or is_adapter_folder(model_path)


def adapter_in(path: str) -> tuple[str, Adapter]:
    """With its base model."""
    folder = Path(path).expanduser()
    adapter = (read_adapter(folder) if is_checkpoint(folder) else None) or read_adapter_files(folder)
    try:
        settings = json.loads(adapter.config)
        base = settings["base_model_name_or_path"]
    except (ValueError, LookupError, TypeError):
        base = None
    if not base or not isinstance(base, str):
        raise BadInput(f"{folder / ADAPTER_FILES[0]} does not name its base model, as base_model_name_or_path.")
    if obstacle := obstacle_to_playing(settings):
        raise BadInput(
            f"The adapter in {folder} {obstacle}, and only plain LoRA is read here. "
            "Merge it with PEFT's merge_and_unload(), save that with its tokenizer, and give that folder."
        )
    return _own_base(folder, base) if Path(base).name == INITIAL_MODEL else base, adapter


def _own_base(folder: Path, named: str) -> str:
    """For the adapter of a continued run. That run may have moved, and another may have taken its name."""
    beside = folder.resolve().parent.parent / INITIAL_MODEL
    if is_checkpoint(folder) and beside.is_dir():
        return str(beside)
    log.warning("%s takes its base from %s. If another run has that folder now, it plays wrongly.", folder, named)
    return named


def is_in_a_run(model: str) -> bool:
    folders = Path(model).resolve().parents if Path(model).is_dir() else ()
    return any((folder / "config.yaml").is_file() and (folder / "checkpoints").is_dir() for folder in folders)


def base_model(run_dir: Path, model_path: str) -> str:
    """The whole model that a run's adapters sit on."""
    merged = run_dir.absolute() / INITIAL_MODEL
    is_gone = Path(model_path).is_absolute() and not Path(model_path).exists()
    if merged.is_dir() and (needs_merging(model_path) or is_gone):
        return str(merged)
    if is_adapter_folder(model_path) and (run_dir / "held_out.json").exists():
        # A run that has begun with no merged model has trained on the adapter's bare base.
        return adapter_in(model_path)[0]
    return str(merged) if needs_merging(model_path) else model_path
