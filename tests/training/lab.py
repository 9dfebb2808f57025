"""A real worker in this process, for looking at its samples and gradients."""

import torch

from mafia_workflow.algorithms.loss_totals import step_metrics
from mafia_workflow.algorithms.losses import StepLoss
from mafia_workflow.algorithms.samples import Sample, Source, step_samples, supervised_samples
from mafia_workflow.backbones.local.worker import Worker
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.schedules import hyperparameters_at
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.traces.sequences import token_sequences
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
        self.worker = Worker(self.plan.players)
        self.learner = self.worker.learner
        torch.manual_seed(1)
        for weight in self.learner.weights if nudge else ():
            weight.data += 0.05 * torch.randn_like(weight)
        self.state = self.worker.start().untrained
        self.worker.play_with(self.state.adapter)
        self.hyperparameters = hyperparameters_at(self.plan.config, 1)

    def episodes(self):
        return play_matches(self.plan.groups(1)[0], self.worker.roster, lambda episode: episode)

    def accumulate(self, samples):
        weighted = as_a_step(samples)
        return step_metrics([self.learner.accumulate(weighted, StepLoss(self.hyperparameters))], weighted)

    def gradient(self, samples):
        self.accumulate(samples)
        return torch.cat([weight.grad.flatten() for weight in self.learner.weights])

    def learn(self, samples):
        return self.worker.learn(as_a_step(samples), self.state, 1, self.hyperparameters)

    def gap_when_playing_with(self, adapter):
        """Between the engine and the learner, in the round after `learn`."""
        played = self.worker.play(self.plan.groups(1)[0], adapter, 2)
        return self.accumulate([as_sample(each, 1.0) for game in played for each in game.sequences])["logprob_gap"]


def as_a_step(samples):
    """With equal weights, and each sample as a game of its own."""
    return step_samples([[sample] for sample in samples], length_normalisation=False)


def label_samples(sequences):
    return supervised_samples(sequences, Source.LABEL)


def as_sample(sequence, advantage):
    return Sample(sequence.player, sequence.side, sequence.tokens, sequence.targets, advantage)


def samples(episodes, merge=True):
    return [
        as_sample(sequence, advantage)
        for episode, advantage in zip(episodes, (1.0, -0.5, -0.7), strict=True)
        for sequence in token_sequences(episode, merge)
    ]
