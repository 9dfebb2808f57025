"""A step's samples as Trinity's experiences.

`returns`, which GRPO has no other use for, carries each token's weight in the loss. It undoes the trainer's own
averaging, so that what is left is the mean over the step's trained tokens. The listening loss has a mean of its own,
and a minus sign on the weight marks its tokens.
"""

from collections.abc import Sequence

import torch
from trinity.common.experience import CustomField, Experience

from mafia_workflow.algorithms.samples import Sample


def verl_batch(samples: Sequence[Sample], shards: int) -> list[Experience]:
    """verl gives each data-parallel shard as many samples, sums a shard's micro-batches, and averages the shards."""
    fillers = [_filler() for _ in range(-len(samples) % shards)]
    return _experiences(samples, averaged_over=shards) + fillers


def tinker_batch(samples: Sequence[Sample]) -> list[Experience]:
    """Trinity's Tinker trainer averages over samples."""
    batch = _experiences(samples, averaged_over=len(samples))
    for experience in batch:
        # It looks this key up even when there is no reference model.
        experience.info["no_reference"] = 0.0
        experience.custom_fields = [CustomField("no_reference", "ref_logprob", torch.float32)]
    return batch


def _experiences(samples: Sequence[Sample], averaged_over: int) -> list[Experience]:
    labelled = sum(len(sample.targets) for sample in samples if sample.is_label)
    sampled = sum(len(sample.targets) for sample in samples) - labelled
    return [_experience(sample, averaged_over / (-labelled if sample.is_label else sampled)) for sample in samples]


def _experience(sample: Sample, weight: float) -> Experience:
    """All from the first trained token on is its response, and the mask picks out the seat's own tokens."""
    start = sample.targets[0].position
    places = [target.position - start for target in sample.targets]
    mask = torch.zeros(len(sample.tokens) - start, dtype=torch.bool)
    mask[places] = True
    old_logprobs = torch.zeros(len(mask))
    old_logprobs[places] = torch.tensor([target.old_logprob for target in sample.targets])
    advantages = torch.zeros(len(mask))
    advantages[places] = torch.tensor(sample.advantages)
    return Experience(
        tokens=sample.tokens,
        prompt_length=start,
        logprobs=old_logprobs,
        action_mask=mask,
        # Trinity passes log-probabilities on only where there is a reward. The advantage has taken its place.
        reward=0.0,
        advantages=advantages,
        returns=mask * weight,
    )


def _filler() -> Experience:
    """Two tokens and no loss."""
    zero = torch.zeros(1)
    return Experience(tokens=[0, 0], logprobs=zero, action_mask=[False], reward=0.0, advantages=zero, returns=zero)
