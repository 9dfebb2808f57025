"""`mafia play`."""

import json
import logging
import re
import secrets
from contextlib import closing, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mafia_workflow.cli.common import options
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.evaluation.progress import progress

log = logging.getLogger(__name__)

_HUMAN_HELP = "With human, you take one seat of that side. With human:PLAYER, that player takes its other seats."
_Player = Annotated[str, typer.Option(metavar="PLAYER", help=f"{options.PLAYER_HELP} {_HUMAN_HELP}")]


def play(
    overrides: options.Overrides = None,
    preset: options.Preset = None,
    town: _Player = "random",
    mafia: _Player = "random",
    role: options.Roles = None,
    seeds: Annotated[
        str | None, typer.Option(metavar="A:B", help="One game per seed. B is left out. By default, one game.")
    ] = None,
    samples: Annotated[int, typer.Option(min=1, metavar="N", help="Play each seed's deal this many times.")] = 1,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a trace of each game here.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Play games and count the results. A single game is also printed."""
    from mafia_workflow.evaluation.arguments import Entrants, warn_of_training_seeds
    from mafia_workflow.rules import Side
    from mafia_workflow.seeds import seed_range
    from mafia_workflow.workflow.arena import play_matches
    from mafia_workflow.workflow.episode import Episode
    from mafia_workflow.workflow.roster import Roster
    from mafia_workflow.workflow.traces.story import story
    from mafia_workflow.workflow.traces.tally import Tally
    from mafia_workflow.workflow.traces.trace import Trace, append_traces, trace_of

    people = [side for side, text in zip(Side, (town, mafia), strict=True) if text.lower().partition(":")[0] == "human"]
    if len(people) > 1:
        raise BadInput("Only one side can be `human`, or one terminal would show the secrets of both.")
    if people and samples > 1:
        raise BadInput("--samples repeats a deal, and a person would know its roles.")
    town, mafia = (re.sub("(?i)^human(:|$)", "", text) or "random" for text in (town, mafia))
    # The deal follows from the seed, so a person gets a new one each time.
    all_seeds = seed_range(seeds or str(secrets.randbits(48) if people else 0))
    entrants = Entrants.of([town], [mafia], options.role_players(role), preset, overrides)
    config = entrants.config
    warn_of_training_seeds(entrants.names, all_seeds)
    if out:
        options.claim_file(out, "--out", "JSON Lines")
    roster, tally, outage, size = Roster(config.local, config.hosted), Tally(), None, config.local.games_at_once
    size = 1 if people else max(1, size // samples)
    with (
        closing(roster),
        nullcontext(lambda _: None) if people else progress(len(all_seeds) * samples) as advance,
    ):

        def keep(episode: Episode) -> Trace:
            advance(1)
            return trace_of(episode)

        for start in range(0, len(all_seeds), size):
            matches = [match for seed in all_seeds[start : start + size] for match in entrants.samples(seed, samples)]
            traces = play_matches(
                [match.with_person(*people) for match in matches] if people else matches, roster, keep
            )
            tally.add(traces)
            outage = outage or next((trace["outage"] for trace in traces if trace["outage"]), None)
            if out:
                append_traces(out, traces)
    counts = asdict(tally)
    del counts["ended_by_error"]  # Outside training, play always goes on.
    lines = [f"{name.replace('_', ' '):<15}{count:>10,}" for name, count in counts.items()]
    if tally.games == 1 and not as_json:
        lines.insert(0, f"{story(traces[0])}\n")
    print(json.dumps(counts) if as_json else "\n".join(lines), file=options.stream_beside(out))
    if tally.voided == tally.games:
        raise RunFailed(f"Every game was void. {outage}")
    if outage:
        log.warning("%d game(s) were void. %s", tally.voided, outage)
