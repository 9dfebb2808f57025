"""A prefix tree laid out as one micro-batch: its row of tokens, and which of them sees which.

Each token attends to its own ancestors and to nothing else, which is why seats can share a micro-batch without
seeing each other. Neighbouring branches are grouped into blocks. A block is one dense, masked attention over the
tokens that any of its branches can see.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mafia_workflow.engines.transformers.uploads import uploaded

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
    # For each block: the nodes that it can see, and a mask with a row for each query and a column for each of those.
    keys: list[Tensor]
    masks: list[Tensor]
    # Each of these maps a layer to a tensor of: key or value, node, head, channel.
    store: dict[int, Tensor] | None = None
    earlier: dict[int, Tensor] | None = None
    # If given, it receives the row's own keys and values.
    made: dict[int, Tensor] | None = None


def lay_out(branches: Sequence[Branch], heads_per_key: int, dtype: torch.dtype, device: torch.device) -> Layout:
    blocks = _blocks(branches, "cpu" if device.type == "cpu" else "gpu")
    visible, sees = zip(*map(_visibility, blocks), strict=True)
    columns = [
        [token for branch in branches for token in branch.tokens],
        [position for branch in branches for position in range(branch.start, len(branch.path))],
        [node for branch in branches for node in branch.path[-len(branch.tokens) :]],
    ]
    tokens, positions, nodes, *keys = uploaded([*columns, *visible], torch.long, device)
    masks = [
        torch.zeros_like(block, dtype=dtype).masked_fill_(~block, -torch.inf).repeat_interleave(heads_per_key, dim=0)
        for block in uploaded(sees, torch.bool, device)
    ]
    return Layout(tokens, positions, nodes, keys, masks)


def _pieces(branches: Sequence[Branch], size: int) -> Iterator[Branch]:
    for tokens, path in branches:
        known = len(path) - len(tokens)
        for start in range(0, len(tokens), size):
            yield Branch(tokens[start : start + size], path[: known + start + size])


def _blocks(branches: Sequence[Branch], hardware: str) -> Iterator[list[Branch]]:
    """Add a branch to the open block while the masked-out work costs less than a call of its own."""
    most_queries = _MAX_QUERIES[hardware]
    block: list[Branch] = []
    queries = 0
    seen: set[int] = set()
    for piece in _pieces(branches, most_queries):
        new, path = len(piece.tokens), piece.path
        unseen = _unseen_end(path, seen)
        cost_together = _cost(queries + new, len(seen) + unseen)
        cost_apart = _cost(queries, len(seen)) + _cost(new, len(path)) + _CALL_COST[hardware]
        if block and (cost_together > cost_apart or queries + new > most_queries):
            yield block
            block, queries, seen = [], 0, set()
            unseen = len(path)
        block.append(piece)
        queries += new
        seen.update(path[len(path) - unseen :])
    yield block


def _cost(queries: int, keys: int) -> int:
    return (queries + _FETCH_COST) * keys


def _unseen_end(path: Sequence[int], seen: set[int]) -> int:
    """How many nodes of a path are not in `seen`. They are its last, since a seen node's ancestors are seen."""
    return next((count for count, node in enumerate(reversed(path)) if node in seen), len(path))


def _visibility(block: Sequence[Branch]) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that a block can see, and which of its tokens sees which."""
    paths = [np.asarray(branch.path) for branch in block]
    visible = np.flatnonzero(np.bincount(np.concatenate(paths)))
    sees = np.zeros((sum(len(branch.tokens) for branch in block), len(visible)), dtype=bool)
    top = 0
    for branch, path in zip(block, paths, strict=True):
        new = len(branch.tokens)
        columns = np.searchsorted(visible, path)
        up_to_itself = np.tri(new, len(path), k=branch.start, dtype=bool)
        sees[top : top + new, columns] = up_to_itself
        top += new
    return visible, sees
