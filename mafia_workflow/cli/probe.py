"""`mafia probe`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from mafia_workflow.cli.common import options
from mafia_workflow.cli.common.tables import percent, table
from mafia_workflow.evaluation.progress import progress

_PLAIN_TALK = {
    "town": "Games in which its investigator plainly accuses the Mafia, and nobody else",
    "mafia": "Games in which it falsely accuses someone, or claims a false role",
}


def probe(
    player: Annotated[str, typer.Option("--player", metavar="PLAYER", help=options.PLAYER_HELP)],
    overrides: options.Overrides = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="PLAYER", help="The `before` column. By default a run's step 0, or random.")
    ] = None,
    side: Annotated[str | None, typer.Option(help="town or mafia. By default a run's trained side, or town.")] = None,
    preset: options.Preset = None,
    seeds: options.Seeds = "1000000:1000200",
    store: options.Store = options.STORE,
    reuse: options.Reuse = None,
    as_json: options.AsJson = False,
) -> None:
    """Play a trained side among strangers, and say whether it learnt the game or a trick."""
    from mafia_workflow.evaluation.comparison import report_head
    from mafia_workflow.evaluation.games import Games
    from mafia_workflow.evaluation.lineup import warn_of_training_seeds
    from mafia_workflow.evaluation.probes.of_player import Probing

    probing = Probing.of(player, baseline, side, preset, overrides)
    all_seeds = options.seed_range(seeds)
    warn_of_training_seeds([player], all_seeds)
    with (
        progress(probing.games_per_seed * len(all_seeds)) as advance,
        Games(probing.config, store, advance, reuse=reuse, command=["probe", player]) as games,
    ):
        found = probing.run(games, all_seeds)
    if as_json:
        print(json.dumps(report_head("mafia-probe", games, all_seeds) | found))
    else:
        print(f"Before is {found['baseline']}, and after is {found['player']}.\n")
        print(probes_text(found))


def probes_text(report: dict[str, Any]) -> str:
    """The table of each side, what it says most, and the verdict."""
    return "\n".join([*_tables(report), report["verdict"]])


def _tables(report: dict[str, Any]) -> Iterator[str]:
    from mafia_workflow.workflow.traces.story import printable

    for side in dict.fromkeys(row["side"] for row in report["results"]):
        rows = [_row(row) for row in report["results"] if row["side"] == side]
        title = f"Probes of {side.title()}: wins in {report['games']} games each"
        yield table(title, ["", "before", "after", "gain", "95% interval"], rows)
        speeches = [
            [each["role"].title(), printable(each["text"]) or "(silence)", f"{each['share']:.0%}"]
            for each in report["speeches"]
            if (each["side"], each["when"]) == (side, "after")
        ]
        if speeches:
            yield table("What it says most often", ["role", "speech", "share"], speeches, names=2)
        for talk in (each for each in report["plain_talk"] if each["side"] == side):
            yield f"{_PLAIN_TALK[side]}: {percent(talk['before'])} before, and {percent(talk['after'])} after.\n"
            if worth := talk.get("over_silence"):
                rates = f"{percent(worth['after'])}, and {percent(worth['before'])} if it is mute"
                yield f"In those {worth['games']} games it wins {rates}. The change is {worth['verdict']}\n"


def _row(row: dict[str, Any]) -> list[str]:
    if row["gain"] is None:
        return [row["label"], "-", "-", "-", "-"]
    interval = f"{100 * row['gain_low']:+.1f} to {100 * row['gain_high']:+.1f}"
    return [row["label"], percent(row["before"]), percent(row["after"]), f"{100 * row['gain']:+.1f}", interval]
