"""`mafia play`, `eval` and `what-if`, from Python. They take player objects too, and work inside a notebook."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from numbers import Integral
from pathlib import Path
from typing import Any

from mafia_workflow import telemetry
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.arguments import AnyPlayer, Entrants, warn_of_training_seeds
from mafia_workflow.evaluation.comparison import Comparison
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.loaded_player import LoadedPlayer
from mafia_workflow.evaluation.progress import progress
from mafia_workflow.evaluation.stored_players import players_for
from mafia_workflow.evaluation.what_if import play_on
from mafia_workflow.files import write_whole
from mafia_workflow.rules import Action, Side
from mafia_workflow.seeds import EVAL_START, MAX_SEED, seed_range
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.traces.trace import Trace, append_traces, trace_of

# One seed, the text `A:B`, or any collection of seeds.
Seeds = int | str | Iterable[int]

_HELD_OUT = range(EVAL_START, EVAL_START + 300)


def play(
    town: AnyPlayer = "random",
    mafia: AnyPlayer = "random",
    *,
    roles: Mapping[str, AnyPlayer] | None = None,
    preset: str | None = None,
    seeds: Seeds = 0,
    samples: int = 1,
    overrides: Sequence[str] = (),
    out: str | Path | None = None,
) -> list[Trace]:
    """One trace for each seed, in order. With `samples`, each seed's deal is played that many times."""
    telemetry.silence()
    entrants = Entrants.of([town], [mafia], roles or {}, preset, _listed(overrides))
    all_seeds = _seeds(seeds)
    warn_of_training_seeds(entrants.names, all_seeds)
    matches = [match for seed in all_seeds for match in entrants.samples(seed, _samples(samples))]
    if out and Path(out).exists() and not Path(out).is_char_device():
        raise BadInput(f"out: {out} already exists. Choose another, or remove it.")
    with closing(Roster(entrants.config.local, entrants.config.hosted)) as roster:
        traces = play_matches(matches, roster, trace_of)
    if out:
        write_whole(Path(out), "")
        append_traces(Path(out), traces)
    return traces


def evaluate(
    town: AnyPlayer | Sequence[AnyPlayer] = (),
    mafia: AnyPlayer | Sequence[AnyPlayer] = (),
    *,
    roles: Mapping[str, AnyPlayer] | None = None,
    preset: str | None = None,
    seeds: Seeds = _HELD_OUT,
    overrides: Sequence[str] = (),
    side: str | None = None,
    controls: bool = True,
    mix: bool = False,
    judges: str | Sequence[str] = (),
    store: str | Path = "runs/evaluations",
    reuse: bool | None = None,
) -> dict[str, Any]:
    """What `mafia eval --json` prints, with one row for each game under `games`."""
    telemetry.silence()
    entrants = Entrants.of(_listed(town), _listed(mafia), roles or {}, preset, _listed(overrides))
    comparison, all_seeds = Comparison.of(entrants, side, controls, mix, _listed(judges)), _seeds(seeds)
    warn_of_training_seeds(entrants.names, all_seeds)
    rows: list[dict[str, Any]] = []
    with (
        progress(comparison.games_per_seed * len(all_seeds)) as advance,
        Games(entrants.config, Path(store), advance, reuse, command=entrants.names) as games,
    ):
        return comparison.run(games, all_seeds, rows) | {"games": rows}


def what_if(
    trace: Trace,
    decision: int,
    instead: Action | str,
    *,
    town: AnyPlayer = None,
    mafia: AnyPlayer = None,
    roles: Mapping[str, AnyPlayer] | None = None,
    samples: int = 200,
    overrides: Sequence[str] = (),
) -> dict[str, Any]:
    """Play on from a decision, with the move that was made and with another. It is `mafia what-if`."""
    telemetry.silence()
    config, players = players_for(trace, {Side.TOWN: town, Side.MAFIA: mafia}, roles or {}, _listed(overrides))
    return play_on(trace, decision, instead, config, players, _samples(samples))


def load_player(name: str, overrides: Sequence[str] = ()) -> LoadedPlayer:
    """Any player that has a name, as an object with `act`, `probabilities` and `belief`."""
    telemetry.silence()
    return LoadedPlayer(name, _listed(overrides))


def _samples(count: int) -> int:
    if not isinstance(count, Integral) or count < 1:
        raise BadInput(f"samples: give a whole number from 1 up, not {count!r}.")
    return int(count)


def _listed(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [given]


def _seeds(given: Seeds) -> Sequence[int]:
    if isinstance(given, str):
        return seed_range(given)
    seeds = list(map(operator.index, given if isinstance(given, Iterable) else [given]))
    if not seeds or len(set(seeds)) < len(seeds) or not 0 <= min(seeds) <= max(seeds) <= MAX_SEED:
        raise BadInput(f"seeds: give at least one, each once, and each from 0 to {MAX_SEED}.")
    return seeds
