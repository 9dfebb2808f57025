"""Runs side by side. Those that differ only in `seed` are replicates, and make one *arm*."""

import json
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from mafia_workflow.evaluation.comparison import REPORT_VERSION
from mafia_workflow.evaluation.measures import lies
from mafia_workflow.evaluation.measures.counts import Counts, totals
from mafia_workflow.evaluation.measures.statistics import (
    difference_of_means,
    replicated_difference,
    replicates_interval,
)
from mafia_workflow.evaluation.report import DealKey, Row
from mafia_workflow.evaluation.run_results import CONTENT, RunResults
from mafia_workflow.files import distinct_names
from mafia_workflow.rules import Side
from mafia_workflow.workflow.lineup import Purpose

_Arm = Sequence[RunResults]

# These often only follow from another setting, such as the preset or the model.
_FOLLOWING = ("rules.", "auxiliary_model.", "the ")
_LONG_VALUE = 60


def compare(folders: Sequence[Path]) -> dict[str, Any]:
    """What `mafia compare --json` prints."""
    runs = [RunResults.read(folder, name) for folder, name in zip(folders, distinct_names(folders), strict=True)]
    arms = _arms(runs)
    keys = _differing(arms)
    named = dict(zip(_names(arms, keys), arms, strict=True))
    return {
        "format": "mafia-compare",
        "version": REPORT_VERSION,
        "arms": [{"name": name} | _arm(arm, keys) for name, arm in named.items()],
        "settings": {key: [arm[0].settings.get(key) for arm in arms] for key in keys},
        "pairs": [
            {"arm": name, "baseline": baseline} | _pair(named[baseline], named[name], side)
            for baseline, name in combinations(named, 2)
            for side in named[name][0].sides
            if side in named[baseline][0].sides
        ],
    }


def _arms(runs: Sequence[RunResults]) -> list[list[RunResults]]:
    by_settings: dict[str, list[list[RunResults]]] = {}
    for run in runs:
        # A run that has not come as far is no replicate.
        alike = by_settings.setdefault(json.dumps([run.settings, run.step], sort_keys=True), [])
        # The same seed twice is no replicate: it would show no spread.
        arm = next((arm for arm in alike if all(other.seed != run.seed for other in arm)), None)
        if arm is None:
            alike.append([run])
        else:
            arm.append(run)
    return [arm for alike in by_settings.values() for arm in alike]


def _differing(arms: Sequence[_Arm]) -> list[str]:
    settings = [arm[0].settings for arm in arms]
    keys = dict.fromkeys(key for each in settings for key in each)
    return [key for key in keys if any(each.get(key) != settings[0].get(key) for each in settings)]


def _names(arms: Sequence[_Arm], keys: Sequence[str]) -> list[str]:
    """Each arm's values of the settings that tell the arms apart. Where none does, its runs' names are added."""
    parts: list[tuple[str, ...]] = [() for _ in arms]
    # A run with no checkpoint has no digests, so they would name nothing.
    for key in sorted((key for key in keys if not key.startswith(CONTENT)), key=lambda key: key.startswith(_FOLLOWING)):
        values = _in_words([arm[0].settings.get(key) for arm in arms])
        longer = [(*part, f"{key}={value}") for part, value in zip(parts, values, strict=True)]
        if len(set(longer)) > len(set(parts)):
            parts = longer
    names = []
    for part, arm in zip(parts, arms, strict=True):
        settings = " ".join(part)
        runs = " + ".join(run.name for run in arm)
        if not settings:
            names.append(runs)
        else:
            names.append(settings if parts.count(part) == 1 else f"{settings} ({runs})")
    return names


def _in_words(values: Sequence[Any]) -> list[str]:
    """The arms' values of one setting. Of long mappings, only the entries that differ are shown."""
    is_long = any(len(_unquoted(value)) > _LONG_VALUE for value in values)
    if is_long and all(isinstance(value, dict) for value in values):
        values = [
            {name: entry for name, entry in value.items() if any(other.get(name) != entry for other in values)}
            for value in values
        ]
    return [value if isinstance(value, str) else _unquoted(value) for value in values]


def _unquoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace('"', "")


def _arm(arm: _Arm, keys: Sequence[str]) -> dict[str, Any]:
    first = arm[0]
    evaluated = [step for step in first.steps if all(step in run.steps for run in arm)]
    last = [row for row in first.rows if (row.purpose, row.step) == (Purpose.HELD_OUT, first.step)]
    return {
        "settings": {key: first.settings.get(key) for key in keys},
        "seeds": [run.seed for run in arm],
        "step": first.step,
        # Self-play has a rate for each side, under `opponents`, and none of both together.
        **_win_rate(run.held_out(first.sides[0]) for run in arm if len(first.sides) == 1),
        "held_out": [_held_out(arm, step, side) for step in evaluated for side in first.sides],
        "training": [
            {"step": step, "side": side} | _mean([(run.training[side][step], run.games_per_step) for run in arm])
            for side in first.sides
            for step in first.training[side]
            if all(step in run.training[side] for run in arm)
        ],
        "opponents": [
            {"side": row.side, "opponent": row.name}
            | _win_rate(run.held_out(row.side, opponent=row.name) for run in arm)
            for row in last
        ],
        "worst": _worst(arm),
        "probes": _probes(arm),
        "warnings": _warnings(arm),
        "runs": [run.to_json() for run in arm],
    }


def _mean(measured: Iterable[tuple[float | None, int]]) -> dict[str, Any]:
    """The mean over training seeds and its interval, from each run's rate and its number of games."""
    known = [(rate, games) for rate, games in measured if rate is not None and games]
    if not known:
        return {"win_rate": None, "low": None, "high": None, "replicates": 0}
    rates = [rate for rate, _ in known]
    low, high = replicates_interval(rates, fmean(games for _, games in known))
    return {"win_rate": fmean(rates), "low": low, "high": high, "replicates": len(known)}


def _win_rate(rows: Iterable[Row]) -> dict[str, Any]:
    return _mean((row.rate.rate, row.rate.games) for row in rows)


def _held_out(arm: _Arm, step: int, side: Side) -> dict[str, Any]:
    rows = [run.held_out(side, step) for run in arm]
    by_run = [lies.figures(list(row.finished.values())) for row in rows]
    by_liar = {liar.value: _lies([each[liar] for each in by_run]) for liar in Side}
    return {"step": step, "side": side, **_win_rate(rows), "lies": by_liar}


def _worst(arm: _Arm) -> list[dict[str, Any]]:
    """Each side's mean worst case. The runs may each have another worst opponent."""
    cases = [case for run in arm for case in run.probes.get("worst", ())]
    by_side = {side: [case for case in cases if case["side"] == side] for side in Side}
    return [{"side": side} | _before_and_after(own) for side, own in by_side.items() if own]


def _before_and_after(results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    before = _mean((each["before"], each["games"]) for each in results)["win_rate"]
    return {"before": before} | _mean((each["after"], each["games"]) for each in results)


def _lies(by_run: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One side's figures of lies, as means over training seeds."""
    figures: dict[str, Any] = {}
    for name, (_, whole) in lies.FIGURES.items():
        mean = _mean((each[name], each[whole]) for each in by_run)
        figures |= {name: mean["win_rate"], f"{name}_low": mean["low"], f"{name}_high": mean["high"]}
    return figures


def _probes(arm: _Arm) -> list[dict[str, Any]]:
    by_probe: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for run in arm:
        for result in run.probes.get("results", ()):
            by_probe.setdefault((result["side"], result["probe"]), []).append(result)
    return [
        {"side": side, "probe": probe, "label": results[0]["label"]} | _before_and_after(results)
        for (side, probe), results in by_probe.items()
    ]


def _warnings(runs: Iterable[RunResults]) -> list[str]:
    return list(dict.fromkeys(warning for run in runs for warning in run.probes.get("warnings", ())))


def _pair(baseline: _Arm, arm: _Arm, side: Side) -> dict[str, Any]:
    """The arm less the baseline, on the last held-out games that every one of their runs finished."""
    before, after = ([run.held_out(side).wins for run in runs] for runs in (baseline, arm))
    games = [game for game in before[0] if all(wins.get(game) is not None for wins in (*before, *after))]
    shared = ([[bool(wins[game]) for game in games] for wins in runs] for runs in (before, after))
    figures = replicated_difference(*shared).metrics()
    return {
        "side": side,
        "step": arm[0].step,
        "baseline_step": baseline[0].step,
        **{name: figures[name] for name in ("games", "difference", "low", "high", "p_value", "established")},
        "over": "seeds" if len(baseline) + len(arm) > 2 else "games",
        "unlike": [
            key for key in _differing([baseline, arm]) if key in baseline[0].test_settings | arm[0].test_settings
        ],
        "warnings": _warnings((*baseline, *arm)),
        "lies": _lie_differences(*([run.held_out(side) for run in runs] for runs in (baseline, arm))),
    }


def _pooled(rows: Sequence[Row]) -> dict[DealKey, Counts]:
    """Each deal's counts, added up over the runs that all finished it."""
    by_run = [row.finished for row in rows]
    deals = [deal for deal in by_run[0] if all(deal in games for games in by_run)]
    return {deal: totals(games[deal] for games in by_run) for deal in deals}


def _lie_differences(baseline: Sequence[Row], arm: Sequence[Row]) -> dict[str, dict[str, Any]]:
    """The differences in lies, paired over games. With replicates, each interval also covers that over seeds."""
    differences = lies.differences(_pooled(baseline), _pooled(arm))
    by_run = [[lies.figures(list(row.finished.values())) for row in rows] for rows in (baseline, arm)]
    for side, figures in differences.items():
        for name in lies.FIGURES:
            first, second = ([each[side][name] for each in runs] for runs in by_run)
            if len(first) + len(second) > 2 and None not in (figures[name], *first, *second):
                _, low, high = difference_of_means(first, second)
                figures[f"{name}_low"] = min(low, figures[f"{name}_low"])
                figures[f"{name}_high"] = max(high, figures[f"{name}_high"])
    return differences
