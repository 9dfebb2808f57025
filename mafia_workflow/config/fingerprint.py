"""The settings that decide what a run learns. Two runs with one fingerprint are the same experiment."""

from dataclasses import asdict
from typing import Any

from mafia_workflow.config.schema import Config

# These may differ when a run resumes. Seed files are compared by their content.
_INCIDENTAL_SECTIONS = {"version", "run_dir", "dataset", "monitors", "logging", "hosted", "debug", "local"}
_INCIDENTAL_KEYS = {
    "algorithm.total_steps",
    "algorithm.eval_interval_steps",
    "algorithm.keep_checkpoints",
    "opponents.allow_other_rules",
    "evaluation.league_games",
    "evaluation.probe_games",
    "evaluation.judges",
    "reward.timeout_seconds",
    "evaluation.controls",
    "cluster.games_per_engine",
    "cluster.call_timeout_seconds",
    "cluster.update_timeout_seconds",
    "cluster.tinker_url",
}


def fingerprint(config: Config, with_schedule: bool) -> dict[str, Any]:
    """Each setting that decides what a run learns, by its dotted key."""
    values: dict[str, Any] = {
        "local.overlap": config.local.overlap,
        "hosted.extra_body": config.hosted.extra_body,
        "dataset.rules_by_row": config.dataset.rules_by_row,
        "dataset.shuffle": config.dataset.shuffle,
    }
    for section, content in config.model_dump(mode="json", exclude={*_INCIDENTAL_SECTIONS, "rules"}).items():
        if isinstance(content, dict):
            values |= {f"{section}.{key}": value for key, value in content.items()}
        else:
            values[section] = content
    values |= {f"rules.{name}": value for name, value in asdict(config.game_rules).items()}
    if config.dataset.rules_by_row:
        values["rules"] = config.rules  # One that changes nothing at the config's own table may do so at another.
    else:
        del values["workflow_args.preset_edition"]  # The rules that it leads to are all there.
    if config.algorithm.anneal_steps and with_schedule:
        values["the step at which annealing ends"] = config.last_step
    # Checkpoints are where overlap pauses, and what `past` is drawn from.
    mixes = (config.opponents.mix, config.partners.mix, *(stage.mix for stage in config.opponents.curriculum))
    meets_its_past = any(name.rpartition(":")[2] == "past" for mix in mixes for name in mix)
    if not (config.local.overlap or meets_its_past):
        del values["algorithm.save_interval_steps"]
    return {key: value for key, value in values.items() if key not in _INCIDENTAL_KEYS}
