"""The hyperparameters that differ from one step's update to another's."""

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.config import Config


def hyperparameters_at(config: Config, step: int) -> Hyperparameters:
    algorithm = config.algorithm
    if config.warm_start and step <= config.warm_start.steps:
        return Hyperparameters(config.warm_start.learning_rate or algorithm.learning_rate, supervised=True)
    steps_left = config.last_step + 1 - step
    annealed = min(1.0, steps_left / (algorithm.anneal_steps + 1))
    return Hyperparameters(
        learning_rate=annealed * algorithm.learning_rate,
        entropy_coefficient=annealed * algorithm.entropy_coefficient,
        listening_coefficient=algorithm.listening_coefficient,
        kl_coefficient=algorithm.kl_coefficient,
        clip_low=algorithm.clip_low,
        clip_high=algorithm.clip_high,
        dual_clip=algorithm.dual_clip,
    )
