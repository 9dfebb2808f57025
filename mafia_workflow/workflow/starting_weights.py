"""Finding stored weights: an adapter's base model, and what a run started from.

A run that continues from trained weights keeps a copy of them, so that it does not need its source. The copy is
`initial_adapter`, or where the adapter had to be merged, `initial_model`. `training/starting_point.py` decides.
"""

import hashlib
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mafia_workflow.checkpoint_format import ADAPTER_FILES, Adapter, is_checkpoint, read_adapter, read_adapter_files
from mafia_workflow.config import parse_config
from mafia_workflow.engines.model_identity import Identity, as_recorded, at_revision, identity_of, recorded_identity
from mafia_workflow.errors import BadInput

log = logging.getLogger(__name__)

INITIAL_MODEL = "initial_model"
INITIAL_ADAPTER = "initial_adapter"

# The other ways of starting an adapter, such as PiSSA and OLoRA, also change the base weights.
_HARMLESS_INITIALISATIONS = (True, False, "gaussian", "eva", "orthogonal")
# Each of PEFT's settings with what it means when it is on.
_BEYOND_PLAIN_LORA = {
    "use_dora": "is a DoRA adapter",
    "use_qalora": "is a QA-LoRA adapter",
    "use_bdlora": "is a block-diagonal adapter",
    "alora_invocation_tokens": "is an activated LoRA",
    "arrow_config": "routes among several adapters",
    "kasa_config": "is a KaSA adapter",
    "monteclora_config": "is a MonteCLoRA adapter",
    "layer_replication": "repeats layers of its base",
    "modules_to_save": "replaces whole modules of its base",
    "trainable_token_indices": "replaces embeddings of its base",
    "lora_bias": "has biases of its own",
    "ensure_weight_tying": "is tied between the embeddings and the head",
}


def is_adapter_folder(path: str) -> bool:
    folder = Path(path).expanduser()
    return (folder / ADAPTER_FILES[0]).is_file() and not (folder / "config.json").is_file()


def names_trained_weights(model_path: str) -> bool:
    """Whether `model.path` is a run or an adapter, and not a whole model."""
    return model_path.startswith("run:") or is_adapter_folder(model_path)


def name_of_step_zero(model_path: str) -> str:
    return "its starting weights" if names_trained_weights(model_path) else "the untrained model"


def is_in_a_run(model: str) -> bool:
    folders = Path(model).resolve().parents if Path(model).is_dir() else ()
    return any((folder / "config.yaml").is_file() and (folder / "checkpoints").is_dir() for folder in folders)


def run_that_holds(folder: Path) -> Path | None:
    """The run folder in which a checkpoint or an initial adapter lies."""
    folder = folder.expanduser().resolve()
    if folder.name == INITIAL_ADAPTER:
        run_dir = folder.parent
    elif is_checkpoint(folder) and folder.parent.name == "checkpoints":
        run_dir = folder.parent.parent
    else:
        return None
    return run_dir if (run_dir / "config.yaml").is_file() else None


def step_zero(run_dir: Path) -> str:
    """The model or the adapter's folder that a stored run started from."""
    adapter = run_dir.absolute() / INITIAL_ADAPTER
    return str(adapter) if adapter.is_dir() else base_of_run(run_dir)


def base_of_run(run_dir: Path) -> str:
    """The whole model that a stored run's adapters sit on. It is refused if it has changed since."""
    path = parse_config(run_dir / "config.yaml").model.path
    merged, adapter = run_dir.absolute() / INITIAL_MODEL, run_dir / INITIAL_ADAPTER
    is_gone = Path(path).is_absolute() and not Path(path).exists()
    if adapter.is_dir():
        path = _settings(adapter, read_adapter_files(adapter))["base_model_name_or_path"]
    elif path.startswith("run:") or (merged.is_dir() and (is_adapter_folder(path) or is_gone)):
        return str(merged)
    elif is_adapter_folder(path):
        # A run that kept no copy of the adapter has trained on the adapter's bare base.
        path, _ = adapter_in(path)
    return as_recorded(path, run_dir)


def adapter_in(path: str) -> tuple[str, Adapter]:
    """Read the adapter in a folder, and find the base model that it was trained on."""
    folder = Path(path).expanduser()
    adapter = (read_adapter(folder) if is_checkpoint(folder) else None) or read_adapter_files(folder)
    settings = _settings(folder, adapter)
    if obstacle := _obstacle_to_playing(settings):
        raise BadInput(
            f"The adapter in {folder} {obstacle}, and only plain LoRA is read here. "
            "Merge it with PEFT's merge_and_unload(), save that with its tokenizer, and give that folder."
        )
    if run_dir := run_that_holds(folder):
        return base_of_run(run_dir), adapter
    base, revision = settings["base_model_name_or_path"], settings.get("revision")
    recorded = recorded_identity(folder)
    if recorded and recorded.sha256:
        base = _find_folder(base, recorded, folder)
    elif revision and revision != "main" and not recorded and not Path(base).is_dir():
        base = at_revision(base, revision)
    elif Path(base).name == INITIAL_MODEL:
        log.warning("%s takes its base from %s. If another run has that folder now, it plays wrongly.", folder, base)
    return as_recorded(base, folder), adapter


def _settings(folder: Path, adapter: Adapter) -> dict[str, Any]:
    try:
        settings = json.loads(adapter.config)
        base = settings["base_model_name_or_path"]
    except (ValueError, LookupError, TypeError):
        base = None
    if not base or not isinstance(base, str):
        raise BadInput(f"{folder / ADAPTER_FILES[0]} does not name its base model, as base_model_name_or_path.")
    return settings


def _obstacle_to_playing(settings: Mapping[str, Any]) -> str | None:
    """Why an adapter_config.json is not that of plain LoRA. The text continues the words "The adapter"."""
    if (kind := settings.get("peft_type", "LORA")) != "LORA":
        return f"is of the type {kind}"
    for key, meaning in _BEYOND_PLAIN_LORA.items():
        if settings.get(key):
            return f"{meaning} ({key})"
    if (initialisation := settings.get("init_lora_weights", True)) not in _HARMLESS_INITIALISATIONS:
        return f"changed its base's weights as it began (init_lora_weights: {initialisation})"
    if settings.get("bias", "none") != "none":
        return "has trained its base's biases (bias)"
    return None


def _find_folder(named: str, base: Identity, export: Path) -> str:
    """Find the local base of an exported adapter, which names it by a relative path."""
    note = location_note(base)
    noted = [Path(note.read_text(encoding="utf-8"))] if note.is_file() else []
    places = [Path(named).expanduser(), export.resolve().parent / named, *noted]
    models = [str(place) for place in places if (place / "config.json").is_file()]
    if not models:
        raise BadInput(
            f"The adapter in {export} needs the model folder {named}, which is not here. "
            f"Put it there, or give its path as base_model_name_or_path in {export / ADAPTER_FILES[0]}."
        )
    return next((model for model in models if identity_of(model).sha256 == base.sha256), models[0])


def location_note(base: Identity) -> Path:
    """A file in the Hugging Face cache that says where a base model's folder is on this machine.

    An export is for sharing, so that path is kept out of it.
    """
    from huggingface_hub import constants

    fingerprint = hashlib.sha256(json.dumps(base.sha256, sort_keys=True).encode()).hexdigest()
    return Path(constants.HF_ASSETS_CACHE, "mafia-workflow", "bases", fingerprint)
