import json

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from mafia_workflow.workflow.trace import read_traces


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
