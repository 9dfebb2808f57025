"""Learning from a sampler that rounds differently from the learner."""

import math
from dataclasses import replace

import pytest
import torch

from mafia_workflow.backbones.local.gap_check import GapCheck
from mafia_workflow.backbones.local.learner import Learner
from mafia_workflow.engines.transformers.model import Model
from mafia_workflow.errors import RunFailed
from tests.training.lab import TEXT, Lab, samples


def beside_vllm(lab):
    config = lab.plan.config
    lab.learner = Learner(Model(config.model.path, config.local), config, corrects_sampler=True)
    lab.learner.load_adapter(lab.state.adapter)


def as_if_sampled_at(batch, weight):
    """With each token `weight` times as likely for the learner as it was for the sampler."""
    shift = math.log(weight)
    return [replace(s, targets=[t._replace(old_logprob=t.old_logprob - shift) for t in s.targets]) for s in batch]


@pytest.mark.parametrize(("weight", "applied"), [(0.5, 0.5), (1.6, 1.6), (5, 2)])
def test_the_gradient_is_weighted_and_not_clipped_and_weights_stop_at_2(tiny, weight, applied):
    lab = Lab(tiny(), *TEXT)
    batch = samples(lab.episodes())
    exact = lab.gradient(batch)
    beside_vllm(lab)
    torch.testing.assert_close(lab.gradient(as_if_sampled_at(batch, weight)), applied * exact, atol=1e-5, rtol=1e-3)


def test_later_updates_of_a_step_clip_against_the_learners_first_logprobs(tiny):
    lab = Lab(tiny(), *TEXT, "algorithm.updates_per_step=3", "algorithm.learning_rate=1e-2")
    batch, plain = samples(lab.episodes()), lab.learner
    beside_vllm(lab)
    for learner in (plain, lab.learner):
        learner.learn(batch, lab.hyperparameters)
    pairs = zip(plain.weights, lab.learner.weights, strict=True)
    assert max((ours - theirs).abs().mean() for ours, theirs in pairs) < 1e-4


def test_in_bfloat16_the_adapter_and_its_optimiser_are_float32(tiny):
    lab = Lab(tiny(), *TEXT, "local.dtype=bfloat16")
    batch = samples(lab.episodes())
    beside_vllm(lab)
    lab.learner.learn(batch, lab.hyperparameters)
    moments = [state["exp_avg"] for state in lab.learner._optimiser.state.values()]
    assert lab.learner.model.dtype is torch.bfloat16
    assert {tensor.dtype for tensor in (*lab.learner.weights, *moments)} == {torch.float32}


@pytest.mark.parametrize(
    ("is_float32", "passing", "stopping"), [(True, [1e-6, 5e-4], 5e-3), (True, [0.02], 0.3), (False, [1e-6, 0.05], 0.3)]
)
def test_a_gap_that_rounding_cannot_explain_stops_the_run(is_float32, passing, stopping):
    gaps = GapCheck(is_float32)
    for gap in passing:
        gaps.check(gap)
    with pytest.raises(RunFailed, match="not played by the weights"):
        gaps.check(stopping)
