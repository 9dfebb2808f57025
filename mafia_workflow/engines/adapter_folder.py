"""Adapters on disk, where vLLM reads them: one folder for each name."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mafia_workflow.checkpoint_format import Adapter, write_adapter


@dataclass(frozen=True)
class AdapterFolder:
    path: Path

    def add(self, name: str, adapter: Adapter) -> Path:
        """Write an adapter, unless it is there already. A name must always mean the same weights."""
        folder = self.path / name
        if not folder.exists():
            draft = self.path / f".{name}"
            draft.mkdir(parents=True, exist_ok=True)
            write_adapter(draft, adapter)
            draft.rename(folder)
        return folder

    def keep_only(self, names: Collection[str | None]) -> None:
        for folder in self.path.glob("*"):
            if folder.name not in names:
                shutil.rmtree(folder)
