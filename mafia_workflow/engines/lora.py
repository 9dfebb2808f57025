"""Which parts of a model an adapter changes, and its saved form. Every backbone that makes an adapter asks here."""

import json
import logging
import re
from collections.abc import Sequence
from typing import Any

import safetensors.torch
import torch
from peft import get_peft_model_state_dict
from torch import Tensor
from torch.distributed.tensor import DTensor
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING
from transformers.pytorch_utils import Conv1D

from mafia_workflow.checkpoint_format import Adapter

log = logging.getLogger(__name__)

# How an adapter's keys begin on a text model, and on the same model inside a multimodal one.
_BARE = "base_model.model.model."
_WRAPPED = "base_model.model.model.language_model."


def linear_layer_names(model: Any) -> list[str]:
    """LoRA's target modules, such as `q_proj`. PEFT's own "all-linear" also takes experts, which vLLM cannot load."""
    linear = (path for path, module in model.get_decoder().named_modules() if type(module) in (torch.nn.Linear, Conv1D))
    return sorted({path.rpartition(".")[2] for path in linear} - {"lm_head"})


def is_multimodal(config: Any) -> bool:
    """Whether a config wraps a text model, as those of Qwen3.5 and Gemma 4 do."""
    return config.get_text_config() is not config


def text_layers_pattern(model: Any, layers: Sequence[int]) -> str:
    """LoRA's targets in a multimodal model, by whole path. A vision tower has a `q_proj` and a layer 0 too."""
    numbers = "|".join(map(str, layers))
    names = "|".join(map(re.escape, linear_layer_names(model)))
    return rf"(.*\.)?(language_)?model\.layers\.({numbers})\.(.*\.)?({names})"


def wrapped_keys(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """An adapter's weights, as a multimodal model names them."""
    if any(".language_model." in key for key in weights):
        return weights
    return {key.replace(_BARE, _WRAPPED): weight for key, weight in weights.items()}


def bare_keys(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """An adapter's weights, as a text model names them."""
    return {key.replace(_WRAPPED, _BARE): weight for key, weight in weights.items()}


def for_vllm(adapter: Adapter, base_config: Any) -> Adapter:
    """The adapter with the keys that vLLM looks for. It ignores any others, without a word.

    Of Qwen3.5, transformers loads the text model alone, and vLLM loads the multimodal model around it.
    """
    if not is_multimodal(base_config):
        return adapter
    weights = wrapped_keys(safetensors.torch.load(adapter.weights))
    return Adapter(adapter.config, safetensors.torch.save(weights, metadata={"format": "pt"}))


def for_export(adapter: Adapter, base_config: Any) -> Adapter:
    """The adapter with both sets of keys, where PEFT and vLLM name its weights differently. Each takes its own."""
    causal_model = MODEL_FOR_CAUSAL_LM_MAPPING[type(base_config)]
    if not is_multimodal(base_config) or isinstance(base_config, causal_model.config_class):
        return adapter
    bare = bare_keys(safetensors.torch.load(adapter.weights))
    copies = {key: weight.clone() for key, weight in wrapped_keys(bare).items()}
    return Adapter(adapter.config, safetensors.torch.save(bare | copies, metadata={"format": "pt"}))


def stores_weights_transposed(model: Any) -> bool:
    """Whether linear layers store their weights as GPT-2's do. PEFT calls that `fan_in_fan_out`."""
    return any(type(module) is Conv1D for module in model.modules())


def warn_of_unadapted_experts(model: Any, adapted: list[str]) -> None:
    """Warn of a mixture of experts. Most of its weights are outside linear layers, where no adapter reaches."""
    weights = dict(model.named_parameters())
    experts = [weight for path, weight in weights.items() if ".experts." in path and weight.dim() == 3]
    if experts:
        share = sum(map(torch.numel, experts)) / sum(map(torch.numel, weights.values()))
        log.warning(
            "LoRA adapts %s. The experts are not adapted, and they are %.0f%% of this model's weights.",
            ", ".join(adapted),
            100 * share,
        )


def adapter_weights(peft_model: Any, name: str) -> dict[str, Tensor]:
    return get_peft_model_state_dict(peft_model, adapter_name=name, save_embedding_layers=False)


def saved_adapter(peft_model: Any, name: str, base_path: str) -> Adapter:
    """The adapter in PEFT's format. Under FSDP every rank must call this, since it gathers the shards."""
    config = peft_model.peft_config[name].to_dict() | {"inference_mode": True, "base_model_name_or_path": base_path}
    weights = {}
    for key, weight in adapter_weights(peft_model, name).items():
        whole = weight.full_tensor() if isinstance(weight, DTensor) else weight
        weights[key] = whole.detach().cpu().contiguous()
    text = json.dumps(config, indent=2, sort_keys=True, default=sorted)
    return Adapter(text, safetensors.torch.save(weights, metadata={"format": "pt"}))
