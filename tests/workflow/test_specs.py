"""A player's text, and a run's record of what made it."""

import sys

import pytest

import mafia_workflow.cli  # noqa: F401 - A command is recorded only when it is ours.
from mafia_workflow import BadInput
from mafia_workflow.config.schema import Sampling, Style
from mafia_workflow.workflow.player_names import PlayerName
from mafia_workflow.workflow.provenance import provenance_rows, record_start
from tests.support import parse_player


def player(text):
    return parse_player(text, Sampling(), Style())


def test_a_short_name_changes_only_the_label(saved_run):
    named, plain = player(f"base=deaf:run:{saved_run}@1"), player(f"deaf:run:{saved_run}@1")
    assert (named.label, str(named.name)) == ("base", plain.label)
    assert (named.adapter, named.name.wrappers) == (plain.adapter, ("deaf",))
    assert PlayerName.parse(f"base=deaf:run:{saved_run}@1") == PlayerName(f"{saved_run}@1", "run", ("deaf",), "base")


def test_an_equals_sign_in_a_path_is_no_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "seed=0").mkdir()
    (tmp_path / "seed=0/mine.py").write_text("def bot(view):\n    return None\n")
    assert player("seed=0/mine.py:bot").label == "seed=0/mine.py:bot"
    assert player("hf:seed=0").label == "hf:seed=0"


def test_azures_version_is_the_one_query_that_an_address_may_have():
    address = "https://example.test/openai/deployments/mine"
    assert player(f"openai:m@{address}?api-version=2024-10-21").base_url == f"{address}?api-version=2024-10-21"
    for query in ("?key=1", "?api-version=1&api-key=1", "?api-version=1#key", "?secret"):
        with pytest.raises(BadInput, match="no query but"):
            player(f"openai:m@{address}{query}")


def test_provenance_has_the_command_without_its_secrets_addresses_and_paths(tmp_path, monkeypatch):
    arguments = ["train", "--config", "/home/ada lovelace/private/mine.yaml", "backbone=trinity", "run_dir=runs/a"]
    arguments += ["model.path=Qwen/Qwen3-4B", "dataset.train=../private/a.jsonl", "reward.judges={~/private/j.py:f: 1}"]
    arguments += ["auxiliary_model.path=openai:m@https://private.test/v1", "hosted.extra_body={token: private}"]
    monkeypatch.setattr(sys, "argv", ["/home/ada/private/bin/mafia", *arguments])
    record_start(tmp_path)
    rows = dict(provenance_rows(tmp_path))
    assert rows["Command"].startswith("mafia train --config .../mine.yaml backbone=trinity run_dir=runs/a model.")
    assert "model.path=Qwen/Qwen3-4B" in rows["Command"]
    assert "torch 2." in rows["Libraries"] and "cores" in rows["Hardware"] and "mafia-workflow" in rows["Package"]
    stored = (tmp_path / "provenance.json").read_text()
    assert "private" not in stored and "lovelace" not in stored

    monkeypatch.setattr(sys, "argv", ["mafia", "train", "algorithm.total_steps=9"])
    record_start(tmp_path)
    ((label, text),) = provenance_rows(tmp_path)[len(rows) :]
    assert label.startswith("Command, resumed on") and text == "mafia train algorithm.total_steps=9"
    (tmp_path / "provenance.json").write_text('{"starts": [{}]}')
    assert provenance_rows(tmp_path) == []
