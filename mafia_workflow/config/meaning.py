"""The settings that decide what a run learns. Two runs that agree on them are the same experiment."""

from dataclasses import asdict
from typing import Any

from mafia_workflow.config.schema import Config

# These may differ when a run resumes. Seed files are compared by their content.
_INCIDENTAL: tuple[str, ...] = ("version", "run_dir", "dataset", "monitors", "logging", "hosted", "debug", "local")
_INCIDENTAL += ("evaluation.league_games", "evaluation.judges")
_INCIDENTAL += ("algorithm.total_steps", "algorithm.eval_interval_steps", "algorithm.keep_checkpoints")
_INCIDENTAL += ("cluster.games_per_engine", "cluster.call_timeout_seconds", "cluster.update_timeout_seconds")
_INCIDENTAL += ("cluster.tinker_url", "opponents.allow_other_rules")


def meaning(config: Config, with_schedule: bool) -> dict[str, Any]:
    """Each setting that decides what a run learns, by its dotted key."""
    values: dict[str, Any] = {"local.overlap": config.local.overlap}
    values["dataset.rules_by_row"] = config.dataset.rules_by_row
    values["dataset.shuffle"] = config.dataset.shuffle
    if config.dataset.rules_by_row:
        values["rules"] = config.rules  # One that changes nothing at the config's own table may do so at another.
    for section, content in config.model_dump(mode="json", exclude={*_INCIDENTAL, "rules"}).items():
        inner = content if isinstance(content, dict) else None
        values |= {section: content} if inner is None else {f"{section}.{key}": value for key, value in inner.items()}
    values |= {f"rules.{name}": value for name, value in asdict(config.game_rules).items()}
    if config.algorithm.anneal_steps and with_schedule:
        values["the step at which annealing ends"] = config.last_step
    # Checkpoints are where overlap pauses, and what `past` is drawn from.
    mixes = (config.opponents.mix, *(stage.mix for stage in config.opponents.curriculum))
    if not (config.local.overlap or any("past" in mix for mix in mixes)):
        del values["algorithm.save_interval_steps"]
    return {key: value for key, value in values.items() if key not in _INCIDENTAL}
