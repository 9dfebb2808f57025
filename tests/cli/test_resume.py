import signal

import pytest
import torch

from mafia_workflow.checkpoint_format import saved_steps
from tests.kills import STATEFUL, Trials
from tests.training.in_process import Run, outcome_of


@pytest.mark.slow
def test_after_kill_9_and_sigterm_the_same_command_reaches_the_uninterrupted_result(tiny, tmp_path, monkeypatch):
    # The uninterrupted run is made in this process, so the workers get its number of threads.
    monkeypatch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))
    trials = Trials(tiny(), tmp_path)
    assert trials.stop("run", signal.SIGKILL, trials.after("run", 3, 0)) == -signal.SIGKILL
    assert trials.stop("run", signal.SIGTERM, trials.after("run", 5, 0)) == 1
    assert max(saved_steps(tmp_path / "run")) == trials.steps_logged("run") >= 5
    assert trials.finish("run") == outcome_of(Run(tiny(), tmp_path / "steady", *STATEFUL).train().path)
