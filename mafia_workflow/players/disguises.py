"""A Mafia that is shown a Town role's view by day, so that nothing in its talk can give it away."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from mafia_workflow.engines.chat import Message
from mafia_workflow.players.player import Call, Player, Reply
from mafia_workflow.players.scripted.delegation import kind_of
from mafia_workflow.rules import Event, Kind, Role, Side, View, chance
from mafia_workflow.rules.events import DEPARTURES
from mafia_workflow.rules.roles import INVESTIGATORS

_NOTICES = (Kind.WARNING, Kind.FORFEIT)
_DAWN = (Kind.DEATH, Kind.QUIET_NIGHT)


def is_by_day(view: View) -> bool:
    return view.request is None or kind_of(view.request.ask) != "night"


def as_villager(view: View) -> View:
    """The view that this seat would have had as a Villager."""
    dealt, *later = view.events
    events = [dealt._replace(role=Role.VILLAGER, players=())]
    is_night = False
    for event in later:
        if event.kind is Kind.NIGHT or event.kind in _DAWN:
            is_night = event.kind is Kind.NIGHT
        is_about_a_days_turn = event.kind in _NOTICES and not is_night
        if event.audience is None or is_about_a_days_turn:
            events.append(event)
    return view._replace(role=Role.VILLAGER, events=tuple(events))


def as_investigator(view: View) -> View:
    """The view of a Detective or a Seer whose checks say that a Town player is Mafia.

    At a table with neither role, it is a Villager's view.
    """
    disguised = as_villager(view)
    role = next((role for role in view.rules.roles if role in INVESTIGATORS), None)
    if role is None:
        return disguised
    dealt, *later = disguised.events
    checks = _invented_checks(view, role)
    events = [dealt._replace(role=role)]
    for event in later:
        events.append(event)
        if event.kind is Kind.NIGHT:
            events.append(next(checks))
    return disguised._replace(role=role, events=tuple(events))


def _invented_checks(view: View, role: Role) -> Iterator[Event]:
    """One for each night. It frames a player who outlives that night, and the same one for as long as they live."""
    allies = (view.player, *view.events[0].players)
    town = [name for name in view.players if name not in allies]
    # The seating differs from seed to seed, so it stands in for the seed, which no view holds.
    to_frame = chance.shuffled(town, *view.players, view.player, "frame")
    found = view.rules.killer if role is Role.SEER else None
    for night in (event for event in view.events if event.kind is Kind.NIGHT):
        gone = {event.target for event in view.events if _left_by_dawn(event, night.day)}
        target = next((name for name in to_frame if name not in gone), to_frame[0])
        yield Event(Kind.CHECK, night.day, view.player, target, role=found, is_mafia=True, audience=(view.player,))


def _left_by_dawn(event: Event, day: int) -> bool:
    return event.kind in DEPARTURES and (event.day < day or (event.day == day and event.kind is Kind.DEATH))


DISGUISES: dict[str, Callable[[View], View]] = {"mimic": as_villager, "impostor": as_investigator}


class Disguised:
    """One player takes the seat's turns by day, and another by night, so that the first never hears of a night."""

    def __init__(self, disguise: Callable[[View], View], by_day: Player, by_night: Player) -> None:
        self._disguise = disguise
        self._by_day = by_day
        self._by_night = by_night
        # By whether it is day: that player's chat so far.
        self._chats: dict[bool, list[Message]] = {}
        self._was_day: bool | None = None

    async def act(self, view: View) -> Reply:
        is_day = is_by_day(view)
        if not is_day:
            reply = await self._by_night.act(view)
        else:
            reply = await self._by_day.act(self._disguise(view) if view.role.side is Side.MAFIA else view)
        return replace(reply, call=self._in_one_chat(reply.call, is_day)) if reply.call else reply

    def _in_one_chat(self, call: Call, is_day: bool) -> Call:
        """A trace keeps one chat for each seat, so a call holds its whole prompt when the player has changed."""
        prompt = [*self._chats.get(is_day, [])[: call.kept], *call.added]
        self._chats[is_day] = [*prompt, {"role": "assistant", "content": call.completion.text}]
        has_changed = self._was_day not in (None, is_day)
        self._was_day = is_day
        return replace(call, kept=0, added=tuple(prompt)) if has_changed else call
