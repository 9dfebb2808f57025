"""The real training loop and worker without Ray, whose start takes longer than these tests do."""

import json
from contextlib import nullcontext

from mafia_workflow.backbones.local.backbone import LocalBackbone
from mafia_workflow.backbones.local.worker import Worker
from mafia_workflow.run import run
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.traces.trace import read_traces
from tests.support import tiny_config

SMALL = ["algorithm.group_size=4", "algorithm.batch_size=3", "algorithm.total_steps=2", "evaluation.games=0"]
SMALL += ["auxiliary_model.path=random", "workflow_args.decisions=vote", "algorithm.learning_rate=5e-3"]
SMALL += ["algorithm.refill_groups=0", "algorithm.entropy_coefficient=0"]
ONE_STEP = ["algorithm.total_steps=1", "evaluation.games=8", "evaluation.controls=[random]", "rules.max_days=2"]


class InProcess:
    """In the place of `ray_workers.Workers`. `before_step` is called with each step's number, to put a fault there."""

    deaths = 0

    def __init__(self, players, before_step):
        self.worker, self.before_step = Worker(players), before_step
        self._count = 2 if players.config.local.overlap else 1

    def __len__(self):
        return self._count

    def split_off_first(self):
        self._count = 1
        return self

    def shared(self, value):
        return value

    def begin(self, method, calls):
        if method == "play":
            step, phase = calls[0][-1]
            if phase == "training":
                self.before_step(step)
        return lambda: [getattr(self.worker, method)(*arguments) for arguments in calls]

    def call(self, method, calls):
        return self.begin(method, calls)()


def open_in_process(plan, checkpoint):
    workers = InProcess(plan.players, lambda step: None)
    return nullcontext(LocalBackbone(workers, plan.config.local.overlap, checkpoint))


class Run:
    def __init__(self, model, path, *settings):
        self.path, self.plan = path, Plan.of(tiny_config(model, f"run_dir={path}", *SMALL, *settings))

    def train(self, before_step=lambda step: None):
        def open_backbone(plan, checkpoint):
            workers = InProcess(plan.players, before_step)
            self._workers = workers
            return nullcontext(LocalBackbone(workers, plan.config.local.overlap, checkpoint))

        self.summary = run(self.plan, open_backbone)
        return self

    @property
    def worker(self):
        return self._workers.worker

    def replace_worker(self):
        """As Ray does after a worker's death."""
        self._workers.worker = Worker(self.plan.players)

    @property
    def metrics(self):
        return metrics_of(self.path)

    @property
    def games(self):
        return list(read_traces(self.path / "games.jsonl"))


def metrics_of(path):
    return [json.loads(line) for line in (path / "metrics.jsonl").read_text().splitlines()]


def outcome_of(path):
    """All that a run stored, less its timings."""
    lines = metrics_of(path)
    summary = json.loads((path / "summary.json").read_text())
    return {
        "adapter": max(path.glob("checkpoints/step-*/adapter_model.safetensors")).read_bytes(),
        "figures": [{k: v for k, v in line.items() if not k.endswith("_seconds")} for line in (*lines, summary)],
        "games": (path / "games.jsonl").read_bytes(),
    }
