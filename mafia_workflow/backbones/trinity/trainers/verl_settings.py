"""The settings of verl's and vLLM's that depend on the model and on what is installed."""

import logging
from importlib.util import find_spec
from typing import Any

from transformers import AutoConfig

from mafia_workflow.engines import lora, pretrained
from mafia_workflow.engines.transformers.tree_forward import obstacle_to_sharing
from mafia_workflow.engines.vllm.environment import engine_arguments
from mafia_workflow.errors import BadInput

log = logging.getLogger(__name__)


def prepare_for_verl(trinity_config: Any) -> None:
    model_config = pretrained.load(AutoConfig, trinity_config.model.model_path)
    for engine in (trinity_config.explorer.rollout_model, *trinity_config.explorer.auxiliary_models):
        ours = engine_arguments(pretrained.load(AutoConfig, engine.model_path))
        engine.extra_engine_args = ours | (engine.extra_engine_args or {})
    if find_spec("flash_attn") is None:
        _use_pytorchs_attention(trinity_config.trainer, model_config)
    for adapter in trinity_config.model.lora_configs or ():
        if adapter.target_modules == "all-linear":
            model = pretrained.without_weights(trinity_config.model.model_path)
            names = lora.linear_layer_names(model)
            layers = range(model_config.get_text_config().num_hidden_layers)
            is_multimodal = lora.is_multimodal(model_config)
            adapter.target_modules = lora.text_layers_pattern(model, layers) if is_multimodal else names
            lora.warn_of_unadapted_experts(model, names)


def _use_pytorchs_attention(trainer: Any, model_config: Any) -> None:
    if trainer.ulysses_sequence_parallel_size > 1:
        raise BadInput("trinity.trainer.ulysses_sequence_parallel_size: above 1, it needs flash-attn on each node.")
    log.warning("flash-attn is not installed, so verl uses PyTorch's own attention, on one sample at a time.")
    overrides = trainer.trainer_config.setdefault("model", {}).setdefault("override_config", {})
    overrides.setdefault("attn_implementation", "sdpa")
    # `packed_attention` can run the models that our own forward pass can.
    if obstacle_to_sharing(model_config.get_text_config()):
        trainer.use_remove_padding = False
