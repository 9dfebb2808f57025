"""The real training loop and worker without Ray, whose start takes longer than these tests do."""

import json
import time

from mafia_workflow.backbones.local.worker import Worker
from mafia_workflow.run import finish
from mafia_workflow.training.checkpoints import Checkpoints
from mafia_workflow.training.loop import train_on
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.run_folder import RunFolder
from mafia_workflow.workflow.trace import read_traces
from tests.support import tiny_config

SMALL = ["algorithm.group_size=4", "algorithm.batch_size=3", "algorithm.total_steps=2", "evaluation.games=0"]
SMALL += ["auxiliary_model.path=random", "workflow_args.decisions=vote", "algorithm.learning_rate=5e-3"]
SMALL += ["algorithm.refill_groups=0", "algorithm.entropy_coefficient=0"]


class InProcess:
    """`before_step` is called with each step's number, to put a fault there."""

    deaths = 0

    def __init__(self, matchmaker, before_step):
        self.worker, self.before_step = Worker(matchmaker), before_step
        self.first_state, _, self.is_deterministic = self.worker.start()

    def play(self, groups, adapter, round):
        if round[1] == 0:
            self.before_step(round[0])
        rollouts = iter(self.worker.play([match for group in groups for match in group], adapter, round))
        return [[next(rollouts) for _ in group] for group in groups]

    def begin_learning(self, *arguments):
        return lambda: self.worker.learn(*arguments)


class Run:
    def __init__(self, model, path, *settings):
        self.path, self.plan = path, Plan.of(tiny_config(model, f"run_dir={path}", *SMALL, *settings))

    def train(self, before_step=lambda step: None):
        folder = RunFolder(self.plan.config)
        with folder.claimed():
            resumed = Checkpoints(self.plan, folder).newest()
            self.pool = InProcess(self.plan.matchmaker, before_step)
            summary = train_on(self.pool, self.plan, folder, time.monotonic(), resumed)
            self.summary = finish(self.plan, folder, summary)
        return self

    @property
    def metrics(self):
        return [json.loads(line) for line in (self.path / "metrics.jsonl").read_text().splitlines()]

    @property
    def games(self):
        return list(read_traces(self.path / "games.jsonl"))


def outcome_of(path):
    """All that a run stored, less its timings."""
    lines = [json.loads(line) for line in (path / "metrics.jsonl").read_text().splitlines()]
    summary = json.loads((path / "summary.json").read_text())
    return {
        "adapter": max(path.glob("checkpoints/step-*/adapter_model.safetensors")).read_bytes(),
        "figures": [{k: v for k, v in line.items() if not k.endswith("_seconds")} for line in (*lines, summary)],
        "games": (path / "games.jsonl").read_bytes(),
    }
