"""The checkpoint format: a PEFT adapter folder, plus a version, checksums, and what a run resumes from."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mafia_workflow import migrations
from mafia_workflow.errors import BadInput
from mafia_workflow.files import flush

CHECKPOINT_VERSION = 1
ADAPTER_FILES = _CONFIG, _WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
OPTIMISER = "optimiser.safetensors"
PROGRESS = "progress.json"
_MANIFEST = "checkpoint.json"


@dataclass(frozen=True)
class Adapter:
    """The two files of a PEFT adapter, held in memory so that nodes need no shared disk."""

    config: str
    weights: bytes

    @cached_property
    def name(self) -> str:
        """The name that an engine knows it by. Other weights have another name, so they share no cached prefix."""
        return f"saved_{hashlib.sha256(self.config.encode() + self.weights).hexdigest()[:16]}"

    @property
    def rank(self) -> int:
        return json.loads(self.config)["r"]

    @property
    def scale(self) -> float:
        """What LoRA multiplies the product of its two matrices by."""
        settings = json.loads(self.config)
        return settings.get("lora_alpha", 8) / (self.rank**0.5 if settings.get("use_rslora") else self.rank)

    def on_base(self, name: str, revision: str | None = None) -> "Adapter":
        """The same adapter, with another name for its base model."""
        settings = json.loads(self.config) | {"base_model_name_or_path": name, "revision": revision}
        return Adapter(json.dumps(settings, indent=2, sort_keys=True), self.weights)


def step_folder(run_dir: Path, step: int) -> Path:
    return run_dir / "checkpoints" / f"step-{step:06d}"


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("step-"))


@contextmanager
def new_checkpoint(run_dir: Path, step: int) -> Iterator[Path]:
    """A folder to fill. It appears under its real name whole or not at all."""
    folder = step_folder(run_dir, step)
    draft = _hidden(folder)
    draft.mkdir(parents=True)
    try:
        yield draft
        sums = {path.name: _checksum(path) for path in sorted(draft.iterdir())}
        (draft / _MANIFEST).write_text(json.dumps({"version": CHECKPOINT_VERSION, "step": step, "sha256": sums}) + "\n")
        for path in (*draft.iterdir(), draft):
            flush(path)
        draft.rename(folder)
        flush(folder.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def remove_checkpoint(folder: Path) -> None:
    shutil.rmtree(folder.rename(_hidden(folder)))


def _hidden(folder: Path) -> Path:
    """A free name that no reader takes for a checkpoint."""
    hidden = folder.with_name(f".{folder.name}")
    shutil.rmtree(hidden, ignore_errors=True)
    return hidden


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_adapter(folder: Path, adapter: Adapter) -> None:
    (folder / _CONFIG).write_text(adapter.config, encoding="utf-8")
    (folder / _WEIGHTS).write_bytes(adapter.weights)


def saved_steps(run_dir: Path) -> list[int]:
    names = (path.name.removeprefix("step-") for path in run_dir.glob("checkpoints/step-*"))
    return sorted(int(name) for name in names if name.isdecimal())


def damage(folder: Path, needed: tuple[str, ...] | None = None) -> str | None:
    """What is wrong with a checkpoint's files, or with the needed ones, if anything is."""
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        version, sums = int(manifest["version"]), dict(manifest.get("sha256", {}))
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return f"{_MANIFEST} cannot be read"
    if version > CHECKPOINT_VERSION:
        raise BadInput(f"{folder}: checkpoint format {version} is newer than this release reads.")
    present = {path.name: path for path in folder.iterdir()}
    for name in sums.keys() & (needed or sums):
        if name not in present or _checksum(present[name]) != sums[name]:
            return f"{name} is missing, or is not what was saved"
    return None


def is_checkpoint(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file()


def read_progress(checkpoint: Path) -> dict[str, Any]:
    """What the run noted beside the weights, brought up to date."""
    path = checkpoint / PROGRESS
    try:
        return migrations.progress(json.loads(path.read_bytes()) if path.exists() else {})
    except (ValueError, TypeError):
        raise BadInput(f"{checkpoint} is damaged: {PROGRESS} cannot be read.") from None


def read_adapter(folder: Path) -> Adapter | None:
    """Read a checkpoint's adapter. It has none if it holds a whole model."""
    if problem := damage(folder, ADAPTER_FILES):
        raise BadInput(f"{folder} is damaged: {problem}.")
    if (folder / "config.json").exists():
        return None
    return read_adapter_files(folder)


def read_adapter_files(folder: Path) -> Adapter:
    try:
        return Adapter((folder / _CONFIG).read_text(encoding="utf-8"), (folder / _WEIGHTS).read_bytes())
    except (OSError, ValueError) as error:
        raise BadInput(f"{folder}: the adapter cannot be read: {error}.") from None
