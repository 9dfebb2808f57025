"""The figures that a step's loss logs, added up over micro-batches, ranks and updates."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mafia_workflow.algorithms.samples import Sample, Source


class LossTotals(NamedTuple):
    """Weighted sums. A source's weights add up to 1 over the step, so the sums end as means."""

    sums: dict[str, float]
    largest_gap: float


class RunningTotals:
    """Each micro-batch's parts stay on the device, since reading one would make a card wait."""

    def __init__(self) -> None:
        self._parts: dict[str, list[Tensor]] = defaultdict(list)
        self._largest_gaps: list[Tensor] = []

    def add(self, name: str, values: Tensor, weights: Tensor) -> None:
        self._parts[name].append((weights * values.detach()).sum())

    def add_gaps(self, gaps: Tensor, weights: Tensor) -> None:
        """Between the learner's log-probabilities and the sampler's."""
        self.add("logprob_gap_mean", gaps, weights)
        self._largest_gaps.append(gaps.detach().max())

    def read(self) -> LossTotals:
        sums = {name: sum(torch.stack(parts).tolist()) for name, parts in self._parts.items()}
        return LossTotals(sums, torch.stack(self._largest_gaps).max().item() if self._largest_gaps else 0.0)


def update_metrics(parts: Sequence[LossTotals]) -> dict[str, Any]:
    """Of one update, from the totals of each rank."""
    metrics: dict[str, float] = defaultdict(float)
    for part in parts:
        for name, total in part.sums.items():
            metrics[name] += total
    metrics["loss"] = sum(total for name, total in metrics.items() if name.startswith("loss/"))
    if "logprob_gap_mean" in metrics:
        metrics["logprob_gap"] = max(part.largest_gap for part in parts)
    return dict(sorted(metrics.items()))


def step_metrics(updates: Sequence[dict[str, Any]], samples: Sequence[Sample]) -> dict[str, Any]:
    """Those of the first update, when the weights are still the ones that played.

    Nothing is clipped then, so what the policy loss logs is the mean over all of the step's updates.
    """
    metrics = dict(updates[0])
    for name in metrics:
        if name == "clip_fraction" or name.startswith("policy/"):
            metrics[name] = fmean(update[name] for update in updates if name in update)
    trained = sum(len(sample.targets) for sample in samples if sample.source is not Source.LABEL)
    return metrics | {"trained_tokens": 0 if "updates_skipped" in metrics else trained}
