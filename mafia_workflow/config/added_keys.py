"""Settings that were added after the first release, and what a run that was stored without them means."""

from typing import Any

from mafia_workflow.config.schema import Config

# Each with the value that gives the behaviour from before it existed.
ADDED_KEYS: dict[str, Any] = {
    "dataset.shuffle": False,
    "opponents.allow_other_rules": True,
    "workflow_args.edition": 1,
    "workflow_args.speech_tokens": None,
    "model.top_p": None,
    "model.top_k": None,
    "auxiliary_model.top_p": None,
    "auxiliary_model.top_k": None,
    "algorithm.loss": "ppo",
    "algorithm.policy_coefficient": 1.0,
    "algorithm.entropy_on": "all",
    "algorithm.kl_reference": "base",
}


def as_stored(config: Config) -> Config:
    """For settings that were read from a run or an export."""
    return with_defaults(config, ADDED_KEYS)


def as_resumed(config: Config, stored: Config) -> Config:
    """An added key that the user's settings leave out takes the stored run's value."""
    values = {}
    for key in ADDED_KEYS:
        section, name = key.split(".")
        values[key] = getattr(getattr(stored, section), name)
    return with_defaults(config, values)


def with_defaults(config: Config, defaults: dict[str, Any]) -> Config:
    """These values, by dotted key, wherever none was given."""
    for key, value in defaults.items():
        section_name, name = key.split(".")
        section = getattr(config, section_name)
        if name not in section.model_fields_set:
            config = config.model_copy(update={section_name: section.model_copy(update={name: value})})
    return config
