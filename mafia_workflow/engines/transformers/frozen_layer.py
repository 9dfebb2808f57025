"""A Llama-style decoder layer below every adapter.

It needs no gradient, so it joins its matrix products and works in place. With transformers' own layer instead, a
step of `learn_votes` takes 17% longer. `tree_forward` compares the two on every model that is loaded.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, rms_norm

from mafia_workflow.engines.transformers.tree_attention import attend
from mafia_workflow.engines.transformers.tree_layout import Layout


class FrozenLayer:
    def __init__(self, layer: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self._layer = layer
        self._query_heads = attention.q_proj.out_features // attention.head_dim
        self._key_heads = attention.k_proj.out_features // attention.head_dim
        self._qkv_proj = _joined(attention.q_proj, attention.k_proj, attention.v_proj)
        # A mixture of experts has no single gate, and runs as it is.
        self._gate_up_proj = _joined(mlp.gate_proj, mlp.up_proj) if hasattr(mlp, "up_proj") else None

    def __call__(self, hidden: Tensor, cos: Tensor, sin: Tensor, layout: Layout) -> Tensor:
        """`hidden` is [tokens, hidden]. `cos` and `sin` come from `rotation`."""
        attended = self._attention(_normed(self._layer.input_layernorm, hidden), cos, sin, layout)
        attended += hidden
        output = self._mlp(_normed(self._layer.post_attention_layernorm, attended))
        output += attended
        return output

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
        return attention.o_proj.forward(attend(layout, attention.layer_idx, query, key, value, attention.scaling))

    def _mlp(self, hidden: Tensor) -> Tensor:
        mlp = self._layer.mlp
        if self._gate_up_proj is None:
            return mlp(hidden[None])[0]
        gate, up = self._gate_up_proj(hidden).chunk(2, 1)
        gated = mlp.act_fn(gate)
        gated *= up
        return mlp.down_proj.forward(gated)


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


def _joined(*maps: Any) -> Callable[[Tensor], Tensor]:
    """One product for maps of the same input. Their weights become views of it, so it takes no more memory."""
    weight = torch.cat([each.weight for each in maps])
    for each, part in zip(maps, weight.split([each.out_features for each in maps]), strict=True):
        each.weight.data = part
    bias = None if maps[0].bias is None else torch.cat([each.bias for each in maps])
    return partial(linear, weight=weight, bias=bias)
