"""`mafia league`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from mafia_workflow.cli.common import options
from mafia_workflow.cli.common.tables import percent, table
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.progress import progress


def league(
    overrides: options.Overrides = None,
    player: options.Players = None,
    run: Annotated[Path | None, typer.Option(metavar="RUN_DIR", help="Enter each checkpoint, and step 0.")] = None,
    preset: options.Preset = None,
    seeds: options.Seeds = options.HELD_OUT_SEEDS,
    store: options.Store = options.STORE,
    reuse: options.Reuse = True,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Play a round robin with sides swapped, rate each player, and name a champion."""
    from mafia_workflow.checkpoint_format import saved_steps
    from mafia_workflow.evaluation import lineup
    from mafia_workflow.evaluation.games import Games
    from mafia_workflow.evaluation.league import League

    named = [*([f"run:{run}@{step}" for step in (0, *saved_steps(run))] if run else ()), *(player or ())]
    config, all_seeds = lineup.game_settings(preset, overrides, named), options.seed_range(seeds)
    tournament = League(lineup.specs(named, config, None))
    if len(tournament.players) < 2:
        raise BadInput("A league needs at least two players. Give --player more than once, or --run with checkpoints.")
    lineup.warn_of_training_seeds(named[-1 - len(player or ()) :], all_seeds)
    if html:
        options.claim_file(html, "--html", "HTML")
    total = len(tournament.matchups) * len(all_seeds)
    with progress(total) as advance, Games(config, store if reuse else None, advance) as games:
        report = tournament.run(games, all_seeds)
    if html:
        options.write_html(report, html)
    print(json.dumps(report) if as_json else "\n".join(_text(report)), file=options.stream_beside(html))


def _text(report: dict[str, Any]) -> Iterator[str]:
    rows: dict[str, dict[str, str]] = {}
    for cell in report["matrix"]:
        void = f" ({cell['voided']} void)" if cell["voided"] else ""
        rows.setdefault(cell["town"], {})[cell["mafia"]] = percent(cell["win_rate"]) + void
    header = ["Town \\ Mafia", *next(iter(rows.values()))]
    yield table("Town's win rate", header, ([town, *cells.values()] for town, cells in rows.items()))
    for side, ratings in report["ratings"].items():
        title = f"Ratings as {side.title()}, in Elo points from the mean"
        yield table(title, ["player", "rating", "95% interval"], map(_rating_row, ratings))
    champion = report["champion"]
    if champion["player"] is None:
        yield f"No champion on {champion['basis']}: no player stands above the rest."
    else:
        sure = f"{'is' if champion['established'] else 'is not'} established (p = {champion['p_value']:.2g})"
        yield f"Champion, on {champion['basis']}: {champion['player']}. Its lead {sure}."


def _rating_row(row: dict[str, Any]) -> list[str]:
    interval = "too few seeds" if row["low"] is None else f"{row['low']:+.0f} to {row['high']:+.0f}"
    return [row["player"], f"{row['rating']:+.0f}", interval]
