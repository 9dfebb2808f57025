"""Probing a player outside a run, as `mafia probe` does."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from mafia_workflow.config import Config
from mafia_workflow.evaluation.arguments import side_named, specs
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.measures.talk import commonest_speeches, talk
from mafia_workflow.evaluation.probes import USUAL, probes, scripts_on_the_panel
from mafia_workflow.evaluation.report import Row
from mafia_workflow.rules import Side
from mafia_workflow.workflow.lineup import Lineup, Purpose
from mafia_workflow.workflow.player_names import PlayerName, run_and_step
from mafia_workflow.workflow.starting_weights import name_of_step_zero
from mafia_workflow.workflow.traces.trace import Trace

# The baseline's rows count as step 0, and the player's as this step.
AFTER = 1


def usual_baseline(player: PlayerName) -> PlayerName:
    return PlayerName(f"{run_and_step(player.source)[0]}@0", "run") if player.scheme == "run" else PlayerName("random")


def lineups_by_step(
    config: Config, baseline: PlayerName, player: PlayerName, side: str | None, met: Collection[str] | None
) -> list[tuple[int, Lineup]]:
    """Every lineup to play. A run or an export brings its trained roles."""
    run = player.stored_config()
    rules = config.game_rules
    lineups = []
    for own_side in (side_named(side),) if side else run.trainable_sides if run else (Side.TOWN,):
        before, after = (specs([name], config, own_side)[0] for name in (baseline, player))
        roles = frozenset(role for role in rules.roles if role.side is own_side)
        roles = (roles & run.trainable_roles if run else roles) or roles
        for step, spec in ((0, before), (AFTER, after)):
            usual = Lineup.of(rules, dict.fromkeys(Side, before), dict.fromkeys(roles, spec), roles)
            opponent = next(each for role, each in usual.players.items() if role.side is not own_side)
            is_step_zero = run is not None and baseline == usual_baseline(player) and opponent.is_a_model
            called = name_of_step_zero(run.model.path) if run and is_step_zero else f"`{opponent.label}`"
            lineups += [(step, probe) for probe in probes(usual, rules, called, met)]
        lineups += [(0, lineup) for lineup in scripts_on_the_panel(usual, rules)]
    return lineups


def probe_row(lineup: Lineup, traces: Sequence[Trace], step: int) -> Row:
    row = Row.of(lineup, traces, step, measures=() if lineup.purpose is Purpose.SCRIPT else (talk,))
    return replace(row, speeches=commonest_speeches(traces)) if lineup.name == USUAL else row


def probe_rows(games: Games, lineups: Sequence[tuple[int, Lineup]], seeds: Sequence[int]) -> list[Row]:
    return [
        probe_row(lineup, sorted(games.of(lineup, seeds), key=lambda trace: trace["seed"]), step)
        for step, lineup in lineups
    ]
