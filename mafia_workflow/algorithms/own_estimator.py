"""A user's estimator, with checks of what it gives. Any fault of its own stops the run with its name."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mafia_workflow import user_code
from mafia_workflow.algorithms.advantages import Advantage, Rewards
from mafia_workflow.errors import RunFailed
from mafia_workflow.rules import Side
from mafia_workflow.workflow.traces.trace import Trace, roles_of


class OwnEstimator:
    def __init__(self, name: str) -> None:
        self._name = name
        self._function = user_code.load(name)

    def __call__(self, rewards: Rewards, traces: Sequence[Trace], side: Side) -> list[Advantage]:
        sides = [_sides_of_turns(trace) for trace in traces]
        with user_code.blamed(f"The estimator {self._name}"):
            given = self._function(list(rewards), list(traces), side)
            is_a_list = isinstance(given, Iterable) and not isinstance(given, Mapping | str)
            advantages = list(given) if is_a_list else None
        if advantages is None or len(advantages) != len(rewards):
            raise RunFailed(f"The estimator {self._name} gave {given!r}, and must give a list of {len(rewards)}.")
        # A void game is never trained, whatever it is given.
        games = zip(rewards, advantages, sides, strict=True)
        return [None if reward is None else self._checked(each, turns, side) for reward, each, turns in games]

    def _checked(self, given: Any, sides: Sequence[Side], side: Side) -> Advantage:
        """Of a mapping, only the side's own turns are kept."""
        if given is None:
            return None
        if (number := user_code.finite_number(given)) is not None:
            return number
        if isinstance(given, Mapping) and all(turn in range(len(sides)) for turn in given):
            numbers = {int(turn): user_code.finite_number(value) for turn, value in given.items()}
            if None not in numbers.values():
                return {turn: value or 0.0 for turn, value in numbers.items() if sides[turn] is side}
        raise RunFailed(
            f"The estimator {self._name} gave {given!r} for a game. It must give a finite number, "
            "a dict of those by a decision's index, or None."
        )


def _sides_of_turns(trace: Trace) -> list[Side]:
    roles = roles_of(trace)
    return [roles[decision["player"]].side for decision in trace["decisions"]]
