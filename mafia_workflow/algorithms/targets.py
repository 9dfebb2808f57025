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
        pairs = [(sample, target) for sample in samples for target in sample.targets]
        numbers = [
            [target.old_logprob for _, target in pairs],
            [each for sample in samples for each in sample.advantages],
            [sample.weight for sample, _ in pairs],
            [float(bool(target.allowed)) for _, target in pairs],
        ]
        places = [
            [int(sample.source) for sample, _ in pairs],
            [sample.number for sample, _ in pairs],
            [sample.game for sample, _ in pairs],
            [target.decision for _, target in pairs],
        ]
        return cls(*torch.tensor(numbers, dtype=torch.float32, device=device), *torch.tensor(places, dtype=torch.long))

    def only(self, rows: Tensor | slice) -> "Targets":
        """A tensor of `rows` is on the CPU."""
        return Targets(*(column[rows] for column in self))
