import functools
import gc
import json
import logging
import os
from importlib.util import find_spec

import pytest
from hypothesis import settings

from mafia_workflow import telemetry

telemetry.silence()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

for variable in ("TRINITY_MODEL_PATH", "TRINITY_AUXILIARY_MODEL_PATH", "TRINITY_CHECKPOINT_ROOT_DIR"):
    os.environ.pop(variable, None)
# Tests must never join a cluster that the developer has running.
os.environ["RAY_ADDRESS"] = "local"
# The models are tiny, so more threads would only compete with the other test processes.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# With PyTorch and transformers loaded, each full collection is slow.
gc.set_threshold(100_000)

collect_ignore = [] if find_spec("trinity") else ["cluster"]


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny model of some architecture, built once."""

    @functools.cache
    def folder(architecture="llama", **options):
        from tests.tiny import build

        return build(tmp_path_factory.mktemp(architecture), architecture, **options)

    return folder


@pytest.fixture(scope="session")
def saved_run(tiny, tmp_path_factory):
    """A run folder with two checkpoints that differ from the base model and from each other."""
    import torch

    from mafia_workflow.backbones.local.worker import Worker
    from mafia_workflow.checkpoint_format import new_checkpoint, write_adapter
    from mafia_workflow.training.players import RunPlayers
    from mafia_workflow.training.records.run_folder import RunFolder
    from tests.support import tiny_config

    folder = RunFolder(tiny_config(tiny(), f"run_dir={tmp_path_factory.mktemp('saved')}"))
    folder.create()
    worker = Worker(RunPlayers.of(folder.config))
    torch.manual_seed(0)
    for step in (1, 2):
        for weight in worker.learner.weights:
            weight.data += 0.2 * torch.randn_like(weight)
        with new_checkpoint(folder.path, step) as draft:
            write_adapter(draft, worker.learner.adapter())
    return folder.path


@pytest.fixture(scope="session")
def runs(tiny, tmp_path_factory):
    """Three finished runs. `a` and `b` differ only in their seed."""
    from tests.training.in_process import ONE_STEP, Run

    changes = {"a": ["seed=0"], "b": ["seed=1"], "c": ["algorithm.learning_rate=0.1", "auxiliary_model.path=bluff"]}
    folder = tmp_path_factory.mktemp("runs")
    return {
        name: Run(tiny(), folder / name, *ONE_STEP, "evaluation.temperature=0", *more).train()
        for name, more in changes.items()
    }


@pytest.fixture
def report(mafia):
    """Runs a command with --json, and returns what it printed."""

    def run(*arguments):
        status, output, errors = mafia(*arguments, "--json")
        assert status == 0, errors
        return json.loads(output)

    return run


@pytest.fixture
def mafia(capsys):
    """Runs the `mafia` command in this process. Returns its status, output and errors."""
    from mafia_workflow.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        return (exit.value.code, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def _logs_reach_caplog():
    """A command that ran in this process has pointed our logger at a stream that is now closed."""
    log = logging.getLogger("mafia_workflow")
    log.handlers, log.propagate = [], True
