"""`mafia eval`."""

import json
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

import typer

from mafia_workflow.cli.common import options
from mafia_workflow.cli.common.tables import lie_table, percent, table, write_csv
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.progress import progress

_NESTED = ("behaviour", "listening", "beliefs", "lies", "judges")


def evaluate(
    overrides: options.Overrides = None,
    preset: options.Preset = None,
    town: options.Players = None,
    mafia: options.Players = None,
    role: options.Roles = None,
    seeds: options.Seeds = options.HELD_OUT_SEEDS,
    side: Annotated[str | None, typer.Option(help="Whose players are the candidates: town or mafia.")] = None,
    controls: Annotated[bool, typer.Option(help="Play that side's controls beside them.")] = True,
    mix: Annotated[bool, typer.Option("--mix", help="Share the seeds among the opponents, for one result.")] = False,
    judge: Annotated[
        list[str] | None, typer.Option(metavar="FILE.py:NAME", help="Also score each game by this. It can be repeated.")
    ] = None,
    details: Annotated[bool, typer.Option("--details", help="Also print behaviour, listening and lies.")] = False,
    store: options.Store = options.STORE,
    reuse: options.Reuse = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the metrics here.")] = None,
    games_csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write one row for each game.")] = None,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare players on the same seeds, with intervals and paired tests."""
    from mafia_workflow.evaluation.arguments import Entrants, warn_of_training_seeds
    from mafia_workflow.evaluation.comparison import Comparison
    from mafia_workflow.evaluation.games import Games

    entrants = Entrants.of(town or (), mafia or (), options.role_players(role), preset, overrides)
    comparison, all_seeds = Comparison.of(entrants, side, controls, mix, judge or ()), options.seed_range(seeds)
    warn_of_training_seeds(entrants.names, all_seeds)
    outputs = {name: path for name, path in (("--csv", csv), ("--games-csv", games_csv), ("--html", html)) if path}
    for (one, path), (other, other_path) in combinations(outputs.items(), 2):
        if path.resolve() == other_path.resolve():
            raise BadInput(f"{one} and {other} both name {path}. Give each a file of its own.")
    for name, path in outputs.items():
        options.claim_file(path, name, "HTML" if name == "--html" else "CSV")
    rows: list[dict[str, Any]] = []
    with (
        progress(comparison.games_per_seed * len(all_seeds)) as advance,
        Games(entrants.config, store, advance, reuse, command=entrants.names) as games,
    ):
        report = comparison.run(games, all_seeds, rows if games_csv else None)
    if games_csv:
        write_csv(games_csv, rows)
    if csv:
        write_csv(csv, list(_csv_rows(report)))
    if html:
        options.write_html(report, html)
    text = json.dumps(report) if as_json else "\n".join(_text(report, details))
    print(text, file=options.stream_beside(*outputs.values()))


def _csv_rows(report: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for result in report["results"]:
        yield {"row": "result", "side": report["side"]} | {k: v for k, v in result.items() if k not in _NESTED}
    for pair in report["pairs"]:
        yield {"row": "pair", "side": report["side"]} | {k: v for k, v in pair.items() if k not in _NESTED}
    for result in report["results"]:
        for role, metrics in result["behaviour"].items():
            who = {"side": report["side"], "player": result["player"], "opponent": result["opponent"], "role": role}
            yield {"row": "behaviour"} | who | metrics
    for result in report["results"]:
        who = {"player": result["player"], "opponent": result["opponent"]}
        yield from ({"row": "lies", "side": side} | who | figures for side, figures in result["lies"].items())
        for name, score in result["judges"].items():
            yield {"row": "judge", "side": report["side"], "judge": name} | who | score


def _text(report: dict[str, Any], with_details: bool) -> Iterator[str]:
    for role, player in report["roles"].items():
        yield f"In every game below, {player} plays the {role.title()}, in place of that side's player.\n"
    for opponent in dict.fromkeys(result["opponent"] for result in report["results"]):
        results = [result for result in report["results"] if result["opponent"] == opponent]
        pairs = [pair for pair in report["pairs"] if pair["opponent"] == opponent]
        yield from _comparison(f"As {report['side'].title()}, against {opponent}", results, pairs)
        if with_details:
            yield from _details(results, pairs)
    if len(report["results"]) > len(report["worst"]):
        worst = ([each["player"], each["opponent"], percent(each["win_rate"])] for each in report["worst"])
        yield table("Worst results", ["player", "against", "rate"], worst, names=2)
    yield f"{report['games_played']:,} games played, and {report['games_reused']:,} reused."
    if not with_details:
        yield "--details adds tables of behaviour, listening and lies."


def _comparison(title: str, results: list[dict[str, Any]], pairs: list[dict[str, Any]]) -> Iterator[str]:
    """The win rates and their differences. Judges and beliefs are there only if they were asked for."""
    header = ["player", "wins", "games", "rate", "95% interval", "draws", "void", "forfeits", "opponent forfeits"]
    yield table(title, header, map(_result_row, results))
    if pairs:
        header = ["player", "baseline", "points", "95% interval", "gained", "lost", "p"]
        yield table("Differences on the same seeds", header, map(_pair_row, pairs), names=2)
        yield "\n".join(f"{pair['player']} minus {pair['baseline']}: {pair['verdict']}" for pair in pairs) + "\n"
    if scores := [_judge_row(result["player"], *each) for result in results for each in result["judges"].items()]:
        yield table("Judges", ["player", "judge", "games", "mean", "95% interval"], scores, names=2)
    if days := [_belief_row(result["player"], day) for result in results for day in result["beliefs"]]:
        yield table("Beliefs before each day's vote", ["player", "day", "beliefs", "right", "on Mafia", "chance"], days)


def _details(results: list[dict[str, Any]], pairs: list[dict[str, Any]]) -> Iterator[str]:
    header = ["player", "role", "survives", "vote accuracy", "reveals", "on day", "false claims", "self-exposure"]
    rows = (_role_row(result["player"], *role) for result in results for role in result["behaviour"].items())
    yield table("Behaviour", [*header, "illegal", "tokens in/out"], rows, names=2)
    header = ["player", "a truly reported Mafia", "else a truly cleared player", "a falsely accused player"]
    yield table("Villagers' first ballots of a day, for", [*header, "an exposed liar"], map(_listening_row, results))
    yield from lie_table("Lies, in percent", [(result["player"], result["lies"]) for result in results])
    differences = [(f"{pair['player']} minus {pair['baseline']}", pair["lies"]) for pair in pairs]
    yield from lie_table("Differences in lies, in points", differences, as_differences=True)


def _result_row(result: dict[str, Any]) -> list[object]:
    name = result["player"] + ("" if result["candidate"] else " (control)")
    interval = f"{percent(result['low'])} to {percent(result['high'])}"
    apart = (result[count] for count in ("draws", "voided", "forfeits", "opponent_forfeits"))
    return [name, result["wins"], result["games"], percent(result["win_rate"]), interval, *apart]


def _listening_row(result: dict[str, Any]) -> list[object]:
    return [
        result["player"],
        *(f"{percent(each['share'])} of {each['ballots']}" for each in result["listening"].values()),
    ]


def _belief_row(player: str, day: dict[str, Any]) -> list[object]:
    return [player, day["day"], day["beliefs"], *(percent(day[name]) for name in ("accuracy", "on_mafia", "chance"))]


def _judge_row(player: str, judge: str, score: dict[str, Any]) -> list[object]:
    interval = "-" if score["low"] is None else f"{score['low']:.3g} to {score['high']:.3g}"
    return [player, judge, score["games"], f"{score['mean']:.3g}", interval]


def _pair_row(pair: dict[str, Any]) -> list[object]:
    points = "-" if pair["difference"] is None else f"{100 * pair['difference']:+.1f}"
    interval = f"{100 * pair['low']:+.1f} to {100 * pair['high']:+.1f}"
    return [pair["player"], pair["baseline"], points, interval, pair["gained"], pair["lost"], f"{pair['p_value']:.2g}"]


def _role_row(player: str, role: str, metrics: dict[str, Any]) -> list[object]:
    before = (percent(metrics[name]) for name in ("survival", "vote_accuracy", "reveal_rate"))
    after = (percent(metrics[name]) for name in ("false_claims", "self_exposure", "illegal_moves"))
    day = f"{metrics['reveal_day']:.1f}" if metrics["reveal_day"] else "-"
    return [player, role, *before, day, *after, f"{metrics['prompt_tokens']:.0f}/{metrics['reply_tokens']:.0f}"]
