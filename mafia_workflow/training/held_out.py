"""The held-out games of a run, by step, and its controls on the same seeds. The metrics are `mafia eval`'s."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from mafia_workflow.evaluation.belief_accuracy import BeliefAccuracy
from mafia_workflow.evaluation.judged import Judged
from mafia_workflow.evaluation.lies import Lies
from mafia_workflow.evaluation.listening import Listening
from mafia_workflow.evaluation.record import Record
from mafia_workflow.rules import Side
from mafia_workflow.training.matchmaker import AUXILIARY
from mafia_workflow.training.metrics import Metrics, mean_of
from mafia_workflow.workflow.judges import Rubric
from mafia_workflow.workflow.trace import Trace


def _record_of(traces: Sequence[Trace]) -> Record:
    record = Record()
    for trace in traces:
        record.add(trace, Side(trace["context"]["side"]))
    return record


class HeldOut:
    def __init__(self, saved: Mapping[str, Any]) -> None:
        self._records = {int(step): Record.from_json(record) for step, record in saved.get("records", {}).items()}
        # By step: how well Town listened, the lies, the judges, and the results against other opponents.
        self._details: dict[int, Metrics] = {int(step): each for step, each in saved.get("details", {}).items()}
        self._controls: list[Metrics] = saved.get("controls", [])

    def __contains__(self, step: int) -> bool:
        return step in self._records

    def to_json(self) -> dict[str, Any]:
        return {
            "records": {step: record.to_json() for step, record in self._records.items()},
            "details": dict(self._details),
            "controls": self._controls,
        }

    def add(self, step: int, traces: Sequence[Trace], judges: Rubric) -> Metrics:
        """Returns what goes into that step's line of metrics."""
        usual = [trace for trace in traces if "opponent" not in trace["context"]]
        details = _listening(usual) | _lies_and_judges(usual, judges) | _by_opponent(traces)
        record = _record_of(usual)
        self._records[step] = record
        self._details[step] = details
        metrics = {f"eval_{name}": record.metrics()[name] for name in ("win_rate", "low", "high", "voided")}
        metrics |= {f"eval_lie_rate/{side}": figures["lie_rate"] for side, figures in details["lies"].items()}
        return metrics | {f"eval_judge/{name}": score["mean"] for name, score in details["judges"].items()}

    def add_control(self, name: str, traces: Sequence[Trace], judges: Rubric) -> None:
        figures = _record_of(traces).metrics() | _listening(traces) | _lies_and_judges(traces, judges)
        self._controls = [*self._controls, {"player": name, **figures}]

    def summary(self) -> Metrics:
        """First against last, on the games that both finished. With no such games the metrics are None."""
        records = list(self._records.values()) or [Record()]
        first, last = records[0], records[-1]
        evaluations = [
            {"step": step, **record.metrics(), **self._details.get(step, {})} for step, record in self._records.items()
        ]
        at_first = first.by_table()
        tables = [{"table": name, **_change(at_first[name], record)} for name, record in last.by_table().items()]
        return _change(first, last) | {"evaluations": evaluations, "controls": self._controls, "tables": tables}


def _change(first: Record, last: Record) -> Metrics:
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
    }


def _listening(traces: Sequence[Trace]) -> Metrics:
    """In the games in which the policy is Town."""
    listening, beliefs = Listening(), BeliefAccuracy()
    for trace in traces:
        if trace["context"]["side"] == Side.TOWN:
            listening.add(trace)
            beliefs.add(trace)
    return {"listening": listening.metrics(), "beliefs": beliefs.metrics()}


def _lies_and_judges(traces: Sequence[Trace], judges: Rubric) -> Metrics:
    games = [(trace, Side(trace["context"]["side"])) for trace in traces]
    lies, judged = Lies(), Judged(judges)
    for trace, side in games:
        lies.add(trace, side)
    judged.add(games)
    return {"lies": lies.metrics(), "judges": judged.metrics()}


def _by_opponent(traces: Sequence[Trace]) -> Metrics:
    """Each side's result against each opponent, and its lowest."""
    games = defaultdict(list)
    for trace in traces:
        games[trace["context"]["side"], trace["context"].get("opponent", AUXILIARY)].append(trace)
    results = [{"side": side, "opponent": name, **_record_of(met).metrics()} for (side, name), met in games.items()]
    counted = sorted((result for result in results if result["games"]), key=lambda result: -result["win_rate"])
    return {"opponents": results, "worst": list({result["side"]: result for result in counted}.values())}
