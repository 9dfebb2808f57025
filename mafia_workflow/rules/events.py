"""The event log. Every view, prompt and observation is a filter over it."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NamedTuple

from mafia_workflow.rules.roles import Outcome, Role


class Kind(StrEnum):
    """docs/formats.md lists the fields and the audience of each."""

    ROLE = "role"
    NIGHT = "night"
    TALK = "talk"
    KILL = "kill"
    CHECK = "check"
    VISION = "vision"
    PROTECT = "protect"
    VICTIM = "victim"
    HEAL = "heal"
    POISON = "poison"
    QUIET_NIGHT = "quiet_night"
    DEATH = "death"
    SHOT = "shot"
    LAST_WORDS = "last_words"
    DAY = "day"
    FLOOR = "floor"
    OVERPOWER = "overpower"
    SPEECH = "speech"
    BALLOTS = "ballots"
    RUNOFF = "runoff"
    DRAW = "draw"
    VOTED_OUT = "voted_out"
    NOBODY_OUT = "nobody_out"
    WARNING = "warning"
    FORFEIT = "forfeit"
    END = "end"


DEPARTURES = (Kind.DEATH, Kind.SHOT, Kind.VOTED_OUT)


class Event(NamedTuple):
    kind: Kind
    day: int
    player: str | None = None
    target: str | None = None
    text: str = ""
    role: Role | None = None
    is_mafia: bool | None = None
    players: tuple[str, ...] = ()
    ballots: tuple[tuple[str, str], ...] = ()
    outcome: Outcome | None = None
    audience: tuple[str, ...] | None = None  # None is everyone.

    def to_json(self) -> dict[str, Any]:
        """The fields that are set."""
        return {name: value for name, value in self._asdict().items() if value not in (None, "", ())}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Event":
        readers: dict[str, Any] = {"kind": Kind, "role": Role, "outcome": Outcome, "players": tuple}
        readers |= {"audience": tuple, "ballots": lambda pairs: tuple(map(tuple, pairs))}
        return cls(**{name: readers[name](value) if name in readers else value for name, value in data.items()})


def seen_by(player: str, events: Iterable[Event]) -> tuple[Event, ...]:
    return tuple([event for event in events if event.audience is None or player in event.audience])
