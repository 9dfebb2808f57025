"""The log-probability of each target of a micro-batch, under the same mask and temperature as when it was sampled."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mafia_workflow.backbones.local.forward import Forward, Head
from mafia_workflow.backbones.local.packing import MicroBatch
from mafia_workflow.engines.transformers.uploads import uploaded

# Whole-vocabulary logits are made this many rows at a time, and made again for the backward pass.
_ROWS = 128


def logprobs_and_entropies(forward: Forward, batch: MicroBatch, temperature: float) -> tuple[Tensor, Tensor]:
    """One of each for every target. The entropy is that of the choice which the target was."""
    outputs = forward(batch)
    tokens = [sample.tokens[target.position] for sample in batch.samples for target in sample.targets]
    allowed = [target.allowed or () for sample in batch.samples for target in sample.targets]
    free = [row for row, ids in enumerate(allowed) if not ids]
    limited = [row for row, ids in enumerate(allowed) if ids]
    width = max(map(len, allowed))
    columns: list[ArrayLike] = [
        free + limited,
        [tokens[row] for row in free] + [allowed[row].index(tokens[row]) for row in limited],
        [allowed[row] + (-1,) * (width - len(allowed[row])) for row in limited],
    ]
    order, picked, ids = uploaded(columns, torch.long, outputs.device)
    by_target = [sample.temperature(temperature) for sample in batch.samples for _ in sample.targets]
    temperatures = torch.tensor(by_target, device=outputs.device)[order]

    # Free tokens come first. One split serves all parts, because each indexing would cost a full-size gradient.
    free_sizes, limited_sizes = _sizes(len(free)), _sizes(len(limited))
    ordered = outputs.index_select(0, order) if free and limited else outputs, picked, temperatures
    chunks = list(zip(*(column.split(free_sizes + limited_sizes) for column in ordered), strict=True))
    parts = [
        checkpoint(_scores, forward.head, None, *chunk, use_reentrant=False) for chunk in chunks[: len(free_sizes)]
    ]
    for own_ids, chunk in zip(ids.split(limited_sizes) if limited else (), chunks[len(free_sizes) :], strict=True):
        parts.append(_scores(forward.head, own_ids, *chunk))
    logprobs, entropies = torch.cat(parts)[order.argsort()].unbind(1)
    return logprobs, entropies


def _sizes(rows: int) -> list[int]:
    return [min(_ROWS, rows - start) for start in range(0, rows, _ROWS)]


def _scores(head: Head, ids: Tensor | None, outputs: Tensor, picked: Tensor, temperatures: Tensor) -> Tensor:
    """Each row's log-probability and entropy.

    `ids` lists each row's allowed tokens, padded with -1. `picked` is a column of the logits.
    """
    logits = head(outputs, None if ids is None else ids.clamp(min=0)) / temperatures[:, None]
    if ids is not None:
        logits = logits.masked_fill(ids < 0, -1e9)
    logprobs = logits.log_softmax(-1)
    entropies = -(logprobs.exp() * logprobs).sum(-1)
    # As one tensor, both get a backward pass. If the entropy got none, its logits would never be freed.
    return torch.stack([logprobs.gather(1, picked[:, None])[:, 0], entropies], dim=1)
