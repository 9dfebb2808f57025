"""One side's results over a set of games."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from mafia_workflow.evaluation.measures.statistics import Difference, Rate, paired_difference, win_rate
from mafia_workflow.rules import Outcome, Ruling, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.traces.trace import Trace, roles_of

# A seed, a side and a table.
GameKey = tuple[int, Side, str]


def game_key(trace: Trace, side: Side) -> GameKey:
    return trace["seed"], side, trace["context"].get("table", "")


class Record:
    def __init__(self) -> None:
        # None is a void game. It is neither a win nor a loss.
        self.wins: dict[GameKey, bool | None] = {}
        self._counts = Counter(
            dict.fromkeys(("draws", "forfeits", "opponent_forfeits", "wins_after_opponent_forfeit"), 0)
        )

    def add(self, trace: Trace, side: Side) -> None:
        won = trace["outcome"] == side if trace["stop"] == Stop.FINISHED else None
        self.wins[game_key(trace, side)] = won
        if won is not None:
            roles = roles_of(trace)
            ours = [roles[d["player"]].side == side for d in trace["decisions"] if d["ruling"] == Ruling.FORFEITED]
            self._counts["draws"] += trace["outcome"] == Outcome.DRAW
            self._counts["forfeits"] += ours.count(True)
            self._counts["opponent_forfeits"] += ours.count(False)
            self._counts["wins_after_opponent_forfeit"] += won and False in ours

    def to_json(self) -> dict[str, Any]:
        wins = [[seed, side, won, *([table] if table else [])] for (seed, side, table), won in self.wins.items()]
        return {"wins": wins, "counts": dict(self._counts)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Record":
        record = cls()
        record.wins = {(seed, Side(side), "".join(table)): won for seed, side, won, *table in data["wins"]}
        record._counts.update(data["counts"])
        return record

    def by_table(self) -> dict[str, "Record"]:
        """Only their wins are filled in. It is empty for a run with one table."""
        records: dict[str, Record] = defaultdict(Record)
        for (seed, side, table), won in self.wins.items():
            if table:
                records[table].wins[seed, side, table] = won
        return dict(records)

    def on_seeds(self, seeds: Iterable[int]) -> "Record":
        """Only its wins are filled in."""
        wanted, record = set(seeds), Record()
        record.wins = {(seed, side, table): won for (seed, side, table), won in self.wins.items() if seed in wanted}
        return record

    def by_side(self) -> dict[Side, "Record"]:
        """The games of each side. Only their wins are filled in."""
        records: dict[Side, Record] = defaultdict(Record)
        for game, won in self.wins.items():
            _, side, _ = game
            records[side].wins[game] = won
        return dict(records)

    @property
    def rate(self) -> Rate:
        results = list(self.wins.values())
        return win_rate(results.count(True), len(results) - results.count(None))

    def metrics(self) -> dict[str, Any]:
        rate = self.rate
        metrics = {"games": rate.games, "wins": rate.wins, "win_rate": rate.rate, "low": rate.low, "high": rate.high}
        return metrics | {"voided": len(self.wins) - rate.games, **self._counts}

    def less(self, baseline: "Record") -> Difference:
        return paired_difference((won, self.wins.get(game)) for game, won in baseline.wins.items())


def change_between(first: Record, last: Record) -> dict[str, Any]:
    """The win rates before and after, and the gain, on the games that both finished."""
    gain = last.less(first)
    both = [game for game, won in first.wins.items() if won is not None and last.wins.get(game) is not None]
    return {
        "before": fmean(bool(first.wins[game]) for game in both) if both else None,
        "after": fmean(bool(last.wins[game]) for game in both) if both else None,
        "gain": gain.difference,
        "gain_low": gain.low if both else None,
        "gain_high": gain.high if both else None,
        "p_value": gain.p_value if both else None,
        "established": gain.established,
        "verdict": gain.verdict,
        "games": gain.games,
    }


def worst_results(results: Iterable[dict[str, Any]], of_each: str) -> list[dict[str, Any]]:
    """The result with the lowest win rate, among those that share their value of `of_each`."""
    best_first = sorted((result for result in results if result["games"]), key=lambda result: -result["win_rate"])
    return list({result[of_each]: result for result in best_first}.values())
