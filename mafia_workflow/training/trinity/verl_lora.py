"""A repair for saving a LoRA adapter with verl 0.8 and peft 0.22.

verl hands peft one layer's weights at a time, under names relative to that layer. peft keeps only full
names, so the adapter comes out empty and vLLM fails to load it. peft can now gather FSDP2's shards itself.
"""

from typing import Any

from peft import get_peft_model_state_dict
from torch import Tensor


def _whole_adapter(model: Any) -> dict[str, Tensor]:
    weights = get_peft_model_state_dict(model, save_embedding_layers=False)
    return {name: weight.detach().cpu().contiguous() for name, weight in weights.items()}


def repair() -> None:
    from verl.utils import fsdp_utils

    fsdp_utils.layered_summon_lora_params = _whole_adapter
