"""Candidates on the same seeds against each opponent, and the difference between each pair."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

from mafia_workflow.evaluation.arguments import Entrants, side_named
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.measures import behaviour, judged, lies
from mafia_workflow.evaluation.report import HELD_OUT_MEASURES, Row, lowest
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.rules import Role, Ruling, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.lineup import Lineup, Purpose
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.traces.trace import Trace, roles_of

REPORT_VERSION = 1


@dataclass(frozen=True)
class Comparison:
    side: Side
    candidates: Sequence[PlayerSpec]
    opponents: Sequence[PlayerSpec]
    # These roles have a player of their own, in every game.
    roles: Mapping[Role, PlayerSpec]
    judges: Rubric
    with_controls: bool = True
    # Each seed meets one of the opponents, in turn, and their games are reported together.
    mixed: bool = False

    @classmethod
    def of(
        cls, entrants: Entrants, side: str | None, with_controls: bool, mixed: bool, judges: Sequence[str] = ()
    ) -> "Comparison":
        """With no side, the one that lists more players is compared. Then, the one that has more than controls."""
        players = entrants.players
        likely = max(
            Side, key=lambda each: (entrants.listed[each], any(spec.kind != "control" for spec in players[each]))
        )
        compared = side_named(side) if side else likely
        return cls(
            compared,
            players[compared],
            players[compared.other],
            entrants.roles,
            judged.held_out_rubric(judges, "--judge", entrants.config),
            with_controls,
            mixed,
        )

    @property
    def players(self) -> list[PlayerSpec]:
        controls = [PlayerSpec.control(name) for name in CONTROLS] if self.with_controls else []
        return list(dict.fromkeys([*self.candidates, *(spec for spec in controls if spec.plays(self.side))]))

    @property
    def games_per_seed(self) -> int:
        return len(self.players) * (1 if self.mixed else len(self.opponents))

    def run(self, games: Games, seeds: Sequence[int], lines: list[dict[str, Any]] | None = None) -> dict[str, Any]:
        """It adds one line for each game to `lines`."""
        results, differences = [], []
        for rivals in [self.opponents] if self.mixed else [[opponent] for opponent in self.opponents]:
            opponent = " + ".join(rival.label for rival in rivals)
            rows = {player: self._row(games, player, rivals, seeds, lines) for player in self.players}
            for player, row in rows.items():
                who = {"player": player.label, "opponent": opponent, "candidate": player in self.candidates}
                results.append(who | row.figures() | {"behaviour": behaviour.figures(list(row.finished.values()))})
            for first, second in combinations(self.players, 2):
                if first in self.candidates:
                    # A later candidate is measured against an earlier one, and any candidate against a control.
                    player, baseline = (second, first) if second in self.candidates else (first, second)
                    who = {"player": player.label, "baseline": baseline.label, "opponent": opponent}
                    in_lies = lies.differences(rows[baseline].finished, rows[player].finished)
                    differences.append(who | rows[player].minus(rows[baseline]).metrics() | {"lies": in_lies})
        worst = [{key: each[key] for key in ("player", "opponent", "win_rate")} for each in lowest(results, "player")]
        report = {"side": self.side, "results": results, "pairs": differences, "worst": worst}
        roles = {role.value: spec.label for role, spec in self.roles.items()}
        return report_head("mafia-eval", games, seeds) | {"roles": roles} | report

    def _row(
        self,
        games: Games,
        player: PlayerSpec,
        rivals: Sequence[PlayerSpec],
        seeds: Sequence[int],
        lines: list[dict[str, Any]] | None,
    ) -> Row:
        own_lines = []

        def traces() -> Iterator[Trace]:
            for place, rival in enumerate(rivals):
                lineup = Lineup.of(games.config.game_rules, {self.side: player, self.side.other: rival}, self.roles)
                for trace in games.of(lineup, seeds[(place - seeds[0]) % len(rivals) :: len(rivals)]):
                    if lines is not None:
                        own_lines.append(_game_line(trace, self.side, player, rival))
                    yield trace

        measures = (*HELD_OUT_MEASURES, behaviour.counts)
        row = Row(Purpose.PAIRING, player.label, self.side).counting(traces(), measures, self.judges)
        if lines is not None:
            role_columns = {f"{role}_player": spec.label for role, spec in self.roles.items()}
            for line in own_lines:
                scores = judged.scores_in(row.games[line["seed"], ""])
                lines.append(line | role_columns | {f"judge/{name}": score for name, score in scores.items()})
        return row


def _game_line(trace: Trace, side: Side, player: PlayerSpec, opponent: PlayerSpec) -> dict[str, Any]:
    """A void game has no `won`."""
    roles, is_finished = roles_of(trace), trace["stop"] == Stop.FINISHED
    rulings = [each["ruling"] for each in trace["decisions"] if roles[each["player"]].side is side]
    return {
        "seed": trace["seed"],
        "side": side.value,
        "player": player.label,
        "opponent": opponent.label,
        "won": int(trace["outcome"] == side) if is_finished else None,
        "outcome": str(trace["outcome"] if is_finished else trace["stop"]),
        "days": trace["events"][-1]["day"],
        "illegal_moves": len(rulings) - rulings.count(Ruling.ACCEPTED),
        "forfeits": rulings.count(Ruling.FORFEITED),
    }


def report_head(kind: str, games: Games, seeds: Sequence[int]) -> dict[str, Any]:
    return {
        "format": kind,
        "version": REPORT_VERSION,
        "rules": asdict(games.config.game_rules),
        "roles": {},
        "seeds": [min(seeds), max(seeds) + 1],
        "games_played": games.played,
        "games_reused": games.reused,
    }
