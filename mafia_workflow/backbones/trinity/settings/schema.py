"""Checking a translated config against Trinity's own schema."""

from importlib.util import find_spec
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import ConfigKeyError, OmegaConfBaseException

from mafia_workflow.backbones.trinity.settings.translation import Settings
from mafia_workflow.errors import BadInput, nearest

INSTALL = 'uv pip install -e ".[cluster]"'


def is_installed() -> bool:
    return find_spec("trinity") is not None


def parsed(settings: Settings) -> Any:
    """Trinity's `Config`, before its own validators have filled it in."""
    from trinity.common.config import Config

    try:
        return OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Config), settings))
    except OmegaConfBaseException as error:
        problem = str(error).partition("\n")[0]
        if isinstance(error, ConfigKeyError) and (known := getattr(error.object_type, "__dataclass_fields__", None)):
            problem = f"Trinity has no such setting. {nearest(str(error.key), known)}"
        raise BadInput(f"trinity.{error.full_key}: {problem}") from None


def validated(settings: Settings) -> Any:
    """Trinity's validators create the job's folders, and ask a Tinker service which models it has."""
    config = parsed(settings)
    for adapter in config.model.lora_configs or ():
        if adapter.path is None:
            # The validator would build the whole model, to write a blank adapter. We sample with none at first.
            adapter.path = "none"
            adapter.is_dummy = True
    try:
        return config.check_and_update()
    except (ValueError, AssertionError) as error:
        raise BadInput(f"Trinity refuses these settings: {error}") from None
