"""Which mix of opponents a step plays. It follows from the results of the steps before, and from nothing else."""

from statistics import fmean
from typing import Any, NamedTuple

from mafia_workflow.config import Config
from mafia_workflow.evaluation.run_report import of_side
from mafia_workflow.rules import Side


class StepResult(NamedTuple):
    stage: int
    win_rate: float | None

    @classmethod
    def of(cls, metrics: dict[str, Any]) -> "StepResult":
        """In self-play, a stage's win rate is the mean of the two sides'."""
        rates = [rate for side in Side if (rate := of_side(metrics, "win_rate", side)) is not None]
        return cls(metrics.get("stage", 0), fmean(rates) if rates else None)


class Curriculum:
    def __init__(self, config: Config, results: dict[int, StepResult]) -> None:
        self._opponents = config.opponents
        self._first_step = config.warm_steps + 1
        self.results = results

    def stage(self, step: int) -> int:
        """Counted from 0. A stage ends when its last `window_steps` steps have reached its win rate on average."""
        stages, window = self._opponents.curriculum, self._opponents.window_steps
        stage = 0
        rates: list[float] = []
        for earlier in range(self._first_step, step):
            if stage == len(stages):
                break
            result = self.results.get(earlier)
            # Under `local.overlap`, a step may have begun before its stage ended. It says nothing of the next one.
            if result is None or result.win_rate is None or result.stage < stage:
                continue
            rates.append(result.win_rate)
            if len(rates) >= window and fmean(rates[-window:]) >= stages[stage].until_win_rate:
                stage += 1
                rates = []
        return stage
