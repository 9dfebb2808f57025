"""configs/gpu.yaml with a tiny Qwen3, on a stand-in for a card. test_second_device.py gives these a process."""

import pytest
import torch

from mafia_workflow.backbones.local.learner import Learner
from mafia_workflow.checkpoint_format import read_adapter, step_folder
from mafia_workflow.engines.transformers import model as loading
from tests.second_device import CARD, transfers
from tests.support import ROOT
from tests.tiny import build_name_sayer
from tests.training.in_process import metrics_of
from tests.without_ray import train_without_ray

SMALL = ["--config", ROOT / "configs/gpu.yaml", "local.device=cpu", "local.engine=transformers", "local.cache_mb=32"]
SMALL += ["model.max_reply_tokens=4", "rules.discussion_rounds=1", "rules.max_days=1", "local.pass_tokens=2048"]
SMALL += ["algorithm.batch_size=1", "algorithm.group_size=4", "algorithm.learning_rate=1e-3", "monitors=[]"]
SMALL += ["evaluation.games=0", "evaluation.probe_games=0"]
# For one micro-batch with its shared prefix and the KL reference, however many blocks and rows it has.
MOST_READS, MOST_UPLOADS = 0, 30


@pytest.fixture(autouse=True)
def on_the_card(monkeypatch):
    monkeypatch.setattr(loading, "pick_device", lambda _: (CARD, torch.float32))
    train_without_ray(monkeypatch)


@pytest.fixture
def passes(monkeypatch):
    """For each of the learner's passes: its micro-batches, reads and uploads."""
    counts, backward = [], Learner._backward

    def counting(learner, samples, loss):
        before = transfers.copy()
        tokens = backward(learner, samples, loss)
        assert all(weight.grad.device == CARD for weight in learner.weights)
        made = transfers - before
        counts.append((sum(len(group.micro_batches) for group in learner._packed(samples)), made))
        return tokens

    monkeypatch.setattr(Learner, "_backward", counting)
    return counts


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return build_name_sayer(tmp_path_factory.mktemp("qwen"), players=6, architecture="qwen3")


def test_a_tensor_that_was_left_on_the_cpu_is_an_error():
    with pytest.raises(RuntimeError, match="on the card and on the CPU"):
        torch.ones(2, device=CARD) + torch.ones(2)


def test_the_recipe_trains_resumes_and_exports(mafia, qwen, passes, tmp_path):
    run = tmp_path / "run"
    for steps in (2, 3):
        status, _, errors = mafia(
            "train", *SMALL, f"model.path={qwen}", f"run_dir={run}", f"algorithm.total_steps={steps}"
        )
        assert status == 0, errors
    assert [line["sampler_gap"] < 1e-4 for line in metrics_of(run)] == [True] * 3
    assert read_adapter(step_folder(run, 2)) != read_adapter(step_folder(run, 3))
    status, _, errors = mafia("export", "model", run, "--merge", "--out", tmp_path / "merged")
    assert (status, (tmp_path / "merged/model.safetensors").exists()) == (0, True), errors
    assert len(passes) == 3
    for micro_batches, made in passes:
        assert made["reads"] <= MOST_READS * micro_batches and made["uploads"] <= MOST_UPLOADS * micro_batches


@pytest.mark.parametrize(
    "settings",
    [
        ["local.share_prefixes=false", "workflow_args.prompt=compact"],
        [
            "workflow_args.answer=choice",
            "algorithm.loss=gspo",
            "algorithm.listening_coefficient=1",
            "lora.top_layers=1",
        ],
    ],
    ids=["plain", "choices"],
)
def test_the_other_paths_train_too(mafia, qwen, passes, tmp_path, settings):
    command = ["train", *SMALL, *settings, "reward.judges.vote_accuracy=1", "algorithm.total_steps=1"]
    status, _, errors = mafia(*command, f"model.path={qwen}", f"run_dir={tmp_path / 'run'}")
    assert (status, len(passes)) == (0, 1), errors
