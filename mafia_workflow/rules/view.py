"""All that one seat knows. It holds no seed, because the deal follows from the seed."""

from typing import NamedTuple

from mafia_workflow.rules.actions import SPOKEN, Action, Request, Verb
from mafia_workflow.rules.claims import Claim, menu
from mafia_workflow.rules.events import Event
from mafia_workflow.rules.roles import Role
from mafia_workflow.rules.settings import Rules


class View(NamedTuple):
    rules: Rules
    player: str
    role: Role
    players: tuple[str, ...]
    alive: tuple[str, ...]
    day: int
    events: tuple[Event, ...]
    request: Request | None

    @property
    def turn(self) -> Request:
        """The request, for code that is only called on this seat's turn."""
        if self.request is None:
            raise ValueError(f"It is not {self.player}'s turn.")
        return self.request

    @property
    def menu(self) -> dict[str, Claim]:
        """A copy, since the cached one serves every game."""
        return dict(menu(self.rules, self.players, self.alive, self.player))

    @property
    def open_ended(self) -> bool:
        """Whether the turn takes free text, so that `legal_actions` cannot list every answer."""
        turn = self.turn
        return self.rules.speech == "free" and not turn.closed and any(option.verb in SPOKEN for option in turn.options)

    @property
    def legal_actions(self) -> tuple[Action, ...]:
        """Each can be played as it is. In free speech, the spoken ones also take any text."""
        if self.request is None:
            return ()
        if self.rules.speech == "free" or self.request.closed:
            return self.request.options
        actions = []
        for option in self.request.options:
            actions.append(option)
            if option.verb in (Verb.SPEAK, Verb.OVERPOWER):
                actions += [Action(option.verb, option.target, sentence) for sentence in self.menu]
        return tuple(actions)
