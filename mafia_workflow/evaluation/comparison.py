"""Candidates on the same seeds against each opponent, and the difference between each pair."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

from mafia_workflow.evaluation.behaviour import Behaviour
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.listening import Listening
from mafia_workflow.evaluation.record import Record
from mafia_workflow.players.controls import CONTROLS
from mafia_workflow.rules import Side
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.trace import Trace

REPORT_VERSION = 1


@dataclass(frozen=True)
class Comparison:
    side: Side
    candidates: Sequence[PlayerSpec]
    opponents: Sequence[PlayerSpec]
    with_controls: bool = True
    # Each seed meets one of the opponents, in turn, and their games are reported together.
    mixed: bool = False

    @property
    def players(self) -> list[PlayerSpec]:
        controls = [PlayerSpec.control(name) for name in CONTROLS] if self.with_controls else []
        return list(dict.fromkeys([*self.candidates, *(spec for spec in controls if spec.plays(self.side))]))

    def run(self, games: Games, seeds: range) -> dict[str, Any]:
        results, differences = [], []
        for rivals in [self.opponents] if self.mixed else [[opponent] for opponent in self.opponents]:
            records, opponent = {}, " + ".join(rival.label for rival in rivals)
            for player in self.players:
                records[player], behaviour = Record(), Behaviour(self.side)
                listening = Listening()
                for trace in self._traces(games, player, rivals, seeds):
                    records[player].add(trace, self.side)
                    behaviour.add(trace)
                    listening.add(trace)
                who = {"player": player.label, "opponent": opponent, "candidate": player in self.candidates}
                details = {"behaviour": behaviour.metrics(), "listening": listening.metrics()}
                results.append(who | records[player].metrics() | details)
            for first, second in combinations(self.players, 2):
                if first in self.candidates:
                    # A later candidate is measured against an earlier one, and any candidate against a control.
                    player, baseline = (second, first) if second in self.candidates else (first, second)
                    who = {"player": player.label, "baseline": baseline.label, "opponent": opponent}
                    differences.append(who | records[player].less(records[baseline]).metrics())
        report = {"side": self.side, "results": results, "pairs": differences, "worst": _worst(results)}
        return report_head("mafia-eval", games, seeds) | report

    def _traces(self, games: Games, player: PlayerSpec, rivals: Sequence[PlayerSpec], seeds: range) -> Iterator[Trace]:
        for place, rival in enumerate(rivals):
            town, mafia = (player, rival) if self.side is Side.TOWN else (rival, player)
            yield from games.between(town, mafia, [seed for seed in seeds if seed % len(rivals) == place])


def _worst(results: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each player's lowest win rate, and against whom."""
    counted = sorted((result for result in results if result["games"]), key=lambda result: -result["win_rate"])
    lowest = {result["player"]: result for result in counted}
    return [{key: result[key] for key in ("player", "opponent", "win_rate")} for result in lowest.values()]


def report_head(kind: str, games: Games, seeds: Sequence[int]) -> dict[str, Any]:
    return {
        "format": kind,
        "version": REPORT_VERSION,
        "rules": asdict(games.config.game_rules),
        "seeds": [min(seeds), max(seeds) + 1],
        "games_played": games.played,
        "games_reused": games.reused,
    }
