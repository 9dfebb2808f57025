"""What differs from one step's update to another's."""

from typing import NamedTuple

from mafia_workflow.config import Config


class Lesson(NamedTuple):
    imitate: bool
    learning_rate: float
    entropy_coefficient: float

    @classmethod
    def of(cls, config: Config, step: int | None = None) -> "Lesson":
        """With no step, it is GRPO at the full rate."""
        algorithm, warm = config.algorithm, config.warm_start
        if warm and step and step <= warm.steps:
            return cls(True, warm.learning_rate or algorithm.learning_rate, 0.0)
        share = min(1.0, (config.last_step + 1 - step) / (algorithm.anneal_steps + 1)) if step else 1.0
        return cls(False, share * algorithm.learning_rate, share * algorithm.entropy_coefficient)
