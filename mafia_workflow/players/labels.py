"""Calling the players by other names."""

import re
from collections.abc import Mapping

from mafia_workflow.players.names import name_pattern, player_named
from mafia_workflow.rules import Action, Event, View


class Renaming:
    """Covers every player, in fields and in text."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names, self._old = names, tuple(names)

    def inverse(self) -> "Renaming":
        return Renaming({new: old for old, new in self._names.items()})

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
            players=self._all(view.players),
            alive=self._all(view.alive),
            events=tuple(map(self._event, view.events)),
            request=request,
        )

    def _all(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(self._names[name] for name in names)

    def _event(self, event: Event) -> Event:
        return event._replace(
            player=event.player and self._names[event.player],
            target=event.target and self._names[event.target],
            text=self.text(event.text),
            players=self._all(event.players),
            ballots=tuple((self._names[voter], self._names[target]) for voter, target in event.ballots),
            audience=event.audience and self._all(event.audience),
        )


def relative(view: View, compact: bool) -> tuple[View, Renaming]:
    """The view with its players called P1, P2 and so on, and the renaming that undoes that.

    A chat keeps its labels all game, so they count seats from the viewer's own. A compact prompt numbers
    players as the public record first mentions them, so that equal positions become equal prompts.
    """
    if compact:
        public = (event for event in view.events if event.audience is None)
        mentions = [name for event in public for name in (event.player, event.target, *event.players) if name]
        order = tuple(dict.fromkeys([*mentions, *view.players]))
    else:
        place = view.players.index(view.player)
        order = view.players[place:] + view.players[:place]
    renaming = Renaming({name: f"P{number}" for number, name in enumerate(order, 1)})
    labels = tuple(f"P{number}" for number in range(1, len(order) + 1))
    seen = renaming.view(view)
    # Lists that were in seat order go into label order, or they would still tell the seats apart.
    events = tuple(e._replace(ballots=tuple(sorted(e.ballots, key=lambda b: labels.index(b[0])))) for e in seen.events)
    alive = tuple(label for label in labels if label in seen.alive)
    return seen._replace(players=labels, alive=alive, events=events), renaming.inverse()
