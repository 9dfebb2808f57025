"""The figures of a step and of the held-out games, from their traces."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from mafia_workflow.evaluation.record import Record
from mafia_workflow.rules import Ruling, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.tally import Tally
from mafia_workflow.workflow.trace import Trace

Metrics = dict[str, Any]


def step_metrics(traces: Sequence[Trace]) -> Metrics:
    tally = Tally().add(traces)
    results = [(trace, side) for trace in traces for side, reward in trace["rewards"].items() if reward is not None]
    rulings = [
        decision["ruling"]
        for trace in traces
        for decision in trace["decisions"]
        if decision["call"] and any(s["trainable"] and s["name"] == decision["player"] for s in trace["seats"])
    ]
    groups = {trace["context"]["group"] for trace in traces}
    teaching = {t["context"]["group"] for t in traces if any(a is not None for a in t.get("advantages", {}).values())}
    return {
        "games": tally.games,
        "reward": _mean([trace["rewards"][side] for trace, side in results]),
        "win_rate": _mean([trace["stop"] == Stop.FINISHED and trace["outcome"] == side for trace, side in results]),
        "illegal_rate": _mean([ruling != Ruling.ACCEPTED for ruling in rulings]),
        "groups_dropped": len(groups - teaching),
        "voided": tally.voided,
        "ended_by_error": tally.ended_by_error,
        "forfeits": tally.forfeits,
        "model_calls": tally.model_calls,
        "prompt_tokens": tally.prompt_tokens,
        "reply_tokens": tally.reply_tokens,
    }


def game_metrics(trace: Trace) -> dict[str, float]:
    """The same keys for every game, and only floats, as Trinity requires."""
    tally = Tally().add([trace])
    return {name: float(count) for name, count in asdict(tally).items() if name not in ("games", "voided")}


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


class HeldOut:
    """The held-out games of a run, by step. The figures are `mafia eval`'s."""

    def __init__(self) -> None:
        self._records: dict[int, Record] = {}

    def add(self, step: int, traces: Sequence[Trace]) -> Metrics:
        record = self._records[step] = Record()
        for trace in traces:
            record.add(trace, Side(trace["context"]["side"]))
        return {f"eval_{name}": record.figures()[name] for name in ("win_rate", "low", "high", "voided")}

    def summary(self) -> Metrics:
        """First against last, on the games that both finished. With no such games the figures are None."""
        records = list(self._records.values()) or [Record()]
        first, last = records[0], records[-1]
        gain = last.less(first)
        both = [game for game, won in first.wins.items() if None not in (won, last.wins.get(game))]
        return {
            "before": _mean([bool(first.wins[game]) for game in both]),
            "after": _mean([bool(last.wins[game]) for game in both]),
            "gain": gain.difference,
            "gain_low": gain.low if both else None,
            "gain_high": gain.high if both else None,
            "p_value": gain.p_value if both else None,
            "established": gain.established,
            "verdict": gain.verdict,
            "games": gain.games,
            "evaluations": [{"step": step, **record.figures()} for step, record in self._records.items()],
        }
