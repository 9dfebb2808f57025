"""Attention over a row of packed samples, without flash-attn.

Under PyTorch's attention, transformers keeps the samples apart with one dense mask, so the work grows with the square
of the whole row. Here each sample attends to itself alone, causally and with no mask.
"""

from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

_NAME = "each_sample_alone"


def install(model: Any) -> None:
    """transformers makes no mask for a kind of attention that it does not know."""
    AttentionInterface.register(_NAME, _attend)
    model.set_attn_implementation(_NAME)


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: None, **options: Any
) -> tuple[Tensor, None]:
    """The inputs are [1, heads, tokens, channels], and the output is [1, tokens, heads, channels]."""
    lengths = options["cu_seq_lens_q"].diff().tolist()
    samples = zip(query.split(lengths, 2), key.split(lengths, 2), value.split(lengths, 2), strict=True)
    settings = {"dropout": options.get("dropout", 0.0), "scaling": options["scaling"], "is_causal": True}
    outputs = [sdpa_attention_forward(module, *sample, None, **settings)[0] for sample in samples]
    return torch.cat(outputs, dim=1), None
