"""What `model.path` means when it names an adapter, a checkpoint folder or `run:`.

Such a run merges those weights into a whole model in its own folder, and takes that for its base. So the frozen
auxiliary, the KL reference and step 0 are those weights, on every backbone.
"""

import json
from pathlib import Path

from mafia_workflow.checkpoint_format import ADAPTER_FILES, Adapter, is_checkpoint, read_adapter, read_adapter_files
from mafia_workflow.errors import BadInput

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
        base = json.loads(adapter.config)["base_model_name_or_path"]
    except (ValueError, LookupError, TypeError):
        base = None
    if not base or not isinstance(base, str):
        raise BadInput(f"{folder / ADAPTER_FILES[0]} does not name its base model, as base_model_name_or_path.")
    return base, adapter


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
