"""What a run's settings take from the trained side, the run that they resume, and the weights that they start from."""

from contextlib import suppress
from typing import Any

from mafia_workflow import migrations
from mafia_workflow.config import Config
from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Side
from mafia_workflow.training.records.run_folder import RunFolder
from mafia_workflow.workflow.player_names import PlayerName


def with_inherited_settings(config: Config) -> Config:
    auxiliary = config.auxiliary_model
    if auxiliary.town and auxiliary.path is None and config.trainable_sides == (Side.MAFIA,):
        config = config.model_copy(update={"auxiliary_model": auxiliary.model_copy(update={"path": auxiliary.town})})
    folder = RunFolder(config)
    if folder.holds_a_run():
        return _as_resumed(config, folder.stored_config())
    # Weights that cannot be found are reported where they are loaded, with the setting's name.
    with suppress(BadInput):
        if edition := PlayerName.of_weights(config.model.path).stored_edition():
            return _with_default(config, "workflow_args.edition", edition)
    return config


def _as_resumed(config: Config, stored: Config) -> Config:
    """Take the stored run's value for each setting that it keeps, unless the user gave one."""
    for key in migrations.KEPT_ON_RESUMING:
        section_name, name = key.split(".")
        section = getattr(stored, section_name)
        if name in section.model_fields_set:
            config = _with_default(config, key, getattr(section, name))
    return config


def _with_default(config: Config, key: str, value: Any) -> Config:
    """The settings with this value, unless one was given."""
    section_name, name = key.split(".")
    sections = dict(config)
    if name in sections[section_name].model_fields_set:
        return config
    sections[section_name] = sections[section_name].model_copy(update={name: value})
    # A copy would keep the cached rules, which this value may change.
    return Config.model_construct(config.model_fields_set, **{name: sections[name] for name in Config.model_fields})
