"""Qwen3.5 on a real vLLM, which loads the multimodal model around the text model that our learner adapts."""

from contextlib import closing

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from mafia_workflow import load_config, train
from mafia_workflow.checkpoint_format import step_folder
from mafia_workflow.config.schema import Local
from mafia_workflow.engines import lora
from mafia_workflow.engines.vllm.pool import VllmPool
from mafia_workflow.errors import RunFailed
from mafia_workflow.workflow.traces.trace import conversations
from tests.support import ROOT
from tests.training.in_process import metrics_of
from tests.training.loop_contract import games_of

pytestmark = pytest.mark.cluster

SMALL = ["local.device=cpu", "local.overlap=false", "local.workers=1", "evaluation.games=0", "monitors=[]"]
SMALL += ["workflow_args.prompt=compact", "workflow_args.answer=choice", "workflow_args.speech_tokens=2"]
SMALL += ["algorithm.total_steps=3", "algorithm.batch_size=2", "algorithm.group_size=4", "algorithm.learning_rate=1e-2"]
SMALL += ["rules.discussion_rounds=1", "logging.games_per_step=null", "algorithm.save_interval_steps=1"]


@pytest.fixture(scope="module")
def model(tiny):
    return tiny("qwen3_5")


@pytest.fixture(scope="module")
def settings(model, without_cuda):
    """For a server that is started as a run starts its own, and that both tests share."""
    with pytest.MonkeyPatch.context() as patch, closing(VllmPool(Local(device="cpu", cache_mb=128))) as pool:
        with pytest.MonkeyPatch.context() as starting:
            for name, value in without_cuda.items():
                starting.setenv(name, value)
            pool.prepare({model: 16})
        address = pool.engine(model).connection.address
        patch.setenv("VLLM_API_KEY", address.key)
        yield [*SMALL, f"model.path={model}", f"local.vllm_url={address.url}"]


def run(settings, folder):
    train(load_config(ROOT / "configs/gpu_mini.yaml", [*settings, f"run_dir={folder}"]))


def test_the_sampler_follows_the_adapter_for_three_steps_and_so_does_the_mimic(model, settings, tmp_path):
    run(settings, tmp_path)
    lines = metrics_of(tmp_path)
    assert [line["trained_tokens"] > 0 and line["logprob_gap"] < 1e-3 for line in lines] == [True] * 3

    games, base = games_of(tmp_path, 3), AutoModelForCausalLM.from_pretrained(model)
    from_the_base = mafias_gap(games, base, model)
    trained = PeftModel.from_pretrained(base, step_folder(tmp_path, 2))
    assert mafias_gap(games, trained, model) < 1e-3 < 0.02 < from_the_base


def mafias_gap(games, weights, model):
    """The largest distance between the recorded chance of a Mafia's vote and the one that `weights` give."""
    tokenizer, gaps = AutoTokenizer.from_pretrained(model), []
    for game in games:
        (mafia,) = (seat for seat in game["seats"] if seat["role"] == "mafia")
        assert mafia["player"] in ("mimic:policy", "impostor:policy")
        for turn, prompt in conversations(game):
            if (turn["player"], turn["ask"]) == (mafia["name"], "vote"):
                recorded = dict(turn["call"]["chances"])
                ids = tokenizer.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"]
                names = [tokenizer.encode(name)[0] for name in recorded]
                chances = weights(torch.tensor([ids])).logits[0, -1, names].softmax(-1)
                gaps.append((chances - torch.tensor(list(recorded.values()))).abs().max().item())
    return max(gaps)


def test_with_keys_that_vllm_ignores_the_run_is_refused_before_its_first_game(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(lora, "for_vllm", lambda adapter, _: adapter)
    with pytest.raises(RunFailed, match="does not follow the adapter"):
        run(settings, tmp_path)
    assert not (tmp_path / "games.jsonl").exists()
