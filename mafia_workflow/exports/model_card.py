"""What goes beside exported weights: the settings that `hf:` plays them with, and a card that says what they are."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mafia_workflow.config import Config
from mafia_workflow.config.schema import Style
from mafia_workflow.exports.lineage import lineage_of, shareable
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.players.prompting.rules_text import rules_text
from mafia_workflow.workflow.specs import EXPORTED_SETTINGS


def write_card(folder: Path, run_dir: Path, config: Config, step: int) -> None:
    settings = yaml.safe_dump(_playing_settings(config), sort_keys=False, allow_unicode=True)
    (folder / EXPORTED_SETTINGS).write_text(settings, encoding="utf-8")
    lineage = lineage_of(f"run:{run_dir}@{step}")
    lineage.write(folder)
    header = {"library_name": "transformers", "pipeline_tag": "text-generation", "tags": ["mafia-workflow"]}
    header |= {"base_model": lineage.base} if lineage.is_on_the_hub else {}
    rules = config.game_rules
    paragraphs = [
        f"---\n{yaml.safe_dump(header)}---",
        f"# {lineage.base.rpartition('/')[2]} as {' and '.join(side.title() for side in config.trainable_sides)}",
        f"`{lineage.base}`, after this training:" if lineage.stages else f"`{lineage.base}`, with no training.",
        *(f"{number}. {stage}" for number, stage in enumerate(lineage.stages, 1)),
        "```sh\nmafia play --town hf:THIS_FOLDER    # or --mafia\n```",
        "## Rules",
        rules_text(rules, prompter_for(Style(), rules).say, None).replace("\n", "\n\n"),
        *(
            ["It was trained on a mix of tables. Those are the rules that it plays by default."]
            * config.dataset.rules_by_row
        ),
        "## Prompt settings",
        f"They are also in `{EXPORTED_SETTINGS}`.\n\n```yaml\n{settings}```",
        "## Held-out results",
        _results(run_dir, config, step),
    ]
    (folder / "README.md").write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")


def _playing_settings(config: Config) -> dict[str, Any]:
    return {
        "version": config.version,
        "workflow_args": {"preset": config.workflow_args.preset, **config.workflow_args.style.model_dump(mode="json")},
        "rules": config.rules,
        "model": config.held_out_sampling.model_dump(mode="json"),
    }


def _results(run_dir: Path, config: Config, step: int) -> str:
    held_out: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        held_out = json.loads((run_dir / "held_out.json").read_bytes())
    by_step = {each["step"]: each for each in held_out.get("evaluations", ()) if each["games"]}
    if step not in by_step:
        return "No held-out games were played at this step."
    rows = {"Before training": by_step.get(0), "This model": by_step[step]}
    rows |= {f"The control `{each['player']}`": each for each in held_out["controls"]}
    opponent = shareable(config.auxiliary_model.path) if config.auxiliary_model.path else "the frozen base model"
    lines = [f"Against {opponent}.", "", "| Player | Games | Wins | 95% interval |", "|---|--:|--:|---|"]
    lines += [
        f"| {name} | {row['games']} | {row['win_rate']:.1%} | {row['low']:.1%} to {row['high']:.1%} |"
        for name, row in rows.items()
        if row and row["games"]
    ]
    return "\n".join(lines)
