"""A step's samples as Trinity's experiences. What Trinity has no field for travels in its custom fields."""

from collections.abc import Sequence

import torch
from trinity.common.experience import CustomField, Experience

from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.rules import Side

_CUSTOM_FIELDS = {
    "sample_number": torch.long,
    "sample_game": torch.long,
    "sample_source": torch.long,
    "sample_weight": torch.float32,
    "sample_temperature": torch.float32,
    # For each target in turn, and then padding.
    "target_decisions": torch.long,
}


def verl_batch(samples: Sequence[Sample], temperature: float, shards: int) -> list[Experience]:
    """verl gives each data-parallel shard as many samples, so some are added that have no target."""
    fillers = [Sample("", Side.TOWN, [0, 0], [])] * (-len(samples) % shards)
    return _experiences([*samples, *fillers], temperature)


def tinker_batch(samples: Sequence[Sample]) -> list[Experience]:
    batch = _experiences(samples, temperature=1.0)
    for experience in batch:
        # Trinity looks this key up even when there is no reference model.
        experience.info["no_reference"] = 0.0
        experience.custom_fields.append(CustomField("no_reference", "ref_logprob", torch.float32))
    return batch


def _experiences(samples: Sequence[Sample], temperature: float) -> list[Experience]:
    most_targets = max(len(sample.targets) for sample in samples)
    return [_experience(sample, temperature, most_targets) for sample in samples]


def _experience(sample: Sample, temperature: float, most_targets: int) -> Experience:
    """All from the first trained token on is its response, and the mask picks out the seat's own tokens."""
    start = sample.targets[0].position if sample.targets else 1
    places = [target.position - start for target in sample.targets]
    mask = torch.zeros(len(sample.tokens) - start, dtype=torch.bool)
    mask[places] = True
    sampler_logprobs = torch.zeros(len(mask))
    sampler_logprobs[places] = torch.tensor([target.old_logprob for target in sample.targets])
    advantages = torch.zeros(len(mask))
    advantages[places] = torch.tensor(sample.advantages)
    decisions = [target.decision for target in sample.targets]
    return Experience(
        tokens=sample.tokens,
        prompt_length=start,
        logprobs=sampler_logprobs,
        action_mask=mask,
        # Trinity passes log-probabilities on only where there is a reward. The advantage has taken its place.
        reward=0.0,
        advantages=advantages,
        info={
            "sample_number": sample.number,
            "sample_game": sample.game,
            "sample_source": int(sample.source),
            "sample_weight": sample.weight,
            "sample_temperature": sample.temperature(temperature),
            "target_decisions": decisions + [0] * (most_targets - len(decisions)),
        },
        custom_fields=[CustomField(name, name, dtype) for name, dtype in _CUSTOM_FIELDS.items()],
    )
