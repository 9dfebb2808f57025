import os
import shutil
import signal

import pytest
import torch

from mafia_workflow.checkpoint_format import saved_steps
from mafia_workflow.config import dump_config
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.training.records.run_folder import RunFolder
from mafia_workflow.training.signals import stoppable
from tests.kills import STATEFUL
from tests.servers import fake_endpoint
from tests.training.in_process import Run, outcome_of

pytestmark = pytest.mark.slow


class Crash(Exception):
    pass


def at(step, fault):
    return lambda number: number == step and fault()


def crash():
    raise Crash


@pytest.fixture(scope="module")
def steady(tiny, tmp_path_factory):
    return Run(tiny(), tmp_path_factory.mktemp("steady"), *STATEFUL).train()


@pytest.fixture(scope="module")
def crashed_once(tiny, tmp_path_factory):
    """Steps 2 and 4 are saved on schedule, and step 5 on the way out."""
    run = Run(tiny(), tmp_path_factory.mktemp("crashed"), *STATEFUL)
    with pytest.raises(Crash):
        run.train(at(6, crash))
    assert saved_steps(run.path) == [2, 4, 5]
    return run.path


@pytest.fixture
def unfinished(tiny, crashed_once, tmp_path):
    shutil.copytree(crashed_once, tmp_path / "run")
    return lambda *settings: Run(tiny(), tmp_path / "run", *STATEFUL, *settings)


def test_a_resumed_run_equals_an_uninterrupted_one(steady, unfinished):
    run = unfinished("local.cache_mb=64", "monitors=[]")
    for name in ("games.jsonl", "metrics.jsonl"):
        with (run.path / name).open("a") as file:
            file.write('{"torn')
    assert outcome_of(run.train().path) == outcome_of(steady.path)
    assert {line["stage"] for line in run.metrics} == {0, 1}
    assert any(seat["player"] == "step 4" for game in run.games for seat in game["seats"])


@pytest.mark.parametrize("name", ["adapter_model.safetensors", "optimiser.safetensors", "checkpoint.json"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(steady, unfinished, caplog, name):
    run = unfinished()
    path = run.path / "checkpoints/step-000005" / name
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    assert outcome_of(run.train().path) == outcome_of(steady.path)
    assert "step-000005 cannot be resumed from" in caplog.text
    assert (run.path / "checkpoints/damaged-step-000005").is_dir()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_last_whole_step(tiny, tmp_path, number):
    run = Run(tiny(), tmp_path, "algorithm.total_steps=9", "algorithm.save_interval_steps=9")
    with stoppable(), pytest.raises(RunFailed, match="step 2 saved"):
        run.train(at(3, lambda: os.kill(os.getpid(), number)))
    assert saved_steps(tmp_path) == [2]


def test_a_run_that_is_ended_where_it_stopped_is_evaluated_there(unfinished):
    summary = unfinished("algorithm.total_steps=3").train().summary
    assert [result["step"] for result in summary["evaluations"]] == [0, 2, 3, 5]


def test_logs_are_kept_when_the_checkpoints_are_missing(unfinished):
    run = unfinished()
    shutil.rmtree(run.path / "checkpoints")
    with pytest.raises(BadInput, match="lost its checkpoints"):
        run.train()
    assert len(run.metrics) == 5


def test_a_folder_with_a_users_own_config_is_no_run(tiny, tmp_path):
    run = Run(tiny(), tmp_path)
    (tmp_path / "config.yaml").write_text(f"# Mine.\n{dump_config(run.plan.config)}")
    with pytest.raises(BadInput, match="is not empty"):
        run.train()


def test_changed_settings_and_seeds_are_named(unfinished, tmp_path):
    with pytest.raises(BadInput, match=r"(?s)seed was 0, and is now 1.*algorithm.group_size was 4, and is now 5"):
        unfinished("algorithm.group_size=5", "seed=1").train()
    (tmp_path / "seeds.jsonl").write_text('{"seed": 5}')
    with pytest.raises(BadInput, match="seed files have changed"):
        unfinished(f"dataset.train={tmp_path}/seeds.jsonl").train()
    assert saved_steps(tmp_path / "run") == [2, 4, 5]


def test_two_runs_cannot_share_a_folder_and_a_finished_one_is_kept(steady, unfinished):
    with RunFolder(unfinished().plan.config).claimed(), pytest.raises(BadInput, match="another run is using"):
        unfinished().train()
    with pytest.raises(BadInput, match="finished run"):
        steady.train()


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_full_disk_stops_the_run_and_it_resumes_once_there_is_room(steady, unfinished, monkeypatch):
    run, write = unfinished(), type(steady.path).write_bytes
    with monkeypatch.context() as patch, pytest.raises(RunFailed, match="disk is full"):
        full = type(run.path)("/dev/full")
        patch.setattr(
            type(run.path), "write_bytes", lambda path, data: write(full if "optimiser" in path.name else path, data)
        )
        run.train()
    assert sorted(path.name for path in run.path.glob("checkpoints/*")) == [f"step-00000{n}" for n in (2, 4, 5)]
    assert outcome_of(run.train().path) == outcome_of(steady.path)


def test_running_out_of_memory_halves_the_micro_batch_and_changes_no_game(tiny, tmp_path, caplog):
    def starve(learning):
        def allocate(_, inputs):
            if torch.is_grad_enabled() == learning and len(inputs[0]) > 400:
                torch.empty(2**60, dtype=torch.uint8)

        def install():
            run.worker.learner.model.adapters.decoder_layers[-1].mlp.act_fn.register_forward_pre_hook(allocate)

        return install

    plain = Run(tiny(), tmp_path / "plain", "algorithm.total_steps=1", "algorithm.batch_size=8").train()
    for learning in (False, True):
        run = Run(tiny(), tmp_path / str(learning), "algorithm.total_steps=1", "algorithm.batch_size=8")
        run.train(at(1, starve(learning)))
        assert run.worker.learner.model.micro_batch_tokens < 2048
        assert [game["events"] for game in run.games] == [game["events"] for game in plain.games]
        assert run.metrics[0]["grad_norm"] == pytest.approx(plain.metrics[0]["grad_norm"], rel=1e-3)
    assert "Memory ran out" in caplog.text


def test_when_most_games_are_void_the_run_stops_says_why_and_pays_no_reward(tiny, tmp_path):
    with fake_endpoint(lambda *_: (500, {}, b"overloaded")) as url:
        run = Run(tiny(), tmp_path, f"auxiliary_model.path=openai:m@{url}", "hosted.retries=0")
        with pytest.raises(RunFailed, match=r"12 of 12 games were void.*500"):
            run.train()
    assert {game["rewards"]["town"] for game in run.games} == {None}
