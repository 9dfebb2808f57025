import json
import os
import shutil
import signal
import sys
import time
from collections import Counter

import psutil
import pytest
import safetensors.torch

from mafia_workflow.config import load_config
from mafia_workflow.workflow.traces.trace import read_traces
from tests.servers import process, ray_start
from tests.support import ROOT, run_python, tiny_settings
from tests.tiny import THINKING, build_name_sayer
from tests.training.in_process import Run

SHORT = [
    "algorithm.total_steps=2",
    "algorithm.group_size=6",
    "algorithm.save_interval_steps=1",
    "evaluation.games=4",
]
FREE_TEXT = [
    "workflow_args.answer=text",
    "workflow_args.prompt=chat",
    "rules.speech=free",
    "workflow_args.on_error=forfeit",
]
FREE_TEXT += ["model.max_reply_tokens=4", "auxiliary_model.max_reply_tokens=4", "rules.max_days=2"]


def train(model, run_dir, *settings, env=None):
    result = run_python("main.py", *tiny_settings(model, f"run_dir={run_dir}", *SHORT, *settings), env=env)
    assert result.returncode == 0, result.stderr
    return result


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    scratch = {"RAY_ADDRESS": "", "RAY_TMPDIR": f"/tmp/r{os.getpid()}"}
    result = train(tiny(), folder, "monitors=[swanlab,tensorboard]", "algorithm.eval_interval_steps=1", env=scratch)
    left = [p for p in psutil.process_iter(["cmdline"]) if f"{scratch['RAY_TMPDIR']}/" in str(p.info["cmdline"])]
    shutil.rmtree(scratch["RAY_TMPDIR"])
    return folder, result, left


def test_with_no_cluster_a_private_ray_is_started_and_stopped(run):
    _, result, left_running = run
    assert "Starting Ray on this machine" in result.stderr
    assert left_running == []


def test_a_run_folder_holds_its_settings_figures_games_and_a_changed_adapter(run):
    folder, result, _ = run
    metrics, summary = lines(folder / "metrics.jsonl"), json.loads((folder / "summary.json").read_text())
    assert load_config(folder / "config.yaml").algorithm.total_steps == 2
    assert [(line["step"], line["games"], "eval_win_rate" in line) for line in metrics] == [
        (1, 12, True),
        (2, 12, True),
    ]
    assert summary["games"] == 4
    assert summary["gain_low"] < summary["gain"] == summary["after"] - summary["before"] < summary["gain_high"]
    assert "Held-out wins" in result.stdout
    games = list(read_traces(folder / "games.jsonl"))
    assert [game["context"]["phase"] for game in games] == (["eval"] * 4 + ["train"] * 12) * 2 + ["eval"] * 4
    assert {(seat["role"], seat["trainable"]) for game in games for seat in game["seats"]} == {
        ("mafia", False),
        ("detective", True),
        ("villager", True),
    }
    weights = safetensors.torch.load_file(folder / "checkpoints/step-000002/adapter_model.safetensors")
    assert all(weight.abs().max() > 0 for name, weight in weights.items() if "lora_B" in name)
    assert [control["player"] for control in summary["controls"]] == ["random", "babble"]
    assert '"state": "finished"' in (folder / "report.html").read_text()
    assert list(folder.glob("swanlab/run-*")) and list(folder.glob("tensorboard/events.*"))


def test_a_checkpoint_plays_the_held_out_games_as_its_run_did(run, mafia, tiny, tmp_path):
    folder = run[0]
    style = ["rules.speech=claims", "rules.discussion_rounds=1", "local.cache_mb=32"]
    players = ["--town", f"run:{folder}", "--mafia", f"run:{folder}@0"]
    assert mafia("play", *players, "--seeds", "1000000:1000004", "--out", tmp_path / "again", *style)[0] == 0
    last = list(read_traces(folder / "games.jsonl"))[-4:]
    assert [game["events"] for game in read_traces(tmp_path / "again")] == [game["events"] for game in last]


def test_a_run_is_never_overwritten(run, mafia, tiny):
    status, _, errors = mafia(
        "train", "--config", ROOT / "configs/config.yaml", *tiny_settings(tiny(), f"run_dir={run[0]}", *SHORT)
    )
    assert (status, "never overwritten" in errors) == (2, True)


@pytest.mark.slow
def test_after_ray_start_it_joins_every_node_and_replaces_a_killed_worker_and_node(tiny, tmp_path):
    settings = tiny_settings(tiny(), f"run_dir={tmp_path}", *SHORT, "workflow_args.trainable_target=mafia")
    command = [sys.executable, "main.py", *settings, "algorithm.total_steps=8", "evaluation.games=0"]
    with (
        ray_start(1, 1) as cluster,
        process(command, lambda output: "step 1/8" in output, cluster, cwd=ROOT) as main,
    ):
        ours = [p for p in psutil.Process().children(recursive=True) if p.name().startswith("ray::Worker")]
        assert len(ours) == 2
        os.kill(ours[0].pid, signal.SIGKILL)
        logged = len(lines(tmp_path / "metrics.jsonl"))
        while len(lines(tmp_path / "metrics.jsonl")) < logged + 2 and main.poll() is None:
            time.sleep(0.05)
        raylets = [p for p in psutil.Process().children(recursive=True) if p.name() == "raylet"]
        (second,) = [p for p in raylets if "--node_ip_address=127.0.0.3" in p.cmdline()]
        second.kill()
        assert main.wait(300) == 0
    assert [(line["step"], line["voided"]) for line in lines(tmp_path / "metrics.jsonl")] == [
        (n, 0) for n in range(1, 9)
    ]
    assert {side for game in read_traces(tmp_path / "games.jsonl") for side in game["rewards"]} == {"mafia"}


@pytest.mark.slow
def test_a_qwen3_whose_template_rewrites_history_is_trained_on_its_legal_replies(tmp_path):
    model = build_name_sayer(tmp_path / "model", players=6, architecture="qwen3", template=THINKING)
    settings = [*FREE_TEXT, "model.thinking=false", "model.max_reply_tokens=3", "rules.first_phase=day"]
    run = Run(model, tmp_path / "run", *settings, "algorithm.total_steps=1", "algorithm.group_size=8").train()
    rulings = Counter(d["ruling"] for game in run.games for d in game["decisions"] if d["call"])
    assert rulings["accepted"] > rulings.total() / 5
    assert {game["outcome"] for game in run.games} >= {"town", "draw"}
    (step,) = run.metrics
    assert step["trained_tokens"] > 0 and step["grad_norm"] > 0 and step["logprob_gap"] < 1e-4


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["tiny", "SmolLM2"])
def test_the_debug_backbone_prints_games_and_samples_and_writes_nothing(mafia, tiny, tmp_path, real):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct" if real else tiny()
    settings = tiny_settings(model, f"run_dir={tmp_path}/run", "debug.seeds=1", "local.cache_mb=256")
    status, output, _ = mafia("train", "--config", ROOT / "configs/config.yaml", "--backbone", "debug", *settings)
    assert status == 0
    assert all(words in output for words in ("Night 1.", "is voted out", "--- Sample of", "reward", "advantage", "⟦"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("seed=1", None),
        (f"dataset.eval={ROOT}/data/train.jsonl", "overlap"),
        ("dataset.train=missing.jsonl", "no such seed file"),
        ("evaluation.games=301", "holds 300 seeds"),
        ("auxiliary_model.path=reveal", "does not play mafia"),
        ("model.temperature=0", "above 0"),
    ],
)
def test_a_dry_run_checks_settings_and_seeds_and_loads_no_model(mafia, setting, words):
    settings = tiny_settings("no/such-model", setting)
    status, _, errors = mafia("train", "--config", ROOT / "configs/config.yaml", "--dry-run", *settings)
    assert (status, (words or "") in errors) == (2 if words else 0, True)


@pytest.mark.slow
def test_one_process_trains_twice_and_gets_its_environment_back(tiny, tmp_path):
    settings = tiny_settings(tiny(), "algorithm.total_steps=1", "algorithm.group_size=2", "evaluation.games=0")
    program = f"""
import os
from mafia_workflow import load_config, train
for name in "ab":
    train(load_config("configs/config.yaml", [*{settings!r}, "run_dir={tmp_path}/" + name]))
print([name for name in os.environ if name.startswith(("RAY_AUTH", "RAY_ENABLE"))], os.environ["HOME"])
"""
    result = run_python("-c", program)
    assert result.returncode == 0, result.stderr[-2000:]
    assert (tmp_path / "b/summary.json").is_file()
    assert result.stdout.splitlines()[-1] == f"[] {os.environ['HOME']}"


def test_the_debug_backbone_spells_out_a_models_terminal_escapes(mafia, tiny, monkeypatch):
    monkeypatch.setattr("mafia_workflow.backbones.debug._described", lambda *_: "\x1b[2J")
    _, output, _ = mafia("train", "--backbone", "debug", *tiny_settings(tiny(), "debug.seeds=1"))
    assert "\x1b" not in output and r"\x1b[2J" in output
