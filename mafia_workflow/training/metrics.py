"""The figures of a step and of the held-out games, from their traces."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from mafia_workflow.evaluation.statistics import paired_difference, win_rate
from mafia_workflow.rules import Ruling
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
    """The held-out games of a run, by step."""

    def __init__(self) -> None:
        self._wins: dict[int, dict[tuple[int, str], bool | None]] = {}

    def add(self, step: int, traces: Sequence[Trace]) -> Metrics:
        self._wins[step] = {
            (t["seed"], t["context"]["side"]): None if t["stop"] == Stop.VOID else t["outcome"] == t["context"]["side"]
            for t in traces
        }
        return {f"eval_{name}": value for name, value in self._figures(step).items()}

    def _figures(self, step: int) -> Metrics:
        wins = list(self._wins[step].values())
        rate = win_rate(wins.count(True), len(wins) - wins.count(None))
        return {"win_rate": rate.rate, "low": rate.low, "high": rate.high, "voided": wins.count(None)}

    def summary(self) -> Metrics:
        """First against last, on the games that both finished. With no such games the figures are None."""
        steps = sorted(self._wins)
        first, last = (self._wins[steps[0]], self._wins[steps[-1]]) if len(steps) > 1 else ({}, {})
        pairs = [(won, last[game]) for game, won in first.items() if None not in (won, last.get(game))]
        gain = paired_difference(pairs)
        return {
            "before": _mean([bool(before) for before, _ in pairs]),
            "after": _mean([bool(after) for _, after in pairs]),
            "gain": gain.difference,
            "gain_low": gain.low if pairs else None,
            "gain_high": gain.high if pairs else None,
            "p_value": gain.p_value if pairs else None,
            "established": gain.established,
            "games": gain.games,
            "evaluations": [{"step": step, **self._figures(step)} for step in steps],
        }
