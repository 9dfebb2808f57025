"""One game, from the deal to its end."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import NamedTuple

from mafia_workflow.errors import BadInput
from mafia_workflow.rules import chance
from mafia_workflow.rules.actions import Action, Request, Ruling, Verb
from mafia_workflow.rules.discussion import discuss
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.legality import mistake, one_line
from mafia_workflow.rules.night import night
from mafia_workflow.rules.roles import KILLERS, Outcome, Role
from mafia_workflow.rules.settings import NAMES, Rules
from mafia_workflow.rules.table import Table
from mafia_workflow.rules.view import View
from mafia_workflow.rules.vote import vote


class Move(NamedTuple):
    """A recorded attempt at a turn. With no action, `mistake` says why the reply could not be read."""

    player: str
    action: Action | None
    mistake: str | None = None


class Game:
    """The moderator. It knows every secret, so players get a `View` and never the game.

    `deal` (name to role, in seat order), `ties` (the winner of each draw) and `orders` (each day's
    speaking order) replace what the seed would give.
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
        table = Table(rules, seed, roles, players, players, tuple(ties), tuple(map(tuple, orders)))
        pack = table.living(*KILLERS)
        for name, role in roles.items():
            partners = tuple([other for other in pack if other != name]) if name in pack else ()
            table.tell(Event(Kind.ROLE, 0, name, role=role, players=partners, audience=(name,)))
        table.then(discuss, vote, _dusk)
        if rules.first_phase == "night":
            table.then(night)
        self._table = table
        self._warned: tuple[str, ...] = ()
        self._advance()

    @property
    def roles(self) -> Mapping[str, Role]:
        return self._table.roles

    @property
    def alive(self) -> tuple[str, ...]:
        return self._table.alive

    @property
    def events(self) -> Sequence[Event]:
        return self._table.events

    @property
    def ties(self) -> tuple[str, ...]:
        return self._table.ties

    @property
    def orders(self) -> tuple[tuple[str, ...], ...]:
        return self._table.orders

    @property
    def heard_at(self) -> Mapping[int, int]:
        """By the number of the attempt that wrote a speech: its place in `events`. An overpower is heard later."""
        return self._table.heard_at

    @property
    def outcome(self) -> Outcome | None:
        return self._table.outcome

    @property
    def is_terminal(self) -> bool:
        return self._table.outcome is not None

    @property
    def requests(self) -> Mapping[str, Request]:
        """Everyone who is to move. Their answers are sealed, so they may come in any order."""
        return self._table.requests

    @property
    def current_player(self) -> str | None:
        for player in self._table.requests:
            return player
        return None

    def returns(self) -> dict[str, int]:
        """+1 for the winning side, dead or alive, and -1 for the other. 0 before the end and in a draw."""
        outcome = self.outcome
        if outcome is None or outcome is Outcome.DRAW:
            return dict.fromkeys(self.roles, 0)
        return {name: 1 if outcome.won_by(role.side) else -1 for name, role in self.roles.items()}

    def view(self, player: str) -> View:
        t = self._table
        events = tuple([event for event in t.events if event.audience is None or player in event.audience])
        return View(t.rules, player, t.roles[player], t.players, t.alive, t.day, events, t.requests.get(player))

    def copy(self) -> "Game":
        twin = copy(self)
        twin._table = self._table.copy()
        return twin

    def apply(self, player: str, action: Action) -> tuple[Ruling, str | None]:
        """Play an action. An illegal one is rejected, and its mistake is returned with the ruling."""
        if not isinstance(action.verb, Verb) and action.verb in list(Verb):
            action = action._replace(verb=Verb(action.verb))
        if action.text:
            action = action._replace(text=one_line(action.text))
        if reason := mistake(self._table, player, self._request(player), action):
            return self.reject(player, reason), reason
        self._table.count_attempt(player)
        self._answer(player, action)
        return Ruling.ACCEPTED, None

    def reject(self, player: str, reason: str) -> Ruling:
        """Count an illegal move: a warning the first time in a turn, and then the turn is forfeited.

        Both notices are private. A public one would show who is awake at night, or how a sealed
        ballot is going.
        """
        self._request(player)
        table = self._table
        table.count_attempt(player)
        kind = Kind.FORFEIT if player in self._warned else Kind.WARNING
        table.tell(Event(kind, table.day, text=one_line(reason), audience=(player,)))
        if kind is Kind.WARNING:
            self._warned += (player,)
            return Ruling.WARNED
        self._answer(player, None)
        return Ruling.FORFEITED

    def _request(self, player: str) -> Request:
        request = self._table.requests.get(player)
        if request is None:
            raise BadInput("The game is over." if self.is_terminal else f"It is not {player}'s turn.")
        return request

    def _answer(self, player: str, action: Action | None) -> None:
        table = self._table
        table.answers[player] = action
        del table.requests[player]
        if not table.requests:
            self._warned = ()
            self._advance()

    def _advance(self) -> None:
        table = self._table
        while table.agenda and not table.requests:
            table.agenda.pop()(table)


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


def _dusk(table: Table) -> None:
    if table.day == table.rules.max_days:
        table.finish(Outcome.DRAW)
    else:
        table.day += 1
        table.then(night, discuss, vote, _dusk)


def _dealt(rules: Rules, seed: int) -> dict[str, Role]:
    names = chance.shuffled(NAMES[: rules.players], seed, "names")
    return dict(zip(names, chance.shuffled(rules.cast, seed, "deal"), strict=True))


def _checked(rules: Rules, deal: Mapping[str, Role | str]) -> dict[str, Role]:
    if sorted(map(str, deal.values())) != sorted(rules.cast):
        raise BadInput(f"The deal must hand out exactly this cast: {', '.join(rules.cast)}.")
    if len({name.casefold() for name in deal}) < len(deal) or not all(name.isalnum() for name in deal):
        raise BadInput("Names in a deal must be letters and digits, and differ in more than letter case.")
    return {name: Role(role) for name, role in deal.items()}
