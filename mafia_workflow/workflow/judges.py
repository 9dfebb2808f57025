"""Judges: functions that score a finished game for one side, and the weighted rubric that they make."""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from statistics import fmean
from typing import Any

from mafia_workflow import user_code
from mafia_workflow.engines import idle_loop
from mafia_workflow.errors import BadInput, RunFailed, nearest
from mafia_workflow.rules import Kind, Side
from mafia_workflow.workflow.episode import Stop, together
from mafia_workflow.workflow.reward import ERROR_PENALTY
from mafia_workflow.workflow.speaking import speaking
from mafia_workflow.workflow.trace import Trace, roles_of, stored
from mafia_workflow.workflow.trajectory import Trajectory

# A number is the side's reward. A mapping rewards seats by their name, and turns by their place in `decisions`.
Verdict = float | dict[str | int, float]
# It returns a verdict, or is async.
Judge = Callable[[Trace, Side], Any]


def win(trace: Trace, side: Side) -> float:
    return float(trace["outcome"] == side)


def vote_accuracy(trace: Trace, side: Side) -> float:
    """The share of the side's ballots that named an opponent."""
    sides = {name: role.side for name, role in roles_of(trace).items()}
    ballots = (ballot for e in trace["events"] if e["kind"] == Kind.BALLOTS for ballot in e.get("ballots", ()))
    hits = [sides[target] != side for voter, target in ballots if sides[voter] == side]
    return sum(hits) / len(hits) if hits else 0.0


_BUILT_IN: dict[str, Judge] = {"win": win, "vote_accuracy": vote_accuracy, "speaking": speaking}


@dataclass(frozen=True)
class Score:
    """By trainable side: its reward, or None where the game is void for it, and what each judge gave."""

    rewards: Mapping[Side, float | None]
    parts: Mapping[Side, Mapping[str, float]] = field(default_factory=dict)
    # The weighted rewards that belong to one seat or one turn.
    credits: Mapping[str | int, float] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        """As the fields of a trace."""
        return {"rewards": dict(self.rewards)} | ({"reward_parts": dict(self.parts)} if self.parts else {})


class Rubric:
    """Making one imports the user's code, so only training does."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        if len(set(map(_label, weights))) < len(weights):
            raise BadInput("reward.judges: two judges have the same function name, which is what each is logged by.")
        self._weights = weights
        self._judges = {name: _judge_named(name) for name in weights}
        # Those that have given one number for a whole game.
        self.game_judges: set[str] = set()

    def score_groups(self, groups: Sequence[Sequence[Trajectory]]) -> list[list[Score]]:
        """Plain judges are called on this thread. Async ones then work on all the games at once."""
        games = [game for group in groups for game in group]
        answers = [self._ask(game) for game in games]
        waiting = [(each, key) for each in answers for key, answer in each.items() if inspect.isawaitable(answer)]
        if waiting:
            # On a loop that lasts, because a judge's client keeps connections that belong to the loop.
            results = idle_loop.run_in_background(together(each[key] for each, key in waiting), "judges")
            for (each, key), result in zip(waiting, results, strict=True):
                each[key] = result
        scores = map(self._score, games, answers)
        return [_errors_last(group, [next(scores) for _ in group]) for group in groups]

    def _ask(self, game: Trajectory) -> dict[tuple[Side, str], Any]:
        if game.stop is not Stop.FINISHED or self._weights == {"win": 1.0}:
            return {}
        trace = stored(game)
        return {
            (side, name): judge(trace, side) for side in game.outcome_rewards for name, judge in self._judges.items()
        }

    def _score(self, game: Trajectory, answers: Mapping[tuple[Side, str], Any]) -> Score:
        """The weighted sum takes the place of the win. Penalties and void games stay as they are."""
        if not answers:
            return Score(game.outcome_rewards)
        rewards: dict[Side, float] = {}
        parts: dict[Side, dict[str, float]] = defaultdict(dict)
        credits: dict[str | int, float] = defaultdict(float)
        for side, outcome_reward in game.outcome_rewards.items():
            assert outcome_reward is not None, "A finished game counts for every side."
            penalty = float(game.outcome == side) - outcome_reward
            total = 0.0
            for name, weight in self._weights.items():
                verdict = _verdict(name, answers[side, name], game, side)
                if isinstance(verdict, float):
                    self.game_judges.add(name)
                    total += weight * verdict
                    parts[side][_label(name)] = verdict
                elif verdict:
                    parts[side][_label(name)] = fmean(verdict.values())
                    for owner, reward in verdict.items():
                        credits[owner] += weight * reward
            rewards[side] = total - penalty
        return Score(rewards, dict(parts), dict(credits))


def _verdict(name: str, given: Any, game: Trajectory, side: Side) -> Verdict:
    """Of a mapping, only the side's own seats and turns are kept."""
    if _is_number(given):
        return float(given)
    sides: dict[str | int, Side] = {seat.name: seat.role.side for seat in game.seats}
    sides |= {number: sides[decision.player] for number, decision in enumerate(game.decisions)}
    if not (isinstance(given, Mapping) and given.keys() <= sides.keys() and all(map(_is_number, given.values()))):
        raise RunFailed(
            f"The judge {name} gave {given!r} for seed {game.seed}, and must give a finite number, "
            "or a dict of those by a seat's name or by a decision's index."
        )
    return {owner: float(reward) for owner, reward in given.items() if sides[owner] is side}


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _errors_last(group: Sequence[Trajectory], scores: Sequence[Score]) -> list[Score]:
    """A game that a side's error ended scores below every finished one, however low the judges put those."""
    finished = [score for score, game in zip(scores, group, strict=True) if game.stop is Stop.FINISHED]

    def below_finished(side: Side, reward: float | None) -> float | None:
        others = [score.rewards[side] or 0.0 for score in finished]
        return None if reward is None else min([reward, *(other - ERROR_PENALTY for other in others)])

    return [
        Score({side: below_finished(side, reward) for side, reward in score.rewards.items()})
        if game.stop is Stop.POLICY_ERROR
        else score
        for score, game in zip(scores, group, strict=True)
    ]


def _label(name: str) -> str:
    return name.rpartition(":")[2]


def _judge_named(name: str) -> Judge:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    if not user_code.names_code(name):
        raise BadInput(
            f"reward.judges: '{name}' is not a judge. {nearest(name, _BUILT_IN)} "
            "Your own is written FILE.py:FUNCTION or MODULE:FUNCTION."
        )
    try:
        return user_code.load(name, afresh=True)
    except BadInput as error:
        raise BadInput(f"reward.judges: {error}") from None
