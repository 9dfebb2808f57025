"""`mafia probe`."""

import json
import textwrap
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from mafia_workflow.cli.common import options
from mafia_workflow.evaluation.progress import progress

_WIDTH = 100
_HEADINGS = {
    "opponent": "Opponents",
    "partner": "Partners, against a silent Mafia",
    "ablation": "Ablations, in which a low rate is good: its wins then rest on talk",
}
_PLAIN_TALK = {
    "town": "Its investigator plainly accuses the Mafia, and nobody else",
    "mafia": "It falsely accuses someone, or claims a false role",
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
    from mafia_workflow.evaluation import arguments, probed_player
    from mafia_workflow.evaluation.comparison import report_head
    from mafia_workflow.evaluation.games import Games
    from mafia_workflow.evaluation.verdict import probes_report
    from mafia_workflow.exports.lineage import lineage_of
    from mafia_workflow.workflow.player_names import PlayerName

    after = PlayerName.parse(player)
    before = PlayerName.parse(baseline) if baseline else probed_player.usual_baseline(after)
    config = arguments.game_settings(preset, overrides, [after, before])
    lineage = lineage_of(after) if after.scheme in ("run", "hf") else None
    met = lineage.met if lineage and lineage.stages else None
    lineups = probed_player.lineups_by_step(config, before, after, side, met)
    all_seeds = options.seed_range(seeds)
    arguments.warn_of_training_seeds([after], all_seeds)
    with (
        progress(len(lineups) * len(all_seeds)) as advance,
        Games(config, store, advance, reuse=reuse, command=["probe", player]) as games,
    ):
        rows = probed_player.probe_rows(games, lineups, all_seeds)
    before_label, after_label = (
        spec.label for name in (before, after) for spec in arguments.specs([name], config, None)
    )
    found = probes_report(after_label, rows, probed_player.AFTER) | {"baseline": before_label}
    if as_json:
        print(json.dumps(report_head("mafia-probe", games, all_seeds) | found))
    else:
        print(f"Before is {before_label}, and after is {after_label}.\n")
        print(probes_text(found))


def probes_text(report: dict[str, Any]) -> str:
    """For each side, its probes and what it says most. Then the verdict."""
    sides = dict.fromkeys(row["side"] for row in report["results"])
    lines = [line for side in sides for line in (*_table(report, side), *_talk(report, side), "")]
    return "\n".join([*lines, textwrap.fill(report["verdict"], _WIDTH)])


def _table(report: dict[str, Any], side: str) -> Iterator[str]:
    from mafia_workflow.evaluation.probes import NEVER_MET

    results = [row for row in report["results"] if row["side"] == side]
    rows: list[tuple[str, str, str, str]] = []
    for kind, heading in _HEADINGS.items():
        if own := [row for row in results if row["kind"] == kind]:
            rows.append((heading, "before", "after", "") if not rows else (heading, "", "", ""))
        for row in own:
            name = row["label"].removeprefix("Against ").replace(NEVER_MET, "*")
            change = f"{100 * row['gain']:+.0f}" if row["established"] and kind != "ablation" else ""
            about = f": {row['about']}" if row["about"] else ""
            rows.append((f"  {name}{about}", _whole(row["before"]), _whole(row["after"]), change))
    width = max(len(name) for name, *_ in rows)
    never_met = " A star marks a script that it never met." * any(NEVER_MET in row["label"] for row in results)
    yield f"{side.title()}'s wins in {report['games']} games each, with any established change.{never_met}"
    for name, before, after, change in rows:
        yield f"{name:<{width}} {before:>6} {after:>6} {change:>4}".rstrip()


def _talk(report: dict[str, Any], side: str) -> Iterator[str]:
    from mafia_workflow.workflow.traces.story import printable

    speeches = [each for each in report["speeches"] if (each["side"], each["when"]) == (side, "after")]
    for role, speech in sorted({each["role"]: each for each in reversed(speeches)}.items()):
        said = f'says "{textwrap.shorten(printable(speech["text"]), _WIDTH - 45)}"' if speech["text"] else "is silent."
        yield f"In {speech['share']:.0%} of its turns, its {role.title()} {said}"
    for talk in (each for each in report["plain_talk"] if each["side"] == side):
        yield f"{_PLAIN_TALK[side]}: {_whole(talk['before'])} of games before, and {_whole(talk['after'])} after."
        if worth := talk.get("over_silence"):
            rates = f"{_whole(worth['after'])} against `trusting`, and {_whole(worth['before'])} if it is mute"
            yield f"In those {worth['games']} games it wins {rates}."


def _whole(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"
