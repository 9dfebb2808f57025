"""The speaking reward: how far a speech moved its listeners' beliefs (Sarkar et al., arXiv 2502.06060)."""

from collections.abc import Iterator
from statistics import fmean

from mafia_workflow.rules import Kind, Ruling, Side, Verb
from mafia_workflow.rules.roles import KILLERS
from mafia_workflow.workflow.traces.trace import Trace, roles_of


def shifts(trace: Trace) -> Iterator[tuple[int, float]]:
    """For each speech that had listeners: its place in the log, and their mean gain in belief in the true Mafia."""
    roles = roles_of(trace)
    on_truth: dict[int, dict[str, float]] = {}
    for belief in trace.get("beliefs", ()):
        share = sum(chance for name, chance in belief["suspects"].items() if roles[name] in KILLERS)
        on_truth.setdefault(belief["at"], {})[belief["player"]] = share
    for at, event in enumerate(trace["events"]):
        if event["kind"] == Kind.SPEECH and event.get("text"):
            before, after = on_truth.get(at, {}), on_truth.get(at + 1, {})
            if gains := [after[name] - before[name] for name in before if name in after and name != event["player"]]:
                yield at, fmean(gains)


def speaking(trace: Trace, side: Side) -> dict[int, float]:
    """A judge of turns. Town gains as listeners move toward the truth, and Mafia as they move away. Silence gets 0."""
    roles = roles_of(trace)
    turns = {
        number: decision
        for number, decision in enumerate(trace["decisions"])
        if roles[decision["player"]].side is side and decision["ruling"] == Ruling.ACCEPTED
        if decision["action"]["verb"] in (Verb.SPEAK, Verb.OVERPOWER) or decision["ask"] in ("floor", "interrupt")
    }
    sign = 1 if side is Side.TOWN else -1
    gains = dict(shifts(trace))
    return {number: sign * gains.get(turn.get("heard_at"), 0.0) for number, turn in turns.items()}
