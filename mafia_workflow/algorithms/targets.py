"""What is known of a micro-batch's targets before the model runs, as tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mafia_workflow.algorithms.samples import Sample


class Targets(NamedTuple):
    """Each is [targets], with a sample's targets together and in order.

    The first four are on the model's device. The rest are on the CPU, since shapes follow from their values.
    """

    sampler_logprobs: Tensor
    advantages: Tensor
    weights: Tensor
    # 1 for a token that was drawn among the legal answers, and 0 for a free one.
    is_choice: Tensor
    sources: Tensor
    samples: Tensor
    games: Tensor
    decisions: Tensor

    @classmethod
    def of(cls, samples: Sequence[Sample], device: torch.device) -> "Targets":
        def column(values: list[float] | list[int], dtype: torch.dtype) -> Tensor:
            return torch.tensor(values, dtype=dtype, device=device if dtype.is_floating_point else "cpu")

        pairs = [(sample, target) for sample in samples for target in sample.targets]
        return cls(
            sampler_logprobs=column([target.old_logprob for _, target in pairs], torch.float32),
            advantages=column([each for sample in samples for each in sample.advantages], torch.float32),
            weights=column([sample.weight for sample, _ in pairs], torch.float32),
            is_choice=column([float(bool(target.allowed)) for _, target in pairs], torch.float32),
            sources=column([int(sample.source) for sample, _ in pairs], torch.long),
            samples=column([sample.number for sample, _ in pairs], torch.long),
            games=column([sample.game for sample, _ in pairs], torch.long),
            decisions=column([target.decision for _, target in pairs], torch.long),
        )

    def only(self, rows: Tensor) -> "Targets":
        """`rows` is on the CPU."""
        return Targets(*(column[rows] for column in self))
