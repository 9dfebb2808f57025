"""`mafia league`."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mafia_workflow.cli.common import options
from mafia_workflow.cli.common.tables import percent, table
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.progress import progress

if TYPE_CHECKING:
    from mafia_workflow.rules import Rules
    from mafia_workflow.workflow.lineup import Lineup

log = logging.getLogger(__name__)

_BY_ROLE_HELP = "Rate each player in each role. The game is then mini by default."


def league(
    overrides: options.Overrides = None,
    player: options.Players = None,
    run: Annotated[Path | None, typer.Option(metavar="RUN_DIR", help="Enter each checkpoint, and step 0.")] = None,
    by_role: Annotated[bool, typer.Option("--by-role", help=_BY_ROLE_HELP)] = False,
    preset: options.Preset = None,
    seeds: options.Seeds = options.HELD_OUT_SEEDS,
    store: options.Store = options.STORE,
    reuse: options.Reuse = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the games and model calls, and stop.")] = False,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Play a round robin with sides swapped, rate each player, and name a champion."""
    from mafia_workflow.checkpoint_format import saved_steps
    from mafia_workflow.evaluation import arguments
    from mafia_workflow.evaluation.games import Games
    from mafia_workflow.evaluation.league import League
    from mafia_workflow.evaluation.role_league import RoleLeague
    from mafia_workflow.workflow.player_names import PlayerName

    if by_role and html:
        raise BadInput("--html has no page for --by-role. Use --json.")
    checkpoints = [PlayerName(f"{run}@{step}", "run") for step in (0, *saved_steps(run))] if run else []
    named = [*checkpoints, *map(PlayerName.parse, player or ())]
    config = arguments.game_settings(preset, overrides, named, usual_preset="mini" if by_role else None)
    all_seeds = options.seed_range(seeds)
    tournament = (RoleLeague if by_role else League)(arguments.specs(named, config, None))
    if len(tournament.players) < 2:
        raise BadInput("A league needs at least two players. Give --player more than once, or --run with checkpoints.")
    arguments.warn_of_training_seeds(named[-1 - len(player or ()) :], all_seeds)
    lineups = tournament.lineups(config.game_rules)
    total = len(lineups) * len(all_seeds)
    calls = _expected_calls(config.game_rules, lineups, len(all_seeds))
    if dry_run:
        print(json.dumps({"games": total, "calls": calls}) if as_json else _cost(total, calls))
        return
    log.info("%s", _cost(total, calls))
    if html:
        options.claim_file(html, "--html", "HTML")
    command = ["league by role" if by_role else "league", *map(str, named)]
    with progress(total) as advance, Games(config, store, advance, reuse=reuse, command=command) as games:
        report = tournament.run(games, all_seeds)
    if html:
        options.write_html(report, html)
    lines = _text_by_role(report) if by_role else _text(report)
    print(json.dumps(report) if as_json else "\n".join(lines), file=options.stream_beside(html))


def _expected_calls(rules: "Rules", lineups: Sequence["Lineup"], seeds: int) -> dict[str, int]:
    """How often each model will be asked, by its label."""
    from mafia_workflow.evaluation.games import calls_in_a_game

    calls: Counter[str] = Counter()
    for lineup in lineups:
        calls.update({label: round(each * seeds) for label, each in calls_in_a_game(rules, lineup).items()})
    return dict(calls)


def _cost(games: int, calls: dict[str, int]) -> str:
    if not calls:
        return f"The league has {games:,} games, and no model calls."
    each = ", ".join(f"{count:,} to {label}" for label, count in calls.items())
    return (
        f"The league has {games:,} games, and will make about {sum(calls.values()):,} model calls: {each}. "
        "A rejected reply adds a call, and a reused game needs none."
    )


def _text(report: dict[str, Any]) -> Iterator[str]:
    rows: dict[str, dict[str, str]] = {}
    for cell in report["matrix"]:
        void = f" ({cell['voided']} void)" if cell["voided"] else ""
        rows.setdefault(cell["town"], {})[cell["mafia"]] = percent(cell["win_rate"]) + void
    header = ["Town \\ Mafia", *next(iter(rows.values()))]
    yield table("Town's win rate", header, ([town, *cells.values()] for town, cells in rows.items()))
    for side, ratings in report["ratings"].items():
        if len(ratings) > 1:
            title = f"Ratings as {side.title()}, in Elo points from the mean"
            yield table(title, ["player", "rating", "95% interval"], map(_rating_row, ratings))
    yield _champion(report["champion"], f"on {report['champion']['basis']}")


def _text_by_role(report: dict[str, Any]) -> Iterator[str]:
    for role, ratings in report["ratings"].items():
        skill = f" ({report['skills'][role]})" if role in report["skills"] else ""
        header = ["player", "wins", "95% interval", "games", "void"]
        yield table(f"As {role.title()}{skill}", header, map(_role_row, ratings))
    for role, champion in report["champions"].items():
        yield _champion(champion, f"as {role.title()}")


def _champion(champion: dict[str, Any], where: str) -> str:
    if champion["leader"] is None:
        return f"No champion {where}: no player stands above the rest."
    p_value = f"(p = {champion['p_value']:.2g})"
    if champion["player"] is None:
        return f"No champion {where}: the lead of {champion['leader']} is not established {p_value}."
    return f"Champion, {where}: {champion['player']}. Its lead is established {p_value}."


def _rating_row(row: dict[str, Any]) -> list[str]:
    interval = "too few seeds" if row["low"] is None else f"{row['low']:+.0f} to {row['high']:+.0f}"
    return [row["player"], f"{row['rating']:+.0f}", interval]


def _role_row(row: dict[str, Any]) -> list[object]:
    interval = f"{percent(row['low'])} to {percent(row['high'])}"
    return [row["player"], percent(row["win_rate"]), interval, row["games"], row["voided"]]
