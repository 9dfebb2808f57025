import json
import os
import re
import resource
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from mafia_workflow import play, preset
from mafia_workflow.config.schema import Local, Sampling, Style
from mafia_workflow.engines import pretrained
from mafia_workflow.engines.chat import Query
from mafia_workflow.exports.model_export import add_transformers_4_names, export_model, write_chat_template
from mafia_workflow.workflow.player_names import PlayerName
from mafia_workflow.workflow.traces.trace import read_traces
from mafia_workflow.workflow.training_seeds import training_seeds
from tests.support import parse_player, run_python
from tests.tiny import THINKING, build
from tests.training.in_process import Run


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path_factory.mktemp("assets")))


@pytest.mark.parametrize("merge", [False, True])
def test_plain_transformers_loads_an_export_and_gets_the_checkpoints_logits(
    mafia, saved_run, tiny, tmp_path, merge, monkeypatch
):
    monkeypatch.chdir(Path(tiny()).parent)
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


def test_a_merged_export_runs_in_float32_or_says_what_is_lost(saved_run, tiny, tmp_path, caplog):
    merged = str(tmp_path / "merged")
    export_model(parse_player(f"run:{saved_run}", Sampling(), Style()), Path(merged), merge=True)
    assert pretrained.keeping_merges(Local(), [tiny()]).dtype == "auto"
    assert pretrained.keeping_merges(Local(), [tiny(), merged]).dtype == "float32"
    assert pretrained.load(AutoModelForCausalLM, merged).dtype == torch.float32 and "rounds" not in caplog.text
    pretrained.load(AutoModelForCausalLM, merged, dtype=torch.bfloat16)
    assert "bfloat16 rounds" in caplog.text


@pytest.mark.parametrize("merge", [False, True])
def test_an_export_stops_at_the_token_that_ended_its_turns(saved_run, tiny, tmp_path, merge):
    base, tokenizer = shutil.copytree(tiny(), tmp_path / "base"), AutoTokenizer.from_pretrained(tiny())
    GenerationConfig(eos_token_id=tokenizer.pad_token_id).save_pretrained(base)
    spec = replace(parse_player(f"run:{saved_run}", Sampling(), Style()), model=str(base))
    export_model(spec, tmp_path / "out", merge)
    end_of_turn = tokenizer.convert_tokens_to_ids("<|im_end|>")
    assert GenerationConfig.from_pretrained(tmp_path / "out").eos_token_id == [end_of_turn, tokenizer.pad_token_id]


def test_an_export_prompts_a_thinking_model_as_play_did(tiny, tmp_path):
    spec = parse_player(f"hf:{tiny(template=THINKING)}", Sampling(thinking=False), Style())
    export_model(spec, tmp_path, merge=True)
    write_chat_template(spec, preset("mini"), tmp_path)
    chat = [{"role": role, "content": "Bob"} for role in ("user", "assistant", "user")]
    played, _ = pretrained.chat_template(spec.model, spec.sampling, 1000).prompt(Query(chat, 0))
    exported = AutoTokenizer.from_pretrained(tmp_path)
    assert exported.apply_chat_template(chat, tokenize=False, add_generation_prompt=True) == played
    assert pretrained.chat_template(str(tmp_path), spec.sampling, 1000).prompt(Query(chat, 0))[0] == played
    assert played.count("</think>") == 2


@pytest.mark.parametrize("kind", ["games", "speeches"])
def test_held_out_games_are_exported_only_on_request(mafia, tiny, tmp_path, kind):
    settings = ["workflow_args.answer=choice", "rules.speech=claims", "rules.max_days=1", "local.cache_mb=32"]
    (trace,) = play(f"hf:{tiny()}", "babble", overrides=settings)
    games = (json.dumps(trace | {"context": {"phase": phase}}) + "\n" for phase in ("train", "eval"))
    (tmp_path / "games.jsonl").write_text("".join(games))

    def phases(*options):
        out = tmp_path / f"{len(options)}.jsonl"
        status, _, errors = mafia("export", kind, tmp_path / "games.jsonl", "--out", out, *options)
        assert status == 0 and ("1 held-out game(s) are left out" in errors) == (not options)
        return {json.loads(line)["phase"] for line in out.read_text().splitlines()}

    assert (phases(), phases("--phase", "eval")) == ({"train"}, {"eval"})


def test_no_exported_chat_teaches_a_rejected_reply(mafia, tiny, tmp_path):
    settings = ["rules.max_days=1", "rules.discussion_rounds=0", "model.max_reply_tokens=2", "local.cache_mb=32"]
    settings += ["workflow_args.answer=text", "workflow_args.prompt=chat"]
    play(f"hf:{tiny()}", overrides=settings, out=tmp_path / "games.jsonl")
    status, _, errors = mafia("export", "games", tmp_path / "games.jsonl", "--out", tmp_path / "chats.jsonl")
    assert status == 2 and "with a rejected reply are left out" in errors
    mafia("export", "games", tmp_path / "games.jsonl", "--out", tmp_path / "chats.jsonl", "--with-rejected")
    rows = [json.loads(line) for line in (tmp_path / "chats.jsonl").read_text().splitlines()]
    weights = [message["weight"] for row in rows for message in row["messages"] if message["role"] == "assistant"]
    assert weights == [int(turn["ruling"] == "accepted") for row in rows for turn in row["turns"]] and 0 in weights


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


@pytest.mark.parametrize("rank", [64, 2], ids=["from its adapter", "from a merged model"])
def test_a_continued_runs_export_needs_no_run_folder_and_tells_all_its_training(mafia, runs, tiny, tmp_path, rank):
    (tmp_path / "seeds.jsonl").write_text('{"seed": 777777}\n')
    settings = ["workflow_args.decisions=[vote,speech,night]", "algorithm.total_steps=1", "algorithm.batch_size=1"]
    settings += [f"lora.rank={rank}", f"dataset.train={tmp_path}/seeds.jsonl", "algorithm.listening_coefficient=1"]
    moved = Run(f"run:{runs['a'].path}", tmp_path / "b", *settings).train().path.rename(tmp_path / "moved")
    (tmp_path / "seeds.jsonl").unlink()
    assert mafia("export", "model", moved, "--out", tmp_path / "out")[0] == 0
    checkpoint, ids = moved / "checkpoints/step-000001", torch.arange(20)[None]
    base = tiny() if rank == 64 else str(moved / "initial_model")
    assert parse_player(f"hf:{checkpoint}", Sampling(), Style()).model == base
    expected = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), checkpoint)
    shutil.rmtree(moved)
    exported = AutoModelForCausalLM.from_pretrained(tiny() if rank == 64 else tmp_path / "out")
    exported = PeftModel.from_pretrained(exported, tmp_path / "out") if rank == 64 else exported
    torch.testing.assert_close(exported(ids).logits, expected(ids).logits, atol=1e-4, rtol=0)
    opening, earlier, later = re.split(r" \d\. (?=\d steps)", card_of(tmp_path / "out"))
    assert f"`{Path(tiny()).name}`, after this training" in opening
    assert "listening loss" not in earlier and "The script `" in earlier
    assert "listening loss" in later and "The script `" not in later
    assert training_seeds(PlayerName.parse(f"mine=deaf:hf:{tmp_path}/out")) == {
        777777,
        *(d.seed for d in runs["a"].plan.train_deals),
    }


def test_a_card_shows_a_gain_only_with_the_probes_of_that_checkpoint(mafia, runs, tmp_path):
    run = shutil.copytree(runs["a"].path, tmp_path / "run")
    result = {"side": "town", "probe": "mimic", "label": "Against its mimic", "before": 0.5, "after": 0.49}
    result |= {"gain": -0.01, "gain_low": -0.1, "gain_high": 0.08, "established": False, "games": 200}

    def card(probed_step):
        probes = {"player": f"run:{run}@{probed_step}", "verdict": "It has learnt a tell.", "results": [result]}
        (run / "summary.json").write_text(json.dumps({"probes": probes}))
        assert mafia("export", "model", run, "--out", tmp_path / str(probed_step))[0] == 0
        return card_of(tmp_path / str(probed_step))

    probed, other = card(1), card(2)
    assert "Before training" in probed and "It has learnt a tell." in probed
    assert "| Town: Against its mimic | 200 | 50.0% | 49.0% | -1.0 (-10.0 to +8.0) | no |" in probed
    assert "Before training" not in other and "a tell" not in other and "no gain is claimed" in other


UNDER_4_57 = """
import sys, torch, transformers
assert transformers.__version__.startswith("4.57")
for folder in sys.argv[1:]:
    ids = transformers.AutoTokenizer.from_pretrained(folder).encode("<|im_start|>I suspect Bob. " * 20)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    torch.save((ids, model(torch.tensor([ids])).logits), f"{folder}/seen.pt")
"""


@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("command", "most_bytes"),
    [("model --merge", 20_000), ("model --merge", 150_000), ("model", 0), ("games", 0)],
)
def test_a_full_disk_is_one_line_and_leaves_nothing(mafia, runs, tmp_path, command, most_bytes):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, usual[1]))
    try:
        status, _, _ = mafia("export", *command.split(), runs["a"].path, "--out", tmp_path / "new/out")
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
        f"| This model as Town | 8 | {run.summary['after']:.1%} |" in card
        and "after day 2" in card
        and "answer: choice" in card
    )
    assert "| Libraries |" in card and ("Keep them in float32" in card) == bool(flags)
    machine_path = str(run.path.parent.parent).encode()
    assert [path.name for path in (tmp_path / "out").iterdir() if machine_path in path.read_bytes()] == []

    def calls(player, *overrides):
        (trace,) = play(player, overrides=["local.cache_mb=32", *overrides])
        return [(each["call"]["prompt"], each["call"]["reply"]) for each in trace["decisions"] if each["call"]]

    assert calls(f"hf:{tmp_path}/out") == calls(f"run:{run.path}") != []
    assert "投票" in str(calls(f"hf:{tmp_path}/out", "workflow_args.language=zh"))
