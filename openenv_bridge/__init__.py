"""The games as an OpenEnv environment. It needs the `openenv` extra, and no PyTorch."""

from importlib import import_module
from typing import Any

_HOMES = {
    "MafiaAction": "models",
    "MafiaObservation": "models",
    "MafiaEnvironment": "environment",
    "MafiaEnv": "client",
    "create_mafia_app": "server",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    # Imported on first use, because importing openenv takes seconds and `--help` needs none of it.
    if name in _HOMES:
        return getattr(import_module(f"openenv_bridge.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'openenv_bridge' has no attribute {name!r}")
