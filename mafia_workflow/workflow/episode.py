"""The one game loop. Training on every backbone, evaluation and `mafia play` all run it."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from mafia_workflow.config.schema import Beliefs
from mafia_workflow.errors import Outage
from mafia_workflow.players.player import Call, ChatSoFar, Player, Reply
from mafia_workflow.rules import Action, Ask, Game, Move, Role, Rules, Ruling, Side, chance
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.specs import HUMAN, PlayerSpec

T = TypeVar("T")


@dataclass(frozen=True)
class Start:
    """A stored game up to some move, to be played on from there."""

    deal: Mapping[str, Role]
    moves: tuple[Move, ...]
    # The draws and the speaking orders that had been made by then.
    ties: tuple[str, ...]
    orders: tuple[tuple[str, ...], ...]
    chats: Mapping[str, ChatSoFar]


@dataclass(frozen=True)
class Match:
    """One game to play. `key` seeds the models' sampling, and `context` is copied into the trace."""

    rules: Rules
    seed: int
    lineup: Lineup
    key: chance.Key = ()
    ends_on_error: bool = False
    context: Mapping[str, Any] = field(default_factory=dict)
    # The seat that a person takes, in place of its role's player.
    person: str | None = None
    # Whether training wants each Town ballot labelled with the truth.
    labels_ballots: bool = False
    beliefs: Beliefs | None = None
    # Samples of one seed have its deal, and each but sample 0 has luck of its own.
    sample: int = 0
    start: Start | None = None

    @property
    def luck(self) -> int:
        """The seed of draws, speaking orders, controls and sampling."""
        return chance.number(self.seed, "sample", self.sample) if self.sample else self.seed

    def new_game(self) -> Game:
        """Before any move."""
        if self.start:
            return Game(self.rules, self.luck, deal=self.start.deal, ties=self.start.ties, orders=self.start.orders)
        return Game(self.rules, self.luck, deal=Game(self.rules, self.seed).roles if self.sample else None)

    def with_person(self, side: Side | None) -> "Match":
        """Give a person a seat on this side, or on either. It is never one that is out before the first move."""
        game = self.new_game()
        seats = [name for name in game.alive if side in (None, game.roles[name].side)]
        return replace(self, person=chance.pick(seats, self.seed, "person"))

    def player(self, name: str, role: Role) -> PlayerSpec:
        return HUMAN if name == self.person else self.lineup.players[role]


class Stop(StrEnum):
    FINISHED = "finished"
    POLICY_ERROR = "policy_error"
    VOID = "void"


@dataclass(frozen=True, slots=True)
class Decision:
    """One attempt at a turn, made when the log held `at` events."""

    player: str
    ask: Ask
    at: int
    action: Action | None
    ruling: Ruling
    mistake: str | None
    call: Call | None


class Belief(NamedTuple):
    """What a seat believed when the log held `at` events: a probability for each other living player."""

    player: str
    at: int
    suspects: Mapping[str, float]


@dataclass(frozen=True)
class Episode:
    match: Match
    game: Game
    decisions: list[Decision]
    stop: Stop
    outage: str | None = None
    beliefs: tuple[Belief, ...] = ()

    @classmethod
    def void(cls, match: Match, outage: str) -> "Episode":
        """For a game that was lost with the process that played it."""
        return cls(match, match.new_game(), [], Stop.VOID, outage)

    def is_trainable(self, player: str) -> bool:
        return self.game.roles[player] in self.match.lineup.trainable


SeatPlayer = Callable[[PlayerSpec, str, int, Match], Player]


async def play_episode(match: Match, seat: SeatPlayer, watch: Callable[[Episode], None] | None = None) -> Episode:
    """`watch` is shown the game so far, before each round of moves."""
    game = match.new_game()
    specs = {name: match.player(name, role) for name, role in game.roles.items()}
    players = {name: seat(spec, name, place, match) for place, (name, spec) in enumerate(specs.items())}
    decisions = [_made_again(game, move) for move in match.start.moves] if match.start else []
    while not game.is_terminal:
        if watch:
            watch(Episode(match, game, decisions, Stop.FINISHED))
        at = len(game.events)
        # All the voters of a sealed ballot are asked at once, so that their model calls batch.
        views = [game.view(name) for name in game.requests]
        try:
            if sum(specs[view.player].kind != "control" for view in views) > 1:
                replies = await together(players[view.player].act(view) for view in views)
            else:
                replies = [await players[view.player].act(view) for view in views]
        except Outage as outage:
            return Episode(match, game, decisions, Stop.VOID, str(outage))
        erred = False
        for view, reply in zip(views, replies, strict=True):
            ruling, mistake = play_reply(game, view.player, reply)
            decisions.append(Decision(view.player, view.turn.ask, at, reply.action, ruling, mistake, reply.call))
            erred |= ruling is Ruling.FORFEITED and view.role in match.lineup.trainable
        if erred and match.ends_on_error:
            return Episode(match, game, decisions, Stop.POLICY_ERROR)
    return Episode(match, game, decisions, Stop.FINISHED)


def _made_again(game: Game, move: Move) -> Decision:
    ask, at = game.requests[move.player].ask, len(game.events)
    ruling, mistake = play_reply(game, move.player, Reply(move.action, move.mistake))
    return Decision(move.player, ask, at, move.action, ruling, mistake, None)


def play_reply(game: Game, player: str, reply: Reply) -> tuple[Ruling, str | None]:
    if reply.action is None:
        return game.reject(player, reply.mistake or ""), reply.mistake
    return game.apply(player, reply.action)


async def together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """The results in order. The first failure cancels the rest and is raised as itself."""
    tasks = [asyncio.ensure_future(item) for item in work]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
