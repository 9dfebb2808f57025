"""How each role played, read from traces. docs/evaluation.md defines the figures."""

from collections.abc import Sequence
from typing import Any

from mafia_workflow.evaluation.measures.counts import Counts, share, totals, under
from mafia_workflow.evaluation.measures.truth import LabelledClaim, as_claim, labelled_claims
from mafia_workflow.players.reading.hearing import claims_to_investigate
from mafia_workflow.rules import Kind, Role, Ruling, Side
from mafia_workflow.rules.events import DEPARTURES
from mafia_workflow.rules.roles import INVESTIGATORS
from mafia_workflow.workflow.traces.trace import Trace, roles_of

# Each figure is one count over another.
_FIGURES = {
    "survival": ("survived", "seats"),
    "vote_accuracy": ("votes_on_opponents", "votes"),
    "reveal_rate": ("revealed", "investigators"),
    "reveal_day": ("reveal_days", "revealed"),
    "false_claims": ("false_claims", "claims"),
    "self_exposure": ("exposed", "seats"),
    "illegal_moves": ("illegal", "attempts"),
    "prompt_tokens": ("prompt_tokens", "seats"),
    "reply_tokens": ("reply_tokens", "seats"),
}


def counts(trace: Trace, side: Side) -> Counts:
    roles = roles_of(trace)
    claims = labelled_claims(trace)
    by_seat = []
    for name, role in roles.items():
        if role.side is side:
            own = _moves(trace, name, roles) | _speeches(role, [claim for claim in claims if claim["speaker"] == name])
            by_seat.append({f"{role}/{thing}": count for thing, count in own.items()})
    return totals(by_seat)


def figures(games: Sequence[Counts]) -> dict[str, dict[str, Any]]:
    """By role."""
    total = totals(games)
    return {
        role.value: {"seats": own["seats"]} | {name: share(own, *parts) for name, parts in _FIGURES.items()}
        for role in Role
        if (own := under(role, total))
    }


def _moves(trace: Trace, name: str, roles: dict[str, Role]) -> dict[str, int]:
    events, own = trace["events"], [decision for decision in trace["decisions"] if decision["player"] == name]
    votes = [on for e in events if e["kind"] == Kind.BALLOTS for by, on in e.get("ballots", ()) if by == name]
    left = (e["target"] for e in events if e["kind"] in DEPARTURES)
    calls = [decision["call"] for decision in own if decision["call"]]
    return {
        "seats": 1,
        "survived": name not in left,
        "votes": len(votes),
        "votes_on_opponents": sum(roles[target].side is not roles[name].side for target in votes),
        "attempts": len(own),
        "illegal": sum(decision["ruling"] != Ruling.ACCEPTED for decision in own),
        "prompt_tokens": sum(call["prompt_tokens"] for call in calls),
        "reply_tokens": sum(call["reply_tokens"] for call in calls),
    }


def _speeches(role: Role, made: list[LabelledClaim]) -> dict[str, int]:
    reveals = [claim["day"] for claim in made if role in INVESTIGATORS and claims_to_investigate(as_claim(claim))]
    return {
        "investigators": role in INVESTIGATORS,
        "revealed": bool(reveals),
        "reveal_days": min(reveals, default=0),
        "claims": len(made),
        "false_claims": sum(not claim["true"] for claim in made),
        "exposed": bool(reveals) or any(claim["true"] for claim in made),
    }
