"""A real worker in this process, for looking at its samples and gradients."""

from dataclasses import replace

import torch

from mafia_workflow.algorithms.advantages import credit_group
from mafia_workflow.algorithms.samples import samples_of
from mafia_workflow.backbones.local.worker import Worker
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.arena import play_matches
from tests.support import tiny_config

TEXT = [
    "workflow_args.answer=text",
    "rules.speech=free",
    "workflow_args.on_error=forfeit",
    "rules.max_days=1",
]
TEXT += ["model.max_reply_tokens=5", "auxiliary_model.max_reply_tokens=5"]
CHAT = "workflow_args.prompt=chat"


class Lab:
    """A worker in this process, with an adapter that already differs from the base model."""

    def __init__(self, model, *settings, nudge=True):
        small = ["algorithm.group_size=3", "algorithm.batch_size=1", "model.temperature=0.8"]
        self.plan = Plan.of(tiny_config(model, *small, *settings))
        self.worker = Worker(self.plan.matchmaker)
        self.learner = self.worker.learner
        torch.manual_seed(1)
        for weight in self.learner.weights if nudge else ():
            weight.data += 0.05 * torch.randn_like(weight)
        self.state = self.worker.start()[0]

    def episodes(self):
        return play_matches(self.plan.groups(1)[0], self.worker.roster, lambda episode: episode)

    def gradient(self, samples):
        self.learner.accumulate(samples)
        return torch.cat([weight.grad.flatten() for weight in self.learner.weights])

    def step(self, step):
        groups = self.plan.groups(step)
        rollouts = iter(self.worker.play([match for group in groups for match in group], self.state.adapter, step))
        played = [[next(rollouts) for _ in group] for group in groups]
        samples = [sample for group in played for game in credit_group(group, False) for sample in game]
        self.state, _ = self.worker.learn(samples, self.state, step)
        return [reward for group in played for rollout in group for reward in rollout.trace["rewards"].values()]


def samples(episodes, merge=True):
    advantages = (1.0, -0.5, -0.7)
    return [replace(s, advantage=a) for e, a in zip(episodes, advantages, strict=True) for s in samples_of(e, merge)]
