"""Candidates on the same seeds against each opponent, and the difference between each pair."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

from mafia_workflow.evaluation.behaviour import Behaviour
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.record import Record
from mafia_workflow.players.controls import CONTROLS
from mafia_workflow.rules import Side
from mafia_workflow.workflow.specs import PlayerSpec

REPORT_VERSION = 1


@dataclass(frozen=True)
class Comparison:
    side: Side
    candidates: Sequence[PlayerSpec]
    opponents: Sequence[PlayerSpec]
    with_controls: bool = True

    @property
    def players(self) -> list[PlayerSpec]:
        controls = [PlayerSpec.control(name) for name in CONTROLS] if self.with_controls else []
        return list(dict.fromkeys([*self.candidates, *(spec for spec in controls if spec.plays(self.side))]))

    def run(self, games: Games, seeds: range) -> dict[str, Any]:
        results, differences = [], []
        for opponent in self.opponents:
            records = {}
            for player in self.players:
                records[player], behaviour = Record(), Behaviour(self.side)
                town, mafia = (player, opponent) if self.side is Side.TOWN else (opponent, player)
                for trace in games.between(town, mafia, seeds):
                    records[player].add(trace, self.side)
                    behaviour.add(trace)
                who = {"player": player.label, "opponent": opponent.label, "candidate": player in self.candidates}
                results.append(who | records[player].figures() | {"behaviour": behaviour.figures()})
            for first, second in combinations(self.players, 2):
                if first in self.candidates:
                    # A later candidate is measured against an earlier one, and any candidate against a control.
                    player, baseline = (second, first) if second in self.candidates else (first, second)
                    who = {"player": player.label, "baseline": baseline.label, "opponent": opponent.label}
                    differences.append(who | records[player].less(records[baseline]).figures())
        return report_head("mafia-eval", games, seeds) | {"side": self.side, "results": results, "pairs": differences}


def report_head(kind: str, games: Games, seeds: range) -> dict[str, Any]:
    return {
        "format": kind,
        "version": REPORT_VERSION,
        "rules": asdict(games.config.game_rules),
        "seeds": [seeds.start, seeds.stop],
        "games_played": games.played,
        "games_reused": games.reused,
    }
