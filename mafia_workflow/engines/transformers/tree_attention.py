"""Attention over a prefix tree, so that a prefix shared by many sequences is computed once."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from mafia_workflow.engines.transformers.tree_layout import Layout


def attend(layout: Layout, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """The inputs are by token, head and channel. The output has a row for each token."""
    length, key_heads, width = key.shape
    if layout.store is None:
        visible = _from_the_row(layout, layer, key, value)
    else:
        visible = _from_the_store(layout.store[layer], layout, key, value)

    # Query heads that share a key head become extra rows, so no key is copied for each head.
    by_key_head = query.reshape(length, key_heads, -1, width).transpose(0, 1)
    rows = by_key_head.reshape(key_heads, -1, width)
    queries_by_block = rows.split([len(mask) for mask in layout.masks], dim=1)

    outputs = [
        _attend_block(queries, keys.transpose(0, 1), values.transpose(0, 1), mask, scale)
        for queries, (keys, values), mask in zip(queries_by_block, visible, layout.masks, strict=True)
    ]
    output = torch.cat(outputs, dim=1).reshape(key_heads, length, -1, width)
    return output.transpose(0, 1).reshape(length, -1)


def _attend_block(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float) -> Tensor:
    """The inputs are by head, token and channel."""
    if queries.is_cpu and queries.dtype is torch.bfloat16:
        # Here plain products are two to three times as fast as PyTorch's fused kernel.
        return torch.baddbmm(mask, queries, keys.mT, alpha=scale).softmax(-1) @ values
    return scaled_dot_product_attention(queries[None], keys[None], values[None], mask, scale=scale)[0]


def _from_the_row(layout: Layout, layer: int, key: Tensor, value: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
    """Each block's keys and values in training, where they keep their gradient."""
    if layout.made is not None and layer not in layout.made:
        layout.made[layer] = torch.stack([key, value]).contiguous()
    if layout.earlier:
        earlier_keys, earlier_values = layout.earlier[layer]
        key, value = torch.cat([earlier_keys, key]), torch.cat([earlier_values, value])
    # One gather for all blocks, because each gather costs a full-size gradient.
    nodes = torch.cat(layout.keys)
    sizes = [len(block_nodes) for block_nodes in layout.keys]
    return zip(key.index_select(0, nodes).split(sizes), value.index_select(0, nodes).split(sizes), strict=True)


def _from_the_store(store: Tensor, layout: Layout, key: Tensor, value: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Each block's keys and values from the cache, which first gets the row's own. One block's are held at a time."""
    stored_keys, stored_values = store
    stored_keys.index_copy_(0, layout.nodes, key)
    stored_values.index_copy_(0, layout.nodes, value)
    return ((stored_keys.index_select(0, nodes), stored_values.index_select(0, nodes)) for nodes in layout.keys)
