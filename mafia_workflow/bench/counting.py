"""The least work that a step needs, counted from its token ids and not from what we computed."""

import resource
import sys
from collections.abc import Iterable
from time import perf_counter
from typing import NamedTuple

import torch

from mafia_workflow.engines.pretrained import head_channels
from mafia_workflow.engines.transformers.model import LoadedModel
from mafia_workflow.engines.transformers.prefix_tree import shared_length


class Tree(NamedTuple):
    """A prefix tree's tokens, and the pairs of a token and one that it attends to."""

    tokens: int
    pairs: int

    @classmethod
    def of(cls, *roots: Iterable[list[int]]) -> "Tree":
        tokens = pairs = 0
        for sequences in roots:
            previous: list[int] = []
            for sequence in sorted(sequences):
                depths = range(shared_length(previous, sequence) + 1, len(sequence) + 1)
                tokens, pairs, previous = tokens + len(depths), pairs + sum(depths), sequence
        return cls(tokens, pairs)


def layer_flops(model: LoadedModel, tree: Tree, backward: bool = False) -> float:
    """The matrix products of one layer over a tree. Frozen weights need no gradient, and adapters are left out."""
    config = model.config
    weights = 0.0
    for name, weight in model.adapters.decoder_layers[-1].named_parameters():
        if weight.dim() > 1 and ".lora_" not in name:
            weights += weight.numel() * (config.num_experts_per_tok / len(weight) if weight.dim() == 3 else 1)
    width = head_channels(config)
    maps, attention = 2 * weights * tree.tokens, 4 * config.num_attention_heads * width * tree.pairs
    return 2 * maps + 3 * attention if backward else maps + attention


def head_flops(model: LoadedModel, rows: int) -> float:
    return 2 * rows * model.module.lm_head.weight.numel()


def peak_mb() -> int:
    """The most memory that this process has held, in MiB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) // 2**20


def matmul_rate(model: LoadedModel) -> float:
    """The best of several large square products, in floating-point operations a second."""
    size = 2048 if model.device.type == "cpu" else 8192
    square, times = torch.randn(size, size, dtype=model.dtype, device=model.device), []
    for _ in range(8):
        began = perf_counter()
        (square @ square)[0, 0].item()
        times.append(perf_counter() - began)
    return 2 * size**3 / min(times)
