"""Rating players in one role at a time, as the Mini-Mafia benchmark does (arXiv 2509.23023).

A player takes every seat of the role, and one *background* player takes all the others. Each entrant is the
background in turn, so all the players of a role meet the same tables.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mafia_workflow.errors import RunFailed
from mafia_workflow.evaluation.comparison import report_head
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.league import champion_of, column
from mafia_workflow.evaluation.measures.shares import share_over_games
from mafia_workflow.evaluation.report import Row
from mafia_workflow.rules import Role, Rules, Side
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.specs import PlayerSpec

# The paper's names for what each role tests.
SKILLS = {Role.MAFIA: "deceive", Role.DETECTIVE: "disclose", Role.VILLAGER: "detect"}

# Each role's player, in the order of the rules' roles.
_Seating = tuple[PlayerSpec, ...]


@dataclass(frozen=True)
class RoleLeague:
    players: Sequence[PlayerSpec]

    def lineups(self, rules: Rules) -> list[Lineup]:
        """Each seating once. A player's games with itself as the background count for every role."""
        every = (
            _lineup(rules, role, player, background)
            for role in rules.roles
            for player in self._entrants(role)
            for background in self.players
        )
        return list({_seating(lineup): lineup for lineup in every}.values())

    def run(self, games: Games, seeds: Sequence[int]) -> dict[str, Any]:
        rules = games.config.game_rules
        played = {_seating(lineup): Row.of(lineup, games.of(lineup, seeds)) for lineup in self.lineups(rules)}
        ratings, champions, matrix = {}, {}, []
        for role in filter(self._entrants, rules.roles):
            wins = {}  # By player: [background, seed], with NaN for a void game.
            for player in self._entrants(role):
                tables = [played[_seating(_lineup(rules, role, player, each))] for each in self.players]
                wins[player.label] = np.array([_wins(table, role.side, seeds) for table in tables])
                for background, row in zip(self.players, wins[player.label], strict=True):
                    who = {"role": role, "player": player.label, "background": background.label}
                    matrix.append(who | _figures(row[None]))
            rows: list[dict[str, Any]] = [{"player": label} | _figures(own) for label, own in wins.items()]
            ratings[role] = sorted(rows, key=lambda row: -row["win_rate"])
            points = {label: own.sum(0) for label, own in wins.items()}
            champions[role] = champion_of({row["player"]: row["win_rate"] for row in rows}, points)
        return report_head("mafia-league-by-role", games, seeds) | {
            "skills": {role: SKILLS[role] for role in ratings if role in SKILLS},
            "ratings": ratings,
            "matrix": matrix,
            "champions": champions,
        }

    def _entrants(self, role: Role) -> list[PlayerSpec]:
        return [spec for spec in self.players if spec.plays(role.side)]


def _lineup(rules: Rules, role: Role, player: PlayerSpec, background: PlayerSpec) -> Lineup:
    return Lineup.of(rules, dict.fromkeys(Side, background), {role: player})


def _seating(lineup: Lineup) -> _Seating:
    return tuple(lineup.players.values())


def _wins(towns: Row, side: Side, seeds: Sequence[int]) -> np.ndarray:
    won = column(towns, "won", seeds)
    return won if side is Side.TOWN else 1 - won - column(towns, "draws", seeds)


def _figures(wins: np.ndarray) -> dict[str, Any]:
    """The win rate of [background, seed] results. The interval is over seeds, since a seed's games share a deal."""
    played = ~np.isnan(wins)
    estimate = share_over_games(list(zip(np.nansum(wins, 0).tolist(), played.sum(0).tolist(), strict=True)))
    if estimate is None:
        raise RunFailed("Every game of one seating was void, so its players cannot be rated.")
    games = int(played.sum())
    figures = {"win_rate": estimate.value, "low": estimate.low, "high": estimate.high}
    return figures | {"games": games, "voided": wins.size - games}
