"""What a run trained, whom it met, and what it says most often before and after."""

from collections.abc import Sequence
from typing import Any

from mafia_workflow.config import Config
from mafia_workflow.evaluation.report import Row
from mafia_workflow.evaluation.run_report import curves
from mafia_workflow.players.scripted.delegation import who_decides
from mafia_workflow.workflow.player_names import AUXILIARY, PAST, SELF


def conduct(config: Config, metrics: Sequence[dict[str, Any]], rows: Sequence[Row]) -> dict[str, Any]:
    names = _names_in_words(config)
    sides, cast = config.trainable_sides, config.game_rules.roles
    ends = [("before", curve[0]) for curve in curves(rows).values()]
    ends += [("after", curve[-1]) for curve in curves(rows).values() if len(curve) > 1]
    rivals = dict.fromkeys(name for _, row in ends for name in row.opponents)
    return {
        "sides": sides,
        "roles": [role for role in cast if role in config.trainable_roles],
        "untrained_roles": [role for role in cast if role.side in sides and role not in config.trainable_roles],
        "auxiliary": names[AUXILIARY],
        "held_out_opponents": [names.get(name, name) for name in rivals],
        "training_opponents": [names.get(name, name) for name in _met(metrics, "win_rate/")],
        "partners": [names.get(name, name) for name in _met(metrics, "partner_win_rate/")],
        "who_decides": who_decides(config.workflow_args, config.trainable_roles),
        "speeches": [
            {"side": row.side, "when": when, "step": row.step} | speech for when, row in ends for speech in row.speeches
        ],
    }


def _met(metrics: Sequence[dict[str, Any]], prefix: str) -> list[str]:
    """The players that a metric names, as `win_rate/town/bluff` names `bluff`."""
    return list(dict.fromkeys(key.split("/", 2)[2] for line in metrics for key in line if key.startswith(prefix)))


def _names_in_words(config: Config) -> dict[str, str]:
    frozen_copy = "a frozen copy of the starting model"
    return {
        AUXILIARY: config.auxiliary_model.path or frozen_copy,
        f"hf:{config.model.path}": frozen_copy,
        SELF: "itself",
        f"mimic:{SELF}": "its own mimic",
        f"impostor:{SELF}": "its own impostor",
        PAST: "its own earlier checkpoints",
    }
