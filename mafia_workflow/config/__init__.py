"""Strict, layered settings: a YAML file, then environment variables, then `key=value` overrides."""

from mafia_workflow.config.loading import dump_config, load_config, parse_config
from mafia_workflow.config.schema import Config

__all__ = ["Config", "dump_config", "load_config", "parse_config"]
