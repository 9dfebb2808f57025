"""The loop's own tests, on Trinity with a real vLLM and a real verl that share one "card"."""

import pytest
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from mafia_workflow.checkpoint_format import step_folder
from tests.cluster.settings import ON_A_CPU
from tests.training.in_process import metrics_of
from tests.training.loop_contract import GAME, SIZE, LoopContract, games_of, replay_gap

pytestmark = pytest.mark.cluster


class TestOnTrinity(LoopContract):
    @pytest.fixture(scope="class")
    @classmethod
    def command(cls, model, cluster):
        return [*ON_A_CPU, f"model.path={model}", *GAME, *SIZE, "evaluation.opponents=[deaf:self]"], cluster

    def test_a_wrapped_self_plays_with_the_weights_being_trained(self, run, model):
        games = [game for game in games_of(run, 5, "eval") if game["context"].get("opponent") == "deaf:self"]
        for seat in (seat for game in games for seat in game["seats"]):
            seat.update(trainable=seat["player"] == "deaf:policy", player="")  # So that only those seats are replayed.
        tokenizer, base = AutoTokenizer.from_pretrained(model), AutoModelForCausalLM.from_pretrained(model)
        from_the_base = replay_gap(games, base, tokenizer)
        assert replay_gap(games, PeftModel.from_pretrained(base, step_folder(run, 5)), tokenizer) < 1e-3 < from_the_base

    def test_the_rate_anneals_in_verl(self, run):
        rates = [line["trinity/actor/lr"] for line in metrics_of(run)]
        assert rates == pytest.approx([1e-4, 1e-2, 1e-2, 1e-2 * 2 / 3, 1e-2 / 3])

    def test_neither_a_checkpoint_nor_a_sync_writes_the_frozen_weights(self, run):
        assert list(run.rglob("optim_world_size_*")) and not list(run.rglob("model*"))
