"""The local backbone on a real vLLM: servers of our own, and one that is already running."""

import sys
from types import SimpleNamespace

import psutil
import pytest

from mafia_workflow.checkpoint_format import read_adapter, saved_steps, step_folder
from mafia_workflow.config.schema import Local
from mafia_workflow.engines.vllm import pool
from mafia_workflow.engines.vllm.connection import connect
from mafia_workflow.engines.vllm.memory import GIB, Card, Training
from mafia_workflow.engines.vllm.server import Server
from mafia_workflow.workflow.traces.trace import read_traces
from tests.servers import process
from tests.support import ROOT, run_python
from tests.tiny import build
from tests.training.in_process import metrics_of
from tests.training.loop_contract import GAME, SIZE, LoopContract

pytestmark = pytest.mark.cluster

CHOICE = ["--config", "configs/gpu.yaml", *GAME, *SIZE, "workflow_args.answer=choice", "rules.speech=claims"]
CHOICE += ["algorithm.total_steps=4", "algorithm.save_interval_steps=2", "local.cache_mb=64", "local.device=cpu"]
CHOICE += ["algorithm.batch_size=3", "algorithm.group_size=8", "logging.games_per_step=null"]
CHOICE += [
    "reward.judges={win: 1, vote_accuracy: 0.1}",
    "algorithm.learning_rate=2e-3",
    "algorithm.listening_coefficient=0",
]


class TestOnVllm(LoopContract):
    @pytest.fixture(scope="class")
    @classmethod
    def command(cls, model, without_cuda):
        settings = [f"model.path={model}", "local.engine=vllm", "local.cache_mb=64", *GAME, *SIZE]
        return ["--config", "configs/cluster_1gpu.yaml", "--backbone", "local", *settings], without_cuda

    def test_no_server_outlives_the_kill_or_the_run(self, run, model):
        assert max(line["logprob_gap"] for line in metrics_of(run)[1:] if line["trained_tokens"]) < 1e-3
        assert api_servers(psutil.process_iter(), model) == []


def api_servers(processes, model):
    start = ["-m", "vllm.entrypoints.openai.api_server", "--model", model]
    return [each for each in processes if (each.as_dict(["cmdline"])["cmdline"] or [])[1:5] == start]


@pytest.fixture(scope="module")
def running(model, without_cuda):
    """A user's own server, started as docs/gpu.md says. It could sleep, if it were told to."""
    arguments = ["--enable-lora", "--max-lora-rank", "16", "--logprobs-mode", "processed_logprobs"]
    arguments += ["--dtype", "float32", "--enforce-eager", "--kv-cache-memory-bytes", str(2**26)]
    arguments += ["--worker-extension-cls", "mafia_workflow.engines.vllm.mask_repair.MaskRepair"]
    switches = {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1", "VLLM_SERVER_DEV_MODE": "1"}
    server = Server(model, arguments, without_cuda | switches)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VLLM_API_KEY", server.address.key)
        yield server
    server.stop()


@pytest.fixture(scope="module")
def runs(model, running, without_cuda, tmp_path_factory):
    """One overlapped run twice: on the running server, and on our own, which is killed in the third step."""
    steady, killed, auxiliary = (tmp_path_factory.mktemp(name) for name in ("steady", "killed", "auxiliary"))
    build(auxiliary, "llama", head_dim=32)
    command = ["main.py", *CHOICE, f"model.path={model}", f"auxiliary_model.path={auxiliary}"]
    result = run_python(*command, f"local.vllm_url={running.address.url}/v1", f"run_dir={steady}", env=without_cuda)
    assert result.returncode == 0, result.stderr
    command = [sys.executable, *command, "local.engine=vllm", f"run_dir={killed}"]
    with process(command, lambda _: saved_steps(killed), without_cuda, 600, ROOT) as main:
        children = psutil.Process(main.pid).children(recursive=True)
        assert len(api_servers(children, str(auxiliary))) == 1
        (server,) = api_servers(children, model)
        server.kill()
        assert main.wait(600) == 0, main.log.read_text()
        return SimpleNamespace(steady=steady, killed=killed, log=main.log.read_text())


def test_a_killed_server_is_started_again_and_costs_no_reward(runs):
    assert "vLLM has died" in runs.log
    steady, killed = (list(read_traces(run / "games.jsonl")) for run in (runs.steady, runs.killed))
    assert [game["rewards"] for game in killed] == [game["rewards"] for game in steady]
    assert {game["stop"] for game in killed} == {"finished"}


WATCHER = """
import time
from pathlib import Path


class Watcher:
    def __init__(self):
        self._name = time.monotonic_ns()

    def act(self, view):
        with Path(__file__).with_name("turns").open("a") as file:
            print(self._name, time.monotonic_ns(), file=file)
        return view.legal_actions[0]
"""


def test_the_first_update_comes_before_any_probe_and_games_wait_for_a_table(model, running, without_cuda, tmp_path):
    (tmp_path / "watcher.py").write_text(WATCHER)
    settings = [f"model.path={model}", f"auxiliary_model.path={tmp_path}/watcher.py:Watcher", "local.workers=2"]
    settings += ["local.concurrent_games=3", "algorithm.total_steps=1", "evaluation.probe_games=2"]
    settings += [f"local.vllm_url={running.address.url}", f"run_dir={tmp_path}/run"]
    result = run_python("main.py", *CHOICE, *settings, env=without_cuda)
    assert result.returncode == 0, result.stderr
    turns = [line.split() for line in (tmp_path / "turns").read_text().splitlines()]
    # A game has three seats of the watcher's, each made as the game begins.
    last_turns = {int(made): int(acted) for made, acted in turns}
    at_once = max(sum(made <= moment <= last for made, last in last_turns.items()) for moment in last_turns)
    assert 3 < at_once <= 3 * 3
    said = result.stdout + result.stderr
    assert said.index("learning...") < said.index("probes...")


def test_choices_change_the_adapter_and_overlapped_games_are_one_update_old(runs):
    lines = metrics_of(runs.steady)
    assert [(line["staleness"], line["illegal_rate"]) for line in lines] == [(0, 0), (1, 0), (0, 0), (1, 0)]
    assert [line["logprob_gap"] < 1e-3 for line in lines] == [True, False, True, False]
    assert read_adapter(step_folder(runs.steady, 2)) != read_adapter(step_folder(runs.steady, 4))


def test_a_running_server_gets_a_new_name_for_new_weights_keeps_none_and_is_never_put_to_sleep(runs, running):
    log = running._log.read_text()
    loaded = [line.split("'")[1] for line in log.splitlines() if "Loaded new LoRA adapter" in line]
    assert len(loaded) == len(set(loaded)) >= 4, "A test adapter is tried, and steps 0, 2 and 4 begin games."
    assert len(running.address.call("GET", "/v1/models").json()["data"]) == 1
    assert "/sleep" not in log
    with running.asleep():
        assert running.address.call("GET", "/is_sleeping").json() == {"is_sleeping": True}
    assert running.address.call("GET", "/is_sleeping").json() == {"is_sleeping": False}
    assert "/sleep" in running._log.read_text()


def test_play_gives_the_chances_that_our_own_engine_gives(runs, running, report, tmp_path):
    def first_chances(name, setting):
        report("play", "--mafia", f"run:{runs.steady}", "--seeds", "0:4", "--out", tmp_path / name, setting)
        games = read_traces(tmp_path / name)
        return [next(d["call"]["chances"] for d in game["decisions"] if d["call"]) for game in games]

    theirs, ours = first_chances("a", f"local.vllm_url={running.address.url}"), first_chances("b", "local.cache_mb=32")
    for one, other in zip(map(dict, theirs), map(dict, ours), strict=True):
        shared = one.keys() & other.keys()
        assert shared and [one[key] for key in shared] == pytest.approx([other[key] for key in shared], abs=2e-4)
        assert sum(one.values()) == pytest.approx(1, abs=1e-2)


@pytest.mark.parametrize(
    "command",
    [
        ["eval", "--mafia", "RUN@0", "--mafia", "RUN", "--no-reuse"],
        ["league", "--player", "RUN@0", "--player", "RUN", "--no-reuse"],
        ["audit", "--player", "RUN", "--side", "mafia"],
    ],
    ids=lambda command: command[0],
)
def test_the_other_commands_play_on_it(runs, running, report, command):
    before = running._log.read_text().count("POST /v1/completions")
    command = [word.replace("RUN", f"run:{runs.steady}") for word in command]
    report(*command, "--seeds", "1000000:1000002", f"local.vllm_url={running.address.url}")
    assert running._log.read_text().count("POST /v1/completions") > before + 1


def test_another_model_and_a_missing_key_are_named(running, tiny, mafia, tmp_path, monkeypatch):
    settings = [f"local.vllm_url={running.address.url}", f"run_dir={tmp_path}", "monitors=[]"]
    result = run_python("main.py", f"model.path={tiny()}", *settings)
    assert (result.returncode, f"and model.path is {tiny()}" in result.stderr) == (2, True), result.stderr
    assert connect(running.address, tiny(), tmp_path) is None
    monkeypatch.delenv("VLLM_API_KEY")
    status, _, errors = mafia("play", "--town", f"hf:{tiny()}", settings[0])
    assert (status, "VLLM_API_KEY" in errors) == (2, True)


def test_vllm_takes_the_arguments_for_a_card_that_it_shares(model, monkeypatch):
    from vllm.entrypoints.openai.cli_args import make_arg_parser
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    class Launched(Exception):
        pass

    def launch(path, arguments, environment):
        raise Launched(arguments, environment)

    monkeypatch.setattr(pool, "Server", launch)
    monkeypatch.setenv("CUDA_HOME", model)
    monkeypatch.setattr("vllm.config.device.DeviceConfig.__post_init__", lambda self: None)
    training = Training(Card(20 * GIB, 24 * GIB, "3"), GIB, 8 * GIB, 4096, tokens_in_play=10**9, may_sleep=True)
    with pytest.raises(Launched) as launched:
        pool.VllmPool(Local(dtype="bfloat16", vllm_args="--max-num-seqs 7")).serve({model: 12}, training)
    arguments, environment = launched.value.args
    parsed = make_arg_parser(FlexibleArgumentParser()).parse_args(arguments)
    assert (parsed.enable_sleep_mode, parsed.max_lora_rank, parsed.max_num_seqs) == (True, 16, 7)
    assert (parsed.gdn_prefill_backend, parsed.attention_backend) == ("triton", "FLASH_ATTN")
    assert parsed.gpu_memory_utilization == pytest.approx(15 / 24, abs=1e-3)
    assert parsed.kv_cache_memory_bytes == pytest.approx(12 * GIB, rel=1e-3)
    assert (environment["CUDA_VISIBLE_DEVICES"], environment["VLLM_SERVER_DEV_MODE"]) == ("3", "1")
