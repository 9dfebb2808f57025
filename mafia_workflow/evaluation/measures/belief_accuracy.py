"""How right Town's beliefs were just before each day's vote."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from mafia_workflow.rules import Kind
from mafia_workflow.rules.roles import KILLERS
from mafia_workflow.workflow.traces.trace import Trace, roles_of


class BeliefAccuracy:
    def __init__(self) -> None:
        self._by_day: dict[int, list[dict[str, float]]] = defaultdict(list)

    def add(self, trace: Trace) -> None:
        killers = {name for name, role in roles_of(trace).items() if role in KILLERS}
        ballots = [(event["day"], at) for at, event in enumerate(trace["events"]) if event["kind"] == Kind.BALLOTS]
        days = {at: day for day, at in dict(reversed(ballots)).items()}
        for belief in trace.get("beliefs", ()):
            if belief["at"] in days:
                self._by_day[days[belief["at"]]].append(_scores(belief["suspects"], killers))

    def metrics(self) -> list[dict[str, Any]]:
        return [
            {"day": day, "beliefs": len(scores)} | {name: fmean(each[name] for each in scores) for name in scores[0]}
            for day, scores in sorted(self._by_day.items())
        ]


def _scores(suspects: dict[str, float], killers: set[str]) -> dict[str, float]:
    top = [name for name, chance in suspects.items() if chance == max(suspects.values())]
    return {
        "accuracy": fmean(name in killers for name in top),
        "on_mafia": sum(suspects.get(name, 0.0) for name in killers),
        "chance": fmean(name in killers for name in suspects),
    }
