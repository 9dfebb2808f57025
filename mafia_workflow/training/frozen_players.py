"""The players that a run's settings name, besides the policy."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import asdict

from mafia_workflow.config import Config
from mafia_workflow.config.schema import EVERY_DECISION, Sampling, Style
from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.files import expanded
from mafia_workflow.players.scripted.delegation import control_for
from mafia_workflow.rules import Role, Side
from mafia_workflow.training.dataset import Table
from mafia_workflow.workflow.player_names import PlayerName
from mafia_workflow.workflow.specs import PlayerSpec, check_controls, model_player, player_spec

log = logging.getLogger(__name__)


def frozen_player(name: PlayerName, config: Config, sides: Collection[Side], key: str) -> PlayerSpec:
    """Build the frozen player that a setting names. Errors quote that setting's `key`."""
    side = min(sides) if len(sides) == 1 else None
    try:
        spec = player_spec(name, _sampling_of(name, config), _whole_style(config), side)
        _check_rules(name, config)
    except BadInput as error:
        raise BadInput(f"{key}: {error}") from None
    for setting, value in config.auxiliary_model.sampling.model_dump(exclude_defaults=True).items():
        if spec.kind == "local" and value != getattr(spec.sampling, setting):
            log.warning("auxiliary_model.%s has no effect on %s, which samples as in its run.", setting, name)
    return spec


def _check_rules(name: PlayerName, config: Config) -> None:
    """Refuse a run that would play under rules that it never met, since beating it there says little."""
    run = name.stored_config() if name.scheme == "run" else None
    if run is None or config.opponents.allow_other_rules:
        return
    own, here = asdict(run.game_rules), asdict(config.game_rules)
    changes = [f"rules.{rule} was {own[rule]} and is {here[rule]}" for rule in own if own[rule] != here[rule]]
    if config.dataset.rules_by_row and not (run.dataset.rules_by_row and run.dataset.train == config.dataset.train):
        changes.append("the rows of dataset.train bring their own")
    if changes:
        raise BadInput(
            f"{name} was trained under other rules: {', '.join(changes)}. `mafia exploit` trains an opponent "
            "under a run's own rules. To use these all the same, set opponents.allow_other_rules=true."
        )


def auxiliary_player(config: Config, base_model: str, sides: Collection[Side]) -> PlayerSpec:
    """Build the player of `auxiliary_model.path`.

    A bare path is prompted as this run says, even if it is an export with settings of its own.
    A run is prompted as it was trained, even if the policy starts from it.
    """
    path = config.auxiliary_model.path
    if path is None or (path == config.model.path and PlayerName.parse(path).scheme != "run"):
        return model_player(base_model, config.frozen_sampling(is_same_model=True), _whole_style(config))
    name = PlayerName.parse(path)
    if name.is_a_bare_path:
        return model_player(path, _sampling_of(PlayerName(path, "hf"), config), _whole_style(config))
    return frozen_player(name, config, sides, "auxiliary_model.path")


def _sampling_of(name: PlayerName, config: Config) -> Sampling:
    """How a frozen player samples. It may be the policy's own model, as a folder, on the Hub or behind an endpoint."""
    model = name.source.partition("@http")[0]
    is_same_path = expanded(model).resolve() == expanded(config.model.path).resolve()
    return config.frozen_sampling(is_same_model=name.scheme in ("hf", "openai") and is_same_path)


def role_players(config: Config, tables: Iterable[Table]) -> dict[Role, PlayerSpec]:
    is_trained = {role: role in table.trainable for table in tables for role in table.rules.roles}
    players = {}
    for name, player in config.auxiliary_model.roles.items():
        key = f"auxiliary_model.roles.{name}"
        if name not in is_trained:
            raise BadInput(f"{key}: no table of this run has that role. {nearest(name, is_trained)}")
        if is_trained[Role(name)]:
            raise BadInput(f"{key}: that role is trained. List the others in workflow_args.trainable_target.")
        players[Role(name)] = frozen_player(PlayerName.parse(player), config, [Role(name).side], key)
    return players


def check_scripts(config: Config) -> None:
    sides, delegate = config.trainable_sides, config.workflow_args.delegate
    check_controls(config.evaluation.controls, "evaluation.controls")
    check_controls(delegate, "workflow_args.delegate")
    delegates = any(map(config.workflow_args.delegates, config.trainable_roles))
    if delegates and not any(control_for(delegate, side) for side in sides):
        raise BadInput(f"workflow_args.delegate: name a control that plays {sides[0]}, to make the other decisions.")
    if config.warm_start and config.warm_start.control:
        check_controls(config.warm_start.control, "warm_start.control")
        for side in (side for side in sides if not control_for(config.warm_start.control, side)):
            raise BadInput(f"warm_start.control: name a control that plays {side}, for the model to copy.")


def _whole_style(config: Config) -> Style:
    return config.workflow_args.style.model_copy(update={"decisions": EVERY_DECISION, "delegate": Style().delegate})
