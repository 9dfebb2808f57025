"""The settings of verl's that depend on the model and on what is installed."""

import logging
from importlib.util import find_spec
from typing import Any

from transformers import AutoConfig

from mafia_workflow.engines import lora, pretrained
from mafia_workflow.engines.transformers.tree_forward import obstacle_to_sharing
from mafia_workflow.errors import BadInput

log = logging.getLogger(__name__)


def prepare_for_verl(trinity_config: Any) -> None:
    model_config = pretrained.load(AutoConfig, trinity_config.model.model_path)
    if find_spec("flash_attn") is None:
        _use_pytorchs_attention(trinity_config.trainer, model_config)
    for adapter in trinity_config.model.lora_configs or ():
        if adapter.target_modules == "all-linear":
            model = pretrained.without_weights(trinity_config.model.model_path)
            adapter.target_modules = lora.linear_layer_names(model)
            lora.warn_of_unadapted_experts(model, adapter.target_modules)


def _use_pytorchs_attention(trainer: Any, model_config: Any) -> None:
    if trainer.ulysses_sequence_parallel_size > 1:
        raise BadInput("trinity.trainer.ulysses_sequence_parallel_size: above 1, it needs flash-attn on each node.")
    log.warning("flash-attn is not installed, so verl uses PyTorch's own attention, on one sample at a time.")
    overrides = trainer.trainer_config.setdefault("model", {}).setdefault("override_config", {})
    overrides.setdefault("attn_implementation", "sdpa")
    # `packed_attention` can run the models that our own forward pass can.
    if obstacle_to_sharing(model_config.get_text_config()):
        trainer.use_remove_padding = False
