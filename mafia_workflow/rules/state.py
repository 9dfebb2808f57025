"""The state of a game, and the few operations that its phases are written in.

A phase is a function of the state. It tells events, and then either asks for moves or queues further
phases. Whatever a phase must remember is bound to the next one as an immutable argument, so a copy of
the state's few containers is a copy of the game.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from mafia_workflow.errors import BadInput
from mafia_workflow.rules import chance
from mafia_workflow.rules.actions import Action, Request, Verb
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.roles import KILLERS, Outcome, Role, Side
from mafia_workflow.rules.settings import Rules

Phase = Callable[["GameState"], None]
Ballots = tuple[tuple[str, str], ...]


@dataclass(slots=True)
class GameState:
    rules: Rules
    seed: int
    roles: Mapping[str, Role]
    players: tuple[str, ...]
    alive: tuple[str, ...]
    # Results to use in place of the seed's, followed by those drawn so far.
    given_ties: tuple[str, ...] = ()
    given_orders: tuple[tuple[str, ...], ...] = ()
    ties: tuple[str, ...] = ()
    orders: tuple[tuple[str, ...], ...] = ()
    day: int = 1
    # Tonight: whom Mafia chose, whether a role has saved them, and who else dies at dawn.
    victim: str | None = None
    is_victim_saved: bool = False
    also_dying: tuple[str, ...] = ()
    outcome: Outcome | None = None
    events: list[Event] = field(default_factory=list)
    agenda: list[Phase] = field(default_factory=list)
    requests: dict[str, Request] = field(default_factory=dict)
    # In the order asked, not the order answered. None is a forfeited turn.
    answers: dict[str, Action | None] = field(default_factory=dict)
    # Attempts at a turn are numbered from 0. This has each player's latest.
    attempts: int = 0
    latest_attempt: dict[str, int] = field(default_factory=dict)
    # By an attempt's number: where in the log its speech was heard.
    heard_at: dict[int, int] = field(default_factory=dict)

    def copy(self) -> "GameState":
        return replace(
            self,
            events=self.events.copy(),
            agenda=self.agenda.copy(),
            requests=self.requests.copy(),
            answers=self.answers.copy(),
            latest_attempt=self.latest_attempt.copy(),
            heard_at=self.heard_at.copy(),
        )

    def tell(self, event: Event) -> None:
        self.events.append(event)

    def tell_speech(self, event: Event, attempt: int | None = None) -> None:
        """`attempt` is the one that wrote it, if that is not the speaker's latest."""
        self.heard_at[self.latest_attempt[event.player or ""] if attempt is None else attempt] = len(self.events)
        self.tell(event)

    def count_attempt(self, player: str) -> None:
        self.latest_attempt[player] = self.attempts
        self.attempts += 1

    def then(self, *phases: Phase) -> None:
        """Run these next, ahead of whatever is already queued."""
        self.agenda.extend(reversed(phases))

    def ask(self, requests: dict[str, Request], then: Phase) -> None:
        """Put sealed requests to some players. `then` runs once all are in `answers`."""
        self.requests = requests
        self.answers = dict.fromkeys(requests)
        self.agenda.append(then)

    def living(self, *roles: Role) -> tuple[str, ...]:
        return tuple([name for name in self.alive if self.roles[name] in roles])

    def ballots(self, verb: Verb) -> Ballots:
        return tuple([(name, a.target) for name, a in self.answers.items() if a and a.verb is verb and a.target])

    def leaders(self, ballots: Ballots) -> tuple[str, ...]:
        """Those named most often, in seat order."""
        named = [target for _, target in ballots]
        most = max(map(named.count, self.alive))
        return tuple([name for name in self.alive if named.count(name) == most]) if most else ()

    def draw(self, among: tuple[str, ...], *purpose: int | str) -> str:
        if len(among) == 1:
            return among[0]
        if len(self.ties) < len(self.given_ties):
            drawn = self.given_ties[len(self.ties)]
            if drawn not in among:
                raise BadInput(f"The given tie result {drawn!r} is not among {', '.join(among)}.")
        else:
            drawn = chance.pick(among, self.seed, "tie", self.day, *purpose)
        self.ties += (drawn,)
        return drawn

    def speaking_order(self, *purpose: int | str) -> tuple[str, ...]:
        if len(self.orders) < len(self.given_orders):
            order = self.given_orders[len(self.orders)]
            if sorted(order) != sorted(self.alive):
                raise BadInput(f"The given order of day {self.day} must list {', '.join(self.alive)}.")
        else:
            # Shuffling every seat keeps the survivors' order the same whoever has left.
            everyone = chance.shuffled(self.players, self.seed, "order", self.day, *purpose)
            order = tuple([name for name in everyone if name in self.alive])
        self.orders += (order,)
        return order

    def remove(self, names: Iterable[str], kind: Kind, by: str | None = None) -> None:
        for name in names:
            self.alive = tuple([other for other in self.alive if other != name])
            self.tell(Event(kind, self.day, by, name, role=self.roles[name] if self.rules.reveal_roles else None))

    def finish(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.agenda.clear()
        self.tell(Event(Kind.END, self.day, outcome=outcome))


def check_winner(state: GameState) -> None:
    killers = len(state.living(*KILLERS))
    if killers == 0:
        state.finish(Outcome.TOWN)
    elif state.rules.mafia_wins == "side_kill":
        if _is_a_kind_of_town_gone(state):
            state.finish(Outcome.MAFIA)
    elif 2 * killers >= len(state.alive):
        state.finish(Outcome.MAFIA)


def _is_a_kind_of_town_gone(state: GameState) -> bool:
    """All the Villagers, or all of Town's special roles. A kind that the cast never had does not count."""
    specials = [role for role in state.rules.roles if role.side is Side.TOWN and role is not Role.VILLAGER]
    villagers = [role for role in state.rules.roles if role is Role.VILLAGER]
    return any(kind and not state.living(*kind) for kind in (specials, villagers))
