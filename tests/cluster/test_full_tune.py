"""The shape of configs/cluster.yaml on a CPU: a full tune on two ranks, a model as auxiliary, and a broadcast sync."""

import json
import sys
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from mafia_workflow.checkpoint_format import saved_steps, step_folder
from tests.cluster.settings import ENGINE, ON_A_CPU
from tests.servers import process
from tests.support import ROOT, run_python
from tests.training.in_process import metrics_of
from tests.training.loop_contract import GAME, SIZE, games_of, replay_gap

pytestmark = pytest.mark.cluster


def engine_actors():
    return [each for each in psutil.Process().children(recursive=True) if "vLLMRollout" in " ".join(each.cmdline())]


@pytest.fixture(scope="module")
def run(model, cluster, tmp_path_factory):
    """Its engines freeze after step 1, so it stops. Then the same command finishes it."""
    folder = tmp_path_factory.mktemp("run")
    arguments = ["main.py", *ON_A_CPU, *GAME, *SIZE, f"model.path={model}", f"run_dir={folder}", "lora=null"]
    arguments += ["algorithm.learning_rate=1e-3", "algorithm.total_steps=3", "cluster.gpu_per_node=4"]
    arguments += [f"auxiliary_model.path={model}", f"trinity.explorer.auxiliary_models={json.dumps([ENGINE])}"]
    arguments += ["cluster.call_timeout_seconds=45"]
    with process([sys.executable, *arguments], lambda _: saved_steps(folder), cluster, 900, ROOT) as main:
        engines = engine_actors()
        assert len(engines) == 2
        for engine in engines:
            engine.suspend()
        try:
            status = main.wait(300)
        finally:
            for engine in engines:
                with suppress(psutil.NoSuchProcess):
                    engine.resume()
        stopped = status, main.log.read_text()
    result = run_python(*arguments, env=cluster)
    assert result.returncode == 0, result.stderr
    return SimpleNamespace(path=folder, stopped=stopped, log=result.stderr)


def test_an_engine_that_stops_answering_ends_the_run_with_a_message(run):
    status, output = run.stopped
    assert (status, "has stopped answering" in output, "Traceback" in output) == (1, True, False), output


def test_the_run_resumes_and_the_engines_get_each_steps_weights(run):
    assert "Resuming after step 1" in run.log
    lines = metrics_of(run.path)
    assert [(line["step"], line["voided"]) for line in lines] == [(1, 0), (2, 0), (3, 0)]
    # verl sends bfloat16. The step before's weights would be 0.06 off.
    assert max(line["logprob_gap_mean"] for line in lines) < 5e-3


def test_the_last_held_out_games_use_the_last_checkpoint(run, model):
    games, tokenizer = games_of(run.path, 3, "eval"), AutoTokenizer.from_pretrained(model)
    before, last = (AutoModelForCausalLM.from_pretrained(step_folder(run.path, step)) for step in (2, 3))
    for weight in (*before.parameters(), *last.parameters()):
        weight.data = weight.data.bfloat16().float()
    assert replay_gap(games, last, tokenizer) < 1e-3 < replay_gap(games, before, tokenizer)


def test_the_auxiliary_model_plays_the_other_side(run):
    for game in games_of(run.path, 3):
        town = [seat["name"] for seat in game["seats"] if not seat["trainable"]]
        assert any(decision["call"] for decision in game["decisions"] if decision["player"] in town)
