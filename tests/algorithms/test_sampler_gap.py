"""Learning from a sampler that rounds differently from the learner."""

import math
from dataclasses import replace

import pytest
import torch

from mafia_workflow.algorithms.sampler_gap import GapCheck
from mafia_workflow.backbones.local.worker import Worker
from mafia_workflow.checkpoint_format import saved_steps
from mafia_workflow.errors import RunFailed
from tests.training.in_process import Run
from tests.training.lab import TEXT, Lab, as_a_step, samples


def as_if_sampled_at(batch, weight):
    """With each token `weight` times as likely for the learner as it was for the sampler."""
    shift = math.log(weight)
    return [replace(s, targets=[t._replace(old_logprob=t.old_logprob - shift) for t in s.targets]) for s in batch]


@pytest.mark.parametrize(("weight", "applied"), [(0.5, 0.5), (1.6, 1.6), (5, 2)])
def test_the_gradient_is_weighted_and_not_clipped_and_weights_stop_at_2(tiny, weight, applied):
    lab = Lab(tiny(), *TEXT)
    batch = samples(lab.episodes())
    exact = lab.gradient(batch)
    torch.testing.assert_close(lab.gradient(as_if_sampled_at(batch, weight)), applied * exact, atol=1e-5, rtol=1e-3)


def test_in_bfloat16_the_adapter_and_its_optimiser_are_float32(tiny):
    lab = Lab(tiny(), *TEXT, "local.dtype=bfloat16")
    batch = samples(lab.episodes())
    lab.learner.learn(as_a_step(batch), lab.hyperparameters)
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


def test_our_own_engine_is_checked_too_and_the_last_good_step_is_saved(tiny, tmp_path, monkeypatch):
    def stop_loading_weights(step):
        if step == 2:
            monkeypatch.setattr(Worker, "play_with", lambda *_: None)

    with pytest.raises(RunFailed, match="not played by the weights"):
        Run(tiny(), tmp_path, "algorithm.learning_rate=5e-2").train(stop_loading_weights)
    assert saved_steps(tmp_path) == [1]


def test_packed_weights_and_bfloat16_attention_give_float32s_gradient_to_rounding(tiny):
    exact, half = (Lab(tiny("qwen2"), *TEXT, f"local.dtype={dtype}") for dtype in ("float32", "bfloat16"))
    batch = samples(half.episodes())
    assert half.accumulate(batch)["logprob_gap_mean"] < 0.02
    ours, wanted = half.gradient(batch), exact.gradient(batch)
    assert (ours - wanted).norm() < 0.05 * wanted.norm()
