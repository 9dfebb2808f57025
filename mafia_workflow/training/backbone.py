"""All that the training loop asks of a backbone."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.records.metrics import Metrics
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.traces.trajectory import Trajectory

# Waits for games that have begun, and returns them by group.
Rollout = Callable[[], list[list[Trajectory]]]


class RepeatStep(Exception):
    """The update was thrown away, and the step must be played again. A backbone raises it once a step at most."""


class Backbone(Protocol):
    """Where games are played and updates are made. It holds the policy's weights and optimiser."""

    # Where games can go on during an update: the mean gap between these samples' recorded log-probabilities and those
    # of the weights before the last update, which played them. None where games cannot.
    stale_gap: Callable[[Sequence[Sample]], float] | None
    # What the learner computes in: `float32` or `bfloat16`. None where that is a service's or a library's choice.
    dtype: str | None
    # Whether the learner scores tokens at the temperature of their sampling, so that the two should agree.
    scores_as_sampled: bool

    def begin_rollout(self, groups: Sequence[Sequence[Match]]) -> Rollout:
        """Play these matches on the present weights. Under `local.overlap`, they go on during the next update."""
        ...

    def update(self, step: int, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> Metrics:
        """Make the step's update. With no samples, the weights stay as they are."""
        ...

    def reset_optimiser(self) -> None: ...

    def set_reference(self, checkpoint: Path) -> None:
        """The KL term is to these weights from now on. Until then it is to the base model."""
        ...

    def can_save(self, step: int) -> bool:
        """Whether the weights and optimiser at the end of this step are still in hand."""
        ...

    def save(self, step: int, folder: Path) -> None:
        """Write them into an empty folder, as files that `run:` plays and that this backbone loads."""
        ...


# Opens a backbone for a plan, with the checkpoint to load if there is one.
OpenBackbone = Callable[[Plan, Path | None], AbstractContextManager[Backbone]]
