"""A run's checkpoints: writing them, pruning them, and finding the one to resume from.

Sampling is keyed and seeds follow from the step, so a checkpoint needs no random state and no dataset position.
The curriculum follows from the logged win rates, and the pool from the earlier checkpoints.
"""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mafia_workflow.checkpoint_format import (
    PROGRESS,
    damage,
    new_checkpoint,
    read_progress,
    remove_checkpoint,
    saved_steps,
    step_folder,
)
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.report import Row
from mafia_workflow.evaluation.run_report import REPORT, rows_as_written
from mafia_workflow.migrations import LOSS_VERSION, loss_corrections
from mafia_workflow.training.backbone import Backbone
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.records.logger import LogPosition
from mafia_workflow.training.records.run_folder import GAMES, RunFolder
from mafia_workflow.workflow.player_names import PAST
from mafia_workflow.workflow.training_seeds import TRAINING_SEEDS, write_training_seeds

log = logging.getLogger(__name__)

_POSITION_KEY = "journal"


class Checkpoints:
    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self._plan = plan
        self._folder = folder
        self._path = folder.path

    def has(self, step: int) -> bool:
        return step in saved_steps(self._path)

    def reference(self) -> Path:
        """The checkpoint that the KL term is to."""
        folder = step_folder(self._path, self._plan.reference_step)
        if problem := damage(folder):
            raise BadInput(f"algorithm.kl_reference is {folder}, whose {problem}. Put it back to resume.")
        return folder

    def save(self, backbone: Backbone, position: LogPosition) -> None:
        if not self.has(position.step):
            self._folder.flush()
            self._record_seeds()
            with new_checkpoint(self._path, position.step) as draft:
                backbone.save(position.step, draft)
                progress: dict[str, Any] = {"seeds_sha256": self._plan.seeds_digest, _POSITION_KEY: asdict(position)}
                progress["code_sha256"] = self._plan.code_digests
                progress["edition"] = self._plan.config.workflow_args.edition
                progress["dtype"] = backbone.dtype
                progress["loss_version"] = LOSS_VERSION
                (draft / PROGRESS).write_text(json.dumps(progress))
        self._prune()

    def _record_seeds(self) -> None:
        if not (self._path / TRAINING_SEEDS).exists():
            seeds = {deal.seed for deal in self._plan.train_deals}
            write_training_seeds(self._path, seeds | self._plan.chats.seeds if self._plan.chats else seeds)

    def newest(self) -> tuple[Path | None, LogPosition]:
        """The newest checkpoint that is whole. Later ones are set aside, because their steps will be played again."""
        self._refuse_weights_alone()
        damaged: dict[Path, str] = {}
        for step in reversed(saved_steps(self._path)):
            problem = self._problem(step)
            if problem is None:
                position = self._position_at(step)
                _set_aside(damaged)
                log.info("Resuming after step %d.", step)
                return step_folder(self._path, step), position
            damaged[step_folder(self._path, step)] = problem
        _set_aside(damaged)
        self._check_starting_again()
        return None, LogPosition()

    def rows_to_keep(self, checkpoint: Path | None, step: int) -> list[Row]:
        """The rows of the weights up to this step, whenever they were played."""
        # Only a checkpoint says which code of the user's they were played with.
        has_own_code = self._plan.code_digests or self._plan.config.evaluation.judges
        has_report = (self._path / REPORT).exists()
        if checkpoint is None and (has_own_code or not has_report):
            return []
        games_length = self._folder.lengths()[GAMES]
        rows = [row for row in rows_as_written(self._path) if row.step <= step and row.games_length <= games_length]
        if checkpoint and not (has_report or self._plan.keeps_step_zero):
            rows += map(Row.from_json, read_progress(checkpoint)["rows"])
        return rows

    def _refuse_weights_alone(self) -> None:
        """Refuse a Trinity run whose checkpoints hold no optimiser. Starting it again would lose its logs."""
        if self._plan.config.backbone != "trinity" or not saved_steps(self._path):
            return
        if not any(self._path.glob(f"checkpoints/step-*/{PROGRESS}")):
            raise BadInput(
                f"{self._path} cannot be resumed: its checkpoints hold weights alone. "
                "They still play as `run:`. Choose another run_dir."
            )

    def _check_starting_again(self) -> None:
        logged = self._folder.steps_logged()
        if not logged:
            return
        if (self._path / "summary.json").exists():
            raise BadInput(f"{self._path} has no whole checkpoint to go on from. Choose another run_dir.")
        was_saved = logged > self._folder.stored_config().algorithm.save_interval_steps
        if was_saved and not any(self._path.glob("checkpoints/*step-*")):
            raise BadInput(
                f"{self._path} has lost its checkpoints. Put them back to resume, or choose another run_dir."
            )
        log.warning("There is no checkpoint to resume from, so the %d logged steps are played again.", logged)

    def _problem(self, step: int) -> str | None:
        for needed in (step, *self._opponents(step)):
            if problem := damage(step_folder(self._path, needed)):
                return problem if needed == step else f"it plays against step {needed}, whose {problem}"
        return None if (step_folder(self._path, step) / PROGRESS).exists() else f"it has no {PROGRESS}"

    def _position_at(self, step: int) -> LogPosition:
        progress = read_progress(step_folder(self._path, step))
        position = LogPosition(**progress[_POSITION_KEY])
        lengths = self._folder.lengths()
        if progress["seeds_sha256"] != self._plan.seeds_digest:
            files = "the seed files, or warm_start.data," if self._plan.chats else "the seed files"
            raise BadInput(f"dataset: {files} have changed since {self._path} began. Put them back to resume it.")
        # It may be the fix for the exception that stopped the run, so it is no reason to refuse.
        for name in self._plan.edited_since(progress):
            log.warning("The file of %s has changed since step %d. Earlier results are of the old code.", name, step)
        for correction in loss_corrections(progress["loss_version"], self._plan.config.model_dump()):
            log.warning("This release corrects the loss that this run began with: %s.", correction)
        if step > self._plan.config.last_step:
            raise BadInput(f"algorithm.total_steps: {self._path} has already reached step {step}.")
        for name, length in position.lengths.items():
            if lengths[name] < length:
                raise BadInput(
                    f"{self._path / name} has lost part of what it held at step {step}. Put it back to resume."
                )
        return position

    def _opponents(self, step: int) -> list[int]:
        """The checkpoints that play after this step."""
        return [saved for saved in self._plan.pool_steps(step + 1) if saved] if self._plan.players.uses(PAST) else []

    def _prune(self) -> None:
        config = self._plan.config
        steps = saved_steps(self._path)
        if config.algorithm.keep_checkpoints:
            newest = steps[-config.algorithm.keep_checkpoints :]
            kept = {config.warm_steps, *newest, *(saved for step in newest for saved in self._opponents(step))}
            if self._plan.league_seeds:
                kept.update(self._plan.pool_steps(config.last_step + 1))
            for step in set(steps) - kept:
                remove_checkpoint(step_folder(self._path, step))


def _set_aside(damaged: dict[Path, str]) -> None:
    for folder, problem in damaged.items():
        aside = folder.with_name(f"damaged-{folder.name}")
        if aside.exists():
            remove_checkpoint(aside)
        folder.rename(aside)
        log.warning("%s cannot be resumed from: %s. It is now %s.", folder, problem, aside.name)
