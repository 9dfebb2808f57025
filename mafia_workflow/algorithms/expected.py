"""The `expected` estimator: GRPO with the luck of the ballots taken out.

A speech moves its listeners' chances a little, and the votes that they then draw swamp that. Where we know a
voter's chances, we know what a ballot was worth on average, and can subtract its luck from the reward. Luck has a
mean of 0, so the mean gradient is that of the reward. This is the control variate of AIVAT (Burch et al., 2018).
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import NamedTuple

from mafia_workflow.algorithms.advantages import Advantage, Rewards
from mafia_workflow.rules import Ask, Event, Game, Kind, Outcome, Ruling, Side
from mafia_workflow.workflow.traces.trajectory import DecisionRecord, Trajectory
from mafia_workflow.workflow.traces.vote_chances import Chances

# The chance of a win that is assumed when a game has no other to learn it from.
GUESS = 0.5
# The number of tallies grows fast with the voters. Beyond these, a voter counts as sure of its vote.
MOST_VOTERS = 6
_NEGLIGIBLE = 1e-6

# Whom the votes were for, sorted. An abstention is not among them.
Tally = tuple[str, ...]
# By day: the chance of a win in a game that goes on after that day's vote.
Outlook = Mapping[int, float]


class Worth(NamedTuple):
    """The chances that a vote wins the game for a side, and that it leaves the game open."""

    wins: float
    goes_on: float


@dataclass(frozen=True)
class Ballot:
    """What one sealed vote was worth to a side."""

    # How many events the log held when it was called.
    at: int
    day: int
    result: Worth
    expected: Worth
    # By decision, for each voter whose chances were used: `expected`, with that voter's vote fixed.
    given_vote: Mapping[int, Worth]

    def value(self, worth: Worth, outlook: Outlook) -> float:
        """As a chance of winning in the end."""
        return worth.wins + worth.goes_on * outlook[self.day]

    def luck(self, outlook: Outlook) -> float:
        return self.value(self.result, outlook) - self.value(self.expected, outlook)


def expected_advantages(
    group: Sequence[Trajectory], rewards: Rewards, side: Side, win_weight: float
) -> list[Advantage]:
    """For each game, an advantage for each of the side's turns. `win_weight` is what a win adds to a reward."""
    games = {
        place: _Returns(game, reward, side, win_weight)
        for place, (game, reward) in enumerate(zip(group, rewards, strict=True))
        if reward is not None
    }
    advantages: list[Advantage] = [None] * len(group)
    for place, game in games.items():
        others = [other for other in games.values() if other is not game]
        by_turn = game.advantages(others, _outlook(others, group[place].rules.max_days))
        if any(abs(advantage) > _NEGLIGIBLE for advantage in by_turn.values()):
            advantages[place] = by_turn
    return advantages


def _outlook(others: Sequence["_Returns"], max_days: int) -> Outlook:
    """How the group's other games ended after each day. Nothing in it depends on this game, so it adds no bias.

    Few games reach a late day, so the mean of all the others counts as one more of them.
    """
    usual = fmean(other.won for other in others) if others else GUESS
    outlook: dict[int, float] = {}
    for day in range(max_days, 0, -1):
        later = [other for other in others if day + 1 in other.day_begins]
        chances = [other.won - other.luck_from(other.day_begins[day + 1], outlook) for other in later]
        outlook[day] = fmean([usual, *chances])
    return outlook


class _Returns:
    """One game's reward, less the luck of the ballots that were still to come."""

    def __init__(self, game: Trajectory, reward: float, side: Side, win_weight: float) -> None:
        self._game = game
        self._reward = reward
        self._win_weight = win_weight
        self._trained = {seat.name for seat in game.seats if seat.trainable and seat.role.side is side}
        self._ballots = list(ballots_of(game, side))
        self.won = _worth(game.outcome, side).wins
        # By day: how many events the log held at its first turn.
        self.day_begins: dict[int, int] = {}
        for turn in game.decisions:
            self.day_begins.setdefault(self._day(turn), turn.at)

    def luck_from(self, at: int, outlook: Outlook) -> float:
        return sum(ballot.luck(outlook) for ballot in self._ballots if ballot.at >= at)

    def advantages(self, others: Sequence["_Returns"], outlook: Outlook) -> dict[int, float]:
        return {
            number: self._advantage(number, turn, others, outlook)
            for number, turn in enumerate(self._game.decisions)
            if turn.call and turn.player in self._trained
        }

    def _advantage(self, number: int, turn: DecisionRecord, others: Sequence["_Returns"], outlook: Outlook) -> float:
        own_return = self._from(turn.at, outlook)
        ballot = next((ballot for ballot in self._ballots if number in ballot.given_vote), None)
        if ballot:
            expected = ballot.value(ballot.expected, outlook)
            # A voter's own draw is its choice, and no luck to it.
            own_return += self._win_weight * (ballot.value(ballot.given_vote[number], outlook) - expected)
            # Reasoning moves the voter's own chances, and so `expected`, which then cannot be its baseline.
            if not self._game.vote_chances[number].follow_reasoning:
                return own_return - self._win_weight * expected
        # The game's own return is left out of the mean, or this turn's gradient would shrink beside a ballot's.
        day = self._day(turn)
        peers = [other._from(other.day_begins[day], outlook) for other in others if day in other.day_begins]
        return own_return - (fmean(peers) if peers else self._win_weight * outlook[day])

    def _from(self, at: int, outlook: Outlook) -> float:
        return self._reward - self._win_weight * self.luck_from(at, outlook)

    def _day(self, turn: DecisionRecord) -> int:
        return max(1, self._game.events[turn.at - 1].day)


def ballots_of(played: Trajectory, side: Side) -> Iterator[Ballot]:
    """Each ballot of the game that was counted. It plays the game again, to ask the rules what others would give."""
    deal = {seat.name: seat.role for seat in played.seats}
    game = Game(played.rules, deal=deal, ties=played.ties, orders=played.orders)
    called: Game | None = None
    turns: dict[int, DecisionRecord] = {}
    for number, turn in enumerate(played.decisions):
        if turn.ask in (Ask.VOTE, Ask.RUNOFF):
            called = called or game.copy()
            turns[number] = turn
        told = len(game.events)
        if turn.action is None:
            game.reject(turn.player, turn.mistake or "")
        else:
            game.apply(turn.player, turn.action)
        news = game.events[told:]
        if called and any(event.kind is Kind.BALLOTS for event in news):
            yield _ballot(called, turns, news, played, side)
            called = None
            turns = {}


def _ballot(
    called: Game, turns: Mapping[int, DecisionRecord], news: Sequence[Event], played: Trajectory, side: Side
) -> Ballot:
    """`called` is the game as the ballot began, and `news` is what followed its count."""
    votes = {
        number: turn.action.target for number, turn in turns.items() if turn.action and turn.ruling is Ruling.ACCEPTED
    }
    trained = {seat.name for seat in played.seats if seat.trainable}
    known = [number for number in votes if number in played.vote_chances]
    known = sorted(known, key=lambda number: turns[number].player not in trained)[:MOST_VOTERS]
    sure = {number: {target: 1.0} for number, target in votes.items()}
    chances = sure | {number: played.vote_chances[number].of_targets for number in known}

    @cache
    def results(tally: Tally) -> dict[str | None, Worth]:
        return {out: _worth(outcome, side) for out, outcome in called.results_of_ballot(tally).items()}

    def mean_worth(voters: Mapping[int, Chances]) -> Worth:
        wins = goes_on = 0.0
        for tally, chance in _tallies(list(voters.values())).items():
            wins += chance * fmean(worth.wins for worth in results(tally).values())
            goes_on += chance * fmean(worth.goes_on for worth in results(tally).values())
        return Worth(wins, goes_on)

    (tally,) = _tallies(list(sure.values()))
    voted_out = next((event.target for event in news if event.kind is Kind.VOTED_OUT), None)
    return Ballot(
        at=len(called.events),
        day=called.events[-1].day,
        result=results(tally)[voted_out],
        expected=mean_worth(chances),
        given_vote={number: mean_worth(chances | {number: sure[number]}) for number in known},
    )


def _tallies(voters: Sequence[Chances]) -> dict[Tally, float]:
    """The chance of each tally that these voters can make."""
    tallies: dict[Tally, float] = {(): 1.0}
    for chances in voters:
        longer: dict[Tally, float] = defaultdict(float)
        for tally, so_far in tallies.items():
            for target, chance in chances.items():
                longer[tuple(sorted((*tally, target))) if target else tally] += so_far * chance
        tallies = longer
    return tallies


def _worth(outcome: Outcome | None, side: Side) -> Worth:
    return Worth(wins=float(outcome is not None and outcome.won_by(side)), goes_on=float(outcome is None))
