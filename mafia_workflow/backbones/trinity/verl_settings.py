"""The settings of verl's that depend on the model and on what is installed."""

import logging
from importlib.util import find_spec
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from mafia_workflow.engines import lora, pretrained
from mafia_workflow.errors import BadInput

log = logging.getLogger(__name__)

# Under PyTorch's attention, these are known to keep apart the samples that verl packs into one row.
_PACKABLE = ("llama", "qwen2", "qwen3", "qwen3_moe")


def prepare_for_verl(trinity_config: Any) -> None:
    model_config = pretrained.load(AutoConfig, trinity_config.model.model_path)
    if find_spec("flash_attn") is None:
        _use_pytorchs_attention(trinity_config.trainer, model_config.model_type)
    for adapter in trinity_config.model.lora_configs or ():
        if adapter.target_modules == "all-linear":
            with torch.device("meta"):
                model = AutoModelForCausalLM.from_config(model_config)
            adapter.target_modules = lora.linear_layer_names(model)
            lora.warn_of_unadapted_experts(model, adapter.target_modules)


def _use_pytorchs_attention(trainer: Any, model_type: str) -> None:
    if trainer.ulysses_sequence_parallel_size > 1:
        raise BadInput("trinity.trainer.ulysses_sequence_parallel_size: above 1, it needs flash-attn on each node.")
    log.warning(
        "flash-attn is not installed, so verl uses PyTorch's own attention. On long chats that is slower and takes "
        "more memory. docs/cluster.md says how to install it."
    )
    overrides = trainer.trainer_config.setdefault("model", {}).setdefault("override_config", {})
    overrides.setdefault("attn_implementation", "sdpa")
    if model_type not in _PACKABLE:
        trainer.use_remove_padding = False
