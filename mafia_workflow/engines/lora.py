"""Which parts of a model an adapter changes, and its saved form. Every backbone that makes an adapter asks here."""

import json
import logging
from typing import Any

import safetensors.torch
import torch
from peft import get_peft_model_state_dict
from torch import Tensor
from torch.distributed.tensor import DTensor
from transformers.pytorch_utils import Conv1D

from mafia_workflow.checkpoint_format import Adapter

log = logging.getLogger(__name__)


def linear_layer_names(model: Any) -> list[str]:
    """LoRA's target modules, such as `q_proj`. PEFT's own "all-linear" also takes experts, which vLLM cannot load."""
    linear = (path for path, module in model.get_decoder().named_modules() if type(module) in (torch.nn.Linear, Conv1D))
    return sorted({path.rpartition(".")[2] for path in linear} - {"lm_head"})


def stores_weights_transposed(model: Any) -> bool:
    """GPT-2 does, and PEFT calls it `fan_in_fan_out`."""
    return any(type(module) is Conv1D for module in model.modules())


def warn_of_unadapted_experts(model: Any, adapted: list[str]) -> None:
    """A mixture of experts keeps most of its weights outside linear layers, where the adapter does not reach."""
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
    """In PEFT's format. Under FSDP every rank must call this, since it gathers the shards."""
    config = peft_model.peft_config[name].to_dict() | {"inference_mode": True, "base_model_name_or_path": base_path}
    weights = {}
    for key, weight in adapter_weights(peft_model, name).items():
        whole = weight.full_tensor() if isinstance(weight, DTensor) else weight
        weights[key] = whole.detach().cpu().contiguous()
    text = json.dumps(config, indent=2, sort_keys=True, default=sorted)
    return Adapter(text, safetensors.torch.save(weights, metadata={"format": "pt"}))
