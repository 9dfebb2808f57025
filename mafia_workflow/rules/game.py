"""One game, from the deal to its end."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import NamedTuple

from mafia_workflow.errors import BadInput
from mafia_workflow.rules import chance
from mafia_workflow.rules.actions import Action, Request, Ruling, Verb
from mafia_workflow.rules.discussion import discuss
from mafia_workflow.rules.events import Event, Kind, seen_by
from mafia_workflow.rules.legality import mistake, one_line
from mafia_workflow.rules.night import night
from mafia_workflow.rules.roles import KILLERS, Outcome, Role
from mafia_workflow.rules.settings import NAMES, Rules
from mafia_workflow.rules.state import GameState
from mafia_workflow.rules.view import View
from mafia_workflow.rules.vote import vote


class Move(NamedTuple):
    """A recorded attempt at a turn. With no action, `mistake` says why the reply could not be read."""

    player: str
    action: Action | None
    mistake: str | None = None


class Game:
    """The moderator. It knows every secret, so players get a `View` and never the game.

    `deal` (name to role, in seat order), `ties` (the winner of each draw) and `orders` (each
    speaking order that is drawn) replace what the seed would give.
    """

    def __init__(
        self,
        rules: Rules,
        seed: int = 0,
        *,
        deal: Mapping[str, Role | str] | None = None,
        ties: Iterable[str] = (),
        orders: Iterable[Sequence[str]] = (),
    ) -> None:
        roles = _dealt(rules, seed) if deal is None else _checked(rules, deal)
        players = tuple(roles)
        state = GameState(rules, seed, roles, players, players, tuple(ties), tuple(map(tuple, orders)))
        pack = state.living(*KILLERS)
        for name, role in roles.items():
            partners = tuple([other for other in pack if other != name]) if name in pack else ()
            state.tell(Event(Kind.ROLE, 0, name, role=role, players=partners, audience=(name,)))
        state.then(discuss, vote, _dusk)
        if rules.first_phase == "night":
            state.then(night)
        self._state = state
        self._warned: tuple[str, ...] = ()
        self._advance()

    @property
    def roles(self) -> Mapping[str, Role]:
        return self._state.roles

    @property
    def alive(self) -> tuple[str, ...]:
        return self._state.alive

    @property
    def events(self) -> Sequence[Event]:
        return self._state.events

    @property
    def ties(self) -> tuple[str, ...]:
        return self._state.ties

    @property
    def orders(self) -> tuple[tuple[str, ...], ...]:
        return self._state.orders

    @property
    def heard_at(self) -> Mapping[int, int]:
        """By the number of the attempt that wrote a speech: its place in `events`. An overpower is heard later."""
        return self._state.heard_at

    @property
    def outcome(self) -> Outcome | None:
        return self._state.outcome

    @property
    def is_terminal(self) -> bool:
        return self._state.outcome is not None

    @property
    def requests(self) -> Mapping[str, Request]:
        """Everyone who is to move. Their answers are sealed, so they may come in any order."""
        return self._state.requests

    @property
    def current_player(self) -> str | None:
        for player in self._state.requests:
            return player
        return None

    def returns(self) -> dict[str, int]:
        """+1 for the winning side, dead or alive, and -1 for the other. 0 before the end and in a draw."""
        outcome = self.outcome
        if outcome is None or outcome is Outcome.DRAW:
            return dict.fromkeys(self.roles, 0)
        return {name: 1 if outcome.won_by(role.side) else -1 for name, role in self.roles.items()}

    def view(self, player: str) -> View:
        state = self._state
        role, events, request = state.roles[player], seen_by(player, state.events), state.requests.get(player)
        return View(state.rules, player, role, state.players, state.alive, state.day, events, request)

    def copy(self) -> "Game":
        twin = copy(self)
        twin._state = self._state.copy()
        return twin

    def results_of_ballot(self, targets: Sequence[str]) -> dict[str | None, Outcome | None]:
        """What the ballot that has just been called would lead to, with one vote for each of these players.

        Each key is a player who may be voted out, or None for nobody. Several keys are a tie, and are equally
        likely. Each value is the game's outcome, or None if it goes on.
        """
        news, outcome = self._counted(targets, drawn=())
        for event in news:
            if event.kind is Kind.DRAW:
                return {name: self._counted(targets, drawn=(name,))[1] for name in event.players}
        voted_out = next((event.target for event in news if event.kind is Kind.VOTED_OUT), None)
        return {voted_out: outcome}

    def _counted(self, targets: Sequence[str], drawn: tuple[str, ...]) -> tuple[Sequence[Event], Outcome | None]:
        twin = self.copy()
        state = twin._state
        # Later draws and orders were given for the game as it really went.
        state.given_ties = state.ties + drawn
        state.given_orders = state.orders
        # A count does not ask who cast which vote.
        state.answers = {voter: Action(Verb.VOTE, name) for voter, name in zip(state.requests, targets, strict=False)}
        state.requests = {}
        twin._advance()
        return twin.events[len(self.events) :], twin.outcome

    def apply(self, player: str, action: Action) -> tuple[Ruling, str | None]:
        """Play an action. An illegal one is rejected, and its mistake is returned with the ruling."""
        if not isinstance(action.verb, Verb) and action.verb in list(Verb):
            action = action._replace(verb=Verb(action.verb))
        if action.text:
            action = action._replace(text=one_line(action.text))
        if reason := mistake(self._state, player, self._request(player), action):
            return self.reject(player, reason), reason
        self._state.count_attempt(player)
        self._answer(player, action)
        return Ruling.ACCEPTED, None

    def reject(self, player: str, reason: str) -> Ruling:
        """Count an illegal move: a warning the first time in a turn, and then the turn is forfeited.

        Both notices are private. A public one would show who is awake at night, or how a sealed
        ballot is going.
        """
        self._request(player)
        state = self._state
        state.count_attempt(player)
        kind = Kind.FORFEIT if player in self._warned else Kind.WARNING
        state.tell(Event(kind, state.day, text=one_line(reason), audience=(player,)))
        if kind is Kind.WARNING:
            self._warned += (player,)
            return Ruling.WARNED
        self._answer(player, None)
        return Ruling.FORFEITED

    def _request(self, player: str) -> Request:
        request = self._state.requests.get(player)
        if request is None:
            raise BadInput("The game is over." if self.is_terminal else f"It is not {player}'s turn.")
        return request

    def _answer(self, player: str, action: Action | None) -> None:
        state = self._state
        state.answers[player] = action
        del state.requests[player]
        if not state.requests:
            self._warned = ()
            self._advance()

    def _advance(self) -> None:
        state = self._state
        while state.agenda and not state.requests:
            state.agenda.pop()(state)


def replay(
    rules: Rules,
    deal: Mapping[str, Role | str],
    moves: Iterable[Move],
    ties: Iterable[str] = (),
    orders: Iterable[Sequence[str]] = (),
) -> Game:
    """The game that a record describes. It needs no seed."""
    game = Game(rules, deal=deal, ties=ties, orders=orders)
    for player, action, reason in moves:
        if action is None:
            game.reject(player, reason or "")
        else:
            game.apply(player, action)
    return game


def _dusk(state: GameState) -> None:
    if state.day == state.rules.max_days:
        state.finish(Outcome.DRAW)
    else:
        state.day += 1
        state.then(night, discuss, vote, _dusk)


def _dealt(rules: Rules, seed: int) -> dict[str, Role]:
    names = chance.shuffled(NAMES[: rules.players], seed, "names")
    return dict(zip(names, chance.shuffled(rules.cast, seed, "deal"), strict=True))


def _checked(rules: Rules, deal: Mapping[str, Role | str]) -> dict[str, Role]:
    if sorted(map(str, deal.values())) != sorted(rules.cast):
        raise BadInput(f"The deal must hand out exactly this cast: {', '.join(rules.cast)}.")
    if len({name.casefold() for name in deal}) < len(deal) or not all(name.isalnum() for name in deal):
        raise BadInput("Names in a deal must be letters and digits, and differ in more than letter case.")
    return {name: Role(role) for name, role in deal.items()}
