"""The settings of a trial: the user's own, with few games and on one node."""

from typing import Any

from mafia_workflow.config import Config
from mafia_workflow.config.schema import Section
from mafia_workflow.engines.devices import pick_device

_MOST_GAMES = 64
_FEWEST_GAMES = 4
# On a CPU, a step has about this many weights times games. That is 64 games of a 135M model, and 4 of a 3B one.
_CPU_BUDGET = 10**10
_GRPO_STEPS = 2
# An untaught policy rambles, so its games cost several times what the real run's will.
_WARM_STEPS = 8


def trial_config(config: Config, run_dir: str, parameters: int) -> Config:
    algorithm = config.algorithm
    games = max(_FEWEST_GAMES, min(_MOST_GAMES, _CPU_BUDGET // parameters)) if _is_on_cpu(config) else _MOST_GAMES
    group_size = min(algorithm.group_size, games)
    warm_steps = min(config.warm_steps, _WARM_STEPS if games == _MOST_GAMES else 1)
    sections = {
        "algorithm": _changed(
            algorithm,
            group_size=group_size,
            batch_size=min(algorithm.batch_size, games // group_size),
            total_steps=_GRPO_STEPS,
            refill_groups=0,
            # Steps do not overlap at a checkpoint, so each is timed alone.
            save_interval_steps=1 if config.local.overlap else warm_steps + _GRPO_STEPS,
        ),
        "warm_start": config.warm_start and _changed(config.warm_start, steps=warm_steps),
        "evaluation": _changed(config.evaluation, games=0, probe_games=0, league_games=0),
        "logging": _changed(config.logging, games_per_step=None),
    }
    return on_one_node(config).model_copy(update=sections | {"run_dir": run_dir, "monitors": ()})


def on_one_node(config: Config) -> Config:
    """With one engine of each kind. The trainer gets the node's other GPUs."""
    if config.cluster.node_num == 1:
        return config
    cluster = _changed(config.cluster, node_num=1, policy_engines=1, auxiliary_engines=1)
    return config.model_copy(update={"cluster": cluster})


def _is_on_cpu(config: Config) -> bool:
    if config.backbone == "trinity" or config.local.device == "cuda":
        return False
    device, _ = pick_device(config.local)
    return device.type != "cuda"


def _changed(section: Section, **changes: Any) -> Any:
    return section.model_copy(update=changes)
