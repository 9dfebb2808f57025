"""What a reader may rely on in a trace. Fields that it does not name are let through."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, NonNegativeInt, StrictInt, ValidationError

from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Action, Ask, Event, Kind, Outcome, Role, Rules, Ruling, Side
from mafia_workflow.rules.events import DEPARTURES
from mafia_workflow.workflow.episode import Stop

_NEEDS = {
    Kind.ROLE: ("player", "role"),
    **dict.fromkeys((Kind.CHECK, Kind.VISION), ("player", "target", "is_mafia")),
    Kind.END: ("outcome",),
    **dict.fromkeys(DEPARTURES, ("target",)),
}


class _Seat(BaseModel):
    name: str
    role: Role
    player: str
    trainable: bool
    source: str = ""


class _Message(BaseModel):
    role: str
    content: str


class _Call(BaseModel):
    kept: StrictInt
    prompt: list[_Message]
    reply: str
    prompt_tokens: StrictInt
    reply_tokens: StrictInt


class _Decision(BaseModel):
    player: str
    ask: Ask
    at: NonNegativeInt
    action: Action | None
    ruling: Ruling
    mistake: str | None
    call: _Call | None


class _Belief(BaseModel):
    player: str
    at: NonNegativeInt
    suspects: Annotated[dict[str, Annotated[float, Field(ge=0, le=1, strict=True)]], Field(min_length=1)]


class _Model(BaseModel):
    roles: list[Role]
    style: dict[str, Any]
    sampling: dict[str, Any]


class _Trace(BaseModel):
    seed: StrictInt
    context: dict[str, Any]
    stop: Stop
    outcome: Outcome | None
    outage: str | None
    rewards: dict[Side, float | None]
    rules: dict[str, Any]
    seats: list[_Seat]
    ties: list[str]
    orders: list[list[str]]
    events: list[Event]
    decisions: list[_Decision]
    beliefs: list[_Belief] = []
    models: list[_Model] = []


def flaw(trace: dict[str, Any]) -> str | None:
    try:
        shaped = _Trace.model_validate(trace)
        rules = Rules(**shaped.rules)
    except ValidationError as error:
        detail = error.errors()[0]
        return f"{'.'.join(map(str, detail['loc']))}: {detail['msg'].lower()}"
    except (BadInput, TypeError) as error:
        return str(error).rstrip(".")
    names = {seat.name for seat in shaped.seats}
    if len(names) != rules.players or not all(name.isalnum() for name in names):
        return f"it needs {rules.players} seats, each with a name of letters and digits"
    parts = [*trace["events"], *(decision["action"] or {} for decision in trace["decisions"])]
    if not all(isinstance(part, dict) for part in parts):
        return "each event and action must be an object"
    for event, written in zip(shaped.events, trace["events"], strict=True):
        if None in written.values() or not all(name in written for name in _NEEDS.get(event.kind, ())):
            return f"a field of a {event.kind} event is missing or null"
    named = {decision.player for decision in shaped.decisions}
    named.update(name for belief in shaped.beliefs for name in (belief.player, *belief.suspects))
    for event in shaped.events:
        named.update(event.players, event.audience or (), *event.ballots, filter(None, (event.player, event.target)))
    return f"{min(named - names)[:40]!r} has no seat" if named - names else None
