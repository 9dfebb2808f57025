"""Which mix of opponents a step plays. It follows from the win rates of the steps before, and from nothing else."""

from statistics import fmean

from mafia_workflow.config import Config


class Curriculum:
    def __init__(self, config: Config, win_rates: dict[int, float | None]) -> None:
        self._opponents = config.opponents
        self._first_step = config.warm_steps + 1
        self.win_rates = win_rates

    def stage(self, step: int) -> int:
        """Counted from 0. A stage ends when its last `window_steps` steps have reached its win rate on average."""
        stages, window = self._opponents.curriculum, self._opponents.window_steps
        stage, rates = 0, []
        for earlier in range(self._first_step, step):
            if stage == len(stages):
                break
            if (rate := self.win_rates.get(earlier)) is not None:
                rates.append(rate)
            if len(rates) >= window and fmean(rates[-window:]) >= stages[stage].until_win_rate:
                stage, rates = stage + 1, []
        return stage
