"""What goes beside exported weights: the settings that `hf:` plays them with, and a card that says what they are."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mafia_workflow.checkpoint_format import ADAPTER_FILES
from mafia_workflow.config import Config
from mafia_workflow.config.schema import Style
from mafia_workflow.engines.model_identity import recorded_identity
from mafia_workflow.evaluation.run_report import held_out_summary, read_rows
from mafia_workflow.exports.lineage import last_name, lineage_of
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.players.prompting.rules_text import rules_text
from mafia_workflow.workflow.player_names import EXPORTED_SETTINGS, PlayerName
from mafia_workflow.workflow.provenance import provenance_rows, shareable
from mafia_workflow.workflow.training_seeds import training_seeds, write_training_seeds


def write_card(folder: Path, run_dir: Path, config: Config, step: int) -> None:
    settings = yaml.safe_dump(_playing_settings(config), sort_keys=False, allow_unicode=True)
    (folder / EXPORTED_SETTINGS).write_text(settings, encoding="utf-8")
    player = PlayerName(f"{run_dir}@{step}", "run")
    lineage = lineage_of(player)
    lineage.write(folder)
    write_training_seeds(folder, training_seeds(player))
    header = {"library_name": "transformers", "pipeline_tag": "text-generation", "tags": ["mafia-workflow"]}
    header |= {"base_model": lineage.base} if lineage.is_on_the_hub else {}
    rules = config.game_rules
    paragraphs = [
        f"---\n{yaml.safe_dump(header)}---",
        f"# {lineage.base.rpartition('/')[2]} as {' and '.join(side.title() for side in config.trainable_sides)}",
        f"`{lineage.base}`, after this training:" if lineage.stages else f"`{lineage.base}`, with no training.",
        *(f"{number}. {stage}" for number, stage in enumerate(lineage.stages, 1)),
        "## Loading it",
        "```sh\nmafia play --town hf:THIS_FOLDER    # or --mafia\n```",
        *_loading(folder),
        "## Rules",
        rules_text(rules, prompter_for(Style(), rules).say, None).replace("\n", "\n\n"),
        *(
            ["It was trained on a mix of tables. Those are the rules that it plays by default."]
            * config.dataset.rules_by_row
        ),
        "## Prompt settings",
        f"They are also in `{EXPORTED_SETTINGS}`.\n\n```yaml\n{settings}```",
        "## Held-out results",
        *_results(run_dir, config, step),
        *_provenance(run_dir),
    ]
    (folder / "README.md").write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")


def _playing_settings(config: Config) -> dict[str, Any]:
    return {
        "version": config.version,
        "workflow_args": {
            "preset": config.workflow_args.preset,
            "preset_edition": config.workflow_args.preset_edition,
            "trainable_target": config.workflow_args.model_dump(mode="json")["trainable_target"],
            **config.workflow_args.style.model_dump(mode="json"),
        },
        "rules": config.rules,
        "model": config.held_out_sampling.model_dump(mode="json"),
    }


def _loading(folder: Path) -> list[str]:
    """How to load the export with plain transformers."""
    if base := recorded_identity(folder):
        name = json.loads((folder / ADAPTER_FILES[0]).read_bytes())["base_model_name_or_path"]
        revision = f', revision="{base.revision}"' if base.revision else ""
        local = " Its base is a local folder, whose checksums are in `base.json`." if base.sha256 else ""
        return [
            f"This is a LoRA adapter.{local} `generation_config.json` lists the tokens that ended its turns.",
            "```python\n"
            "from peft import PeftModel\n"
            "from transformers import AutoModelForCausalLM, GenerationConfig\n\n"
            f"base = AutoModelForCausalLM.from_pretrained({json.dumps(name, ensure_ascii=False)}{revision})\n"
            'base.generation_config = GenerationConfig.from_pretrained("THIS_FOLDER")\n'
            'model = PeftModel.from_pretrained(base, "THIS_FOLDER")\n'
            "```",
        ]
    from mafia_workflow.engines.pretrained import MERGED

    if not json.loads((folder / "config.json").read_bytes()).get(MERGED):
        return []
    return [
        "The adapter is merged into these weights in float32, and `mafia` and transformers load them so. "
        "Keep them in float32: bfloat16 rounds away a change of under 0.2% of a weight, which can be most of the "
        "training. vLLM needs `--dtype float32`. To run in bfloat16, export the adapter without `--merge`."
    ]


def _results(run_dir: Path, config: Config, step: int) -> list[str]:
    """The held-out results. The untrained model's is shown only beside the probes, which say what a gain is worth."""
    held_out = _read(run_dir / "held_out.json")
    evaluations = [each for each in held_out_summary(read_rows(run_dir))["evaluations"] if each["games"]]
    if all(each["step"] != step for each in evaluations):
        return ["No held-out games were played at this step."]
    probes = _read(run_dir / "summary.json").get("probes")
    is_probed = probes and probes["player"].endswith(f"@{step}")
    names = ({0: "Before training"} if is_probed else {}) | {step: "This model"}
    players = {
        f"{names[each['step']]} as {each['side'].title()}": each for each in evaluations if each["step"] in names
    }
    for control in held_out.get("controls", ()):
        side = f" as {control['side'].title()}" if "side" in control else ""
        players[f"The control `{control['player']}`{side}"] = control
    rows = [
        (name, row["games"], f"{row['win_rate']:.1%}", f"{row['low']:.1%} to {row['high']:.1%}")
        for name, row in players.items()
        if row and row["games"]
    ]
    opponent = last_name(config.auxiliary_model.path) if config.auxiliary_model.path else "the frozen base model"
    results = [f"Against {opponent}.", _table(("Player", "Games", "Wins", "95% interval"), rows)] if rows else []
    if probes and is_probed:
        return [shareable(probes["verdict"]), *results, "### Probes", _probe_table(probes["results"])]
    return [
        *results,
        "This checkpoint has not been probed, so no gain is claimed. Wins against one opponent can come from a habit "
        "and not from skill. `mafia probe` tests that.",
    ]


def _probe_table(results: list[dict[str, Any]]) -> str:
    rows = []
    for each in results:
        before, after = (_percent(each[key]) for key in ("before", "after"))
        gain, low, high = (_points(each[key]) for key in ("gain", "gain_low", "gain_high"))
        established = "yes" if each["established"] else "no"
        name = f"{each['side'].title()}: {each['label']}"
        rows.append((name, each["games"], before, after, f"{gain} ({low} to {high})", established))
    return _table(("Probe", "Games", "Before", "After", "Gain in points (95% interval)", "Established"), rows)


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def _points(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:+.1f}"


def _provenance(run_dir: Path) -> list[str]:
    rows = [(label, f"`` {text} ``") for label, text in provenance_rows(run_dir)]
    return ["## Provenance", _table(("Of the last run", "Value"), rows)] if rows else []


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines = []
    for row in (header, ["---"] * len(header), *rows):
        cells = (" ".join(str(cell).split()).replace("|", r"\|") for cell in row)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _read(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return {}
