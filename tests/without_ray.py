"""Commands that train, on the real loop and worker but without Ray, whose start takes longer than their steps."""

from contextlib import nullcontext
from pathlib import Path

from mafia_workflow.backbones.local.backbone import LocalBackbone
from mafia_workflow.run import BACKBONES
from tests.training.in_process import InProcess


class Steps(list):
    """The run and the number of each step that was trained. Each of `faults` is raised once, in place of its step."""

    def __init__(self):
        self.faults = {}


def train_without_ray(monkeypatch):
    trained = Steps()

    def open_backbone(plan, checkpoint):
        def before_step(step):
            key = Path(plan.config.run_dir).name, step
            if key in trained.faults:
                raise trained.faults.pop(key)
            trained.append(key)

        return nullcontext(LocalBackbone(InProcess(plan.players, before_step), False, checkpoint))

    monkeypatch.setitem(BACKBONES, "local", open_backbone)
    return trained
