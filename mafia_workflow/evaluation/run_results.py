"""What a run folder says of its run, as `mafia compare` needs it."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from mafia_workflow.checkpoint_format import read_progress, saved_steps, step_folder
from mafia_workflow.config import parse_config
from mafia_workflow.config.fingerprint import fingerprint
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.measures.lies import Lies
from mafia_workflow.evaluation.measures.record import Record
from mafia_workflow.rules import Side
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.specs import AUXILIARY
from mafia_workflow.workflow.traces.trace import lines_of, parse_trace

log = logging.getLogger(__name__)

# Settings that begin so are digests of files.
CONTENT = "the content of "


@dataclass(frozen=True)
class HeldOutGames:
    """The held-out games of one step."""

    # Against the auxiliary, on every trained side.
    record: Record = field(default_factory=Record)
    lies: Lies = field(default_factory=Lies)
    by_opponent: dict[tuple[Side, str], Record] = field(default_factory=dict)

    def against(self, side: Side, opponent: str = AUXILIARY) -> Record:
        return self.by_opponent.get((side, opponent), Record())


@dataclass(frozen=True)
class RunResults:
    name: str
    seed: int
    settings: dict[str, Any]
    sides: tuple[Side, ...]
    games_per_step: int
    held_out: dict[int, HeldOutGames]
    # The win rate of each step after any warm start.
    training: dict[int, float]
    # None until the run has finished.
    summary: dict[str, Any] | None

    @classmethod
    def read(cls, folder: Path, name: str) -> "RunResults":
        if not (folder / "config.yaml").is_file():
            raise BadInput(f"{folder} is not a run folder: it has no config.yaml.")
        config = parse_config(folder / "config.yaml")
        settings = fingerprint(config, with_schedule=False)
        del settings["seed"]
        settings |= {"algorithm.total_steps": config.algorithm.total_steps, "dataset.train": config.dataset.train}
        settings["auxiliary_model.path"] = config.auxiliary_model.path or config.model.path
        # That file is written after each evaluation, so the games are read again only then.
        held_out = folder / "held_out.json"
        summary = folder / "summary.json"
        return cls(
            name=name,
            seed=config.seed,
            settings=settings | _digests(folder),
            sides=config.trainable_sides,
            games_per_step=config.algorithm.batch_size * config.algorithm.group_size,
            held_out=_held_out(folder.resolve(), held_out.read_bytes()) if held_out.is_file() else {},
            training=_training(folder / "metrics.jsonl"),
            summary=_object(summary.read_bytes(), str(summary)) if summary.is_file() else None,
        )

    @property
    def step(self) -> int:
        """The step of the last held-out games."""
        return max(self.held_out, default=0)

    @property
    def last(self) -> HeldOutGames:
        return self.held_out.get(self.step, HeldOutGames())

    @property
    def probes(self) -> dict[str, Any]:
        """Empty for a run that is unfinished, had no held-out games, or is from before there were probes."""
        return (self.summary or {}).get("probes") or {}

    def to_json(self) -> dict[str, Any]:
        curve = [
            {"step": step, **games.record.metrics(), "lies": games.lies.metrics()}
            for step, games in sorted(self.held_out.items())
        ]
        return {
            "name": self.name,
            "seed": self.seed,
            "finished": self.summary is not None,
            "held_out": curve,
            "training": [[step, rate] for step, rate in self.training.items()],
            "tables": {name: record.rate.rate for name, record in self.last.record.by_table().items()},
            "warnings": self.probes.get("warnings", []),
            "verdict": self.probes.get("verdict"),
        }


def run_folders(paths: Sequence[Path]) -> list[Path]:
    """The runs that these paths name, each once. A folder of runs stands for those in it, at any depth."""
    found: list[Path] = []
    for path in paths:
        runs = _runs_in(path)
        if not runs:
            raise BadInput(f"{path} is not a run folder, and holds none.")
        found += runs
    return list({run.resolve(): run for run in found}.values())


def _runs_in(path: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    # A config.yaml alone may be the user's own file.
    has_logs = (path / "held_out.json").is_file() or (path / "metrics.jsonl").is_file()
    if has_logs and (path / "config.yaml").is_file():
        return [path]
    if not path.is_dir() or path.resolve() in above:
        return []
    found = []
    for inner in sorted(path.glob("[!.]*/")):
        runs = _runs_in(inner, above | {path.resolve()})
        if not runs and not above:
            log.info("%s is not a run, so it is skipped.", inner)
        found += runs
    return found


def _digests(folder: Path) -> dict[str, str]:
    """Digests of the run's data files and of the user's code, as its newest checkpoint noted them."""
    steps = saved_steps(folder)
    progress = read_progress(step_folder(folder, steps[-1])) if steps else {}
    digests = {"data files": progress["seeds_sha256"]} if "seeds_sha256" in progress else {}
    digests |= progress.get("code_sha256", {})
    return {CONTENT + name: digest[:12] for name, digest in digests.items()}


@lru_cache(maxsize=64)
def _held_out(folder: Path, held_out: bytes) -> dict[int, HeldOutGames]:
    steps: dict[int, HeldOutGames] = defaultdict(HeldOutGames)
    path = folder / "games.jsonl"
    for number, line in enumerate(lines_of(path) if path.exists() else (), 1):
        trace = parse_trace(line, f"{path}, line {number}") if b'"phase":"eval"' in line else None
        if not trace or trace["context"].get("phase") != RunPhase.EVAL:
            continue
        context = trace["context"]
        games = steps[context["step"]]
        side = Side(context["side"])
        games.by_opponent.setdefault((side, context.get("opponent", AUXILIARY)), Record()).add(trace, side)
        if "opponent" not in context:
            games.record.add(trace, side)
            games.lies.add(trace, side)
    return dict(steps)


def _training(path: Path) -> dict[int, float]:
    rates = {}
    for number, line in enumerate(lines_of(path) if path.exists() else (), 1):
        # The run may be in the middle of its last line.
        metrics = _object(line, f"{path}, line {number}") if line.endswith(b"\n") else {}
        if metrics.get("phase") != RunPhase.WARM_START and metrics.get("win_rate") is not None:
            rates[metrics["step"]] = metrics["win_rate"]
    return rates


def _object(text: bytes, where: str) -> dict[str, Any]:
    try:
        content = json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise BadInput(f"{where}: this is not a JSON object.")
    return content
