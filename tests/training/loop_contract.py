"""What the training loop does on every backbone. A subclass gives the `command` fixture: arguments and environment."""

import asyncio
import json
import signal
import sys
from collections import defaultdict

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from mafia_workflow.checkpoint_format import saved_steps
from mafia_workflow.config.schema import Sampling, Style
from mafia_workflow.engines.interface import Tokens
from mafia_workflow.engines.pretrained import chat_template
from mafia_workflow.engines.templated import TemplatedModel
from mafia_workflow.players.listener import Listener
from mafia_workflow.workflow.beliefs import view_at
from mafia_workflow.workflow.traces.trace import conversations, read_traces, replay_trace
from tests.servers import process
from tests.support import ROOT, run_python
from tests.training.in_process import metrics_of

# One day of five players, two of them Mafia, in which `tiny.build_name_sayer` often answers legally.
GAME = ["rules.players=5", "rules.mafia=2", "rules.first_phase=day", "rules.discussion_rounds=1", "rules.max_days=1"]
GAME += ["workflow_args.trainable_target=mafia", "workflow_args.on_error=forfeit"]
GAME += ["opponents.mix=auxiliary", "partners.mix={}", "algorithm.kl_coefficient=0", "evaluation.probe_games=0"]
SIZE = ["algorithm.group_size=4", "algorithm.batch_size=2", "algorithm.total_steps=2", "evaluation.games=2"]
SIZE += ["algorithm.learning_rate=1e-2", "algorithm.save_interval_steps=1", "monitors=[]", "lora.rank=8"]
SIZE += [
    f"{name}.{key}" for name in ("model", "auxiliary_model") for key in ("max_reply_tokens=3", "context_tokens=2048")
]
# Step 1 is the warm start, and steps 2 to 5 are GRPO's.
TECHNIQUES = ["warm_start={control: random, steps: 1, learning_rate: 1.0e-4}", "algorithm.total_steps=4"]
TECHNIQUES += ["algorithm.anneal_steps=2", "algorithm.refill_groups=2", "algorithm.keep_checkpoints=2"]
TECHNIQUES += ["opponents={curriculum: [{mix: random, until_win_rate: 0}], window_steps: 1, mix: past, pool_size: 1}"]
TECHNIQUES += ["reward.judges={win: 1, vote_accuracy: 0.5}", "algorithm.entropy_coefficient=0.01"]
# The frozen Town of `past` is asked for its beliefs.
TECHNIQUES += ["beliefs={method: ballot, when: vote}"]


def games_of(run, step, phase="train"):
    traces = read_traces(run / "games.jsonl")
    return [game for game in traces if (game["context"]["phase"], game["context"]["step"]) == (phase, step)]


def replay_gap(games, weights, tokenizer):
    """The median distance between a first reply's recorded log-probability and the one that `weights` give."""
    gaps = []
    for game in games:
        ours = [seat["name"] for seat in game["seats"] if seat["trainable"] or seat["player"] == "policy"]
        for decision, prompt in conversations(game):
            if decision["player"] in ours and len(prompt) == 2:
                ids = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, enable_thinking=False)
                ids = ids["input_ids"]
                ending = [] if decision["call"]["cut_off"] else [tokenizer.eos_token_id]
                reply = [*tokenizer.encode(decision["call"]["reply"]), *ending]
                logprobs = weights(torch.tensor([ids + reply])).logits[0, len(ids) - 1 : -1].log_softmax(-1)
                gaps.append(abs(logprobs[range(len(reply)), reply].sum().item() - decision["call"]["logprob"]))
    return sorted(gaps)[len(gaps) // 2]


def belief_gap(trace, weights, model):
    """Between a game's first belief and the same one with `weights` in place of an engine."""

    class Plain:
        async def generate(self, request):
            logits = weights(torch.tensor([request.prompt])).logits[0, -1, sorted(request.trie)]
            return Tokens(request.prompt, [], [], forks={0: logits.log_softmax(-1).tolist()})

    belief, game = trace["beliefs"][0], replay_trace(trace)
    view = view_at(game, belief["player"], belief["at"])
    sampling = Sampling(context_tokens=2048, thinking=False)
    listener = Listener(TemplatedModel(Plain(), chat_template(model, sampling), sampling), Style(), view.rules)
    expected = asyncio.run(listener.suspects(view, "ballot"))
    return max(abs(expected[name] - chance) for name, chance in belief["suspects"].items())


class LoopContract:
    @pytest.fixture(scope="class")
    @classmethod
    def run(cls, command, tmp_path_factory):
        """A run with every technique, killed after its third step and then resumed."""
        folder = tmp_path_factory.mktemp("run")
        arguments, environment = command
        arguments = ["main.py", *arguments, *TECHNIQUES, f"run_dir={folder}"]
        with process([sys.executable, *arguments], lambda _: 3 in saved_steps(folder), environment, 900, ROOT) as main:
            main.kill()
            assert main.wait() == -signal.SIGKILL
        assert not (folder / "summary.json").exists()
        result = run_python(*arguments, env=environment)
        assert result.returncode == 0 and "Resuming after step" in result.stderr, result.stderr
        return folder

    def test_each_step_is_logged_once_across_the_kill(self, run):
        lines = metrics_of(run)
        assert [(line["step"], line["phase"]) for line in lines] == list(enumerate(["warm_start"] + ["train"] * 4, 1))
        assert [len(games_of(run, line["step"], line["phase"])) for line in lines] == [line["games"] for line in lines]
        summary = json.loads((run / "summary.json").read_text())
        assert [result["step"] for result in summary["evaluations"]] == [0, 1, 5]

    def test_the_chosen_side_is_the_one_trained(self, run):
        seats = [seat for game in games_of(run, 2) for seat in game["seats"]]
        expected = {("mafia", True), ("detective", False), ("villager", False)}
        assert {(seat["role"], seat["trainable"]) for seat in seats} == expected

    def test_a_groups_games_differ(self, run):
        groups = defaultdict(set)
        for game in games_of(run, 2):
            groups[game["seed"]].add(json.dumps(game["events"]))
        assert min(len(games) for games in groups.values()) > 1

    def test_the_learner_trains_on_the_sampled_tokens_of_the_games_with_an_advantage(self, run):
        for line in metrics_of(run)[1:]:
            tokens = 0
            for game in games_of(run, line["step"]):
                advantage = game["advantages"]["mafia"]
                ours = [seat["name"] for seat in game["seats"] if seat["trainable"]]
                calls = [d for d in game["decisions"] if d["player"] in ours and d["call"] and advantage is not None]
                tokens += sum(d["call"]["reply_tokens"] for d in calls if advantage < 0 or d["ruling"] == "accepted")
            assert line["trained_tokens"] == tokens
        assert sum(line["trained_tokens"] for line in metrics_of(run)[1:]) > 0

    def test_the_learner_holds_the_weights_that_played_before_and_after_the_kill(self, run):
        assert max(line["logprob_gap_mean"] for line in metrics_of(run)[1:] if line["trained_tokens"]) < 1e-3

    def test_the_curriculum_moves_on_to_the_past_and_the_judges_are_logged(self, run):
        lines = metrics_of(run)[1:]
        assert [line["stage"] for line in lines] == [0, 1, 1, 1]
        assert all("reward/vote_accuracy" in line for line in lines)
        assert {seat["player"] for game in games_of(run, 5) for seat in game["seats"]} == {"policy", "step 4"}

    def test_only_the_newest_checkpoints_are_kept_with_the_warm_start_and_their_opponents(self, run):
        assert saved_steps(run) == [1, 4, 5]

    def test_games_use_the_newest_checkpoint_which_plain_peft_loads(self, run, model):
        tokenizer = AutoTokenizer.from_pretrained(model)

        def gap(games, step):
            base = AutoModelForCausalLM.from_pretrained(model)
            return replay_gap(games, PeftModel.from_pretrained(base, run / f"checkpoints/step-{step:06}"), tokenizer)

        last_training, last_held_out = games_of(run, 5), games_of(run, 5, "eval")
        rounding = max(gap(last_training, 4), gap(last_held_out, 5))
        assert rounding < 1e-3
        # vLLM samples with no seed, so how far an update moves these few replies is luck. A step may even make none.
        stale_step = 4 if metrics_of(run)[-1]["trained_tokens"] else 1
        assert min(gap(last_training, 1), gap(last_held_out, stale_step)) > 5 * rounding

    def test_a_belief_has_the_odds_that_plain_peft_gives(self, run, model):
        trace = next(game for game in games_of(run, 5) if game["stop"] == "finished")
        weights = PeftModel.from_pretrained(
            AutoModelForCausalLM.from_pretrained(model), run / "checkpoints/step-000004"
        )
        assert belief_gap(trace, weights, model) < 2e-3

    def test_a_checkpoint_plays(self, run, report):
        assert report("play", "--mafia", f"run:{run}", "local.cache_mb=32")["model_calls"] > 0
