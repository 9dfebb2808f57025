"""A report is a list of rows. A row holds one side's games in one lineup, as counts for each deal.

A gain is the paired difference of two rows. Verdicts, ratings and comparisons of runs are functions of rows.
"""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import fmean
from typing import Any

from mafia_workflow.evaluation.measures import belief_accuracy, judged, lies, listening
from mafia_workflow.evaluation.measures.counts import Counts, Measure, totals
from mafia_workflow.evaluation.measures.statistics import Difference, Rate, paired_difference, win_rate
from mafia_workflow.rules import Outcome, Ruling, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.lineup import Lineup, Purpose
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.traces.trace import Trace, roles_of

# A seed, and the name of its table if the run has several.
DealKey = tuple[int, str]
# What `Row.figures` reports.
HELD_OUT_MEASURES = (lies.counts, listening.counts, belief_accuracy.counts)
_COUNTED_APART = ("draws", "forfeits", "opponent_forfeits", "wins_after_opponent_forfeit")
_JUDGED_AT_ONCE = 64


@dataclass(frozen=True)
class Row:
    # These are its lineup's.
    purpose: Purpose
    name: str
    side: Side
    step: int = 0
    games: Mapping[DealKey, Counts] = field(default_factory=dict)
    label: str = ""
    about: str = ""
    # The players of the other side.
    opponents: Sequence[str] = ()
    # The commonest, as `commonest_speeches` gives them.
    speeches: Sequence[dict[str, Any]] = ()
    # Some of its games that were stored: `id`, `seed` and `won`.
    examples: Sequence[dict[str, Any]] = ()
    # Figures from a release that kept no counts for them.
    stored_figures: Mapping[str, Any] = field(default_factory=dict)
    # How long the run's games.jsonl was, once it held this row's games.
    games_length: int = 0

    @classmethod
    def of(
        cls,
        lineup: Lineup,
        traces: Iterable[Trace],
        step: int = 0,
        measures: Sequence[Measure] = (),
        judges: Rubric | None = None,
    ) -> "Row":
        row = cls(lineup.purpose, lineup.name, lineup.side, step, label=lineup.label, about=lineup.about)
        return row.counting(traces, measures, judges)

    def counting(self, traces: Iterable[Trace], measures: Sequence[Measure], judges: Rubric | None = None) -> "Row":
        """This row, with these games. It holds only a few traces at a time."""
        games: dict[DealKey, Counts] = {}
        opponents: set[str] = set()
        waiting = iter(traces)
        while some := list(islice(waiting, _JUDGED_AT_ONCE)):
            games |= {deal_of(trace): {} for trace in some}
            opponents |= {seat["player"] for trace in some for seat in _far_seats(trace, self.side)}
            finished = [trace for trace in some if trace["stop"] == Stop.FINISHED]
            for trace, counts in zip(finished, judged.counts(finished, self.side, judges), strict=True):
                for measure in (_result, *measures):
                    counts |= measure(trace, self.side)
                games[deal_of(trace)] = {sys.intern(name): count + 0 for name, count in counts.items() if count}
        return replace(self, games=games, opponents=sorted(opponents))

    @property
    def key(self) -> tuple[Purpose, str, Side, int]:
        return self.purpose, self.name, self.side, self.step

    @property
    def finished(self) -> dict[DealKey, Counts]:
        return {deal: counts for deal, counts in self.games.items() if counts}

    @property
    def wins(self) -> dict[DealKey, bool]:
        """A void game is neither a win nor a loss, and is left out."""
        return {deal: "won" in counts for deal, counts in self.finished.items()}

    @property
    def rate(self) -> Rate:
        return win_rate(sum(self.wins.values()), len(self.wins))

    def on(self, deals: Collection[DealKey]) -> "Row":
        return replace(self, games={deal: self.games[deal] for deal in deals if deal in self.games})

    def by_table(self) -> dict[str, "Row"]:
        """It is empty for a run with one table."""
        tables = dict.fromkeys(table for _, table in self.games if table)
        return {table: self.on([deal for deal in self.games if deal[1] == table]) for table in tables}

    def minus(self, baseline: "Row") -> Difference:
        wins = self.wins
        return paired_difference((won, wins.get(deal)) for deal, won in baseline.wins.items())

    def results(self) -> dict[str, Any]:
        rate = self.rate
        total = totals(self.games.values())
        figures = {"games": rate.games, "wins": rate.wins, "win_rate": rate.rate, "low": rate.low, "high": rate.high}
        return figures | {"voided": len(self.games) - rate.games} | {name: total[name] for name in _COUNTED_APART}

    def figures(self) -> dict[str, Any]:
        games = list(self.finished.values())
        return {
            **self.results(),
            "listening": listening.figures(games),
            "beliefs": belief_accuracy.figures(games),
            "lies": lies.figures(games),
            "judges": judged.figures(games),
            **self.stored_figures,
        }

    def to_json(self) -> dict[str, Any]:
        """Its counts are stored by column."""
        names = sorted({name for counts in self.games.values() for name in counts})
        columns = {name: [counts.get(name, 0) for counts in self.games.values()] for name in names}
        return vars(self) | {"games": list(self.games), "counts": columns}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Row":
        games = {
            (seed, table): {name: column[place] for name, column in data["counts"].items() if column[place]}
            for place, (seed, table) in enumerate(data["games"])
        }
        fields = {name: value for name, value in data.items() if name in cls.__dataclass_fields__}
        return replace(cls(**fields), purpose=Purpose(data["purpose"]), side=Side(data["side"]), games=games)


def deal_of(trace: Trace) -> DealKey:
    return trace["seed"], trace["context"].get("table", "")


def _far_seats(trace: Trace, side: Side) -> list[dict[str, Any]]:
    roles = roles_of(trace)
    return [seat for seat in trace["seats"] if roles[seat["name"]].side is not side]


def _result(trace: Trace, side: Side) -> Counts:
    roles = roles_of(trace)
    forfeits = [roles[each["player"]].side for each in trace["decisions"] if each["ruling"] == Ruling.FORFEITED]
    has_won = trace["outcome"] == side
    return {
        "finished": 1,
        "won": has_won,
        "draws": trace["outcome"] == Outcome.DRAW,
        "forfeits": forfeits.count(side),
        "opponent_forfeits": forfeits.count(side.other),
        "wins_after_opponent_forfeit": has_won and side.other in forfeits,
    }


def change_between(first: Row, last: Row) -> dict[str, Any]:
    """The win rates before and after, and the gain, on the games that both finished."""
    gain = last.minus(first)
    before, after = first.wins, last.wins
    both = before.keys() & after.keys()
    return {
        "before": fmean(before[deal] for deal in both) if both else None,
        "after": fmean(after[deal] for deal in both) if both else None,
        "gain": gain.difference,
        "gain_low": gain.low if both else None,
        "gain_high": gain.high if both else None,
        "p_value": gain.p_value if both else None,
        "established": gain.established,
        "verdict": gain.verdict,
        "games": gain.games,
    }


def lowest(results: Iterable[dict[str, Any]], of_each: str) -> list[dict[str, Any]]:
    """The result with the lowest win rate, among those that share their value of `of_each`."""
    best_first = sorted((result for result in results if result["games"]), key=lambda result: -result["win_rate"])
    return list({result[of_each]: result for result in best_first}.values())
