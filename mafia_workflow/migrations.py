"""Old forms of stored files, and what they mean today.

Each file is brought up to date as it is read, so no other code knows of old forms. Everything here is plain data.
"""

import hashlib
import json
from collections.abc import Collection, Iterator
from statistics import fmean
from typing import Any

from mafia_workflow.rules import Role, Side
from mafia_workflow.rules.roles import SIDE_NAMES

# A checkpoint notes the version of the loss that trained it.
LOSS_VERSION = 3
_OF_NOTHING = hashlib.sha256().hexdigest()

# Settings that came after the first release, each with the value that gives the behaviour from before it.
_ADDED_SETTINGS: dict[str, Any] = {
    "dataset.shuffle": False,
    "workflow_args.edition": 1,
    "workflow_args.speech_tokens": None,
    "model.top_p": None,
    "model.top_k": None,
    "algorithm.loss": "ppo",
    "algorithm.policy_coefficient": 1.0,
    "algorithm.entropy_on": "all",
    "algorithm.kl_reference": "base",
    "opponents.allow_other_rules": True,
}

# A run resumes from the user's own file, too. That file may be older than these settings, or than their defaults.
# So where it leaves one out, the run keeps the value that it has stored.
KEPT_ON_RESUMING = (
    *_ADDED_SETTINGS,
    "workflow_args.preset_edition",
    "auxiliary_model.temperature",
    "auxiliary_model.top_p",
    "auxiliary_model.top_k",
    "auxiliary_model.max_reply_tokens",
    "auxiliary_model.context_tokens",
    "auxiliary_model.thinking",
)

# How each preset differed from today's, by `workflow_args.preset_edition`.
_EARLIER_PRESETS: dict[int, dict[str, dict[str, Any]]] = {
    1: {"mini": {"reveal_roles": True, "speech_limit": 500, "speaking_order": "announced"}},
}

_TOWN_TARGETS = {name for name, side in SIDE_NAMES.items() if side is Side.TOWN}
_TOWN_TARGETS |= {role.value for role in Role if role.side is Side.TOWN}


def saved_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Fill in what an earlier release did not write into a run's or an export's settings."""
    values = {key: dict(value) if isinstance(value, dict) else value for key, value in stored.items()}
    added = dict(_ADDED_SETTINGS)
    preset = str(_section(values, "workflow_args").get("preset"))
    if preset in _EARLIER_PRESETS[1] or _section(values, "dataset").get("rules_by_row"):
        added["workflow_args.preset_edition"] = 1
    for key, value in added.items():
        section, name = key.split(".")
        values.setdefault(section, {})
        _section(values, section).setdefault(name, value)
    # This was the default, so it does not show that the user chose where that key goes.
    if _section(values, "hosted").get("api_key_env") == "OPENAI_API_KEY":
        values["hosted"]["api_key_env"] = {}
    return values


def settings(values: dict[str, Any], arguments: Collection[str] = ()) -> dict[str, Any]:
    """Say with today's settings what a removed one said, in a saved config or in a user's own.

    `values` are final, with every layer merged. `arguments` are the keys that were typed today, and so are not old.
    """
    opponents = dict(_section(values, "opponents"))
    share = opponents.pop("random_share", None)
    if share is None or "opponents.random_share" in arguments:
        return values
    try:
        share = float(share)
    except (TypeError, ValueError):
        return values
    if share and not opponents.get("mix") and random_share_applies(values):
        opponents["mix"] = {"auxiliary": round(1 - share, 12), "random": share}
    return values | {"opponents": opponents}


def random_share_applies(values: dict[str, Any]) -> bool:
    """Whether `opponents.random_share` would apply. It gave way to any opponent that was asked for."""
    target = _section(values, "workflow_args").get("trainable_target", "town")
    names = target if isinstance(target, list | tuple) else str(target).split(",")
    auxiliary = _section(values, "auxiliary_model")
    named_roles = {str(role).lower() for role in _section(auxiliary, "roles")}
    has_named_opponent = auxiliary.get("path") is not None or bool(named_roles & {Role.MAFIA, Role.WEREWOLF})
    return not has_named_opponent and all(str(name).strip().lower() in _TOWN_TARGETS for name in names)


def earlier_rules(preset: str, preset_edition: int) -> dict[str, Any]:
    """The changes that make today's preset into the one of that edition."""
    return _EARLIER_PRESETS.get(preset_edition, {}).get(preset, {})


def progress(stored: dict[str, Any]) -> dict[str, Any]:
    """Bring a checkpoint's progress.json up to date. `rows` are any step-0 probes that it held, as a report's rows."""
    values: dict[str, Any] = {"edition": 1, "loss_version": 1, "code_sha256": {}} | stored
    # A module's digest was that of an empty file.
    values["code_sha256"] = {name: digest for name, digest in values["code_sha256"].items() if digest != _OF_NOTHING}
    journal = dict(values.get("journal", {}))
    probes = journal.pop("held_out", {}).get("probes", [])
    return (
        values | ({"journal": journal} if journal else {}) | {"rows": [row for side in probes for row in _rows(side)]}
    )


def _rows(probes: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One side's probes. A Mafia's mute ones had other opponents than today's, and are left out."""
    purposes = {"partner": "partner", "script": "partner", "deaf": "ablation", "mute": "ablation"}
    for name, record in probes["records"].items():
        if probes["side"] == Side.MAFIA and name in ("mute", "silenced"):
            continue
        results = [won for _, _, won, *_ in record["wins"]]
        counts = {"finished": [int(won is not None) for won in results], "won": [int(bool(won)) for won in results]}
        yield {
            "purpose": purposes.get(name.partition("/")[0], "opponent"),
            "name": name,
            "side": probes["side"],
            "games": [(seed, "".join(table)) for seed, _, _, *table in record["wins"]],
            "counts": counts,
            "speeches": probes["speeches"] if name == "usual" else [],
        }


def held_out_judges(held_out: bytes) -> dict[int, dict[str, Any]]:
    """By step, the judges' figures in the held_out.json of a run that has no report. Self-play's pooled both sides."""
    try:
        stored = json.loads(held_out)
        is_pooled = len(stored.get("sides", ())) > 1
        return {} if is_pooled else {each["step"]: each.get("judges", {}) for each in stored["evaluations"]}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def self_play_metrics(line: dict[str, Any]) -> dict[str, Any]:
    """A line of a self-play run's metrics.jsonl, which once pooled the sides. Each gets its mean over opponents."""
    if line.get("win_rate") is None:
        return line
    kept = {name: value for name, value in line.items() if not name.startswith(("reward/", "table_win_rate/"))}
    for side in Side:
        if rates := [rate for name, rate in line.items() if name.startswith(f"win_rate/{side}/")]:
            kept[f"side_win_rate/{side}"] = fmean(rates)
    return kept | {"win_rate": None, "reward": None}


def loss_corrections(loss_version: int, settings: dict[str, Any]) -> list[str]:
    """How today's loss differs from an earlier version's, for a run with these settings."""
    algorithm, local = settings["algorithm"], settings["local"]
    corrections = []
    if loss_version < 2:
        if algorithm["length_normalisation"]:
            corrections.append("length_normalisation no longer shrinks the policy term against the others")
        if algorithm["listening_coefficient"] and settings["model"]["temperature"] != 1:
            corrections.append("the listening loss is at temperature 1, as beliefs are")
        if settings["backbone"] == "trinity" or (local["overlap"] and local["engine"] != "vllm"):
            corrections.append("importance weights correct for the sampler on every backbone")
    if loss_version < 3 and algorithm["kl_coefficient"]:
        corrections.append("a group with equal rewards now gets the KL term")
    return corrections


def _section(values: dict[str, Any], name: str) -> dict[str, Any]:
    """A section of settings. One that is malformed counts as empty here, and validation reports it."""
    section = values.get(name)
    return section if isinstance(section, dict) else {}
