"""What a player is asked, what a player can do, and what the moderator makes of it."""

from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache, partial
from typing import Any, NamedTuple


class Ask(StrEnum):
    TALK = "talk"
    KILL = "kill"
    CHECK = "check"
    PROTECT = "protect"
    POTION = "potion"
    SHOOT = "shoot"
    LAST_WORDS = "last_words"
    SPEECH = "speech"
    FLOOR = "floor"
    INTERRUPT = "interrupt"
    BID = "bid"
    VOTE = "vote"
    RUNOFF = "runoff"


class Verb(StrEnum):
    TALK = "talk"
    KILL = "kill"
    CHECK = "check"
    PROTECT = "protect"
    HEAL = "heal"
    POISON = "poison"
    SHOOT = "shoot"
    SPEAK = "speak"
    OVERPOWER = "overpower"
    BID = "bid"
    VOTE = "vote"
    PASS = "pass"


class Ruling(StrEnum):
    ACCEPTED = "accepted"
    WARNED = "warned"
    FORFEITED = "forfeited"


class Action(NamedTuple):
    verb: Verb
    target: str | None = None
    text: str = ""
    bid: int | None = None

    def to_json(self) -> dict[str, Any]:
        """The fields that are set."""
        return {name: value for name, value in self._asdict().items() if value not in (None, "")}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Action":
        return cls(Verb(data["verb"]), data.get("target"), data.get("text", ""), data.get("bid"))


class Request(NamedTuple):
    """A turn. `options` leave `text` empty, and the verbs in `SPOKEN` may fill it, unless the turn is `closed`."""

    ask: Ask
    options: tuple[Action, ...]
    credits: int | None = None
    closed: bool = False

    def targets(self, verb: Verb) -> tuple[str, ...]:
        return tuple(option.target for option in self.options if option.verb is verb and option.target)


SPOKEN = frozenset({Verb.SPEAK, Verb.OVERPOWER, Verb.TALK})
PASS = Action(Verb.PASS)
SILENCE = Action(Verb.SPEAK)


# Looking an action up is several times quicker than making it.
_ACTION_ON = {verb: lru_cache(maxsize=1024)(partial(Action, verb)) for verb in Verb}


def aimed(verb: Verb, targets: Iterable[str], but: str | None = None) -> tuple[Action, ...]:
    action_on = _ACTION_ON[verb]
    return tuple([action_on(target) for target in targets if target != but])
