"""A decoder layer below every adapter. It needs no gradient, so it joins its matrix products and works in place."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm

from mafia_workflow.models.small_products import Product
from mafia_workflow.models.tree_attention import Layout, attend


class FrozenLayer:
    def __init__(self, layer: Any, packs: bool) -> None:
        self._attention = attention = layer.self_attn
        self._norms, self._mlp = (layer.input_layernorm, layer.post_attention_layernorm), layer.mlp
        self._head_norms = (attention.q_norm, attention.k_norm) if hasattr(attention, "q_norm") else ()
        self._heads = [each.out_features // attention.head_dim for each in (attention.q_proj, attention.k_proj)]
        self._to_heads = _joined(packs, attention.q_proj, attention.k_proj, attention.v_proj)
        self._from_heads = attention.o_proj.forward
        # A mixture of experts has no single gate, and runs as it is.
        self._widen = _joined(packs, layer.mlp.gate_proj, layer.mlp.up_proj) if hasattr(layer.mlp, "up_proj") else None

    def __call__(self, hidden: Tensor, cos: Tensor, sin: Tensor, layout: Layout) -> Tensor:
        """`hidden` has a row for each token. `cos` and `sin` come from `rotation`."""
        attention, (before, after) = self._attention, self._norms
        heads = self._to_heads(_normed(before, hidden)).unflatten(1, (-1, attention.head_dim))
        turning, value = heads.split([sum(self._heads), self._heads[1]], 1)
        if self._head_norms:
            turning = torch.cat(list(map(_normed, self._head_norms, turning.split(self._heads, 1))), 1)
        query, key = turning.roll(attention.head_dim // 2, 2).mul_(sin).addcmul_(turning, cos).split(self._heads, 1)
        hidden = self._from_heads(attend(layout, attention.layer_idx, query, key, value, attention.scaling)).add_(
            hidden
        )
        if self._widen is None:
            return self._mlp(_normed(after, hidden)[None])[0].add_(hidden)
        gate, up = self._widen(_normed(after, hidden)).chunk(2, 1)
        return self._mlp.down_proj.forward(self._mlp.act_fn(gate).mul_(up)).add_(hidden)


def rotation(cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """The model's rotary angles, shaped for every head, with the sign of the half-turn moved into `sin`."""
    first, second = sin[0, :, None].chunk(2, 2)
    return cos[0, :, None], torch.cat([-first, second], 2)


def _normed(norm: Any, rows: Tensor) -> Tensor:
    return rms_norm(rows, rows.shape[-1:], norm.weight, norm.variance_epsilon)


def _joined(packs: bool, *maps: Any) -> Product:
    """One product for maps of the same input. Their weights become views of it, so it takes no more memory."""
    weight = torch.cat([each.weight for each in maps])
    for each, part in zip(maps, weight.split([each.out_features for each in maps]), strict=True):
        each.weight.data = part
    return Product(weight, None if maps[0].bias is None else torch.cat([each.bias for each in maps]), packs)
