"""A Llama-style decoder layer over a prefix tree, on the weights of transformers' own layer.

It joins matrix products, and adds an adapter's in the model's precision. `tree_forward` compares it with transformers
on every model that is loaded.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm

from mafia_workflow.engines.transformers.linear import Linear
from mafia_workflow.engines.transformers.tree_attention import attend
from mafia_workflow.engines.transformers.tree_layout import Layout


class DecoderLayer:
    def __init__(self, layer: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self._layer = layer
        self._qkv_proj = Linear(attention, "q_proj", "k_proj", "v_proj")
        self._o_proj = Linear(attention, "o_proj")
        self._query_heads, self._key_heads, _ = (width // attention.head_dim for width in self._qkv_proj.widths)
        # A mixture of experts has no single gate, and runs as it is.
        self._is_dense = hasattr(mlp, "up_proj")
        if self._is_dense:
            self._gate_proj = Linear(mlp, "gate_proj")
            self._up_proj = Linear(mlp, "up_proj")
            self._down_proj = Linear(mlp, "down_proj")

    def __call__(self, hidden: Tensor, cos: Tensor, sin: Tensor, layout: Layout) -> Tensor:
        """`hidden` is [tokens, hidden]. `cos` and `sin` come from `rotation`."""
        hidden = hidden + self._attention(_normed(self._layer.input_layernorm, hidden), cos, sin, layout)
        return hidden + self._mlp(_normed(self._layer.post_attention_layernorm, hidden))

    def _attention(self, hidden: Tensor, cos: Tensor, sin: Tensor, layout: Layout) -> Tensor:
        attention = self._layer.self_attn
        sizes = [self._query_heads, self._key_heads]
        heads = self._qkv_proj(hidden).unflatten(1, (-1, attention.head_dim))  # [tokens, heads, channels]
        query_and_key, value = heads.split([sum(sizes), self._key_heads], 1)
        if hasattr(attention, "q_norm"):
            query, key = query_and_key.split(sizes, 1)
            query_and_key = torch.cat([_normed(attention.q_norm, query), _normed(attention.k_norm, key)], 1)
        if getattr(attention, "use_rope", True):  # Every fourth layer of SmolLM3 has no positions.
            query_and_key = _rotated(query_and_key, cos, sin)
        query, key = query_and_key.split(sizes, 1)
        return self._o_proj(attend(layout, attention.layer_idx, query, key, value, attention.scaling))

    def _mlp(self, hidden: Tensor) -> Tensor:
        mlp = self._layer.mlp
        if not self._is_dense:
            return mlp(hidden[None])[0]
        return self._down_proj(mlp.act_fn(self._gate_proj(hidden)) * self._up_proj(hidden))


def rotation(cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """The model's rotary angles as [tokens, 1, channels], with the sign of `rotate_half` moved into `sin`."""
    first, second = sin[0, :, None].chunk(2, 2)
    return cos[0, :, None], torch.cat([-first, second], 2)


def _rotated(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """RoPE: `rotate_half(heads) * sin + heads * cos`."""
    rotated = heads.roll(heads.shape[2] // 2, 2)
    rotated *= sin
    return rotated.addcmul_(heads, cos)


def _normed(norm: Any, rows: Tensor) -> Tensor:
    return rms_norm(rows, rows.shape[-1:], norm.weight, norm.variance_epsilon)
