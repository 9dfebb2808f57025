"""Judges: functions that score a finished game for one side, and the weighted rubric that they make."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any

from mafia_workflow import user_code
from mafia_workflow.errors import BadInput, RunFailed, nearest
from mafia_workflow.rules import Kind, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.reward import ERROR_PENALTY
from mafia_workflow.workflow.rewards.judging import Question, answers_to
from mafia_workflow.workflow.rewards.speaking import speaking
from mafia_workflow.workflow.traces.trace import Trace, roles_of, stored
from mafia_workflow.workflow.traces.trajectory import Trajectory

log = logging.getLogger(__name__)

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
    # Whether a judge failed on the game, which is then left out.
    is_unjudged: bool = False

    def to_json(self) -> dict[str, Any]:
        """As the fields of a trace."""
        return {"rewards": dict(self.rewards)} | ({"reward_parts": dict(self.parts)} if self.parts else {})


class Rubric:
    """Making one imports the user's code, so only a command that judges does. `key` is the setting that names them."""

    def __init__(self, weights: Mapping[str, float], key: str = "reward.judges", timeout_seconds: float = 120) -> None:
        if len(set(map(judge_label, weights))) < len(weights):
            raise BadInput(f"{key}: two judges have the same function name, which is what each is logged by.")
        self._weights = weights
        self._timeout_seconds = timeout_seconds
        self._is_the_win_alone = weights == {"win": 1.0}
        self._judges = {name: _judge_named(name, key) for name in weights}
        # Those that have given one number for a whole game.
        self.game_judges: set[str] = set()

    @property
    def win_weight(self) -> float:
        return self._weights.get("win", 0.0)

    def announce(self) -> None:
        """Say what the reward is, unless it is the win alone."""
        if self._is_the_win_alone:
            return
        log.info("The reward is %s.", " + ".join(f"{weight:g} * {name}" for name, weight in self._weights.items()))
        if "win" not in self._weights:
            log.warning(
                "`win` is not in reward.judges, so a win earns only what your judges give it. `win: 1` adds it."
            )

    def score_groups(self, groups: Sequence[Sequence[Trajectory]]) -> list[list[Score]]:
        games = [game for group in groups for game in group]
        judged = (
            [] if self._is_the_win_alone else [place for place, game in enumerate(games) if game.stop is Stop.FINISHED]
        )
        asked = [(place, side) for place in judged for side in games[place].outcome_rewards]
        verdicts: dict[int, dict[Side, dict[str, Verdict]]] = defaultdict(dict)
        all_verdicts = self.verdicts([(partial(stored, games[place]), side) for place, side in asked])
        for (place, side), by_judge in zip(asked, all_verdicts, strict=True):
            verdicts[place][side] = by_judge
        scores = (self._score(game, verdicts[place]) for place, game in enumerate(games))
        return [_errors_last(group, [next(scores) for _ in group]) for group in groups]

    def verdicts(self, games: Sequence[tuple[Callable[[], Trace], Side]]) -> list[dict[str, Verdict]]:
        """For each game and side, by judge. A game is a function that makes a new trace. A failed judge is absent."""
        questions = {
            (place, name): Question(name, partial(_ask, judge, new_trace, side))
            for place, (new_trace, side) in enumerate(games)
            for name, judge in self._judges.items()
        }
        verdicts: list[dict[str, Verdict]] = [{} for _ in games]
        for (place, name), answer in answers_to(questions, self._timeout_seconds).items():
            verdicts[place][name] = _verdict(name, answer, *games[place])
        return verdicts

    def _score(self, game: Trajectory, verdicts: Mapping[Side, Mapping[str, Verdict]]) -> Score:
        """The weighted sum takes the place of the win. Penalties and void games stay as they are."""
        if not verdicts:
            return Score(game.outcome_rewards)
        if any(len(by_judge) < len(self._judges) for by_judge in verdicts.values()):
            return Score(dict.fromkeys(game.outcome_rewards), is_unjudged=True)
        rewards: dict[Side, float] = {}
        parts: dict[Side, dict[str, float]] = defaultdict(dict)
        credits: dict[str | int, float] = defaultdict(float)
        for side, outcome_reward in game.outcome_rewards.items():
            assert outcome_reward is not None, "A finished game counts for every side."
            penalty = float(game.outcome == side) - outcome_reward
            total = 0.0
            for name, weight in self._weights.items():
                verdict = verdicts[side][name]
                if isinstance(verdict, float):
                    self.game_judges.add(name)
                    total += weight * verdict
                    parts[side][judge_label(name)] = verdict
                elif verdict:
                    parts[side][judge_label(name)] = fmean(verdict.values())
                    for owner, reward in verdict.items():
                        credits[owner] += weight * reward
            rewards[side] = total - penalty
        return Score(rewards, dict(parts), dict(credits))


def _ask(judge: Judge, new_trace: Callable[[], Trace], side: Side) -> Any:
    return judge(new_trace(), side)


def _verdict(name: str, given: Any, new_trace: Callable[[], Trace], side: Side) -> Verdict:
    """Of a mapping, only the side's own seats and turns are kept."""
    if (number := user_code.finite_number(given)) is not None:
        return number
    trace = new_trace()
    sides: dict[str | int, Side] = {seat: role.side for seat, role in roles_of(trace).items()}
    sides |= {index: sides[decision["player"]] for index, decision in enumerate(trace["decisions"])}
    if isinstance(given, Mapping) and given.keys() <= sides.keys():
        numbers = {owner: user_code.finite_number(given[owner]) for owner in sides if owner in given}
        if None not in numbers.values():
            return {owner: number or 0.0 for owner, number in numbers.items() if sides[owner] is side}
    raise RunFailed(
        f"The judge {name} gave {given!r} for seed {trace['seed']}, and must give a finite number, "
        "or a dict of those by a seat's name or by a decision's index."
    )


def _errors_last(group: Sequence[Trajectory], scores: Sequence[Score]) -> list[Score]:
    """A game that a side's error ended scores below every finished one, however low the judges put those."""
    finished = [score for score, game in zip(scores, group, strict=True) if game.stop is Stop.FINISHED]

    def below_finished(side: Side, reward: float | None) -> float | None:
        others = [other for score in finished if (other := score.rewards[side]) is not None]
        return None if reward is None else min([reward, *(other - ERROR_PENALTY for other in others)])

    return [
        Score({side: below_finished(side, reward) for side, reward in score.rewards.items()})
        if game.stop is Stop.POLICY_ERROR
        else score
        for score, game in zip(scores, group, strict=True)
    ]


def judge_label(name: str) -> str:
    return name.rpartition(":")[2]


def _judge_named(name: str, key: str) -> Judge:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    if not user_code.names_code(name):
        raise BadInput(
            f"{key}: '{name}' is not a judge. {nearest(name, _BUILT_IN)} "
            "Your own is written FILE.py:FUNCTION or MODULE:FUNCTION."
        )
    try:
        return user_code.load(name, afresh=True)
    except BadInput as error:
        raise BadInput(f"{key}: {error}") from None
