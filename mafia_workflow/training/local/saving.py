"""A run's checkpoints: writing them, pruning them, and finding the one to resume from.

Sampling is keyed and seeds follow from the step, so a checkpoint needs no random state and no dataset position.
The curriculum follows from the logged win rates, and the pool from the earlier checkpoints.
"""

import json
import logging
from dataclasses import asdict
from typing import NamedTuple

from mafia_workflow.errors import BadInput
from mafia_workflow.models.checkpoint import (
    OPTIMISER,
    damage,
    read_adapter,
    remove_checkpoint,
    saved_steps,
    step_folder,
    write_checkpoint,
)
from mafia_workflow.training.journal import Bookmark
from mafia_workflow.training.local.worker import State
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.run_folder import RunFolder
from mafia_workflow.training.seating import PAST

log = logging.getLogger(__name__)

_PROGRESS = "progress.json"


class Snapshot(NamedTuple):
    """A run at the end of a step."""

    state: State
    bookmark: Bookmark


class Checkpoints:
    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self._plan, self._folder, self._path = plan, folder, folder.path

    def save(self, snapshot: Snapshot) -> None:
        state, bookmark = snapshot
        if bookmark.step not in saved_steps(self._path):
            self._folder.flush()
            progress = json.dumps({"seeds_sha256": self._plan.seeds_digest, "journal": asdict(bookmark)}).encode()
            write_checkpoint(
                self._path, bookmark.step, state.adapter, {OPTIMISER: state.optimiser, _PROGRESS: progress}
            )
        self._prune()

    def newest(self) -> Snapshot | None:
        """The newest checkpoint that is whole. Later ones are set aside, because their steps will be played again."""
        skipped, snapshot = [], None
        for step in reversed(saved_steps(self._path)):
            if not (problem := self._problem(step)):
                snapshot = self._read(step)
                break
            skipped.append((step_folder(self._path, step), problem))
        for folder, problem in skipped:
            if (aside := folder.with_name(f"damaged-{folder.name}")).exists():
                remove_checkpoint(aside)
            folder.rename(aside)
            log.warning("%s cannot be resumed from: %s. It is now %s.", folder, problem, aside.name)
        if snapshot:
            log.info("Resuming after step %d.", snapshot.bookmark.step)
        elif logged := self._folder.steps_logged():
            was_saved = logged > self._folder.stored_config().algorithm.save_interval_steps
            if was_saved and not any(self._path.glob("checkpoints/*step-*")):
                raise BadInput(
                    f"{self._path} has lost its checkpoints. Put them back to resume, or choose another run_dir."
                )
            log.warning("There is no checkpoint to resume from, so the %d logged steps are played again.", logged)
        return snapshot

    def _problem(self, step: int) -> str | None:
        for needed in (step, *self._opponents(step)):
            if problem := damage(step_folder(self._path, needed)):
                return problem if needed == step else f"it plays against step {needed}, whose {problem}"
        return None if (step_folder(self._path, step) / _PROGRESS).exists() else f"it has no {_PROGRESS}"

    def _read(self, step: int) -> Snapshot:
        folder = step_folder(self._path, step)
        progress, adapter = json.loads((folder / _PROGRESS).read_bytes()), read_adapter(folder)
        bookmark, lengths = Bookmark(**progress["journal"]), self._folder.lengths()
        if progress["seeds_sha256"] != self._plan.seeds_digest:
            raise BadInput(
                f"dataset: the seed files have changed since {self._path} began. Put them back to resume it."
            )
        if step > self._plan.config.last_step:
            raise BadInput(f"algorithm.total_steps: {self._path} has already reached step {step}.")
        for name, length in bookmark.lengths.items():
            if lengths[name] < length:
                raise BadInput(
                    f"{self._path / name} has lost part of what it held at step {step}. Put it back to resume."
                )
        assert adapter
        return Snapshot(State(adapter, (folder / OPTIMISER).read_bytes()), bookmark)

    def _opponents(self, step: int) -> list[int]:
        """The checkpoints that play after this step."""
        return [saved for saved in self._plan.pool_steps(step + 1) if saved] if self._plan.seating.uses(PAST) else []

    def _prune(self) -> None:
        config, steps = self._plan.config, saved_steps(self._path)
        if config.algorithm.keep_checkpoints:
            newest = steps[-config.algorithm.keep_checkpoints :]
            kept = {config.warm_steps, *newest, *(saved for step in newest for saved in self._opponents(step))}
            if self._plan.league_seeds:
                kept.update(self._plan.pool_steps(config.last_step + 1))
            for step in set(steps) - kept:
                remove_checkpoint(step_folder(self._path, step))
