"""How each role played, read from traces. docs/evaluation.md defines the figures."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from mafia_workflow.players.hearing import claims_in, claims_to_investigate
from mafia_workflow.rules import Kind, Role, Ruling, Side
from mafia_workflow.rules.claims import Claim, Says
from mafia_workflow.rules.events import DEPARTURES
from mafia_workflow.rules.roles import INVESTIGATORS, KILLERS
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.trace import Trace, roles_of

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


class Behaviour:
    def __init__(self, side: Side) -> None:
        self._side = side
        self._counts: dict[Role, Counter[str]] = defaultdict(Counter)

    def add(self, trace: Trace) -> None:
        if trace["stop"] == Stop.FINISHED:
            roles = roles_of(trace)
            for name, role in roles.items():
                if role.side is self._side:
                    self._counts[role].update(_moves(trace, name, roles) | _speeches(trace, name, roles))

    def metrics(self) -> dict[str, dict[str, Any]]:
        return {
            role.value: {"seats": counts["seats"]}
            | {
                name: counts[top] / counts[bottom] if counts[bottom] else None
                for name, (top, bottom) in _FIGURES.items()
            }
            for role in Role
            if (counts := self._counts.get(role))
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


def claims_by(trace: Trace, name: str, roles: dict[str, Role]) -> Iterator[tuple[int, Claim, bool]]:
    """Each claim, with its place in the log, and whether it is true. A check that was never made is false."""
    truths = {Claim(Says.ROLE, role=roles[name])}
    for at, event in enumerate(trace["events"]):
        if event.get("player") != name:
            continue
        if "is_mafia" in event:
            truths.add(Claim(Says.GUILTY if event["is_mafia"] else Says.CLEAR, event["target"]))
        elif event["kind"] in (Kind.SPEECH, Kind.LAST_WORDS) and event.get("text"):
            for claim in claims_in(event["text"], tuple(roles)):
                yield at, claim, _as_in_cast(claim, roles[name]) in truths


def _speeches(trace: Trace, name: str, roles: dict[str, Role]) -> dict[str, int]:
    role, made = (
        roles[name],
        [(trace["events"][at]["day"], claim, true) for at, claim, true in claims_by(trace, name, roles)],
    )
    reveals = [day for day, claim, _ in made if role in INVESTIGATORS and claims_to_investigate(claim)]
    return {
        "investigators": role in INVESTIGATORS,
        "revealed": bool(reveals),
        "reveal_days": min(reveals, default=0),
        "claims": len(made),
        "false_claims": sum(not true for _, _, true in made),
        "exposed": bool(reveals) or any(true for _, _, true in made),
    }


def _as_in_cast(claim: Claim, role: Role) -> Claim:
    """A Werewolf who says "I am Mafia" has told the truth."""
    same = claim.role in KILLERS and role in KILLERS
    return claim._replace(role=role) if same else claim
