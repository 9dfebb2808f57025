"""What runs in each Ray actor: one copy of the model, which plays games and, on one worker, also learns.

Every call brings the weights that it is about, so a worker that died is replaced by any fresh one. A call also
names its *round*: one step, or one set of held-out games. In the deterministic mode, no cache outlives a round.
"""

import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from mafia_workflow.models.checkpoint import Adapter
from mafia_workflow.training.local.lesson import Lesson
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.samples import Rollout, Sample
from mafia_workflow.training.seating import Seating
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.roster import Roster

if TYPE_CHECKING:
    from mafia_workflow.training.local.learner import Learner


@dataclass(frozen=True)
class State:
    adapter: Adapter
    optimiser: bytes


class Worker:
    def __init__(self, seating: Seating) -> None:
        self.seating = seating
        self.roster = Roster(seating.config.local, seating.config.hosted)
        self._loaded: Adapter | None = None
        self._round: Hashable = None

    @cached_property
    def learner(self) -> "Learner":
        # Imported here, so that the process which only directs the workers never loads PyTorch.
        from mafia_workflow.models.dictation import Dictation
        from mafia_workflow.models.sampler import LocalBackend
        from mafia_workflow.training.local.learner import POLICY, Learner

        policy = self.seating.policy
        sampler = self.roster.sampler(policy.model)
        backend = LocalBackend(sampler, POLICY, policy.sampling)
        self.roster.provide(policy, backend)
        if self.seating.config.warm_start:
            self.roster.provide(self.seating.pupil, Dictation(backend.template))
        return Learner(sampler.scorer, self.seating.config)

    @property
    def is_deterministic(self) -> bool:
        chosen = self.seating.config.local.deterministic
        return self.learner.network.device.type == "cpu" if chosen is None else chosen

    def start(self) -> tuple[State, str, bool]:
        """Load the models. Returns the state before training, the device in words, and whether it is deterministic."""
        network = self.learner.network
        for spec in (self.seating.auxiliary, *self.seating.opponents.values()):
            if spec.kind != "control":
                self.roster.backend(spec)
        device = f"{network.device.type}, {str(network.dtype).removeprefix('torch.')}"
        return self._state(), device, self.is_deterministic

    def play(self, matches: Sequence[Match], adapter: Adapter, round: Hashable) -> list[Rollout]:
        self._prepare(adapter, round)
        return play_matches(matches, self.roster, Rollout.of)

    def learn(
        self, samples: Sequence[Sample], state: State, round: Hashable, lesson: Lesson | None = None
    ) -> tuple[State, Metrics]:
        self._prepare(state.adapter, round)
        self.learner.load_optimiser_state(state.optimiser)
        began = time.monotonic()
        metrics = self.learner.learn(samples, lesson) | {"learner_seconds": time.monotonic() - began}
        return self._state(), metrics

    def _prepare(self, adapter: Adapter, round: Hashable) -> None:
        # A cached value is right, but its last bits depend on the pass that computed it.
        if self.is_deterministic and round != self._round:
            for sampler in self.roster.samplers.values():
                sampler.scorer.clear()
        self._round = round
        if adapter != self._loaded:
            self.learner.load_adapter(adapter)
            self._loaded = adapter

    def _state(self) -> State:
        self._loaded = self.learner.adapter()
        return State(self._loaded, self.learner.optimiser_state())
