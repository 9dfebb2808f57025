"""`mafia play`."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mafia_workflow.cli import options
from mafia_workflow.errors import RunFailed

log = logging.getLogger(__name__)


def play(
    overrides: options.Overrides = None,
    preset: options.Preset = None,
    town: Annotated[str, typer.Option(metavar="PLAYER", help=options.PLAYER_HELP)] = "random",
    mafia: Annotated[str, typer.Option(metavar="PLAYER", help=options.PLAYER_HELP)] = "random",
    seeds: options.Seeds = "0:1",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a trace of each game here.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Play games and count the results. A single game is also printed."""
    from mafia_workflow.rules import Side
    from mafia_workflow.seeds import seed_range
    from mafia_workflow.workflow.arena import play_matches
    from mafia_workflow.workflow.episode import Match
    from mafia_workflow.workflow.roster import Roster
    from mafia_workflow.workflow.story import story
    from mafia_workflow.workflow.tally import Tally
    from mafia_workflow.workflow.trace import append_traces, trace_of

    config, all_seeds = options.game_settings(preset, overrides, [town, mafia]), seed_range(seeds)
    (town_spec,), (mafia_spec,) = options.specs([town], config, Side.TOWN), options.specs([mafia], config, Side.MAFIA)
    if out:
        options.claim_file(out, "--out")
    roster, tally, outage, size = Roster(config.local, config.hosted), Tally(), None, config.local.concurrent_games
    with options.progress(len(all_seeds)) as advance:
        for start in range(0, len(all_seeds), size):
            matches = [
                Match.between(config.game_rules, s, town_spec, mafia_spec) for s in all_seeds[start : start + size]
            ]
            traces = play_matches(matches, roster, trace_of)
            tally.add(traces)
            outage = outage or next((trace["outage"] for trace in traces if trace["outage"]), None)
            if out:
                append_traces(out, traces)
            advance(len(traces))
    counts = asdict(tally)
    del counts["ended_by_error"]  # Outside training, play always goes on.
    if as_json:
        print(json.dumps(counts))
    else:
        print(f"{story(traces[0])}\n\n" if len(all_seeds) == 1 else "", end="")
        print("\n".join(f"{name.replace('_', ' '):<15}{count:>10,}" for name, count in counts.items()))
    if tally.voided == tally.games:
        raise RunFailed(f"Every game was void. {outage}")
    if outage:
        log.warning("%d game(s) were void. %s", tally.voided, outage)
