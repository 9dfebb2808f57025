"""The checkpoint format: a PEFT adapter folder, plus a version and the optimiser's state."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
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


def step_folder(run_dir: Path, step: int) -> Path:
    return run_dir / "checkpoints" / f"step-{step:06d}"


@contextmanager
def new_checkpoint(run_dir: Path, step: int) -> Iterator[Path]:
    """A folder to fill. It appears under its real name whole or not at all."""
    folder = step_folder(run_dir, step)
    draft = folder.with_name(f".{folder.name}")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    yield draft
    (draft / _MANIFEST).write_text(json.dumps({"version": CHECKPOINT_VERSION, "step": step}) + "\n")
    draft.rename(folder)


def write_adapter(folder: Path, adapter: Adapter) -> None:
    (folder / _CONFIG).write_text(adapter.config, encoding="utf-8")
    (folder / _WEIGHTS).write_bytes(adapter.weights)


def write_checkpoint(run_dir: Path, step: int, adapter: Adapter, optimiser: bytes) -> Path:
    with new_checkpoint(run_dir, step) as folder:
        write_adapter(folder, adapter)
        (folder / "optimiser.safetensors").write_bytes(optimiser)
    return step_folder(run_dir, step)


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
