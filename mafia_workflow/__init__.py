"""Train language models to play Mafia and Werewolf with multi-step GRPO."""

from importlib import import_module
from typing import Any

__all__ = ["bind_workflow", "run_mafia_workflow"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `import mafia_workflow` stays instant.
    if name in __all__:
        return getattr(import_module("mafia_workflow.training.tuner"), name)
    raise AttributeError(f"module 'mafia_workflow' has no attribute {name!r}")
