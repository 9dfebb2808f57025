"""Kills a real training run at random moments, and checks each time that it resumes to the uninterrupted result.

python -m tests.kills [KILLS [SEED]]
"""

import random
import signal
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from tests.servers import process
from tests.support import ROOT, run_python, tiny_settings
from tests.training.in_process import SMALL, outcome_of

# A run with all the state there is: a warm start, a curriculum, a pool of checkpoints and held-out games.
STATEFUL = ["warm_start={control: coordinated, steps: 2}", "algorithm.total_steps=5", "algorithm.refill_groups=2"]
STATEFUL += ["opponents={curriculum: [{mix: random, until_win_rate: 0.01}], window_steps: 2}"]
STATEFUL += ["opponents={mix: {past: 3, bluff: 1}, pool_size: 1}"]
STATEFUL += ["algorithm.save_interval_steps=2", "algorithm.eval_interval_steps=3", "evaluation.games=4"]


class Trials:
    def __init__(self, model, folder):
        self.folder, self.settings = Path(folder), tiny_settings(model, *SMALL, *STATEFUL)

    def finish(self, name):
        result = run_python("main.py", *self.settings, f"run_dir={self.folder / name}", env={"RAY_ADDRESS": "local"})
        assert result.returncode == 0 or "finished run" in result.stderr, result.stderr
        return outcome_of(self.folder / name)

    def stop(self, name, number, is_time):
        """Signals the command alone, and waits for all that it started to end. Returns its exit status."""
        mark, command = uuid.uuid4().hex, [sys.executable, "main.py", *self.settings, f"run_dir={self.folder / name}"]
        with process(command, lambda _: True, {"RAY_ADDRESS": "local", "KILL_TRIAL": mark}, cwd=ROOT) as main:
            while main.poll() is None and not is_time():
                time.sleep(0.005)
            main.send_signal(number)
            status, deadline = main.wait(120), time.monotonic() + 90
            while left := _marked(mark):
                assert time.monotonic() < deadline, f"Left running: {left}"
                time.sleep(0.2)
        return status

    def steps_logged(self, name):
        path = self.folder / name / "metrics.jsonl"
        return path.read_bytes().count(b"\n") if path.exists() else 0

    def after(self, name, steps, seconds):
        """A moment: this long after so many steps are logged. With -1, after the start."""
        reached = []

        def is_time():
            if (
                not reached
                and self.steps_logged(name) >= steps
                and (steps or (self.folder / name / "config.yaml").exists())
            ):
                reached.append(time.monotonic())
            return bool(reached) and time.monotonic() > reached[0] + seconds

        return is_time


def _marked(mark):
    found = []
    for each in psutil.process_iter():
        with suppress(psutil.Error):
            if each.status() != psutil.STATUS_ZOMBIE and each.environ().get("KILL_TRIAL") == mark:
                found.append(each)
    return found


def main(kills=20, seed=0):
    from tests.tiny import build

    with tempfile.TemporaryDirectory() as folder:
        trials, dice = Trials(build(Path(folder, "model")), folder), random.Random(seed)
        expected = trials.finish("steady")
        for name in map(str, range(kills)):
            steps = dice.randint(-1, 6)
            status = trials.stop(
                name, signal.SIGKILL, trials.after(name, steps, dice.uniform(0, 8 if steps < 0 else 0.3))
            )
            logged = trials.steps_logged(name)
            assert status == -signal.SIGKILL, "The run ended before it was killed."
            assert trials.finish(name) == expected
            print(f"Killed with {logged} steps logged. The adapter, figures and games are the same.", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
