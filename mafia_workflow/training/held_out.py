"""The held-out games of a run, by step, and its controls on the same seeds. The metrics are `mafia eval`'s."""

from collections.abc import Mapping, Sequence
from typing import Any

from mafia_workflow.evaluation.record import Record
from mafia_workflow.rules import Side
from mafia_workflow.training.metrics import Metrics, mean_of
from mafia_workflow.workflow.trace import Trace


def _record_of(traces: Sequence[Trace]) -> Record:
    record = Record()
    for trace in traces:
        record.add(trace, Side(trace["context"]["side"]))
    return record


class HeldOut:
    def __init__(self, saved: Mapping[str, Any]) -> None:
        self._records = {int(step): Record.from_json(record) for step, record in saved.get("records", {}).items()}
        self._controls: list[Metrics] = saved.get("controls", [])

    def __contains__(self, step: int) -> bool:
        return step in self._records

    def to_json(self) -> dict[str, Any]:
        return {
            "records": {step: record.to_json() for step, record in self._records.items()},
            "controls": self._controls,
        }

    def add(self, step: int, traces: Sequence[Trace]) -> Metrics:
        record = self._records[step] = _record_of(traces)
        return {f"eval_{name}": record.metrics()[name] for name in ("win_rate", "low", "high", "voided")}

    def add_control(self, name: str, traces: Sequence[Trace]) -> None:
        self._controls = [*self._controls, {"player": name, **_record_of(traces).metrics()}]

    def summary(self) -> Metrics:
        """First against last, on the games that both finished. With no such games the metrics are None."""
        records = list(self._records.values()) or [Record()]
        first, last = records[0], records[-1]
        gain = last.less(first)
        both = [game for game, won in first.wins.items() if None not in (won, last.wins.get(game))]
        return {
            "before": mean_of([bool(first.wins[game]) for game in both]),
            "after": mean_of([bool(last.wins[game]) for game in both]),
            "gain": gain.difference,
            "gain_low": gain.low if both else None,
            "gain_high": gain.high if both else None,
            "p_value": gain.p_value if both else None,
            "established": gain.established,
            "verdict": gain.verdict,
            "games": gain.games,
            "evaluations": [{"step": step, **record.metrics()} for step, record in self._records.items()],
            "controls": self._controls,
        }
