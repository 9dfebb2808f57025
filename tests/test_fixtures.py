"""What users stored with format version 1. These files are never written again: every release must open them."""

import json
import os
import shutil

import pytest

import mafia_workflow
from mafia_workflow import conversations, load_config, read_traces, replay_trace
from mafia_workflow.training.plan import Plan
from tests.support import ROOT
from tests.training.in_process import Run

V1 = ROOT / "tests/fixtures/v1"


@pytest.fixture
def stored(tiny, tmp_path, monkeypatch):
    """A working directory with the stored run, whose settings name the model folder `tiny`."""
    shutil.copytree(V1, tmp_path, dirs_exist_ok=True)
    settings = tmp_path / "run/config.yaml"
    settings.write_text(settings.read_text().replace("path: tiny", f"path: {tiny()}"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "run"


def test_its_traces_open_and_replay():
    traces = list(read_traces(V1 / "run/games.jsonl"))
    assert len(traces) == 4
    for trace in traces:
        assert json.loads(json.dumps([event.to_json() for event in replay_trace(trace).events])) == trace["events"]
        assert all(prompt[0]["role"] == "system" for _, prompt in conversations(trace))


def test_its_checkpoint_plays_and_its_folder_is_viewed(stored, report, mafia):
    assert report("play", "--town", f"run:{stored}", "local.cache_mb=32")["model_calls"] > 0
    assert mafia("view", stored, "--out", "page.html")[0] == 0


def test_its_run_resumes_from_its_own_settings(stored, tiny, caplog):
    run, before = Run(tiny(), stored), (stored / "games.jsonl").read_bytes()
    run.plan = Plan.of(load_config(stored / "config.yaml"))
    assert [line["step"] for line in run.train().metrics] == [1, 2]
    assert (stored / "games.jsonl").read_bytes().startswith(before) and "cannot be resumed" not in caplog.text


def test_a_checkpoint_cannot_make_us_import_a_module(stored, mafia, tmp_path, monkeypatch):
    folder = stored / "checkpoints/step-000001"
    (tmp_path / "planted.py").write_text("open('ran', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    settings = json.loads((folder / "adapter_config.json").read_text())
    (folder / "adapter_config.json").write_text(
        json.dumps(settings | {"megatron_config": {"a": 1}, "megatron_core": "planted"})
    )
    (folder / "checkpoint.json").write_text('{"version": 1, "step": 1}')
    text = (stored / "config.yaml").read_text()
    (stored / "config.yaml").write_text(text.replace("win: 1.0", "planted:score: 1.0"))
    assert mafia("play", "--town", f"run:{stored}", "local.cache_mb=32")[0] == 0
    assert not (tmp_path / "ran").exists()


def test_the_imports_that_the_first_release_taught_still_work():
    from mafia_workflow.rules import Game, preset
    from mafia_workflow.telemetry import silence
    from mafia_workflow.workflow.traces import trace

    assert (Game, preset, trace.replay_trace) == (mafia_workflow.Game, mafia_workflow.preset, replay_trace)
    silence()
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"


def test_every_public_name_exists_and_is_documented():
    docs = (ROOT / "docs/extending.md").read_text()
    assert [
        name for name in mafia_workflow.__all__ if not getattr(mafia_workflow, name) or f"`{name}" not in docs
    ] == []
