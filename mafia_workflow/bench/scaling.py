"""How time and memory grow with the games of a step. Each size runs in a new process, for a true peak."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from mafia_workflow.bench.counting import peak_mb
from mafia_workflow.bench.step import Step
from mafia_workflow.config import Config
from mafia_workflow.engines.vllm.memory import KEPT_WIDTHS

FACTOR = 10
# Python and its libraries, with room for the games' own records.
_PROCESS_MB = 1024


def measure(config: Config) -> dict[str, Any]:
    groups = config.algorithm.batch_size
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        small, large = pool.map(_step, (config, config), (groups, FACTOR * groups))
    return {"small": small, "large": large, "time_ratio": large["seconds"] / small["seconds"]}


def _step(config: Config, groups: int) -> dict[str, Any]:
    step = Step(config)
    played = step.play(range(groups))
    _, learner_seconds = step.learn(played)
    model, local = step.model, config.local
    widths = model.config.hidden_size + model.config.intermediate_size
    # A shared prefix and a micro-batch are alive together.
    activations = (
        2 * local.pass_tokens * len(model.adapters.adapted_layers) * KEPT_WIDTHS * widths * model.dtype.itemsize
    )
    # Joining or packing the weights makes a second copy.
    weights = 2 * sum(weight.nbytes for weight in model.module.parameters())
    return {
        "games": len(played.episodes),
        "seconds": played.seconds + learner_seconds,
        "peak_mb": peak_mb(),
        "budget_mb": _PROCESS_MB + local.cache_mb + (weights + activations) // 2**20,
    }
