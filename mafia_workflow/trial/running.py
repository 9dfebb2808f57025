"""Running a trial through the real training loop."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.samples import Sample, grpo_samples, step_samples
from mafia_workflow.config import Config
from mafia_workflow.errors import BadInput
from mafia_workflow.readiness.checks import check_readiness, nearest_folder
from mafia_workflow.run import BACKBONES, OpenBackbone, run
from mafia_workflow.training.backbone import Backbone, Rollout
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.records.metrics import Metrics
from mafia_workflow.training.records.monitors import check_installed
from mafia_workflow.training.records.run_folder import RunFolder
from mafia_workflow.trial.findings import Trial, findings
from mafia_workflow.trial.shrinking import on_one_node, trial_config
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.traces.trace import read_traces
from mafia_workflow.workflow.traces.trajectory import Trajectory


def check(config: Config, open_backbone: OpenBackbone | None = None) -> dict[str, Any]:
    """What `mafia check --json` prints. It leaves nothing behind but downloaded weights."""
    if config.backbone == "debug":
        raise BadInput("backbone: `debug` trains nothing, so there is nothing to check.")
    check_installed(config)
    plan = Plan.of(config)
    sizes = check_readiness(replace(plan, config=on_one_node(plan.config)))
    # On the run's own disk, which on a cluster is the one that every node shares.
    with _scratch_in(nearest_folder(Path(config.run_dir).parent)) as scratch:
        small = Plan.of(trial_config(plan.config, f"{scratch}/run", sizes.policy_parameters))
        summary = run(small, partial(_always_updating, open_backbone or BACKBONES[config.backbone]))
        folder = RunFolder(small.config)
        games = list(read_traces(folder.path / "games.jsonl"))
        trial = Trial(small, folder.metrics(), games, summary["wall_seconds"], folder.lengths()["games.jsonl"])
    return findings(plan, sizes, trial, RunFolder(plan.config).refusal())


def _scratch_in(folder: Path) -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(prefix=".mafia-check-", dir=folder, ignore_cleanup_errors=True)
    except OSError as error:
        raise BadInput(f"run_dir: {folder} cannot be written: {error.strerror}.") from None


@contextmanager
def _always_updating(open_backbone: OpenBackbone, plan: Plan, checkpoint: Path | None) -> Iterator[Any]:
    with open_backbone(plan, checkpoint) as backbone:
        yield _AlwaysUpdating(backbone, first_step=plan.config.warm_steps + 1)


class _AlwaysUpdating:
    """A backbone that makes an update even when no group has a signal, so that the learner is tried and timed."""

    def __init__(self, backbone: Backbone, first_step: int) -> None:
        self._backbone = backbone
        self._first_step = first_step
        self._first_group: list[Trajectory] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backbone, name)

    def begin_rollout(self, groups: Sequence[Sequence[Match]]) -> Rollout:
        rollout = self._backbone.begin_rollout(groups)

        def finish() -> list[list[Trajectory]]:
            played = rollout()
            self._first_group = played[0]
            return played

        return finish

    def update(self, step: int, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> Metrics:
        if not samples:
            # A negative advantage, because a rejected reply is trained only then.
            games = [grpo_samples(game.sequences, -1.0, {}) for game in self._first_group]
            samples = step_samples(games, length_normalisation=False)
        # The extra passes are made in the update that is not timed.
        measures_terms = hyperparameters.measures_terms or step == self._first_step
        return self._backbone.update(step, samples, replace(hyperparameters, measures_terms=measures_terms))
