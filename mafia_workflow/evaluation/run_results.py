"""What a run folder says of its run, as `mafia compare` needs it."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mafia_workflow import migrations
from mafia_workflow.checkpoint_format import ADAPTER_FILES, read_progress, saved_steps, step_folder
from mafia_workflow.config import Config, parse_config
from mafia_workflow.config.fingerprint import fingerprint
from mafia_workflow.config.schema import Style
from mafia_workflow.engines.model_identity import recorded_identity
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.report import Row
from mafia_workflow.evaluation.run_report import curves, of_side, read_rows
from mafia_workflow.rules import Side
from mafia_workflow.workflow.lineup import Purpose
from mafia_workflow.workflow.player_names import AUXILIARY, PlayerName
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.starting_weights import INITIAL_ADAPTER
from mafia_workflow.workflow.traces.trace import lines_of

log = logging.getLogger(__name__)

# Settings that begin so are digests of files.
CONTENT = "the content of "
_OF_THE_TABLE = ("rules", "auxiliary_model.", "dataset.rules_by_row", "workflow_args.trainable_target")


@dataclass(frozen=True)
class RunResults:
    name: str
    seed: int
    # All that can change a result, besides the seed.
    settings: dict[str, Any]
    # Those of the settings that shape the held-out games, apart from the policy.
    test_settings: set[str]
    sides: tuple[Side, ...]
    games_per_step: int
    rows: Sequence[Row]
    # By side: the win rate of each step after any warm start.
    training: dict[Side, dict[int, float]]
    # None until the run has finished.
    summary: dict[str, Any] | None

    @classmethod
    def read(cls, folder: Path, name: str) -> "RunResults":
        if not (folder / "config.yaml").is_file():
            raise BadInput(f"{folder} is not a run folder: it has no config.yaml.")
        config = parse_config(folder / "config.yaml")
        settings = _settings(folder, config)
        lines = [line for line in read_metrics(folder, config) if line.get("phase") != RunPhase.WARM_START]
        rates = {side: {line["step"]: of_side(line, "win_rate", side) for line in lines} for side in Side}
        summary = folder / "summary.json"
        return cls(
            name=name,
            seed=config.seed,
            settings=settings,
            test_settings={key for key in settings if key.startswith(_of_the_test(config))},
            sides=config.trainable_sides,
            games_per_step=config.algorithm.batch_size * config.algorithm.group_size,
            rows=read_rows(folder),
            training={
                side: {step: rate for step, rate in rates[side].items() if rate is not None}
                for side in config.trainable_sides
            },
            summary=_object(summary.read_bytes(), str(summary)) if summary.is_file() else None,
        )

    @property
    def steps(self) -> list[int]:
        """Those that have held-out games."""
        return sorted({row.step for row in self.rows if row.purpose is Purpose.HELD_OUT})

    @property
    def step(self) -> int:
        return max(self.steps, default=0)

    def held_out(self, side: Side, step: int | None = None, opponent: str = AUXILIARY) -> Row:
        """By default, the last."""
        key = Purpose.HELD_OUT, opponent, side, self.step if step is None else step
        return next((row for row in self.rows if row.key == key), Row(*key))

    @property
    def probes(self) -> dict[str, Any]:
        """Empty for a run that is unfinished, had no held-out games, or is from before there were probes."""
        return (self.summary or {}).get("probes") or {}

    def to_json(self) -> dict[str, Any]:
        rows = [row for curve in curves(self.rows).values() for row in curve]
        return {
            "name": self.name,
            "seed": self.seed,
            "finished": self.summary is not None,
            "held_out": [
                {"step": row.step, "side": row.side, **row.results(), "lies": row.figures()["lies"]} for row in rows
            ],
            "training": [[step, rate, side] for side in self.sides for step, rate in self.training[side].items()],
            "tables": {
                table + f", as {side.title()}" * (len(self.sides) > 1): row.rate.rate
                for side in self.sides
                for table, row in self.held_out(side).by_table().items()
            },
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


def _settings(folder: Path, config: Config) -> dict[str, Any]:
    steps = saved_steps(folder)
    progress = read_progress(step_folder(folder, steps[-1])) if steps else {}
    settings = fingerprint(config, with_schedule=False)
    del settings["seed"]
    settings |= {"algorithm.total_steps": config.algorithm.total_steps, "dataset.train": config.dataset.train}
    settings |= {f"local.{name}": getattr(config.local, name) for name in ("engine", "vllm_args", "vllm_url")}
    settings["local.dtype"] = progress.get("dtype") or config.local.dtype
    settings["the version of the loss"] = progress.get("loss_version")
    settings["auxiliary_model.path"] = config.auxiliary_model.path or config.model.path
    if config.model.path in settings["auxiliary_model.path"]:
        # A frozen copy of the model follows `model`, where it has no settings of its own.
        sampling = config.frozen_sampling(is_same_model=True)
        settings |= {f"auxiliary_model.{name}": value for name, value in sampling}
    digests = {"data files": progress.get("seeds_sha256"), **progress.get("code_sha256", {})}
    if base := recorded_identity(folder):
        digests["the base model"] = hashlib.sha256(repr((base.revision, base.sha256)).encode()).hexdigest()
    if (start := folder / INITIAL_ADAPTER / ADAPTER_FILES[1]).is_file():
        digests["the starting adapter"] = hashlib.sha256(start.read_bytes()).hexdigest()
    return settings | {CONTENT + name: digest[:12] for name, digest in digests.items() if digest}


def _of_the_test(config: Config) -> tuple[str, ...]:
    """The beginnings of the settings that decide whom the held-out games are against, and where."""
    keys = list(_OF_THE_TABLE)
    for text in (config.auxiliary_model.path or config.model.path, *config.auxiliary_model.roles.values()):
        name = PlayerName.parse(text)
        keys.append(CONTENT + name.label)
        if text == config.model.path:
            keys += [CONTENT + "the base model", CONTENT + "the starting adapter"]
        if name.scheme or name.is_a_bare_path:
            prompting = Style.model_fields.keys() - {"decisions", "delegate"}
            keys += ["model.top_", *(f"workflow_args.{setting}" for setting in prompting)]
            keys.append("hosted.extra_body" if name.scheme == "openai" else "local.dtype")
    return tuple(keys)


def read_metrics(folder: Path, config: Config) -> list[dict[str, Any]]:
    path = folder / "metrics.jsonl"
    numbered = enumerate(lines_of(path) if path.exists() else (), 1)
    # The run may be in the middle of its last line.
    lines = [_object(line, f"{path}, line {number}") for number, line in numbered if line.endswith(b"\n")]
    return list(map(migrations.self_play_metrics, lines)) if len(config.trainable_sides) > 1 else lines


def _object(text: bytes, where: str) -> dict[str, Any]:
    try:
        content = json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise BadInput(f"{where}: this is not a JSON object.")
    return content
