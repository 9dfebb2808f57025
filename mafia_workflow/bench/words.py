"""What a game of `learn_words.yaml` costs to play and to learn from. It runs in a new process, for a true peak."""

import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from mafia_workflow.bench.counting import matmul_rate, peak_mb
from mafia_workflow.bench.step import Step, useful_flops
from mafia_workflow.config import Config, load_config
from mafia_workflow.garbage import model_environment


def measure(overrides: Sequence[str]) -> dict[str, Any]:
    config = load_config("configs/learn_words.yaml", overrides)
    os.environ.update(model_environment())  # As for a worker. It takes effect in the new process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_step, config).result()


def _step(config: Config) -> dict[str, Any]:
    step = Step(config)
    played = step.play(range(config.algorithm.batch_size))
    _, learner_seconds = step.learn(played)
    games = len(played.episodes)
    rate = useful_flops(step, played) / (played.work.seconds + learner_seconds)
    return {
        "model": config.model.path,
        "games": games,
        "rollout_seconds_per_game": played.seconds / games,
        "learner_seconds_per_game": learner_seconds / games,
        "peak_mb": peak_mb(),
        "flops_utilisation": rate / matmul_rate(step.model),
    }
