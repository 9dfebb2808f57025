"""Real Trinity against SkyRL's Tinker-compatible server, on a CPU. Nothing is stood in for."""

import json
import os
import shutil
from collections import defaultdict
from pathlib import Path

import pytest
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from mafia_workflow.checkpoint_format import step_folder
from tests.servers import free_port, process, ray_start
from tests.support import ROOT, run_python
from tests.tiny import build_name_sayer
from tests.training.in_process import metrics_of
from tests.training.loop_contract import GAME, SIZE, belief_gap, games_of, replay_gap

pytestmark = pytest.mark.cluster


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
    # JAX compiles again for each size of batch, so they all have one sequence.
    sizes = {"max_lora_adapters": 10, "max_lora_rank": 8, "sample_max_num_sequences": 1, "train_micro_batch_size": 1}
    command += ["--backend-config", json.dumps(sizes)]
    tinker = {"TINKER_BASE_URL": f"http://127.0.0.1:{port}", "TINKER_API_KEY": "tml-dummy"}
    server = process(command, lambda output: "Uvicorn running" in output, {"JAX_PLATFORMS": "cpu"}, cwd=folder)
    with server, ray_start(16, env=tinker) as ray:
        yield ray | tinker


@pytest.fixture(scope="module")
def run(model, cluster, tmp_path_factory):
    """Step 1 is a warm start, and step 2 is GRPO's."""
    folder = tmp_path_factory.mktemp("run")
    settings = [*GAME, *SIZE, f"model.path={model}", f"run_dir={folder}", "evaluation.games=1"]
    settings += ["warm_start={control: random, steps: 1}", "algorithm.total_steps=1", "algorithm.batch_size=1"]
    settings += ["algorithm.kl_coefficient=0.1", "beliefs={method: ballot, when: vote}"]
    settings += [f'reward.judges=[win, "{ROOT}/tests/cluster/judges.py:by_rollout"]']
    result = run_python("main.py", "--config", "configs/cluster_tinker.yaml", *settings, env=cluster)
    assert result.returncode == 0, result.stderr
    return folder


def test_each_step_samples_from_the_last_ones_weights_which_plain_peft_loads(run, model):
    lines = metrics_of(run)
    assert [(line["step"], line["games"], line["voided"]) for line in lines] == [(1, 4, 0), (2, 4, 0)]
    assert lines[1]["logprob_gap_mean"] < 1e-3

    tokenizer = AutoTokenizer.from_pretrained(model)

    def gap(games, step):
        base = AutoModelForCausalLM.from_pretrained(model)
        return replay_gap(games, PeftModel.from_pretrained(base, step_folder(run, step)) if step else base, tokenizer)

    training, held_out = games_of(run, 2), games_of(run, 2, "eval")
    assert max(gap(games_of(run, 0, "eval"), 0), gap(training, 1), gap(held_out, 2)) < 2e-3
    # How far an update moves these few replies is luck, so older weights are judged beside the right ones.
    assert gap(training, 0) > 5 * gap(training, 1)
    assert gap(held_out, 1) > 5 * gap(held_out, 2)


def test_a_belief_has_the_odds_that_plain_transformers_gives(run, model):
    assert belief_gap(games_of(run, 0, "eval")[0], AutoModelForCausalLM.from_pretrained(model), model) < 2e-3


def test_after_a_warm_start_the_kl_term_is_to_its_weights(run):
    warm, first = metrics_of(run)
    assert warm["loss/imitation"] > 0 and first["kl"] < 1e-6


def test_the_same_game_trains_through_agentscope_tuner(model, cluster, tmp_path):
    result = run_python("tests/cluster/tune.py", model, tmp_path, *GAME, env=cluster)
    assert result.returncode == 0, result.stderr[-5000:]
    rows = [json.loads(line) for line in next(tmp_path.rglob("experiences.jsonl")).read_text().splitlines()]
    assert all("your role is Mafia" in row["prompt_text"] for row in rows)
    assert {row["reward"] for row in rows} & {0, 1}, "Every game had a forfeit, so replies are being misread."
    games = defaultdict(list)
    for row in rows:
        games[row["eid"]["batch"], row["eid"]["task"], row["eid"]["run"]].append(row["response_text"])
    assert len({tuple(replies) for key, replies in games.items() if key[:2] == (1, 0)}) > 1
    assert list(tmp_path.rglob("global_step_2/remote_checkpoint_path.txt"))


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
