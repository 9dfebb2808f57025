"""Attention over a prefix tree, so that a prefix shared by many sequences is computed once.

A micro-batch is one row of tokens. Each token attends to its own ancestors and to nothing else, which is why
seats can share a micro-batch without seeing each other. Neighbouring branches are grouped into blocks, and each
block is one dense, masked attention over the tokens that any of its branches can see.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

# Costs in query-key pairs: of one more attention call, and of fetching one key.
_CALL_COST = {"cpu": 4_000, "gpu": 200_000}
_FETCH_COST = 8
_MAX_QUERIES = {"cpu": 128, "gpu": 1024}


class Branch(NamedTuple):
    """New tokens, and the node of every token from the root to the last of them."""

    tokens: Sequence[int]
    path: Sequence[int]

    @property
    def start(self) -> int:
        """The position of the first new token."""
        return len(self.path) - len(self.tokens)


@dataclass
class Layout:
    """One micro-batch. Nodes are slots of the `store`, or without one, places in `earlier` and then in the row."""

    tokens: Tensor
    positions: Tensor
    nodes: Tensor
    keys: list[Tensor]
    masks: list[Tensor]
    # Each of these maps a layer to a tensor of: key or value, node, head, channel.
    store: dict[int, Tensor] | None = None
    earlier: dict[int, Tensor] | None = None
    # If given, it receives the row's own keys and values.
    made: dict[int, Tensor] | None = None


def lay_out(branches: Sequence[Branch], heads_per_key: int, dtype: torch.dtype, device: torch.device) -> Layout:
    def row(values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.long, device=device)

    keys, masks = [], []
    for block in _blocks(branches, "cpu" if device.type == "cpu" else "gpu"):
        visible, sees = _visibility(block)
        mask = torch.zeros(sees.shape, dtype=dtype).masked_fill_(torch.from_numpy(~sees), -torch.inf)
        keys.append(row(visible))
        masks.append(mask.to(device).repeat_interleave(heads_per_key, dim=0))
    return Layout(
        tokens=row([token for branch in branches for token in branch.tokens]),
        positions=row([position for branch in branches for position in range(branch.start, len(branch.path))]),
        nodes=row([node for branch in branches for node in branch.path[-len(branch.tokens) :]]),
        keys=keys,
        masks=masks,
    )


def _pieces(branches: Sequence[Branch], size: int) -> Iterator[Branch]:
    for tokens, path in branches:
        known = len(path) - len(tokens)
        for start in range(0, len(tokens), size):
            yield Branch(tokens[start : start + size], path[: known + start + size])


def _blocks(branches: Sequence[Branch], hardware: str) -> Iterator[list[Branch]]:
    """Add a branch to the open block while the masked-out work costs less than a call of its own."""
    block: list[Branch] = []
    queries, seen = 0, set[int]()
    for piece in _pieces(branches, _MAX_QUERIES[hardware]):
        new, path = len(piece.tokens), piece.path
        unseen = next((back for back, node in enumerate(reversed(path)) if node in seen), len(path))
        together = (queries + new + _FETCH_COST) * (len(seen) + unseen)
        apart = (queries + _FETCH_COST) * len(seen) + (new + _FETCH_COST) * len(path) + _CALL_COST[hardware]
        if block and (together > apart or queries + new > _MAX_QUERIES[hardware]):
            yield block
            block, queries, seen, unseen = [], 0, set(), len(path)
        block.append(piece)
        queries += new
        seen.update(path[len(path) - unseen :])
    yield block


def _visibility(block: Sequence[Branch]) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that a block can see, and which of its tokens sees which."""
    paths = [np.asarray(branch.path) for branch in block]
    visible = np.flatnonzero(np.bincount(np.concatenate(paths)))
    sees = np.zeros((sum(len(branch.tokens) for branch in block), len(visible)), dtype=bool)
    top = 0
    for branch, path in zip(block, paths, strict=True):
        new = len(branch.tokens)
        sees[top : top + new, np.searchsorted(visible, path)] = np.tri(new, len(path), len(path) - new, bool)
        top += new
    return visible, sees


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    layout: Layout = options["layout"]
    query, key, value = (heads[0].transpose(0, 1) for heads in (query, key, value))
    return attend(layout, module.layer_idx, query, key, value, options["scaling"])[None], None


def attend(layout: Layout, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """The inputs are by token, head and channel. The output has a row for each token."""
    length, key_heads, width = key.shape
    keys: Any
    values: Any
    if layout.store is None:
        if layout.made is not None and layer not in layout.made:
            layout.made[layer] = torch.stack([key, value]).contiguous()
        if layout.earlier:
            earlier_keys, earlier_values = layout.earlier[layer]
            key, value = torch.cat([earlier_keys, key]), torch.cat([earlier_values, value])
        # One gather for all blocks, because each gather costs a full-size gradient.
        every, sizes = torch.cat(layout.keys), [len(nodes) for nodes in layout.keys]
        keys, values = key.index_select(0, every).split(sizes), value.index_select(0, every).split(sizes)
    else:
        kept_keys, kept_values = layout.store[layer]
        kept_keys.index_copy_(0, layout.nodes, key)
        kept_values.index_copy_(0, layout.nodes, value)
        keys = (kept_keys.index_select(0, nodes) for nodes in layout.keys)
        values = (kept_values.index_select(0, nodes) for nodes in layout.keys)
    # Query heads that share a key head become extra rows, so no key is copied per head.
    rows = query.reshape(length, key_heads, -1, width).transpose(0, 1).reshape(1, key_heads, -1, width)
    blocks = zip(rows.split([len(mask) for mask in layout.masks], 2), keys, values, layout.masks, strict=True)
    outputs = [
        scaled_dot_product_attention(q, k.transpose(0, 1)[None], v.transpose(0, 1)[None], mask, scale=scale)
        for q, k, v, mask in blocks
    ]
    output = torch.cat(outputs, 2).reshape(key_heads, length, -1, width)
    return output.transpose(0, 1).reshape(length, -1)


def install(model: Any) -> None:
    AttentionInterface.register("prefix_tree", _attend)
    model.set_attn_implementation("prefix_tree")
