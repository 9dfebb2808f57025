"""The local backbone on vLLM: a server samples, Ray actors run the games, and one learner shares the server's card."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.backbones.adapter_check import Load, check_sampler_follows, sampler_on
from mafia_workflow.backbones.local.states import StateKeeper, starting_state
from mafia_workflow.backbones.local.vllm_workers import LearnerWorker, VllmRolloutWorker
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.engines.devices import dtype_name, pick_device
from mafia_workflow.engines.vllm.connection import Connection
from mafia_workflow.engines.vllm.memory import USUAL_CHAT_TOKENS, Card, Footprint, Training
from mafia_workflow.engines.vllm.pool import VllmPool
from mafia_workflow.errors import BadInput
from mafia_workflow.ray_workers import Workers, on_this_node
from mafia_workflow.training.backbone import Rollout
from mafia_workflow.training.plan import Plan, required_lora
from mafia_workflow.training.records.metrics import Metrics
from mafia_workflow.workflow.arena import share_out
from mafia_workflow.workflow.chat_models import adapter_ranks
from mafia_workflow.workflow.concurrency import chat_tokens
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.traces.trajectory import Trajectory

log = logging.getLogger(__name__)

_MOST_ROLLOUT_WORKERS = 8


class VllmBackbone(StateKeeper):
    scores_as_sampled = True

    def __init__(self, plan: Plan, pool: VllmPool, checkpoint: Path | None) -> None:
        config = plan.config
        self._plan = plan
        self._pool = pool
        self._model = plan.players.policy.model
        _, self._dtype = pick_device(config.local)
        self.dtype: str | None = dtype_name(self._dtype)
        if config.local.vllm_url and not pool.is_served_elsewhere(self._model):
            raise BadInput(f"local.vllm_url serves {pool.others()}, and model.path is {self._model}.")

        # Workers do not share our working directory, so the learner gets the policy's resolved path.
        resolved = config.model_copy(update={"model": config.model.model_copy(update={"path": self._model})})
        self._learner = Workers(LearnerWorker, [[resolved]], [on_this_node(config.local.device)])
        self._card: Card | None = self._learner.call("card", [()])[0]
        connections = self._start_servers()
        games = self._games_in_play()
        self._players = self._start_workers(connections, games)
        untrained = starting_state(self._learner.call("start", [()])[0], plan.players)
        policy = plan.players.policy
        context_tokens = config.model.context_tokens or connections[self._model].context_tokens
        load = Load.of_a_step(config.game_rules, policy, min(games, self._games_a_step), context_tokens)
        check_sampler_follows(untrained.adapter, policy, sampler_on(pool.engine(self._model)), self._gap, load)
        super().__init__(untrained, checkpoint)
        self.stale_gap: Callable[[Sequence[Sample]], float] | None = self._stale_gap
        log.info("vLLM and the learner are ready. %d worker(s) play %d games at once.", len(self._players), games)
        # For each adapter, the rollouts that are playing with it.
        self._in_use: Counter[str] = Counter()

    def begin_rollout(self, groups: Sequence[Sequence[Match]]) -> Rollout:
        policy = self.state.adapter
        specs = {spec for group in groups for match in group for spec in match.lineup.specs}
        adapters = {(self._model, policy), *((spec.model, spec.adapter) for spec in specs if spec.adapter)}
        names = Counter(adapter.name for _, adapter in adapters)
        self._in_use += names
        self._pool.unload_old_adapters(self._in_use)
        for path, adapter in adapters:
            self._pool.load_adapter(path, adapter)
        played = share_out(groups, self._players, Trajectory.of, policy.name)

        def finish() -> list[list[Trajectory]]:
            trajectories = played()
            self._in_use -= names
            return trajectories

        return finish

    def update(self, step: int, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> Metrics:
        division = self._pool.division
        card_share = division.learner / self._card.total if division and self._card else None
        with self._pool.making_way():
            ((state, metrics),) = self._learner.call("learn", [(samples, self.state, hyperparameters, card_share)])
        self.keep(step, state)
        return metrics

    def _gap(self, adapter: Adapter, samples: Sequence[Sample]) -> float:
        with self._pool.making_way():
            return self._learner.call("gap", [(adapter, samples)])[0]

    def _stale_gap(self, samples: Sequence[Sample]) -> float:
        return self._gap(self.state_before_the_last_update.adapter, samples)

    @property
    def _games_a_step(self) -> int:
        return self._plan.config.algorithm.batch_size * self._plan.config.algorithm.group_size

    @property
    def _tokens_a_game(self) -> int:
        rules = self._plan.config.game_rules
        return rules.players * chat_tokens(rules, self._plan.players.policy)

    def _start_servers(self) -> dict[str, Connection]:
        """One for each model."""
        config = self._plan.config
        players = self._plan.players
        frozen = [spec for spec in players.frozen if spec.kind == "local"]
        ranks = adapter_ranks(frozen)
        ranks[self._model] = max(ranks.get(self._model, 0), required_lora(config).rank)
        self._pool.serve(ranks, self._training())
        for spec in (players.policy, *frozen):
            # It checks the context, before the first game.
            self._pool.template(spec.model, spec.sampling, spec.tokenizer_folder)
        connections = {path: self._pool.engine(path).connection for path in ranks}
        if self._pool.division and not config.model.context_tokens:
            log.warning("model.context_tokens is not set, so chats are held to %d tokens.", USUAL_CHAT_TOKENS)
            longest = min(connections[self._model].context_tokens, USUAL_CHAT_TOKENS)
            connections[self._model] = replace(connections[self._model], context_tokens=longest)
        return connections

    def _training(self) -> Training:
        config = self._plan.config
        model = Footprint.of(self._model, self._dtype)
        return Training(
            card=self._card,
            weights=model.weights,
            update=model.update(config),
            chat_tokens=config.model.context_tokens or USUAL_CHAT_TOKENS,
            tokens_in_play=(config.local.concurrent_games or self._games_a_step) * self._tokens_a_game,
            may_sleep=not config.local.overlap,
        )

    def _games_in_play(self) -> int:
        local, division = self._plan.config.local, self._pool.division
        if division and not local.concurrent_games:
            return division.games_that_fit(self._tokens_a_game)
        return local.games_at_once

    def _start_workers(self, connections: Mapping[str, Connection], games: int) -> Workers:
        """They share out the games that may be in play at once."""
        config = self._plan.config
        usual = max(1, min((os.cpu_count() or 1) // 2, config.algorithm.batch_size, _MOST_ROLLOUT_WORKERS))
        count = min(config.local.workers or usual, games)
        arguments = [[config, connections, len(range(place, games, count))] for place in range(count)]
        return Workers(VllmRolloutWorker, arguments, [on_this_node(None)] * count)
