import signal

from mafia_workflow.models.checkpoint import saved_steps
from tests.kills import Trials


def test_after_kill_9_and_sigterm_the_same_command_reaches_the_uninterrupted_result(tiny, tmp_path):
    trials = Trials(tiny(), tmp_path)
    assert trials.stop("run", signal.SIGKILL, trials.after("run", 3, 0)) == -signal.SIGKILL
    assert trials.stop("run", signal.SIGTERM, trials.after("run", 5, 0)) == 1
    assert max(saved_steps(tmp_path / "run")) == trials.steps_logged("run") >= 5
    assert trials.finish("run") == trials.finish("steady")
