"""Our samples as Trinity's experiences, and back."""

import torch
from trinity.common.experience import EID, Experience

from mafia_workflow.rules import Side
from mafia_workflow.training.metrics import game_metrics
from mafia_workflow.training.samples import Rollout, Sample, Target


def experiences_of(rollout: Rollout) -> list[Experience]:
    """One per sample. A side with none gets a blank, because its game still counts in the baseline."""
    trace, context = rollout.trace, rollout.trace["context"]
    experiences = []
    for side, reward in trace["rewards"].items():
        if reward is None:
            continue
        own = [_experience(sample) for sample in rollout.samples if sample.side == side and sample.targets]
        for step, experience in enumerate(own or [blank()]):
            # A task of its own for each side keeps the baselines apart.
            experience.eid = EID(task=f"{context.get('group', 0)}-{side}", run=context.get("rollout", 0), step=step)
            experience.reward = reward
            experience.info["side"] = str(side)
            experiences.append(experience)
    # Trinity averages metrics over the experiences that have them, so a game reports once.
    experiences[-1].metrics = game_metrics(trace)
    return experiences


def blank() -> Experience:
    """Two tokens and no loss."""
    return Experience(tokens=[0, 0], logprobs=[0.0], action_mask=[False], reward=0.0, info={"targets": []})


def _experience(sample: Sample) -> Experience:
    start = sample.targets[0].position
    logprobs = torch.zeros(len(sample.tokens) - start)
    logprobs[[target.position - start for target in sample.targets]] = torch.tensor([t.logprob for t in sample.targets])
    targets = [(target.position, target.decision, target.rejected) for target in sample.targets]
    return Experience(
        tokens=sample.tokens,
        prompt_length=start,
        logprobs=logprobs,
        action_mask=mask_of(sample, start),
        info={"player": sample.player, "targets": targets},
    )


def mask_of(sample: Sample, prompt_length: int) -> torch.Tensor:
    mask = torch.zeros(len(sample.tokens) - prompt_length, dtype=torch.bool)
    mask[[target.position - prompt_length for target in sample.targets]] = True
    return mask


def sample_of(experience: Experience) -> Sample:
    logprobs, start = experience.logprobs.tolist(), experience.prompt_length
    targets = [
        Target(position, logprobs[position - start], None, decision, rejected)
        for position, decision, rejected in experience.info["targets"]
    ]
    return Sample(experience.info.get("player", ""), Side(experience.info["side"]), experience.tokens.tolist(), targets)
