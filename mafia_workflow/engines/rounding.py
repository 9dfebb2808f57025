"""How much of an adapter survives being merged into bfloat16 weights."""

import safetensors.torch
import torch
from transformers import AutoModelForCausalLM

from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.engines import pretrained
from mafia_workflow.engines.lora import bare_keys

# Of each matrix. They are plenty for a share.
_ROWS = 64


def share_kept(base: str, adapter: Adapter) -> float:
    """The change that is left after rounding, projected on the adapter's own. An adapter of zeros loses nothing."""
    weights = pretrained.load(AutoModelForCausalLM, base, dtype=torch.bfloat16, use_safetensors=True).state_dict()
    factors = bare_keys(safetensors.torch.load(adapter.weights))
    kept = whole = 0.0
    for key in (key for key in factors if key.endswith(".lora_B.weight")):
        change = adapter.scale * factors[key][:_ROWS].float() @ factors[key.replace("lora_B", "lora_A")].float()
        weight = weights.get(key.removeprefix("base_model.model.").replace(".lora_B", ""))
        if weight is not None and weight.shape[1:] == change.shape[1:]:
            before = weight[:_ROWS].float()
            kept += (((before + change).bfloat16().float() - before) * change).sum().item()
            whole += change.square().sum().item()
    return kept / whole if whole else 1.0
