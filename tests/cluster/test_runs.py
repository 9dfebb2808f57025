"""Real Trinity on a CPU, against SkyRL's Tinker-compatible server. Nothing is mocked."""

import json
import os
import shutil
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from mafia_workflow.workflow.trace import conversations, read_traces
from tests.servers import free_port, process, ray_start
from tests.support import ROOT, run_python
from tests.tiny import build_name_sayer

pytestmark = pytest.mark.cluster

GAME = ["rules.players=5", "rules.mafia=2", "rules.first_phase=day", "rules.discussion_rounds=1", "rules.max_days=1"]
GAME += ["workflow_args.trainable_target=mafia", "workflow_args.on_error=forfeit"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return build_name_sayer(tmp_path_factory.mktemp("model"), players=5)


@pytest.fixture(scope="module")
def cluster(model, tmp_path_factory):
    """The environment of a user who has started Ray and a Tinker service."""
    python = Path(os.environ.get("SKYRL_PYTHON", ROOT / ".venv-skyrl/bin/python"))
    assert python.exists() and shutil.which("uv"), "docs/cluster.md says how to install uv and SkyRL."
    folder, port = tmp_path_factory.mktemp("skyrl"), free_port()
    command = ["uv", "run", "--no-project", "-p", python, "-m", "skyrl.tinker.api", "--backend", "jax"]
    command += ["--base-model", model, "--host", "127.0.0.1", "--port", str(port), "--checkpoints-base", folder]
    command += ["--database-url", f"sqlite:///{folder}/db"]
    command += ["--backend-config", json.dumps({"max_lora_adapters": 4, "max_lora_rank": 8})]
    tinker = {"TINKER_BASE_URL": f"http://127.0.0.1:{port}", "TINKER_API_KEY": "tml-dummy"}
    # For a model this small, compiling takes far longer than running.
    jax = {"JAX_PLATFORMS": "cpu", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    server = process(command, lambda output: "Uvicorn running" in output, jax, cwd=folder)
    with server, ray_start(16, env=tinker) as ray:
        yield ray | tinker


def main(model, run_dir, *settings, env):
    small = [f"model.path={model}", f"run_dir={run_dir}", "lora.rank=8", "cluster.games_per_engine=1"]
    small += [f"{name}.max_reply_tokens=3" for name in ("model", "auxiliary_model")]
    small += ["algorithm.group_size=4", "algorithm.batch_size=2", "algorithm.total_steps=2", "evaluation.games=2"]
    small += ["algorithm.learning_rate=1e-2", "algorithm.save_interval_steps=1"]
    return run_python("main.py", "--config", "configs/cluster_tinker.yaml", *GAME, *small, *settings, env=env)


@pytest.fixture(scope="module")
def run(model, cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    extras = [
        "opponents={curriculum: [{mix: auxiliary, until_win_rate: 0}], window_steps: 1, mix: [auxiliary, babble]}"
    ]
    extras += ["reward.judges={win: 1, vote_accuracy: 0.5}", "algorithm.entropy_coefficient=0.01"]
    result = main(
        model, folder, "monitors=[swanlab,tensorboard,wandb]", *extras, env=cluster | {"WANDB_MODE": "offline"}
    )
    assert result.returncode == 0, result.stderr
    return folder


def games_of(run, step):
    traces = read_traces(run / "games.jsonl")
    return [game for game in traces if (game["context"]["phase"], game["context"]["step"]) == ("train", step)]


def metrics_of(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def test_the_run_folder_is_laid_out_as_on_the_local_backbone(run):
    assert [(line["step"], line["games"], line["voided"]) for line in metrics_of(run)] == [(1, 8, 0), (2, 8, 0)]
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["games"], [result["step"] for result in summary["evaluations"]]) == (2, [0, 2])
    for pattern in ("config.yaml", "swanlab/run-*", "tensorboard/events.*", "wandb/offline-run-*"):
        assert list(run.glob(pattern))


def test_the_chosen_side_is_the_one_trained(run):
    seats = [seat for game in games_of(run, 1) for seat in game["seats"]]
    assert {(seat["role"], seat["player"] == "policy") for seat in seats} == {
        ("mafia", True),
        ("detective", False),
        ("villager", False),
    }


def test_the_curriculum_and_the_judges_reach_the_workflow(run):
    assert [(line["stage"], "reward/vote_accuracy" in line) for line in metrics_of(run)] == [(0, True), (1, True)]
    assert "babble" in {seat["player"] for game in games_of(run, 2) for seat in game["seats"]}


def test_a_groups_games_differ(run):
    groups = defaultdict(set)
    for game in games_of(run, 1):
        groups[game["seed"]].add(json.dumps(game["events"]))
    assert [len(games) for games in groups.values()] == [4, 4]


def test_the_trainer_gets_one_sample_for_each_seat_that_acted_with_its_sampled_tokens(run):
    samples = 0
    for line in metrics_of(run):
        seats = tokens = 0
        for game in games_of(run, line["step"]):
            advantage, ours = game["advantages"]["mafia"], [s["name"] for s in game["seats"] if s["trainable"]]
            calls = [d for d in game["decisions"] if d["player"] in ours and d["call"] and advantage is not None]
            trained = [d for d in calls if advantage < 0 or d["ruling"] == "accepted"]
            seats += len({decision["player"] for decision in trained})
            tokens += sum(decision["call"]["reply_tokens"] for decision in trained)
        assert (line["trinity/samples"], line["trained_tokens"]) == (seats or 1, tokens)
        samples += seats
    assert samples >= 8


def test_step_2_samples_from_the_weights_of_checkpoint_1_which_plain_peft_loads(run, model):
    tokenizer = AutoTokenizer.from_pretrained(model)
    base = AutoModelForCausalLM.from_pretrained(model)
    tuned = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(model), run / "checkpoints/step-000001")

    def gap(weights, step):
        """The median distance between a first reply's recorded log-probability and the one that `weights` give."""
        gaps = []
        for game in games_of(run, step):
            ours = [seat["name"] for seat in game["seats"] if seat["trainable"]]
            for decision, prompt in conversations(game):
                if decision["player"] in ours and len(prompt) == 2:
                    ids = tokenizer.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"]
                    reply = [*tokenizer.encode(decision["call"]["reply"]), tokenizer.eos_token_id]
                    logprobs = weights(torch.tensor([ids + reply])).logits[0, len(ids) - 1 : -1].log_softmax(-1)
                    gaps.append(abs(logprobs[range(len(reply)), reply].sum().item() - decision["call"]["logprob"]))
        return sorted(gaps)[len(gaps) // 2]

    assert max(gap(base, 1), gap(tuned, 2)) < 2e-3
    assert gap(base, 2) > 1e-2


def test_a_checkpoint_can_be_played(run, mafia):
    status, output, _ = mafia("play", "--mafia", f"run:{run}", "--json", "local.cache_mb=32")
    assert (status, json.loads(output)["model_calls"] > 0) == (0, True)


def test_the_same_game_trains_through_agentscope_tuner(model, cluster, tmp_path):
    result = run_python("tests/cluster/tune.py", model, tmp_path, *GAME, env=cluster)
    assert result.returncode == 0, result.stderr[-5000:]
    rows = [json.loads(line) for line in next(tmp_path.rglob("experiences.jsonl")).read_text().splitlines()]
    assert all("Your role: Mafia" in row["prompt_text"] for row in rows)
    assert {row["reward"] for row in rows} & {0, 1}, "Every game had a forfeit, so replies are being misread."
    games = defaultdict(list)
    for row in rows:
        games[row["eid"]["batch"], row["eid"]["task"], row["eid"]["run"]].append(row["response_text"])
    assert len({tuple(replies) for key, replies in games.items() if key[:2] == (1, 0)}) > 1
    assert list(tmp_path.rglob("global_step_2/remote_checkpoint_path.txt"))


def test_a_run_in_which_every_rollout_fails_exits_non_zero(model, cluster, tmp_path):
    dead = [f"auxiliary_model.path=openai:m@http://127.0.0.1:{free_port()}/v1", "hosted.retries=0"]
    result = main(model, tmp_path, *dead, "evaluation.games=0", env=cluster)
    assert (result.returncode, "8 of 8 games were void" in result.stderr) == (1, True), result.stderr
    assert {reward for game in games_of(tmp_path, 1) for reward in game["rewards"].values()} == {None}


@pytest.mark.parametrize(
    ("config", "change", "words"),
    [
        ("cluster_tinker", {"RAY_ADDRESS": "local"}, "needs a running Ray cluster"),
        ("cluster_tinker", {"RAY_AUTH_TOKEN": "", "HOME": "/nonexistent"}, "token"),
        ("cluster_tinker", {"RAY_AUTH_TOKEN": "wrong"}, "token"),
        ("cluster_tinker", {"TINKER_BASE_URL": f"http://127.0.0.1:{free_port()}"}, "does not answer"),
        ("cluster_tinker", {"TINKER_API_KEY": ""}, "TINKER_API_KEY"),
        ("cluster", {}, "too few GPUs"),
    ],
)
def test_a_missing_part_is_named_before_anything_starts(cluster, tmp_path, config, change, words):
    result = run_python("main.py", "--config", f"configs/{config}.yaml", f"run_dir={tmp_path}", env=cluster | change)
    assert result.returncode in (1, 2)
    assert words in result.stderr.splitlines()[-1] and "Traceback" not in result.stderr, result.stderr
    assert list(tmp_path.iterdir()) == []
