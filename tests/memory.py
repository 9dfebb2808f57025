"""Whether memory stays flat over 100,000 scripted games and over 200 training steps of a tiny model.

python -m tests.memory
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import ROOT, tiny_settings
from tests.tiny import build
from tests.training.in_process import SMALL

MOST_GROWTH = 1.1


def megabytes(process):
    """Over the command and all that it started. A page that several share is counted once."""
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            total += each.memory_full_info().pss
    return total // 2**20


def watch(name, arguments, has_begun):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-c", "from mafia_workflow.cli import main; main()", *arguments]
    process, readings = psutil.Popen(command, cwd=ROOT, env=os.environ | {"RAY_ADDRESS": "local"}, **quiet), []
    while process.poll() is None:
        readings += [megabytes(process)] if has_begun() else []
        time.sleep(1)
    assert process.returncode == 0
    peaks = [max(readings[len(readings) * part // 4 : len(readings) * (part + 1) // 4]) for part in range(4)]
    print(f"{name}: peak MiB in each quarter: {peaks}", flush=True)
    assert peaks[3] <= MOST_GROWTH * peaks[1]


def main():
    with tempfile.TemporaryDirectory() as folder:
        games, run = Path(folder, "games.jsonl"), Path(folder, "run")
        play = ["play", "--town", "reveal", "--mafia", "bluff", "--seeds", "0:100000", "--out", str(games)]
        watch("100,000 scripted games", play, games.exists)
        settings = [
            f"run_dir={run}",
            "algorithm.total_steps=200",
            "algorithm.save_interval_steps=5",
            "opponents.mix=[past,bluff]",
        ]
        train = ["train", *tiny_settings(build(Path(folder, "model")), *SMALL, *settings)]
        watch("200 training steps", train, (run / "metrics.jsonl").exists)


if __name__ == "__main__":
    main()
