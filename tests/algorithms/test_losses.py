import pytest
import torch

from mafia_workflow import LossBatch
from mafia_workflow.algorithms.losses import sampled_entropy
from mafia_workflow.algorithms.policy_losses import ppo
from mafia_workflow.checkpoint_format import read_adapter, step_folder, write_adapter
from mafia_workflow.errors import BadInput
from tests import plain_loss
from tests.support import tiny_config
from tests.training.in_process import Run, outcome_of
from tests.training.lab import CHAT, TEXT, Lab

WARM = ["warm_start={control: coordinated, steps: 2}", "algorithm.kl_coefficient=0.1"]


@pytest.mark.parametrize("pass_tokens", [64, 8192])
@pytest.mark.parametrize("kind", ["ppo", "gspo"])
def test_the_learner_agrees_with_plain_pytorch_on_the_loss_and_its_gradient(tiny, tmp_path, kind, pass_tokens):
    settings = [f"algorithm.loss={kind}", f"local.pass_tokens={pass_tokens}", "logging.gradient_norms=true"]
    lab = Lab(tiny(), *TEXT, CHAT, *plain_loss.SETTINGS, *settings, "workflow_args.answer=choice")
    batch = plain_loss.mixed_step(lab)
    write_adapter(tmp_path, lab.state.adapter)
    plain, reference = plain_loss.load(tiny(), tmp_path), plain_loss.load(tiny())
    expected, gradient, clips = plain_loss.two_updates(kind, plain, reference, batch, exact_entropy=True)
    assert clips["low"] and clips["high"] and clips[None] and (clips["dual"] or kind == "gspo")

    metrics = lab.learner.learn(batch, lab.hyperparameters)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    assert {f"grad_norm/{term}" for term in ("policy", "kl", "entropy", "listening")} <= expected.keys()
    assert metrics["clip_fraction"] == pytest.approx(1 - clips[None] / clips.total(), abs=0.03)
    ours = torch.cat([weight.grad.flatten() for weight in lab.learner.weights])
    assert (ours - gradient).norm() < 2e-3 * gradient.norm()


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss"),
    [(1.1, 1, -1.1), (2, 1, -1.28), (0.5, 1, -0.5), (0.5, -1, 0.8), (2, -1, 2), (9, -1, 3)],
)
def test_ppo_clips_low_high_and_dually(ratio, advantage, loss):
    zero = torch.zeros(1)
    batch = LossBatch(torch.tensor([ratio]).log(), zero, None, zero + advantage, zero, zero, zero, 0.2, 0.28, 3.0)
    assert ppo(batch)["loss"].item() == pytest.approx(loss)


def test_on_average_the_sampled_entropy_has_the_gradient_of_the_entropy():
    logits = torch.tensor([0.0, 1.0, -1.0], requires_grad=True)
    logprobs = logits.log_softmax(-1)
    (expected,) = torch.autograd.grad(-(logprobs.exp() * logprobs).sum(), logits, retain_graph=True)
    # Each token once, weighted by how often it would be sampled.
    average = (sampled_entropy(logprobs) * logprobs.detach().exp()).sum()
    torch.testing.assert_close(torch.autograd.grad(average, logits)[0], expected)


def test_length_normalisation_leaves_the_terms_in_proportion(tiny, tmp_path):
    settings = ["logging.gradient_norms=true", "algorithm.total_steps=1", "workflow_args.decisions=[vote,speech,night]"]
    settings += ["algorithm.entropy_coefficient=0.1", "algorithm.listening_coefficient=0.1"]
    plain, normalised = (
        Run(tiny(), tmp_path / flag, *settings, f"algorithm.length_normalisation={flag}").train().metrics[0]
        for flag in ("false", "true")
    )
    for term in ("policy", "entropy", "listening"):
        assert 0.6 < normalised[f"grad_norm/{term}"] / plain[f"grad_norm/{term}"] < 1.6
    assert normalised["loss/policy"] != plain["loss/policy"]


def test_a_policy_coefficient_of_0_turns_grpo_off(tiny, tmp_path):
    run = Run(tiny(), tmp_path, "algorithm.policy_coefficient=0").train()
    assert [(line["grad_norm"], line["loss"]) for line in run.metrics] == [(0, 0), (0, 0)]
    assert all(line["groups_dropped"] < line["groups"] for line in run.metrics)


@pytest.mark.parametrize("reference", ["start", "base"])
def test_the_kl_term_is_to_the_weights_when_grpo_begins_unless_it_is_told_the_base(tiny, tmp_path, reference):
    given = ["algorithm.kl_reference=base"] if reference == "base" else []
    first, second = (line["kl"] for line in Run(tiny(), tmp_path, *WARM, *given).train().metrics[2:])
    assert (first < 1e-8) == (reference == "start") and second > 1e-5


def test_the_reference_survives_a_resume_and_its_loss_is_named(tiny, tmp_path):
    settings = [*WARM, "algorithm.total_steps=4", "algorithm.save_interval_steps=1", "algorithm.keep_checkpoints=2"]

    def stop(step):
        if step == 6:
            raise OSError

    with pytest.raises(OSError):
        Run(tiny(), tmp_path / "stopped", *settings).train(stop)
    resumed, steady = (Run(tiny(), tmp_path / name, *settings).train() for name in ("stopped", "steady"))
    assert outcome_of(resumed.path) == outcome_of(steady.path)
    assert read_adapter(step_folder(steady.path, 2))
    (step_folder(steady.path, 2) / "adapter_model.safetensors").unlink()
    with pytest.raises(BadInput, match=r"kl_reference.*Put it back"):
        Run(tiny(), steady.path, *settings, "algorithm.total_steps=5").train()


@pytest.mark.parametrize(
    ("settings", "notice"),
    [
        (["reward.judges={win: 5}"], "weight of `win`"),
        (["reward.judges={win: 0}", "rules.speech=free"], "policy_coefficient=0"),
        (["reward.judges={win: 0, vote_accuracy: 1}"], "policy_coefficient=0"),
        (["reward.judges={win: 0}"], None),  # A menu allows no error, so nothing else would train.
        (["reward.judges={win: 5}", "algorithm.estimator=dr_grpo"], None),
        (["reward.judges={win: 5, vote_accuracy: 1}"], None),
    ],
)
def test_a_weight_that_has_no_effect_gets_a_notice(tiny, caplog, settings, notice):
    tiny_config(tiny(), *settings)
    assert notice in caplog.text if notice else not caplog.text


def test_so_does_one_beside_a_users_judge_of_turns(tiny, tmp_path, caplog):
    (tmp_path / "mine.py").write_text("def turns(trace, side):\n    return {}\n")
    Run(tiny(), tmp_path / "run", f"reward.judges={{win: 5, '{tmp_path}/mine.py:turns': 1}}").train()
    assert caplog.text.count("weight of `win`") == 1
