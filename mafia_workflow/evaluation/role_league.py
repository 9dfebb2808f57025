"""Rating players in one role at a time, as the Mini-Mafia benchmark does (arXiv 2509.23023).

A player takes every seat of the role, and one *background* player takes all the others. Each entrant is the
background in turn, so all the players of a role meet the same tables.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mafia_workflow.config import Config
from mafia_workflow.errors import RunFailed
from mafia_workflow.evaluation.comparison import report_head
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.league import champion_of
from mafia_workflow.evaluation.lineup import seated
from mafia_workflow.evaluation.measures.shares import share_over_games
from mafia_workflow.rules import Role, Side
from mafia_workflow.workflow.episode import Match, Stop
from mafia_workflow.workflow.specs import PlayerSpec

# The paper's names for what each role tests.
SKILLS = {Role.MAFIA: "deceive", Role.DETECTIVE: "disclose", Role.VILLAGER: "detect"}

# Each role's player, in the order of the rules' roles.
_Seating = tuple[PlayerSpec, ...]


@dataclass(frozen=True)
class RoleLeague:
    players: Sequence[PlayerSpec]

    def matches(self, config: Config) -> list[Match]:
        """Each seating once. A player's games with itself as the background count for every role."""
        every = (
            _match(config, role, player, background)
            for role in config.game_rules.roles
            for player in self._entrants(role)
            for background in self.players
        )
        return list({_seating(match): match for match in every}.values())

    def run(self, games: Games, seeds: Sequence[int]) -> dict[str, Any]:
        config = games.config
        outcomes = {_seating(match): _outcomes(games, match, seeds) for match in self.matches(config)}
        ratings, champions, matrix = {}, {}, []
        for role in filter(self._entrants, config.game_rules.roles):
            wins = {}  # By player: [background, seed], with NaN for a void game.
            for player in self._entrants(role):
                tables = [outcomes[_seating(_match(config, role, player, each))] for each in self.players]
                wins[player.label] = np.array([_wins(table, role.side) for table in tables])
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


def _match(config: Config, role: Role, player: PlayerSpec, background: PlayerSpec) -> Match:
    """The game with `player` in this role. `random` fills a side that the background does not play."""
    town, mafia = (background if background.plays(side) else PlayerSpec.control("random") for side in Side)
    return seated(config, town, mafia, {role: player})


def _seating(match: Match) -> _Seating:
    return tuple(match.players.values())


def _outcomes(games: Games, match: Match, seeds: Sequence[int]) -> list[str | None]:
    """Each seed's outcome, or None for a void game."""
    finished = {trace["seed"]: trace["outcome"] for trace in games.of(match, seeds) if trace["stop"] == Stop.FINISHED}
    return [finished.get(seed) for seed in seeds]


def _wins(outcomes: Sequence[str | None], side: Side) -> list[float]:
    return [np.nan if outcome is None else float(outcome == side) for outcome in outcomes]


def _figures(wins: np.ndarray) -> dict[str, Any]:
    """The win rate of [background, seed] results. The interval is over seeds, since a seed's games share a deal."""
    played = ~np.isnan(wins)
    estimate = share_over_games(list(zip(np.nansum(wins, 0).tolist(), played.sum(0).tolist(), strict=True)))
    if estimate is None:
        raise RunFailed("Every game of one seating was void, so its players cannot be rated.")
    games = int(played.sum())
    figures = {"win_rate": estimate.value, "low": estimate.low, "high": estimate.high}
    return figures | {"games": games, "voided": wins.size - games}
