"""The held-out games of a run, by step, and its controls on the same seeds. The metrics are `mafia eval`'s."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from mafia_workflow.evaluation.measures.belief_accuracy import BeliefAccuracy
from mafia_workflow.evaluation.measures.judged import Judged
from mafia_workflow.evaluation.measures.lies import Lies
from mafia_workflow.evaluation.measures.listening import Listening
from mafia_workflow.evaluation.measures.record import Record, change_between, worst_results
from mafia_workflow.evaluation.probes.results import Results
from mafia_workflow.rules import Side
from mafia_workflow.training.records.metrics import Metrics
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.specs import AUXILIARY
from mafia_workflow.workflow.traces.trace import Trace


def _record_of(traces: Sequence[Trace]) -> Record:
    record = Record()
    for trace in traces:
        record.add(trace, Side(trace["context"]["side"]))
    return record


class HeldOut:
    def __init__(self, saved: Mapping[str, Any]) -> None:
        """`saved` is what `to_json` gave, or empty. JSON has made its steps into text."""
        records, details = saved.get("records", {}), saved.get("details", {})
        self._records = {int(step): Record.from_json(record) for step, record in records.items()}
        # By step: how well Town listened, the lies, the judges, and the results against other opponents.
        self._details: dict[int, Metrics] = {int(step): figures for step, figures in details.items()}
        self._controls: list[Metrics] = saved.get("controls", [])
        # The probes of step 0, which wait here for those of the last step.
        self.first_probes = [Results.from_json(each) for each in saved.get("probes", [])]

    def __contains__(self, step: int) -> bool:
        return step in self._records

    def to_json(self) -> dict[str, Any]:
        return {
            "records": {step: record.to_json() for step, record in self._records.items()},
            "details": dict(self._details),
            "controls": self._controls,
            "probes": [each.to_json() for each in self.first_probes],
        }

    def add(self, step: int, traces: Sequence[Trace], judges: Rubric) -> Metrics:
        """Returns what goes into that step's line of metrics."""
        against_auxiliary = [trace for trace in traces if "opponent" not in trace["context"]]
        record = _record_of(against_auxiliary)
        details = _listening(against_auxiliary) | _lies_and_judges(against_auxiliary, judges) | _by_opponent(traces)
        self._records[step] = record
        self._details[step] = details
        return _metrics_line(record, details)

    def add_control(self, name: str, traces: Sequence[Trace], judges: Rubric) -> None:
        for side in dict.fromkeys(trace["context"]["side"] for trace in traces):
            games = [trace for trace in traces if trace["context"]["side"] == side]
            figures = _record_of(games).metrics() | _listening(games) | _lies_and_judges(games, judges)
            self._controls = [*self._controls, {"player": name, "side": side, **figures}]

    def summary(self) -> Metrics:
        """First against last, on the games that both finished. With no such games the metrics are None."""
        records = list(self._records.values()) or [Record()]
        first, last = records[0], records[-1]
        return change_between(first, last) | {
            "evaluations": [self._evaluation(step) for step in self._records],
            "controls": self._controls,
            "tables": _change_by_table(first, last),
            "sides": _change_by_side(first, last),
        }

    def _evaluation(self, step: int) -> Metrics:
        return {"step": step, **self._records[step].metrics(), **self._details.get(step, {})}


def _metrics_line(record: Record, details: Metrics) -> Metrics:
    results = record.metrics()
    line = {f"eval_{name}": results[name] for name in ("win_rate", "low", "high", "voided")}
    by_side = record.by_side()
    if len(by_side) > 1:
        line |= {f"eval_win_rate/{side}": own.rate.rate for side, own in by_side.items()}
    for side, lies in details["lies"].items():
        line[f"eval_lie_rate/{side}"] = lies["lie_rate"]
    for judge, score in details["judges"].items():
        line[f"eval_judge/{judge}"] = score["mean"]
    return line


def _change_by_table(first: Record, last: Record) -> list[Metrics]:
    at_first = first.by_table()
    return [{"table": table, **change_between(at_first[table], at_last)} for table, at_last in last.by_table().items()]


def _change_by_side(first: Record, last: Record) -> list[Metrics]:
    at_first = first.by_side()
    return [{"side": side, **change_between(at_first[side], at_last)} for side, at_last in last.by_side().items()]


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
        context = trace["context"]
        games[context["side"], context.get("opponent", AUXILIARY)].append(trace)
    results = [
        {"side": side, "opponent": opponent, **_record_of(played).metrics()}
        for (side, opponent), played in games.items()
    ]
    return {"opponents": results, "worst": worst_results(results, of_each="side")}
