"""`mafia play`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mafia_workflow.cli.options import PLAYER_HELP, AsJson, Overrides, Preset, Seeds, game_settings
from mafia_workflow.errors import BadInput, RunFailed


def play(
    overrides: Overrides = None,
    preset: Preset = None,
    town: Annotated[str, typer.Option(metavar="PLAYER", help=PLAYER_HELP)] = "random",
    mafia: Annotated[str, typer.Option(metavar="PLAYER", help=PLAYER_HELP)] = "random",
    seeds: Seeds = "0:1",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a trace of each game here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Play games and count the results. A single game is also printed."""
    from rich.console import Console
    from rich.progress import track

    from mafia_workflow.rules import Side
    from mafia_workflow.seeds import seed_range
    from mafia_workflow.workflow.arena import play_matches
    from mafia_workflow.workflow.episode import Match
    from mafia_workflow.workflow.roster import Roster
    from mafia_workflow.workflow.specs import parse_player
    from mafia_workflow.workflow.story import story
    from mafia_workflow.workflow.tally import Tally
    from mafia_workflow.workflow.trace import append_traces, trace_of

    config, all_seeds = game_settings(preset, overrides), seed_range(seeds)
    sampling, style = config.model.sampling, config.workflow_args.style
    players = parse_player(town, sampling, style, Side.TOWN), parse_player(mafia, sampling, style, Side.MAFIA)
    if out:
        _claim(out)
    roster, tally, outage = Roster(config.local, config.hosted), Tally(), None
    size, console = config.local.concurrent_games, Console(stderr=True)
    starts = range(0, len(all_seeds), size)
    for start in track(starts, "playing", console=console, transient=True, disable=not console.is_terminal):
        matches = [Match.between(config.game_rules, seed, *players) for seed in all_seeds[start : start + size]]
        traces = play_matches(matches, roster, trace_of)
        tally.add(traces)
        outage = outage or next((trace["outage"] for trace in traces if trace["outage"]), None)
        if out:
            append_traces(out, traces)
        if len(all_seeds) == 1 and not as_json:
            print(story(traces[0]), end="\n\n")
    counts = asdict(tally)
    del counts["ended_by_error"]  # Outside training, play always goes on.
    print(json.dumps(counts) if as_json else "\n".join(f"{k.replace('_', ' '):<15}{v:>10,}" for k, v in counts.items()))
    if tally.voided == tally.games:
        raise RunFailed(f"Every game was void. {outage}")
    if outage:
        console.print(f"{tally.voided} game(s) were void. {outage}", markup=False, highlight=False)


def _claim(out: Path) -> None:
    try:
        if out.is_file() and out.stat().st_size:
            raise BadInput(f"--out: {out} already holds something. Choose another file, or remove it.")
        out.parent.mkdir(parents=True, exist_ok=True)
        out.open("ab").close()
    except OSError as error:
        raise BadInput(f"--out: {out} cannot be written: {error.strerror}.") from None
