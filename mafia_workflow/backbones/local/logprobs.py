"""The log-probability of each target of a micro-batch, under the same mask and temperature as when it was sampled."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mafia_workflow.backbones.local.forward import Forward, Head
from mafia_workflow.backbones.local.packing import MicroBatch

# Whole-vocabulary logits are made this many rows at a time, and made again for the backward pass.
_ROWS = 128


def logprobs_and_entropies(forward: Forward, batch: MicroBatch, temperature: float) -> tuple[Tensor, Tensor]:
    """One of each for every target. The entropy is that of the choice which the target was."""
    outputs = forward(batch)
    device = outputs.device
    tokens = [sample.tokens[target.position] for sample in batch.samples for target in sample.targets]
    allowed = [target.allowed or () for sample in batch.samples for target in sample.targets]
    by_target = [sample.temperature(temperature) for sample in batch.samples for _ in sample.targets]
    temperatures = torch.tensor(by_target, device=device)
    free = [row for row, ids in enumerate(allowed) if not ids]
    limited = [row for row, ids in enumerate(allowed) if ids]
    parts = []
    for rows in _chunks(free):
        picked = torch.tensor([tokens[row] for row in rows], device=device)
        parts.append(
            checkpoint(_scores, forward.head, outputs[rows], None, picked, temperatures[rows], use_reentrant=False)
        )
    for rows in _chunks(limited):
        width = max(len(allowed[row]) for row in rows)
        ids = torch.tensor([allowed[row] + (-1,) * (width - len(allowed[row])) for row in rows], device=device)
        picked = torch.tensor([allowed[row].index(tokens[row]) for row in rows], device=device)
        parts.append(_scores(forward.head, outputs[rows], ids, picked, temperatures[rows]))
    original_order = torch.tensor(free + limited, device=device).argsort()
    # Kept apart, so that a loss which only logs the entropy pays for no backward pass through it.
    logprobs, entropies = (torch.cat(column)[original_order] for column in zip(*parts, strict=True))
    return logprobs, entropies


def _chunks(rows: Sequence[int]) -> list[list[int]]:
    return [list(rows[start : start + _ROWS]) for start in range(0, len(rows), _ROWS)]


def _scores(
    head: Head, outputs: Tensor, ids: Tensor | None, picked: Tensor, temperatures: Tensor
) -> tuple[Tensor, Tensor]:
    """Log-probabilities and entropies.

    `ids` lists each row's allowed tokens, padded with -1. `picked` is a column of the logits.
    """
    logits = head(outputs, None if ids is None else ids.clamp(min=0)) / temperatures[:, None]
    if ids is not None:
        logits = logits.masked_fill(ids < 0, -1e9)
    logprobs = logits.log_softmax(-1)
    entropies = -(logprobs.exp() * logprobs).sum(-1)
    return logprobs.gather(1, picked[:, None])[:, 0], entropies
