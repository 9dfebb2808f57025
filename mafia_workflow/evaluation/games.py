"""Getting the games of a matchup: from the store where they were played before, and otherwise by playing."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mafia_workflow import ray_cluster
from mafia_workflow.config import Config
from mafia_workflow.errors import RunFailed
from mafia_workflow.evaluation.lineup import seated
from mafia_workflow.evaluation.runtime import runtime_of
from mafia_workflow.evaluation.store import Store
from mafia_workflow.rules import Role
from mafia_workflow.workflow.arena import play_matches, share_out
from mafia_workflow.workflow.episode import Match, Stop
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.traces.trace import Trace, trace_of

if TYPE_CHECKING:
    from mafia_workflow.ray_workers import Workers

log = logging.getLogger(__name__)


class _GameWorker:
    """Plays in this process, or as a Ray actor."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.roster = Roster(config.local, config.hosted)

    def runtime(self, spec: PlayerSpec) -> dict[str, Any]:
        return runtime_of(spec, self._config)

    def play(self, matches: Sequence[Match]) -> list[Trace]:
        return play_matches(matches, self.roster, trace_of)


class Games(ExitStack):
    """A context, because it joins Ray if a cluster is up when a model first has to play."""

    def __init__(
        self,
        config: Config,
        store: Path | None,
        advance: Callable[[int], None] = lambda _: None,
        roles: Mapping[Role, PlayerSpec] | None = None,
    ) -> None:
        super().__init__()
        self.config, self._store, self._advance = config, store, advance
        # These roles have a player of their own, in every game.
        self.roles = roles or {}
        self.played = self.reused = 0
        self._here = _GameWorker(config)
        self.callback(self._here.roster.close)
        self._workers: Workers | None = None
        self._looked_for_ray = False

    def between(self, town: PlayerSpec, mafia: PlayerSpec, seeds: Sequence[int]) -> Iterator[Trace]:
        """One trace for each seed, in no set order."""
        match = seated(self.config, town, mafia, self.roles)
        # Controls play a game faster than it can be read back.
        has_models = any(spec.is_a_model for spec in match.specs)
        # A player object cannot leave this process, and a user's code may have changed since a game was stored.
        workers = self._ray() if has_models and all(spec.code is None for spec in match.specs) else None
        is_reusable = has_models and all(spec.kind != "own" for spec in match.specs)
        store = self._open_store(match, workers) if is_reusable else None
        wanted = set(seeds)
        for trace in store.read() if store else ():
            if trace["seed"] in wanted:
                wanted.remove(trace["seed"])
                self.reused += 1
                self._advance(1)
                yield trace
        missing = [seed for seed in seeds if seed in wanted]

        def keep(trace: Trace) -> Trace:
            """As each game ends, so that an interruption loses none that has."""
            if store and trace["stop"] == Stop.FINISHED:
                store.add(trace)
            self.played += 1
            self._advance(1)
            return trace

        size = self.config.local.concurrent_games * (len(workers) if workers else 1)
        for start in range(0, len(missing), size):
            matches = [replace(match, seed=seed) for seed in missing[start : start + size]]
            if workers:
                traces = [keep(trace) for (trace,) in share_out([[match] for match in matches], workers, trace_of)()]
            else:
                traces = play_matches(matches, self._here.roster, lambda episode: keep(trace_of(episode)))
            finished = any(trace["stop"] == Stop.FINISHED for trace in traces)
            if not finished and (len(traces) == size or len(traces) == len(seeds)):
                raise RunFailed(f"Every game of {town.label} against {mafia.label} was void. {traces[0]['outage']}")
            yield from traces

    def _open_store(self, match: Match, workers: "Workers | None") -> Store | None:
        if self._store is None:
            return None
        players = list(match.players.values())
        by_spec = {
            spec: workers.call("runtime", [(spec,)])[0] if workers else self._here.runtime(spec)
            for spec in set(players)
        }
        runtimes = [by_spec[spec] for spec in players]
        return Store(self._store, match.rules, players, [*runtimes, match.beliefs and match.beliefs.model_dump()])

    def _ray(self) -> "Workers | None":
        # A server at `local.vllm_url` does the work, and other nodes may not reach it.
        if not self._looked_for_ray and not self.config.local.vllm_url and ray_cluster.running_address():
            self.enter_context(ray_cluster.connect(ray_cluster.passed_on(*self.config.hosted.key_variables)))
            from mafia_workflow.ray_workers import Workers, placements

            shares = placements(ray_cluster.nodes(), self.config.local.device, self.config.local.workers)
            self._workers = Workers(_GameWorker, [[self.config]] * len(shares), shares)
        self._looked_for_ray = True
        return self._workers
