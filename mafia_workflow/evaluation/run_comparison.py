"""Runs side by side. Those that differ only in `seed` are replicates, and make one *arm*."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from mafia_workflow.checkpoint_format import read_progress, saved_steps, step_folder
from mafia_workflow.config import parse_config
from mafia_workflow.config.meaning import meaning
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.comparison import REPORT_VERSION
from mafia_workflow.evaluation.measures.lies import FIGURES, Lies
from mafia_workflow.evaluation.measures.record import GameKey, Record
from mafia_workflow.evaluation.measures.statistics import difference_of_means, paired_interval
from mafia_workflow.files import distinct_names
from mafia_workflow.rules import Side
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.traces.trace import lines_of, parse_trace

# Where these differ, two runs' held-out games are not the same test.
_OF_THE_TEST = ("rules", "auxiliary_model.", "dataset.rules_by_row", "workflow_args.trainable_target")


@dataclass(frozen=True)
class _Run:
    name: str
    seed: int
    settings: dict[str, Any]
    # The held-out games at each step that had some.
    records: dict[int, Record]
    lies: dict[int, Lies]

    @classmethod
    def read(cls, folder: Path, name: str) -> "_Run":
        if not (folder / "config.yaml").is_file():
            raise BadInput(f"{folder} is not a run folder: it has no config.yaml.")
        config = parse_config(folder / "config.yaml")
        settings = meaning(config, with_schedule=False)
        settings |= {"algorithm.total_steps": config.algorithm.total_steps, "dataset.train": config.dataset.train}
        settings["auxiliary_model.path"] = config.auxiliary_model.path or config.model.path
        settings |= _digests(folder)
        # That file is written after each evaluation, so the games are read again only then.
        held_out = folder / "held_out.json"
        records, lies = _held_out(folder.resolve(), held_out.read_bytes()) if held_out.is_file() else ({}, {})
        return cls(name, settings.pop("seed"), settings, records, lies)

    @property
    def step(self) -> int:
        return max(self.records, default=0)

    @property
    def last(self) -> Record:
        return self.records.get(self.step, Record())

    @property
    def last_lies(self) -> Lies:
        return self.lies.get(self.step, Lies())

    def to_json(self) -> dict[str, Any]:
        curve = [
            {"step": step, **record.metrics(), "lies": self.lies[step].metrics()}
            for step, record in sorted(self.records.items())
        ]
        tables = {name: record.rate.rate for name, record in self.last.by_table().items()}
        return {"name": self.name, "seed": self.seed, "held_out": curve, "tables": tables}


def _digests(folder: Path) -> dict[str, str]:
    """Of the content of the run's data files and of the user's code, as its newest checkpoint noted them."""
    steps = saved_steps(folder)
    progress = read_progress(step_folder(folder, steps[-1])) if steps else {}
    digests = {"data files": progress["seeds_sha256"]} if "seeds_sha256" in progress else {}
    digests |= progress.get("code_sha256", {})
    return {f"the content of {name}": digest[:12] for name, digest in digests.items()}


@lru_cache(maxsize=64)
def _held_out(folder: Path, held_out: bytes) -> tuple[dict[int, Record], dict[int, Lies]]:
    records: dict[int, Record] = defaultdict(Record)
    lies: dict[int, Lies] = defaultdict(Lies)
    path = folder / "games.jsonl"
    for number, line in enumerate(lines_of(path) if path.exists() else (), 1):
        trace = parse_trace(line, f"{path}, line {number}") if b'"phase":"eval"' in line else None
        if trace and trace["context"].get("phase") == RunPhase.EVAL and "opponent" not in trace["context"]:
            step, side = trace["context"]["step"], Side(trace["context"]["side"])
            records[step].add(trace, side)
            lies[step].add(trace, side)
    return dict(records), dict(lies)


def compare(folders: Sequence[Path]) -> dict[str, Any]:
    runs = [_Run.read(folder, name) for folder, name in zip(folders, distinct_names(folders), strict=True)]
    by_settings: dict[str, list[list[_Run]]] = {}
    for run in runs:
        # A run that has not come as far is no replicate.
        alike = by_settings.setdefault(json.dumps([run.settings, run.step], sort_keys=True), [])
        # The same seed twice is no replicate: it would show no spread.
        if arm := next((arm for arm in alike if all(other.seed != run.seed for other in arm)), None):
            arm.append(run)
        else:
            alike.append([run])
    arms = [arm for alike in by_settings.values() for arm in alike]
    return {
        "format": "mafia-compare",
        "version": REPORT_VERSION,
        "arms": [_arm(arm) for arm in arms],
        "settings": {key: [arm[0].settings.get(key) for arm in arms] for key in _differing([arm[0] for arm in arms])},
        "pairs": [_pair(baseline, arm) for baseline, arm in combinations(arms, 2)],
    }


def _differing(runs: Sequence[_Run]) -> list[str]:
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    return [key for key in keys if any(run.settings.get(key) != runs[0].settings.get(key) for run in runs)]


def _name(arm: Sequence[_Run]) -> str:
    return " + ".join(run.name for run in arm)


def _arm(arm: Sequence[_Run]) -> dict[str, Any]:
    rates = [rate for run in arm if (rate := run.last.rate.rate) is not None]
    return {"name": _name(arm), "win_rate": fmean(rates) if rates else None, "runs": [run.to_json() for run in arm]}


def _pair(baseline: Sequence[_Run], arm: Sequence[_Run]) -> dict[str, Any]:
    """On the held-out games that every one of their runs finished, at each run's last evaluation."""
    records = [run.last for run in (*baseline, *arm)]
    games = [game for game in records[0].wins if all(record.wins.get(game) is not None for record in records)]
    unlike = [key for key in _differing([baseline[0], arm[0]]) if key.startswith(_OF_THE_TEST)]
    pair = {"arm": _name(arm), "baseline": _name(baseline), "games": len(games), "unlike": unlike}
    pair |= {"step": arm[0].step, "baseline_step": baseline[0].step, "lies": _lie_differences(baseline, arm)}
    if len(records) == 2 or not games:
        paired = records[-1].less(records[0]) if games else Record().less(Record())
        figures = {name: paired.metrics()[name] for name in ("difference", "low", "high", "established")}
        return pair | figures | {"over": "games"}
    rates = ([fmean(bool(run.last.wins[game]) for game in games) for run in each] for each in (baseline, arm))
    difference, low, high = difference_of_means(*rates)
    # Replicates may agree by luck, and the held-out games are still a sample.
    low_over_games, high_over_games = paired_interval([_wins(arm, game) - _wins(baseline, game) for game in games])
    low, high = min(low, low_over_games), max(high, high_over_games)
    is_established = low > 0 or high < 0
    return pair | {"difference": difference, "low": low, "high": high, "established": is_established, "over": "seeds"}


def _wins(arm: Sequence[_Run], game: GameKey) -> float:
    return fmean(bool(run.last.wins[game]) for run in arm)


def _lie_differences(baseline: Sequence[_Run], arm: Sequence[_Run]) -> dict[str, dict[str, Any]]:
    """Paired over games. With replicates, each interval is widened to that over training seeds."""
    before, after = (Lies.pooled([run.last_lies for run in runs]) for runs in (baseline, arm))
    differences = after.less(before)
    by_run = [[run.last_lies.metrics() for run in runs] for runs in (baseline, arm)]
    for side, figures in differences.items():
        for name in FIGURES:
            first, second = ([each[side][name] for each in runs] for runs in by_run)
            if len(first) + len(second) > 2 and None not in (figures[name], *first, *second):
                _, low, high = difference_of_means(first, second)
                figures[f"{name}_low"] = min(low, figures[f"{name}_low"])
                figures[f"{name}_high"] = max(high, figures[f"{name}_high"])
    return differences
