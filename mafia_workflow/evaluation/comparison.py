"""Candidates on the same seeds against each opponent, and the difference between each pair."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations, islice
from typing import Any

from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.lineup import Lineup, side_named
from mafia_workflow.evaluation.measures.behaviour import Behaviour
from mafia_workflow.evaluation.measures.belief_accuracy import BeliefAccuracy
from mafia_workflow.evaluation.measures.judged import Judged, held_out_rubric
from mafia_workflow.evaluation.measures.lies import Lies
from mafia_workflow.evaluation.measures.listening import Listening
from mafia_workflow.evaluation.measures.record import Record, worst_results
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.rules import Ruling, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.traces.trace import Trace, roles_of

REPORT_VERSION = 1
_JUDGED_AT_ONCE = 64


@dataclass(frozen=True)
class Comparison:
    side: Side
    candidates: Sequence[PlayerSpec]
    opponents: Sequence[PlayerSpec]
    judges: Rubric
    with_controls: bool = True
    # Each seed meets one of the opponents, in turn, and their games are reported together.
    mixed: bool = False

    @classmethod
    def of(
        cls, lineup: Lineup, side: str | None, with_controls: bool, mixed: bool, judges: Sequence[str] = ()
    ) -> "Comparison":
        """With no side, the one that lists more players is compared. Then, the one that has more than controls."""
        players = lineup.players
        likely = max(
            Side, key=lambda each: (lineup.listed[each], any(spec.kind != "control" for spec in players[each]))
        )
        compared = side_named(side) if side else likely
        return cls(
            compared,
            players[compared],
            players[compared.other],
            held_out_rubric(judges, "--judge"),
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

    def run(self, games: Games, seeds: Sequence[int], rows: list[dict[str, Any]] | None = None) -> dict[str, Any]:
        """It adds one row for each game to `rows`."""
        results, differences = [], []
        for rivals in [self.opponents] if self.mixed else [[opponent] for opponent in self.opponents]:
            opponent = " + ".join(rival.label for rival in rivals)
            figures = {player: self._measured(games, player, rivals, seeds, rows) for player in self.players}
            for player, own in figures.items():
                who = {"player": player.label, "opponent": opponent, "candidate": player in self.candidates}
                results.append(who | own.metrics())
            for first, second in combinations(self.players, 2):
                if first in self.candidates:
                    # A later candidate is measured against an earlier one, and any candidate against a control.
                    player, baseline = (second, first) if second in self.candidates else (first, second)
                    who = {"player": player.label, "baseline": baseline.label, "opponent": opponent}
                    differences.append(who | figures[player].less(figures[baseline]))
        report = {"side": self.side, "results": results, "pairs": differences, "worst": _worst(results)}
        return report_head("mafia-eval", games, seeds) | report

    def _measured(
        self,
        games: Games,
        player: PlayerSpec,
        rivals: Sequence[PlayerSpec],
        seeds: Sequence[int],
        rows: list[dict[str, Any]] | None,
    ) -> "_Figures":
        figures = _Figures(self.side, self.judges)
        role_columns = {f"{role}_player": spec.label for role, spec in games.roles.items()}
        played = self._traces(games, player, rivals, seeds)
        while some := list(islice(played, _JUDGED_AT_ONCE)):
            for (rival, trace), scores in zip(some, figures.add([trace for _, trace in some]), strict=True):
                if rows is not None:
                    judge_columns = {f"judge/{name}": score for name, score in scores.items()}
                    rows.append(_game_row(trace, self.side, player, rival) | role_columns | judge_columns)
        return figures

    def _traces(
        self, games: Games, player: PlayerSpec, rivals: Sequence[PlayerSpec], seeds: Sequence[int]
    ) -> Iterator[tuple[PlayerSpec, Trace]]:
        for place, rival in enumerate(rivals):
            town, mafia = (player, rival) if self.side is Side.TOWN else (rival, player)
            share = seeds[(place - seeds[0]) % len(rivals) :: len(rivals)]
            yield from ((rival, trace) for trace in games.between(town, mafia, share))


class _Figures:
    """All that is measured of one player against one opponent."""

    def __init__(self, side: Side, judges: Rubric) -> None:
        self._side = side
        self._record = Record()
        self._lies = Lies()
        self._judged = Judged(judges)
        self._others: dict[str, Behaviour | Listening | BeliefAccuracy] = {
            "behaviour": Behaviour(side),
            "listening": Listening(),
            "beliefs": BeliefAccuracy(),
        }

    def add(self, traces: Sequence[Trace]) -> list[dict[str, float]]:
        """Returns the judges' scores of each game."""
        for trace in traces:
            self._record.add(trace, self._side)
            self._lies.add(trace, self._side)
            for measure in self._others.values():
                measure.add(trace)
        return self._judged.add([(trace, self._side) for trace in traces])

    def metrics(self) -> dict[str, Any]:
        others = {name: measure.metrics() for name, measure in self._others.items()}
        return self._record.metrics() | others | {"lies": self._lies.metrics(), "judges": self._judged.metrics()}

    def less(self, baseline: "_Figures") -> dict[str, Any]:
        return self._record.less(baseline._record).metrics() | {"lies": self._lies.less(baseline._lies)}


def _game_row(trace: Trace, side: Side, player: PlayerSpec, opponent: PlayerSpec) -> dict[str, Any]:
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


def _worst(results: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each player's lowest win rate, and against whom."""
    worst = worst_results(results, of_each="player")
    return [{key: result[key] for key in ("player", "opponent", "win_rate")} for result in worst]


def report_head(kind: str, games: Games, seeds: Sequence[int]) -> dict[str, Any]:
    return {
        "format": kind,
        "version": REPORT_VERSION,
        "rules": asdict(games.config.game_rules),
        "roles": {role.value: spec.label for role, spec in games.roles.items()},
        "seeds": [min(seeds), max(seeds) + 1],
        "games_played": games.played,
        "games_reused": games.reused,
    }
