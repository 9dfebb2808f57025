"""`mafia play` and `mafia eval`, from Python. They take player objects too, and work inside a notebook."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from mafia_workflow import telemetry
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.comparison import Comparison
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.lineup import Given, Lineup, warn_of_training_seeds
from mafia_workflow.files import write_whole
from mafia_workflow.seeds import EVAL_START, MAX_SEED, seed_range
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.trace import Trace, append_traces, trace_of

# One seed, the text `A:B`, or any collection of seeds.
Seeds = int | str | Iterable[int]

_HELD_OUT = range(EVAL_START, EVAL_START + 300)


def play(
    town: Given = "random",
    mafia: Given = "random",
    *,
    roles: Mapping[str, Given] | None = None,
    preset: str | None = None,
    seeds: Seeds = 0,
    overrides: Sequence[str] = (),
    out: str | Path | None = None,
) -> list[Trace]:
    """One trace for each seed, in order."""
    telemetry.silence()
    lineup = Lineup.of([town], [mafia], roles or {}, preset, _listed(overrides))
    matches = list(map(lineup.match, _seeds(seeds)))
    if out and Path(out).exists() and not Path(out).is_char_device():
        raise BadInput(f"out: {out} already exists. Choose another, or remove it.")
    with closing(Roster(lineup.config.local, lineup.config.hosted)) as roster:
        traces = play_matches(matches, roster, trace_of)
    if out:
        write_whole(Path(out), "")
        append_traces(Path(out), traces)
    return traces


def evaluate(
    town: Given | Sequence[Given] = (),
    mafia: Given | Sequence[Given] = (),
    *,
    roles: Mapping[str, Given] | None = None,
    preset: str | None = None,
    seeds: Seeds = _HELD_OUT,
    overrides: Sequence[str] = (),
    side: str | None = None,
    controls: bool = True,
    mix: bool = False,
    store: str | Path = "runs/evaluations",
    reuse: bool = True,
) -> dict[str, Any]:
    """What `mafia eval --json` prints, with one row for each game under `games`."""
    telemetry.silence()
    lineup = Lineup.of(_listed(town), _listed(mafia), roles or {}, preset, _listed(overrides))
    comparison, all_seeds = Comparison.of(lineup, side, controls, mix), _seeds(seeds)
    warn_of_training_seeds(lineup.names, all_seeds)
    rows: list[dict[str, Any]] = []
    with Games(lineup.config, Path(store) if reuse else None, roles=lineup.roles) as games:
        return comparison.run(games, all_seeds, rows) | {"games": rows}


def _listed(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [given]


def _seeds(given: Seeds) -> Sequence[int]:
    if isinstance(given, str):
        return seed_range(given)
    seeds = list(map(operator.index, given if isinstance(given, Iterable) else [given]))
    if not seeds or len(set(seeds)) < len(seeds) or not 0 <= min(seeds) <= max(seeds) <= MAX_SEED:
        raise BadInput(f"seeds: give at least one, each once, and each from 0 to {MAX_SEED}.")
    return seeds
