"""A player that a user's own code can ask."""

import weakref
from collections.abc import Coroutine, Sequence
from itertools import count
from typing import Any, TypeVar

from mafia_workflow.engines import idle_loop
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation import arguments
from mafia_workflow.players.listener import Listener
from mafia_workflow.players.reading.choosing import Unreadable
from mafia_workflow.players.scripted.delegation import is_delegated, kind_of
from mafia_workflow.rules import Action, View, chance
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.player_names import PlayerName
from mafia_workflow.workflow.roster import Roster, options_key

T = TypeVar("T")


class LoadedPlayer:
    """It keeps no chat: each answer comes from the whole view, so one object serves any seat of any game."""

    def __init__(self, name: str, overrides: Sequence[str]) -> None:
        parsed = PlayerName.parse(name)
        config = arguments.game_settings("mafia6", overrides, [parsed])
        (self._spec,) = arguments.specs([parsed], config, None)
        self.__name__ = self._spec.label
        self._roster = Roster(config.local, config.hosted)
        weakref.finalize(self, self._roster.close)
        self._roster.models.prepare([self._spec])
        self._answers = count(1)

    def act(self, view: View) -> Action:
        """Raises `Unreadable`, which a player should let through: it is then an illegal move."""
        self._check_turn(view)
        if not self._spec.plays(view.role.side):
            raise BadInput(f"The control '{self._spec.label}' does not play {view.role.side}.")
        match = Match(view.rules, _seed_for(view), Lineup({view.role: self._spec}), sample=next(self._answers))
        reply = _waited_for(
            self._roster.seat(self._spec, view.player, view.players.index(view.player), match).act(view)
        )
        if reply.action is None:
            raise Unreadable(reply.mistake)
        return reply.action

    def probabilities(self, view: View) -> dict[Action, float]:
        """Of each legal action, at temperature 1. A model that reasons first is asked without that."""
        self._check_turn(view)
        listener, style = self._listener(view), self._spec.style
        if view.open_ended:
            raise BadInput("A free speech has no list of answers to give probabilities for.")
        if is_delegated(style, view.role, view.turn.ask):
            raise BadInput(f"A script makes the {kind_of(view.turn.ask)} decisions of {self._spec.label}.")
        return _waited_for(listener.probabilities(self._spec.heard(view), options_key(_seed_for(view))))

    def belief(self, view: View) -> dict[str, float]:
        """For each other living player, the probability that they are the Mafia. It need not be this seat's turn."""
        return _waited_for(self._listener(view).suspects(self._spec.heard(view), "ballot"))

    def _listener(self, view: View) -> Listener:
        if listener := self._roster.listener(self._spec, view.rules):
            return listener
        raise BadInput(f"{self._spec.label} gives no probabilities. Only an hf: or a run: player does.")

    def _check_turn(self, view: View) -> None:
        if view.request is None:
            raise BadInput(f"It is not {view.player}'s turn.")


def _seed_for(view: View) -> int:
    """The seating stands in for the seed, which no view holds."""
    return chance.number(*view.players)


def _waited_for(work: Coroutine[Any, Any, T]) -> T:
    # On a loop of its own, since the caller is usually a player on the games' loop.
    return idle_loop.run_in_background(work, "loaded players")
