"""The figures of a step, from its traces."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from mafia_workflow.rules import Ruling, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.tally import Tally
from mafia_workflow.workflow.trace import Trace

Metrics = dict[str, Any]


def step_metrics(traces: Sequence[Trace]) -> Metrics:
    tally = Tally().add(traces)
    results = _results(traces)
    replies = [
        decision
        for trace in traces
        for decision in trace["decisions"]
        if decision["call"] and any(s["trainable"] and s["name"] == decision["player"] for s in trace["seats"])
    ]
    groups = {trace["context"]["group"] for trace in traces if trace["context"]["phase"] == "train"}
    teaching = {t["context"]["group"] for t in traces if any(a is not None for a in t.get("advantages", {}).values())}
    return {
        "phase": traces[0]["context"]["phase"],
        "games": tally.games,
        "reward": mean_of([trace["rewards"][side] for trace, side in results]),
        "win_rate": win_rate_of(traces),
        **_breakdown(results),
        "illegal_rate": mean_of([reply["ruling"] != Ruling.ACCEPTED for reply in replies]),
        "reply_entropy": mean_of([-(reply["call"]["logprob"] or 0.0) for reply in replies if groups]),
        "groups": len(groups),
        "groups_dropped": len(groups - teaching),
        "voided": tally.voided,
        "ended_by_error": tally.ended_by_error,
        "forfeits": tally.forfeits,
        "model_calls": tally.model_calls,
        "prompt_tokens": tally.prompt_tokens,
        "reply_tokens": tally.reply_tokens,
    }


def win_rate_of(traces: Sequence[Trace]) -> float | None:
    return mean_of([_won(trace, side) for trace, side in _results(traces)])


def _results(traces: Sequence[Trace]) -> list[tuple[Trace, Side]]:
    return [(trace, side) for trace in traces for side, reward in trace["rewards"].items() if reward is not None]


def _won(trace: Trace, side: Side) -> bool:
    return trace["stop"] == Stop.FINISHED and trace["outcome"] == side


def _breakdown(results: Sequence[tuple[Trace, Side]]) -> Metrics:
    """Wins by side and opponent, and each judge's score."""
    values: dict[str, list[float]] = defaultdict(list)
    for trace, side in results:
        values[f"win_rate/{side}/{trace['context']['opponent']}"].append(_won(trace, side))
        for judge, score in trace.get("reward_parts", {}).get(side, {}).items():
            values[f"reward/{judge}"].append(score)
    return {name: fmean(values[name]) for name in sorted(values)}


def game_metrics(trace: Trace) -> dict[str, float]:
    """The same keys for every game, and only floats, as Trinity requires."""
    tally = Tally().add([trace])
    return {name: float(count) for name, count in asdict(tally).items() if name not in ("games", "voided")}


def mean_of(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
