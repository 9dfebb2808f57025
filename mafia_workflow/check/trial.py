"""A trial: the user's settings with few games and on one node, through the real training loop."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.samples import Sample, grpo_samples, step_samples
from mafia_workflow.check.findings import Trial, findings
from mafia_workflow.check.readiness import check_readiness, nearest_folder
from mafia_workflow.config import Config
from mafia_workflow.config.schema import Section
from mafia_workflow.engines.devices import pick_device
from mafia_workflow.errors import BadInput
from mafia_workflow.training.backbone import Backbone, OpenBackbone, Rollout
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.records.metrics import Metrics
from mafia_workflow.training.records.monitors import check_installed
from mafia_workflow.training.records.run_folder import RunFolder
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.traces.trace import read_traces
from mafia_workflow.workflow.traces.trajectory import Trajectory

_MOST_GAMES = 64
_FEWEST_GAMES = 4
# On a CPU, a step has about this many weights times games. That is 64 games of a 135M model, and 4 of a 3B one.
_CPU_BUDGET = 10**10
_GRPO_STEPS = 2
# An untaught policy rambles, so its games cost several times what the real run's will.
_WARM_STEPS = 8


def try_out(
    config: Config, run: Callable[[Plan, OpenBackbone], Metrics], open_backbone: OpenBackbone
) -> dict[str, Any]:
    """What `mafia check --json` prints. It leaves nothing behind but downloaded weights."""
    check_installed(config)
    plan = Plan.of(config)
    sizes = check_readiness(replace(plan, config=on_one_node(plan.config)))
    # On the run's own disk, which on a cluster is the one that every node shares.
    with _scratch_in(nearest_folder(Path(config.run_dir).parent)) as scratch:
        small = Plan.of(trial_config(plan.config, f"{scratch}/run", sizes.policy_parameters))
        summary = run(small, partial(_always_updating, open_backbone))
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
        if step == self._first_step:
            hyperparameters = replace(hyperparameters, measures_terms=True, times_both_passes=True)
        return self._backbone.update(step, samples, hyperparameters)


def trial_config(config: Config, run_dir: str, parameters: int) -> Config:
    algorithm = config.algorithm
    games = max(_FEWEST_GAMES, min(_MOST_GAMES, _CPU_BUDGET // parameters)) if _is_on_cpu(config) else _MOST_GAMES
    group_size = min(algorithm.group_size, games)
    warm_steps = min(config.warm_steps, _WARM_STEPS if games == _MOST_GAMES else 1)
    sections = {
        "algorithm": _changed(
            algorithm,
            group_size=group_size,
            batch_size=min(algorithm.batch_size, games // group_size),
            total_steps=_GRPO_STEPS,
            refill_groups=0,
            # Steps do not overlap at a checkpoint, so each is timed alone.
            save_interval_steps=1 if config.local.overlap else warm_steps + _GRPO_STEPS,
        ),
        "warm_start": config.warm_start and _changed(config.warm_start, steps=warm_steps),
        "evaluation": _changed(config.evaluation, games=0, probe_games=0, league_games=0),
        "logging": _changed(config.logging, games_per_step=None),
    }
    return on_one_node(config).model_copy(update=sections | {"run_dir": run_dir, "monitors": ()})


def on_one_node(config: Config) -> Config:
    """With one engine of each kind. The trainer gets the node's other GPUs."""
    if config.cluster.node_num == 1:
        return config
    cluster = _changed(config.cluster, node_num=1, policy_engines=1, auxiliary_engines=1)
    return config.model_copy(update={"cluster": cluster})


def _is_on_cpu(config: Config) -> bool:
    if config.backbone == "trinity" or config.local.device == "cuda":
        return False
    device, _ = pick_device(config.local)
    return device.type != "cuda"


def _changed(section: Section, **changes: Any) -> Any:
    return section.model_copy(update=changes)
