"""Calling the players by other names."""

import re
from collections.abc import Callable, Iterable, Mapping

from mafia_workflow.players.names import name_pattern, player_named
from mafia_workflow.rules import Action, Event, Kind, View, chance


class Renaming:
    """Covers every player, in fields and in text."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names, self._old = names, tuple(names)

    @classmethod
    def to_labels(cls, order: Iterable[str]) -> "Renaming":
        return cls({name: f"P{number}" for number, name in enumerate(order, 1)})

    def inverse(self) -> "Renaming":
        return Renaming({new: old for old, new in self._names.items()})

    def names(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple([self._names[name] for name in names])

    def text(self, text: str) -> str:
        return text and re.sub(
            name_pattern(self._old), lambda match: self._names[player_named(match[0], self._old)], text, flags=re.I
        )

    def action(self, action: Action) -> Action:
        return action._replace(target=action.target and self._names[action.target], text=self.text(action.text))

    def view(self, view: View) -> View:
        request = view.request and view.request._replace(options=tuple(map(self.action, view.request.options)))
        return view._replace(
            player=self._names[view.player],
            players=self.names(view.players),
            alive=self.names(view.alive),
            events=tuple(map(self._event, view.events)),
            request=request,
        )

    def _event(self, event: Event) -> Event:
        kind, day, player, target, text, role, is_mafia, players, ballots, outcome, audience = event
        names = self._names
        who = player and names[player], target and names[target]
        ballots = ballots and tuple((names[voter], names[choice]) for voter, choice in ballots)
        players, audience = players and self.names(players), audience and self.names(audience)
        return Event(kind, day, *who, self.text(text), role, is_mafia, players, ballots, outcome, audience)


def relative(
    view: View, mentions: Callable[[Event], Iterable[str]] | None, order_key: chance.Key
) -> tuple[View, Renaming]:
    """The view with its players called P1, P2 and so on, and the renaming that undoes that.

    A chat keeps its labels all game, so they count seats from the viewer's own. A compact prompt numbers
    players as it first mentions them, so that equal positions become equal prompts. `mentions` gives the
    names in an event's line. Players that no line names follow in the latest speaking order.

    Before the first day, each seat has them in an order of its own. In a shared order, a Detective who always
    checks P2 would check the very player whom a copy of it kills.
    """
    place = view.players.index(view.player)
    if mentions:
        events = sorted(view.events, key=lambda event: event.audience is not None)
        day = next((e for e in reversed(view.events) if e.kind is Kind.DAY), None)
        rest = (*day.players, *view.players) if day else chance.shuffled(view.players, *order_key, "labels", place)
        order = tuple(dict.fromkeys([*(name for e in events for name in mentions(e)), *rest]))
    else:
        order = view.players[place:] + view.players[:place]
    renaming = Renaming.to_labels(order)
    labels = renaming.names(order)
    seen = renaming.view(view)
    # Lists that were in seat order go into label order, or they would still tell the seats apart.
    in_order = tuple(
        event._replace(ballots=tuple(sorted(event.ballots, key=lambda b: labels.index(b[0]))))
        if event.ballots
        else event
        for event in seen.events
    )
    alive = tuple(label for label in labels if label in seen.alive)
    return seen._replace(players=labels, alive=alive, events=in_order), renaming.inverse()
