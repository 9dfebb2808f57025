"""The hyperparameters of each step's update."""

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.config import Config
from mafia_workflow.user_code import located


def hyperparameters_at(config: Config, step: int) -> Hyperparameters:
    algorithm = config.algorithm
    measures_terms = config.logging.gradient_norms
    if config.warm_start and step <= config.warm_start.steps:
        learning_rate = config.warm_start.learning_rate or algorithm.learning_rate
        return Hyperparameters(learning_rate, measures_terms=measures_terms)
    steps_left = config.last_step + 1 - step
    annealed = min(1.0, steps_left / (algorithm.anneal_steps + 1))
    return Hyperparameters(
        learning_rate=annealed * algorithm.learning_rate,
        policy_loss=located(algorithm.loss),
        policy_coefficient=algorithm.policy_coefficient,
        entropy_coefficient=annealed * algorithm.entropy_coefficient,
        entropy_on_choices_alone=algorithm.entropy_on == "choices",
        listening_coefficient=algorithm.listening_coefficient,
        kl_coefficient=algorithm.kl_coefficient,
        clip_low=algorithm.clip_low,
        clip_high=algorithm.clip_high,
        dual_clip=algorithm.dual_clip,
        measures_terms=measures_terms,
    )
