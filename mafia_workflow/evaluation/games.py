"""Getting the games of a matchup: from the store where they were played before, and otherwise by playing."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mafia_workflow import ray_cluster
from mafia_workflow.config import Config
from mafia_workflow.engines.selection import uses_vllm
from mafia_workflow.errors import RunFailed
from mafia_workflow.evaluation.arguments import match_of
from mafia_workflow.evaluation.store import ServedFiles, Store, matchup_file
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.players.scripted.delegation import is_delegated
from mafia_workflow.rules import Ask, Game, Role, Rules
from mafia_workflow.workflow.arena import play_matches, share_out
from mafia_workflow.workflow.episode import Match, Stop
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.player_names import PlayerName
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.traces.trace import Trace, trace_of

if TYPE_CHECKING:
    from mafia_workflow.ray_workers import Workers

_SCRIPTED_GAMES = 20


class _GameWorker:
    """Plays in this process, or as a Ray actor."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.roster = Roster(config.local, config.hosted)

    def runtime(self, spec: PlayerSpec) -> dict[str, Any]:
        return _runtime_of(spec, self._config)

    def play(self, matches: Sequence[Match]) -> list[Trace]:
        return play_matches(matches, self.roster, trace_of)


class Games(ExitStack):
    """The games of one command. It is a context, because it joins a running Ray cluster when a model first plays.

    With `reuse=None`, a served model's stored games only finish an interrupted command with the same `command`
    and seeds. True also takes those of a finished one, and False leaves the store alone.
    """

    def __init__(
        self,
        config: Config,
        store: Path | None,
        advance: Callable[[int], None] = lambda _: None,
        reuse: bool | None = None,
        command: Sequence[str | PlayerName] = (),
    ) -> None:
        super().__init__()
        self.config = config
        self._store = None if reuse is False else store
        self._advance = advance
        self._served = ServedFiles(list(map(str, command)), take_newest=bool(reuse))
        self.push(self._finish)
        self.played = self.reused = 0
        self._here = _GameWorker(config)
        self.callback(self._here.roster.close)
        self._workers: Workers | None = None
        self._looked_for_ray = False

    def of(self, lineup: Lineup, seeds: Sequence[int]) -> Iterator[Trace]:
        """One trace for each seed, in no set order."""
        match = match_of(self.config, lineup, 0)
        # Controls play a game faster than it can be read back.
        has_models = any(spec.is_a_model for spec in lineup.specs)
        # A player object cannot leave this process, and a user's code may have changed since a game was stored.
        workers = self._ray() if has_models and all(spec.code is None for spec in lineup.specs) else None
        is_reusable = has_models and all(spec.kind != "own" for spec in lineup.specs)
        store = self._open_store(match, seeds, workers) if is_reusable else None
        wanted = set(seeds)
        for trace in store.read() if store else ():
            if trace["seed"] in wanted:
                wanted.remove(trace["seed"])
                self.reused += 1
                self._advance(1)
                yield trace
        missing = [seed for seed in seeds if seed in wanted]

        def keep(trace: Trace) -> Trace:
            """Store each game as it ends, so that an interruption loses no finished one."""
            if store and trace["stop"] == Stop.FINISHED:
                store.add(trace)
            self.played += 1
            self._advance(1)
            return trace

        size = self.config.local.games_at_once * (len(workers) if workers else 1)
        for start in range(0, len(missing), size):
            matches = [replace(match, seed=seed) for seed in missing[start : start + size]]
            if workers:
                traces = [keep(trace) for (trace,) in share_out([[match] for match in matches], workers, trace_of)()]
            else:
                traces = play_matches(matches, self._here.roster, lambda episode: keep(trace_of(episode)))
            finished = any(trace["stop"] == Stop.FINISHED for trace in traces)
            if not finished and (len(traces) == size or len(traces) == len(seeds)):
                players = " and ".join(dict.fromkeys(spec.label for spec in lineup.players.values()))
                raise RunFailed(f"Every game of {players} was void. {traces[0]['outage']}")
            yield from traces

    def _finish(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            self._served.finish()

    def _open_store(self, match: Match, seeds: Sequence[int], workers: "Workers | None") -> Store | None:
        if self._store is None:
            return None
        players = list(match.lineup.players.values())
        by_spec = {
            spec: workers.call("runtime", [(spec,)])[0] if workers else self._here.runtime(spec)
            for spec in set(players)
        }
        runtimes = [by_spec[spec] for spec in players]
        beliefs = match.beliefs and match.beliefs.model_dump()
        path = matchup_file(self._store, match.rules, players, [*runtimes, beliefs, sorted(match.lineup.trainable)])
        is_served = self.config.local.vllm_url or any(spec.kind == "endpoint" for spec in players)
        return Store(self._served.file_for(path, seeds) if is_served else path)

    def _ray(self) -> "Workers | None":
        # A server at `local.vllm_url` does the work, and other nodes may not reach it.
        if not self._looked_for_ray and not self.config.local.vllm_url and ray_cluster.running_address():
            self.enter_context(ray_cluster.connect(ray_cluster.passed_on(*self.config.hosted.key_variables)))
            from mafia_workflow.ray_workers import Workers, placements

            shares = placements(ray_cluster.nodes(), self.config.local.device, self.config.local.workers)
            self._workers = Workers(_GameWorker, [[self.config]] * len(shares), shares)
        self._looked_for_ray = True
        return self._workers


def calls_in_a_game(rules: Rules, lineup: Lineup) -> dict[str, float]:
    """About how often each model is asked in one game of this lineup, by its label."""
    calls: dict[str, float] = {}
    for (role, ask), turns in _scripted_turns(rules).items():
        spec = lineup.players[role]
        if spec.is_a_model and not is_delegated(spec.style, role, ask):
            calls[spec.label] = calls.get(spec.label, 0) + turns / _SCRIPTED_GAMES
    return calls


@cache
def _scripted_turns(rules: Rules) -> Counter[tuple[Role, Ask]]:
    """Each role's turns of each kind, in a few games between `random` controls."""
    turns: Counter[tuple[Role, Ask]] = Counter()
    for seed in range(_SCRIPTED_GAMES):
        game = Game(rules, seed)
        players = {name: CONTROLS["random"].seated(seed, place) for place, name in enumerate(game.roles)}
        while name := game.current_player:
            view = game.view(name)
            turns[view.role, view.turn.ask] += 1
            game.apply(name, players[name].decide(view))
    return turns


def _runtime_of(spec: PlayerSpec, config: Config) -> dict[str, Any]:
    """What the settings come to on the machine that plays, where that could change a model's games."""
    if spec.kind == "endpoint":
        return {"extra_body": config.hosted.extra_body}
    if spec.kind != "local":
        return {}
    from transformers import AutoConfig

    from mafia_workflow.engines.devices import pick_device
    from mafia_workflow.engines.pretrained import load
    from mafia_workflow.engines.transformers.layer_cache import cache_tokens
    from mafia_workflow.engines.transformers.tree_forward import FAMILIES

    local = config.local
    _, dtype = pick_device(local)
    if uses_vllm(local):
        return {"engine": "vllm", "dtype": str(dtype), "server": [local.vllm_url, *local.vllm_args]}
    model = load(AutoConfig, spec.model).get_text_config()
    # With no context_tokens, a cache smaller than the model's context is what shortens a history.
    context = spec.sampling.context_tokens
    if context is None and model.model_type in FAMILIES:
        context = min(model.max_position_embeddings, cache_tokens(model, local.cache_mb, dtype))
    return {"engine": "transformers", "dtype": str(dtype), "context_tokens": context}
