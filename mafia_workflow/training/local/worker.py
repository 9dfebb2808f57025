"""What runs in each Ray actor: one copy of the model, which plays games and, on one worker, also learns.

Every call brings the weights that it is about, so a worker that died is replaced by any fresh one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from mafia_workflow.models.checkpoint import Adapter
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.plan import Seating
from mafia_workflow.training.samples import Rollout, Sample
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

    @cached_property
    def learner(self) -> "Learner":
        # Imported here, so that the process which only directs the workers never loads PyTorch.
        from mafia_workflow.models.sampler import LocalBackend
        from mafia_workflow.training.local.learner import POLICY, Learner

        policy = self.seating.policy
        sampler = self.roster.sampler(policy.model)
        self.roster.provide(policy, LocalBackend(sampler, POLICY, policy.sampling))
        return Learner(sampler.network, self.seating.config)

    def start(self) -> tuple[State, str]:
        """Load the models. Returns the state before training, and the device in words."""
        network = self.learner.network
        if self.seating.auxiliary.kind != "control":
            self.roster.backend(self.seating.auxiliary)
        return self._state(), f"{network.device.type}, {str(network.dtype).removeprefix('torch.')}"

    def play(self, matches: Sequence[Match], adapter: Adapter) -> list[Rollout]:
        self._load(adapter)
        # Keys and values of older weights would be wrong, and a step should not depend on earlier ones.
        for sampler in self.roster.samplers.values():
            sampler.scorer.clear()
        return play_matches(matches, self.roster, Rollout.of)

    def learn(self, samples: Sequence[Sample], state: State) -> tuple[State, Metrics]:
        self._load(state.adapter)
        self.learner.load_optimiser_state(state.optimiser)
        metrics = self.learner.learn(samples)
        return self._state(), metrics

    def _load(self, adapter: Adapter) -> None:
        if adapter != self._loaded:
            self.learner.load_adapter(adapter)
            self._loaded = adapter

    def _state(self) -> State:
        self._loaded = self.learner.adapter()
        return State(self._loaded, self.learner.optimiser_state())
