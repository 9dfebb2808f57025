"""Judges' scores on held-out games. Nothing is trained on them."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from statistics import fmean
from typing import Any

from mafia_workflow.evaluation.measures.statistics import mean_interval
from mafia_workflow.rules import Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.rewards.judges import Rubric, judge_label
from mafia_workflow.workflow.traces.trace import Trace


def held_out_rubric(names: Sequence[str], key: str) -> Rubric:
    return Rubric(dict.fromkeys(names, 1.0), key)


class Judged:
    def __init__(self, rubric: Rubric) -> None:
        self._rubric = rubric
        self._scores: dict[str, list[float]] = defaultdict(list)

    def add(self, games: Sequence[tuple[Trace, Side]]) -> list[dict[str, float]]:
        """Returns each game's scores by judge. A verdict on seats or turns counts as its mean."""
        finished = [place for place, (trace, _) in enumerate(games) if trace["stop"] == Stop.FINISHED]
        asked = [(partial(deepcopy, games[place][0]), games[place][1]) for place in finished]
        scores: list[dict[str, float]] = [{} for _ in games]
        for place, verdicts in zip(finished, self._rubric.verdicts(asked), strict=True):
            for name, verdict in verdicts.items():
                if values := [verdict] if isinstance(verdict, float) else list(verdict.values()):
                    scores[place][judge_label(name)] = fmean(values)
                    self._scores[judge_label(name)].append(fmean(values))
        return scores

    def metrics(self) -> dict[str, dict[str, Any]]:
        return {
            name: dict(zip(("mean", "low", "high"), (fmean(scores), *mean_interval(scores)), strict=True))
            | {"games": len(scores)}
            for name, scores in self._scores.items()
        }
