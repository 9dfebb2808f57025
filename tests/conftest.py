import functools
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

collect_ignore = [] if find_spec("trinity") else ["cluster"]


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny model of some architecture, built once."""

    @functools.cache
    def folder(architecture="llama", **options):
        from tests.tiny import build

        return build(tmp_path_factory.mktemp(architecture), architecture, **options)

    return folder


@pytest.fixture
def mafia(capsys):
    """Runs the `mafia` command in this process. Returns its status, output and errors."""
    from mafia_workflow.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        return (exit.value.code, *capsys.readouterr())

    return run
