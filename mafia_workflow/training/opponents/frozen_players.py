"""The players that a run's settings name, besides the policy."""

import logging
from collections.abc import Collection, Iterable

from mafia_workflow.config import Config
from mafia_workflow.config.schema import EVERY_DECISION, Style
from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.players.scripted.delegation import control_for
from mafia_workflow.rules import Role, Side
from mafia_workflow.training.dataset import Table
from mafia_workflow.workflow.specs import PlayerSpec, check_controls, model_player, names_a_player, parse_player

log = logging.getLogger(__name__)


def frozen_player(player: str, config: Config, sides: Collection[Side], key: str) -> PlayerSpec:
    """It makes all its own decisions. `key` is the setting that names it."""
    side = min(sides) if len(sides) == 1 else None
    try:
        spec = parse_player(player, config.frozen_sampling, _whole_style(config), side)
    except BadInput as error:
        raise BadInput(f"{key}: {error}") from None
    for name, value in config.auxiliary_model.sampling.model_dump(exclude_defaults=True).items():
        if spec.kind == "local" and value != getattr(spec.sampling, name):
            log.warning("auxiliary_model.%s has no effect on %s, which samples as in its run.", name, player)
    return spec


def auxiliary_player(config: Config, base_model: str, sides: Collection[Side]) -> PlayerSpec:
    """A bare path is prompted as this run says, even if it is an export with settings of its own."""
    path = config.auxiliary_model.path
    path = base_model if path in (None, config.model.path) else path or ""
    if names_a_player(path):
        return frozen_player(path, config, sides, "auxiliary_model.path")
    return model_player(path, config.frozen_sampling, _whole_style(config))


def teacher_player(config: Config) -> PlayerSpec | None:
    if not (config.warm_start and config.warm_start.player):
        return None
    teacher = frozen_player(config.warm_start.player, config, config.trainable_sides, "warm_start.player")
    if not all(map(teacher.plays, config.trainable_sides)):
        raise BadInput(f"warm_start.player: {teacher.label} plays one side, and both are trained.")
    return teacher


def role_players(config: Config, tables: Iterable[Table]) -> dict[Role, PlayerSpec]:
    is_trained = {role: role in table.trainable for table in tables for role in table.rules.roles}
    players = {}
    for name, player in config.auxiliary_model.roles.items():
        key = f"auxiliary_model.roles.{name}"
        if name not in is_trained:
            raise BadInput(f"{key}: no table of this run has that role. {nearest(name, is_trained)}")
        if is_trained[Role(name)]:
            raise BadInput(f"{key}: that role is trained. List the others in workflow_args.trainable_target.")
        players[Role(name)] = frozen_player(player, config, [Role(name).side], key)
    return players


def check_scripts(config: Config) -> None:
    sides, delegate = config.trainable_sides, config.workflow_args.delegate
    check_controls(config.evaluation.controls, "evaluation.controls")
    check_controls(delegate, "workflow_args.delegate")
    delegates = bool(set(EVERY_DECISION) - set(config.workflow_args.decisions))
    if delegates and not any(control_for(delegate, side) for side in sides):
        raise BadInput(f"workflow_args.delegate: name a control that plays {sides[0]}, to make the other decisions.")
    if config.warm_start and config.warm_start.control:
        check_controls(config.warm_start.control, "warm_start.control")
        for side in (side for side in sides if not control_for(config.warm_start.control, side)):
            raise BadInput(f"warm_start.control: name a control that plays {side}, for the model to copy.")


def _whole_style(config: Config) -> Style:
    return config.workflow_args.style.model_copy(update={"decisions": EVERY_DECISION, "delegate": Style().delegate})
