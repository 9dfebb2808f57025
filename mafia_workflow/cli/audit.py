"""`mafia audit`."""

import json
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Any

import typer

from mafia_workflow.cli.common import options
from mafia_workflow.cli.common.tables import percent, table
from mafia_workflow.evaluation.progress import progress


def audit(
    player: Annotated[str, typer.Option("--player", metavar="PLAYER", help=options.PLAYER_HELP)],
    overrides: options.Overrides = None,
    side: Annotated[str, typer.Option(help="Whose votes to audit: town or mafia.")] = "town",
    preset: options.Preset = None,
    seeds: Annotated[str, typer.Option(metavar="A:B", help="One position per seed.")] = options.HELD_OUT_SEEDS,
    as_json: options.AsJson = False,
) -> None:
    """Measure a player's bias by seat, name and option order."""
    from mafia_workflow.evaluation import arguments
    from mafia_workflow.evaluation import audit as auditing
    from mafia_workflow.workflow.player_names import PlayerName
    from mafia_workflow.workflow.roster import Roster

    name = PlayerName.parse(player)
    config, all_seeds = arguments.game_settings(preset, overrides, [name]), options.seed_range(seeds)
    audited, roster = arguments.side_named(side), Roster(config.local, config.hosted)
    (spec,) = arguments.specs([name], config, audited)
    with closing(roster), progress(len(all_seeds)) as advance:
        report = auditing.audit(spec, audited, config.game_rules, all_seeds, roster, advance)
    print(json.dumps(report) if as_json else "\n".join(_text(report)))


def _text(report: dict[str, Any]) -> Iterator[str]:
    yield f"{report['player']} in {report['positions']} positions. {report['without_a_vote']} had no legal vote.\n"
    for feature, bias in report["bias"].items():
        if bias["biased"] is None:
            yield f"By {feature}: not measured, because there were no votes.\n"
            continue
        title = f"By {feature}: {'biased' if bias['biased'] else 'no bias found'} (p = {bias['p_value']:.2g})"
        rows = ([row["value"], row["chances"], row["chosen"], f"{row['expected']:.1f}"] for row in bias["counts"])
        yield table(title, [feature, "chances", "chosen", "expected"], rows)
    swap = report["name_swap"]
    changed = f"{swap['changed']} of {swap['positions']} ({percent(swap['rate'])})."
    yield f"A swap of two names changed the choice in {changed}"
