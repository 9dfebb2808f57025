"""The checkpoint format: a PEFT adapter folder, plus a version and the optimiser's state."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from mafia_workflow.errors import BadInput

CHECKPOINT_VERSION = 1
_CONFIG = "adapter_config.json"
_WEIGHTS = "adapter_model.safetensors"
_MANIFEST = "checkpoint.json"


@dataclass(frozen=True)
class Adapter:
    """The two files of a PEFT adapter, held in memory so that nodes need no shared disk."""

    config: str
    weights: bytes


def write_manifest(folder: Path, step: int) -> None:
    (folder / _MANIFEST).write_text(json.dumps({"version": CHECKPOINT_VERSION, "step": step}) + "\n")


def step_folder(run_dir: Path, step: int) -> Path:
    return run_dir / "checkpoints" / f"step-{step:06d}"


def write_checkpoint(run_dir: Path, step: int, adapter: Adapter, optimiser: bytes) -> Path:
    """The folder appears whole or not at all."""
    folder = step_folder(run_dir, step)
    draft = folder.with_name(f".{folder.name}")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    (draft / _CONFIG).write_text(adapter.config, encoding="utf-8")
    (draft / _WEIGHTS).write_bytes(adapter.weights)
    (draft / "optimiser.safetensors").write_bytes(optimiser)
    write_manifest(draft, step)
    return draft.rename(folder)


def saved_steps(run_dir: Path) -> list[int]:
    names = (path.parent.name.removeprefix("step-") for path in run_dir.glob(f"checkpoints/step-*/{_MANIFEST}"))
    return sorted(int(name) for name in names if name.isdecimal())


def read_adapter(folder: Path) -> Adapter | None:
    """None if the checkpoint holds a whole model."""
    try:
        version = json.loads((folder / _MANIFEST).read_text(encoding="utf-8"))["version"]
        if version > CHECKPOINT_VERSION:
            raise ValueError(f"its format, {version}, is newer than this release reads")
        if (folder / "config.json").exists():
            return None
        return Adapter((folder / _CONFIG).read_text(encoding="utf-8"), (folder / _WEIGHTS).read_bytes())
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{folder}: the checkpoint cannot be read: {error}.") from None
