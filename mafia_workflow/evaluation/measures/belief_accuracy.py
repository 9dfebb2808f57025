"""How right Town's beliefs were just before each day's vote."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from mafia_workflow.evaluation.measures.counts import Counts, share, totals, under
from mafia_workflow.rules import Kind, Side
from mafia_workflow.rules.roles import KILLERS
from mafia_workflow.workflow.traces.trace import Trace, roles_of


def counts(trace: Trace, side: Side) -> Counts:
    killers = {name for name, role in roles_of(trace).items() if role in KILLERS}
    ballots = [(event["day"], at) for at, event in enumerate(trace["events"]) if event["kind"] == Kind.BALLOTS]
    days = {at: day for day, at in dict(reversed(ballots)).items()}
    return totals(
        {f"beliefs/{days[belief['at']]}/{name}": score for name, score in _scores(belief["suspects"], killers).items()}
        for belief in trace.get("beliefs", ())
        if belief["at"] in days
    )


def figures(games: Sequence[Counts]) -> list[dict[str, Any]]:
    """By day."""
    total = under("beliefs", totals(games))
    by_day = {day: under(str(day), total) for day in sorted({int(name.partition("/")[0]) for name in total})}
    return [
        {"day": day, "beliefs": own["beliefs"]}
        | {name: share(own, name, "beliefs") for name in ("accuracy", "on_mafia", "chance")}
        for day, own in by_day.items()
    ]


def _scores(suspects: dict[str, float], killers: set[str]) -> dict[str, float]:
    top = [name for name, chance in suspects.items() if chance == max(suspects.values())]
    return {
        "beliefs": 1,
        "accuracy": fmean(name in killers for name in top),
        "on_mafia": sum(suspects.get(name, 0.0) for name in killers),
        "chance": fmean(name in killers for name in suspects),
    }
