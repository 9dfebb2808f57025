"""A report made fit to share: its figures, with no game, path, address, prompt or name of a model."""

import re
from typing import Any

from mafia_workflow.evaluation.run_results import CONTENT
from mafia_workflow.players.modifiers import MODIFIERS
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.viewer.reports import Report
from mafia_workflow.workflow.player_names import AUXILIARY, PAST, SELF

# The other sections of the settings are mostly paths, addresses and prompts.
_SECTIONS = ("algorithm", "lora", "warm_start", "evaluation", "rules", "seed", "backbone")
# These hold the user's own words: what the model said, the names of judges, and the command that was run.
# A probe's examples are games.
_LEFT_OUT = ("speeches", "judges", "provenance", "examples")
# Text that may name a file, a module, a model or an address: `a/b`, `a\b`, `a:b` or `a.jsonl`.
_MAY_BE_PRIVATE = re.compile(r"[/\\]|\S:\S|\w\.[A-Za-z]")
# After a slash, every other metric has a name that the user chose.
_OUR_METRICS = ("loss/", "grad_norm/", "eval_lie_rate/", "side_win_rate/", "side_reward/")


def aggregate(report: Report) -> Report:
    """Every text is checked, wherever it stands, so a field that is added to a report later is safe too."""
    if report["format"] == "mafia-run":
        report = _of_a_run(report)
    if report["format"] == "mafia-compare":
        report = _of_several_runs(report)
    return _masked(report, aliases={})


def _of_a_run(report: Report) -> Report:
    settings = {key: report["settings"][key] for key in _SECTIONS}
    if settings["warm_start"]:
        settings["warm_start"] = {key: value for key, value in settings["warm_start"].items() if key != "data"}
    metrics = [
        {key: value for key, value in line.items() if "/" not in key or key.startswith(_OUR_METRICS)}
        for line in report["metrics"]
    ]
    # A model's folder may be named with no slash, as `my-model` is.
    conduct = report["conduct"]
    if named := report["settings"]["auxiliary_model"]["path"]:
        alias = {named: named if named in CONTROLS else "another model"}
        lists = {key: [alias.get(name, name) for name in conduct[key]] for key in ("training_opponents", "partners")}
        conduct = conduct | lists | {"auxiliary": alias[named]}
    return report | {"conduct": conduct, "settings": settings, "metrics": metrics, "teacher": "a teacher"}


def _of_several_runs(report: Report) -> Report:
    names = {arm["name"]: f"arm {number}" for number, arm in enumerate(report["arms"], 1)}
    arms = []
    for arm, name in zip(report["arms"], names.values(), strict=True):
        runs = [run | {"name": f"{name}, seed {run['seed']}"} for run in arm["runs"]]
        arms.append(arm | {"name": name, "runs": runs, "settings": {}})
    pairs = [
        pair | {key: names[pair[key]] for key in ("arm", "baseline")} | {"unlike": list(map(_shown, pair["unlike"]))}
        for pair in report["pairs"]
    ]
    settings = {
        _shown(key): values if key.startswith(("algorithm.", "rules.")) else ["not shown"] * len(values)
        for key, values in report["settings"].items()
    }
    return report | {"arms": arms, "pairs": pairs, "settings": settings}


def _shown(setting: str) -> str:
    """A setting's name is ours, unless it is that of a digest, which names the user's file."""
    return f"{CONTENT}a file" if setting.startswith(CONTENT) else setting


def _masked(value: Any, aliases: dict[str, str]) -> Any:
    """Replace each private text by an alias. The same text gets the same alias, so tables still line up."""
    if isinstance(value, dict):
        # `speeches` is also the name of a count, which stays.
        kept = {key: each for key, each in value.items() if key not in _LEFT_OUT or isinstance(each, int)}
        return {key: each if key == "unlike" else _masked(each, aliases) for key, each in kept.items()}
    if isinstance(value, list | tuple):
        return [_masked(each, aliases) for each in value]
    if isinstance(value, str) and _is_private(value):
        return aliases.setdefault(value, f"unnamed {len(aliases) + 1}")
    return value


def _is_private(text: str) -> bool:
    is_a_built_in_player = all(part in (*CONTROLS, *MODIFIERS, AUXILIARY, SELF, PAST) for part in text.split(":"))
    return bool(_MAY_BE_PRIVATE.search(text)) and not is_a_built_in_player
