"""Judges: functions that score a finished game for one side, and the weighted rubric that they make."""

import importlib
import math
import runpy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

from mafia_workflow.errors import BadInput, RunFailed, nearest
from mafia_workflow.rules import Kind, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.reward import ERROR_PENALTY
from mafia_workflow.workflow.trace import Trace, roles_of, stored
from mafia_workflow.workflow.trajectory import Trajectory

Judge = Callable[[Trace, Side], float]


def win(trace: Trace, side: Side) -> float:
    return float(trace["outcome"] == side)


def vote_accuracy(trace: Trace, side: Side) -> float:
    """The share of the side's ballots that named an opponent."""
    sides = {name: role.side for name, role in roles_of(trace).items()}
    ballots = (ballot for e in trace["events"] if e["kind"] == Kind.BALLOTS for ballot in e.get("ballots", ()))
    hits = [sides[target] != side for voter, target in ballots if sides[voter] == side]
    return sum(hits) / len(hits) if hits else 0.0


_BUILT_IN: dict[str, Judge] = {"win": win, "vote_accuracy": vote_accuracy}


@dataclass(frozen=True)
class Score:
    """By trainable side: its reward, or None where the game is void for it, and what each judge gave."""

    rewards: Mapping[Side, float | None]
    parts: Mapping[Side, Mapping[str, float]] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        """As the fields of a trace."""
        return {"rewards": dict(self.rewards)} | ({"reward_parts": dict(self.parts)} if self.parts else {})


class Rubric:
    """Making one imports the user's code, so only training does."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        if len(set(map(_label, weights))) < len(weights):
            raise BadInput("reward.judges: two judges have the same function name, which is what each is logged by.")
        self._weights = weights
        self._judges = {name: _judge_named(located(name)) for name in weights}

    def score_group(self, group: Sequence[Trajectory]) -> list[Score]:
        """A game that a side's error ended scores below every finished one, however low the judges put those."""
        scores = [self.score(trajectory) for trajectory in group]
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

    def score(self, trajectory: Trajectory) -> Score:
        """The weighted sum takes the place of the win. Penalties and void games stay as they are."""
        if trajectory.stop is not Stop.FINISHED or self._weights == {"win": 1.0}:
            return Score(trajectory.outcome_rewards)
        trace = stored(trajectory)
        rewards, parts = {}, {}
        for side, outcome_reward in trajectory.outcome_rewards.items():
            assert outcome_reward is not None, "A finished game counts for every side."
            penalty = win(trace, side) - outcome_reward
            scores = {name: self._part(name, trace, side) for name in self._judges}
            rewards[side] = sum(self._weights[name] * score for name, score in scores.items()) - penalty
            parts[side] = {_label(name): score for name, score in scores.items()}
        return Score(rewards, parts)

    def _part(self, name: str, trace: Trace, side: Side) -> float:
        score = self._judges[name](trace, side)
        if not isinstance(score, Real) or not math.isfinite(score):
            raise RunFailed(f"The judge {name} gave {score!r} for seed {trace['seed']}, and must give a finite number.")
        return float(score)


def _label(name: str) -> str:
    return name.rpartition(":")[2]


def located(name: str) -> str:
    """The judge's name for a process in another working directory."""
    source, _, function = name.rpartition(":")
    return f"{Path(source).expanduser().absolute()}:{function}" if source.endswith(".py") else name


@cache
def _judge_named(name: str) -> Judge:
    source, colon, function = name.rpartition(":")
    if not colon and name in _BUILT_IN:
        return _BUILT_IN[name]
    if not source:
        raise BadInput(
            f"reward.judges: '{name}' is not a judge. {nearest(name, _BUILT_IN)} "
            "Your own is written FILE.py:FUNCTION or MODULE:FUNCTION."
        )
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except (OSError, ImportError, SyntaxError) as error:
        raise BadInput(f"reward.judges: {source} cannot be loaded: {error}") from None
    if not callable(names.get(function)):
        raise BadInput(f"reward.judges: {source} has no function '{function}'.")
    return names[function]
