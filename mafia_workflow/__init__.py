"""Train language models to play Mafia and Werewolf with multi-step GRPO.

The names in `__all__` are the whole public Python API. docs/extending.md describes them.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "algorithms.policy_losses": ("LossBatch",),
    "api": ("evaluate", "load_player", "play", "what_if"),
    "config": ("Config", "load_config"),
    "errors": ("BadInput", "RunFailed"),
    "evaluation.measures.truth": ("labelled_claims", "labelled_accusations"),
    "players.reading.choosing": ("Unreadable",),
    "players.dialogue": ("Dialogue",),
    "players.reading.hearing": ("claims_in",),
    "rules": ("Action", "Event", "Game", "Role", "Rules", "Ruling", "Side", "Verb", "View", "preset"),
    "run": ("train",),
    "backbones.tuner": ("bind_workflow", "run_mafia_workflow"),
    "workflow.traces.trace": ("conversations", "read_traces", "replay_trace"),
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `import mafia_workflow` stays instant.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
