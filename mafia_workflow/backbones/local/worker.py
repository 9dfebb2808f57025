"""What runs in each Ray actor: one copy of the model, which plays games and, on one worker, also learns.

Every call brings the weights that it is about, so a worker that died is replaced by any fresh one. A call also
names its *round*: one step, or one set of held-out games. In the deterministic mode, no cache outlives a round.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.backbones.local.states import State, starting_state
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.garbage import seldom_collected
from mafia_workflow.training.players import RunPlayers
from mafia_workflow.training.records.metrics import Metrics
from mafia_workflow.user_code import names_code
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.traces.trajectory import Trajectory

if TYPE_CHECKING:
    from mafia_workflow.backbones.local.learner import Learner
    from mafia_workflow.engines.transformers.engine import TransformersEngine

# The engine's name for the adapter that the policy plays with.
_POLICY = "policy"


class Started(NamedTuple):
    untrained: State
    device: str
    dtype: str
    is_deterministic: bool


class Worker:
    @seldom_collected()
    def __init__(self, players: RunPlayers) -> None:
        # Imported here, so that the process which only directs the workers never loads PyTorch.
        from mafia_workflow.engines.transformers.pool import TransformersPool

        self.players = players
        self.pool = TransformersPool(players.config.local)
        self.roster = Roster(players.config.local, players.config.hosted, self.pool)
        self._playing_with: Adapter | None = None
        self._round: Hashable = None

    @cached_property
    def engine(self) -> "TransformersEngine":
        models = self.roster.models
        for spec in (self.players.policy, self.players.student, self.players.held_out_policy):
            models.provide(spec, models.on_pool(spec, _POLICY))
        return self.pool.engine(self.players.policy.model)

    @cached_property
    def learner(self) -> "Learner":
        """The learner, which shares the engine's weights, and its cache of the frozen layers' outputs."""
        from mafia_workflow.backbones.local.learner import Learner

        return Learner(self.engine.model, self.players.config, self.engine.frozen_cache)

    @property
    def is_deterministic(self) -> bool:
        chosen = self.players.config.local.deterministic
        return self.engine.model.device.type == "cpu" if chosen is None else chosen

    @seldom_collected()
    def start(self) -> Started:
        """Load the models."""
        from mafia_workflow.engines.devices import dtype_name

        model = self.learner.model
        for spec in self.players.frozen:
            if spec.kind in ("local", "endpoint"):
                self.roster.models.of(spec)
        state = starting_state(self.learner.state(), self.players)
        return Started(state, model.device.type, dtype_name(model.dtype), self.is_deterministic and self._repeats())

    def _repeats(self) -> bool:
        """Whether all that plays or scores is ours. We cannot seed an endpoint, or the user's own code."""
        config = self.players.config
        functions = (*config.reward.judges, config.algorithm.estimator, config.algorithm.loss)
        has_guests = any(spec.kind in ("own", "endpoint") for spec in self.players.frozen)
        return not (has_guests or any(map(names_code, functions)))

    def check_adapters(self, adapter: Adapter) -> None:
        """Refuse to train unless the engine follows an adapter as the learner does."""
        from mafia_workflow.backbones.adapter_check import LIGHT_LOAD, check_sampler_follows, sampler_on

        check_sampler_follows(adapter, self.players.policy, sampler_on(self.engine), self.gap, LIGHT_LOAD)

    def gap(self, adapter: Adapter, samples: Sequence[Sample]) -> float:
        return self.learner.gap(adapter, samples)

    @seldom_collected()
    def play(self, matches: Sequence[Match], adapter: Adapter, round: Hashable) -> list[Trajectory]:
        self._enter(round)
        self.play_with(adapter)
        return play_matches(matches, self.roster, Trajectory.of)

    def play_with(self, adapter: Adapter) -> None:
        if adapter != self._playing_with:
            self.engine.load_adapter(_POLICY, adapter)
            self._playing_with = adapter

    @seldom_collected()
    def learn(
        self, samples: Sequence[Sample], state: State, round: Hashable, hyperparameters: Hyperparameters
    ) -> tuple[State, Metrics]:
        self._enter(round)
        return self.learner.step(state, samples, hyperparameters)

    def _enter(self, round: Hashable) -> None:
        # A cached value is right, but its last bits depend on the micro-batch that computed it.
        if self.is_deterministic and round != self._round:
            for engine in self.pool.engines.values():
                engine.clear_cache()
        self._round = round
