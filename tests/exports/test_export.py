import json
import os
import re
import resource
import shutil
from pathlib import Path

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from mafia_workflow import play
from mafia_workflow.config.schema import Sampling, Style
from mafia_workflow.exports.model_export import add_transformers_4_names, export_model
from mafia_workflow.workflow.specs import parse_player
from mafia_workflow.workflow.traces.trace import read_traces
from tests.support import run_python
from tests.tiny import build
from tests.training.in_process import Run


@pytest.mark.quick
@pytest.mark.parametrize("merge", [False, True])
def test_plain_transformers_loads_an_export_and_gets_the_checkpoints_logits(mafia, saved_run, tiny, tmp_path, merge):
    assert mafia("export", "model", f"{saved_run}@1", "--out", tmp_path / "out", *["--merge"] * merge)[0] == 0
    ids = torch.tensor([AutoTokenizer.from_pretrained(tmp_path / "out").encode("I suspect Bob")])
    base = AutoModelForCausalLM.from_pretrained(tiny())
    untrained = base(ids).logits
    expected = PeftModel.from_pretrained(base, saved_run / "checkpoints/step-000001")(ids).logits
    assert (expected - untrained).abs().max() > 0.1
    torch.testing.assert_close(
        AutoModelForCausalLM.from_pretrained(tmp_path / "out")(ids).logits, expected, atol=1e-4, rtol=0
    )
    assert (tmp_path / "out/adapter_config.json").exists() is not merge
    assert mafia("export", "model", saved_run, "--out", tmp_path / "out")[0] == 2


def test_chosen_games_become_one_chat_per_seat(mafia, tiny, tmp_path):
    games, out = tmp_path / "games.jsonl", tmp_path / "chats.jsonl"
    style = ["workflow_args.answer=choice", "rules.speech=claims", "rules.discussion_rounds=1"]
    assert mafia("play", "--town", f"hf:{tiny()}", "--seeds", "0:8", "--out", games, *style)[0] == 0
    assert mafia("export", "games", games, "--out", out, "--won", "--role", "detective")[0] == 0
    chats = [json.loads(line) for line in out.read_text().splitlines()]
    won = [trace for trace in read_traces(games) if trace["outcome"] == "town"]
    assert 0 < len(won) < 8
    for chat, trace in zip(chats, won, strict=True):
        replies = [d["call"]["reply"] for d in trace["decisions"] if d["player"] == chat["name"] and d["call"]]
        assert [message["role"] for message in chat["messages"]] == ["system", *["user", "assistant"] * len(replies)]
        assert [message["content"] for message in chat["messages"][2::2]] == replies
    status, _, errors = mafia("export", "games", games, "--out", tmp_path / "none.jsonl", "--side", "mafia")
    assert (status, "No chat matches" in errors) == (2, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["chats.jsonl", "games.jsonl"]


def card_of(folder):
    return " ".join((folder / "README.md").read_text().split())


def test_a_continued_runs_export_needs_no_run_folder_and_its_card_tells_all_its_training(mafia, tiny, tmp_path):
    first = Run(tiny(), tmp_path / "a", "algorithm.listening_coefficient=1").train()
    every_decision = ["workflow_args.decisions=[vote,speech,night]", "algorithm.total_steps=1"]
    moved = Run(f"run:{first.path}", tmp_path / "b", *every_decision).train().path.rename(tmp_path / "moved")
    shutil.copytree(tiny(), tmp_path / "b/initial_model")
    assert mafia("export", "model", moved, "--out", tmp_path / "out")[0] == 0
    checkpoint, ids = moved / "checkpoints/step-000001", torch.arange(20)[None]
    expected = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(moved / "initial_model"), checkpoint)
    assert parse_player(f"hf:{checkpoint}", Sampling(), Style()).model == str(moved / "initial_model")
    shutil.rmtree(moved)
    exported = AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    torch.testing.assert_close(exported(ids).logits, expected(ids).logits, atol=1e-4, rtol=0)
    opening, earlier, later = re.split(r" \d\. (?=\d steps)", card_of(tmp_path / "out"))
    assert f"`{Path(tiny()).name}`, after this training" in opening
    assert "listening loss" in earlier and "The script `random`" in earlier
    assert "listening loss" not in later and "script" not in later


UNDER_4_57 = """
import sys, torch, transformers
assert transformers.__version__.startswith("4.57")
for folder in sys.argv[1:]:
    ids = transformers.AutoTokenizer.from_pretrained(folder).encode("<|im_start|>I suspect Bob. " * 20)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    torch.save((ids, model(torch.tensor([ids])).logits), f"{folder}/seen.pt")
"""


def test_transformers_4_57_gets_the_same_tokens_and_logits(tiny, tmp_path):
    if not (old := os.environ.get("TRANSFORMERS_4")):
        pytest.skip("Install transformers 4.57 into a folder, and name it in TRANSFORMERS_4.")
    llama3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    llama3 |= {"original_max_position_embeddings": 32, "rope_theta": 5e5}
    gemma = {"full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 50.0}}
    gemma |= {"sliding_attention": {"rope_type": "default", "rope_theta": 20.0}}
    shapes = {
        "qwen3": {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6}},
        "llama": {"rope_parameters": llama3},
        "gemma3_text": {"rope_parameters": gemma, "layer_types": ["sliding_attention", "full_attention"]},
    }
    for name, shape in shapes.items():
        source = build(tmp_path / f"source_{name}", name, **shape)
        export_model(parse_player(f"hf:{source}", Sampling(), Style()), tmp_path / name, merge=True)
        add_transformers_4_names(tmp_path / name)
    result = run_python("-c", UNDER_4_57, *(tmp_path / name for name in shapes), env={"PYTHONPATH": old})
    assert result.returncode == 0, result.stderr[-2000:]
    for name in shapes:
        ids, logits = torch.load(tmp_path / name / "seen.pt")
        for folder in (tmp_path / name, tmp_path / f"source_{name}"):
            assert AutoTokenizer.from_pretrained(folder).encode("<|im_start|>I suspect Bob. " * 20) == ids
            here = AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([ids])).logits
            torch.testing.assert_close(here, logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize("most_bytes", [20_000, 150_000], ids=["in the tokenizer", "in the weights"])
def test_a_full_disk_is_one_line_and_leaves_nothing(mafia, saved_run, tmp_path, most_bytes):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, usual[1]))
    try:
        status, _, _ = mafia("export", "model", saved_run, "--merge", "--out", tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert "the disk is full" in status and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["view RUN --out figure.pdf", "eval --csv a.xlsx", "play --out games.jsonl.gz"])
def test_a_name_for_another_format_is_refused(mafia, saved_run, tmp_path, command):
    *arguments, name = command.replace("RUN", str(saved_run)).split()
    status, _, errors = mafia(*arguments, tmp_path / name)
    assert (status, "another suffix" in errors, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize("flags", [[], ["--merge"]])
def test_an_export_has_a_card_and_plays_as_its_run_did(runs, mafia, tmp_path, flags):
    run = runs["a"]
    assert mafia("export", "model", run.path, "--out", tmp_path / "out", *flags)[0] == 0
    card = (tmp_path / "out/README.md").read_text()
    assert (
        f"| This model | 8 | {run.summary['after']:.1%} |" in card
        and "after day 2" in card
        and "answer: choice" in card
    )
    assert str(run.path.parent.parent) not in card

    def calls(player, *overrides):
        (trace,) = play(player, overrides=["local.cache_mb=32", *overrides])
        return [(each["call"]["prompt"], each["call"]["reply"]) for each in trace["decisions"] if each["call"]]

    assert calls(f"hf:{tmp_path}/out") == calls(f"run:{run.path}") != []
    assert "投票" in str(calls(f"hf:{tmp_path}/out", "workflow_args.language=zh"))
