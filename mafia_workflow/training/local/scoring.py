"""The log-probability of each target of a pass, under the same mask and temperature as when it was sampled."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mafia_workflow.training.local.forward import Forward
from mafia_workflow.training.local.packing import Pass

# Whole-vocabulary logits are made this many rows at a time, and made again for the backward pass.
_ROWS = 256

Head = Callable[[Tensor, Tensor | None], Tensor]


def score(forward: Forward, batch: Pass, temperature: float) -> tuple[Tensor, Tensor]:
    """The log-probability of each target, and the entropy of the choice that it was."""
    network, outputs = forward.network, forward(batch)
    head: Head = network.head if network.packable else _ready_made
    targets = [(sample.tokens[t.position], t.allowed) for sample in batch.samples for t in sample.targets]
    free = [at for at, (_, allowed) in enumerate(targets) if allowed is None]
    limited = [at for at, (_, allowed) in enumerate(targets) if allowed is not None]
    parts = []
    for rows in _chunks(free):
        picked = torch.tensor([targets[at][0] for at in rows], device=network.device)
        parts.append(checkpoint(_scores, head, outputs[rows], None, picked, temperature, use_reentrant=False))
    for rows in _chunks(limited):
        options = [targets[at][1] or () for at in rows]
        width = max(map(len, options))
        ids = torch.tensor([[*row, *[-1] * (width - len(row))] for row in options], device=network.device)
        places = [row.index(targets[at][0]) for at, row in zip(rows, options, strict=True)]
        parts.append(_scores(head, outputs[rows], ids, torch.tensor(places, device=network.device), temperature))
    logprobs, entropies = torch.cat(parts, dim=1)[:, torch.tensor(free + limited).argsort()]
    return logprobs, entropies


def _chunks(rows: Sequence[int]) -> list[list[int]]:
    return [list(rows[start : start + _ROWS]) for start in range(0, len(rows), _ROWS)]


def _ready_made(logits: Tensor, ids: Tensor | None) -> Tensor:
    return (logits if ids is None else logits.gather(1, ids)).float()


def _scores(head: Head, outputs: Tensor, ids: Tensor | None, picked: Tensor, temperature: float) -> Tensor:
    """`ids` lists each row's allowed tokens, padded with -1. `picked` is a column of the logits."""
    logits = head(outputs, None if ids is None else ids.clamp(min=0)) / temperature
    if ids is not None:
        logits = logits.masked_fill(ids < 0, -1e9)
    logprobs = logits.log_softmax(-1)
    entropies = -(logprobs.exp() * logprobs).sum(-1)
    return torch.stack([logprobs.gather(1, picked[:, None])[:, 0], entropies])
