"""Copying the weights that a run continues from into its folder. `starting_point.py` says in which form."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mafia_workflow.checkpoint_format import write_adapter
from mafia_workflow.exports.lineage import lineage_of
from mafia_workflow.exports.model_export import export_model, save_tokenizer
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.starting_point import reason_to_merge, starting_player
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.starting_weights import INITIAL_ADAPTER, INITIAL_MODEL, names_trained_weights
from mafia_workflow.workflow.training_seeds import training_seeds, write_training_seeds

log = logging.getLogger(__name__)


def write_initial_model(plan: Plan, is_resuming: bool) -> None:
    """Write a new run's `initial_adapter` or `initial_model`. A resumed run keeps the one that it has."""
    config = plan.config
    run_dir = Path(config.run_dir).absolute()
    if is_resuming:
        return
    # A start that was killed may have left one.
    shutil.rmtree(run_dir / INITIAL_ADAPTER, ignore_errors=True)
    if not names_trained_weights(config.model.path):
        return
    shutil.rmtree(run_dir / INITIAL_MODEL, ignore_errors=True)
    source = starting_player(config)
    if Path(plan.players.policy.model).resolve() == (run_dir / INITIAL_MODEL).resolve():
        reason = reason_to_merge(config, source)
        log.info("Continuing from %s as a whole model, because %s.", source.label, reason)
        with _copy_of(source, run_dir / INITIAL_MODEL) as draft:
            export_model(source, draft, merge=True)
    elif source.adapter:
        log.info("Continuing to train the adapter of %s.", source.label)
        with _copy_of(source, run_dir / INITIAL_ADAPTER) as draft:
            write_adapter(draft, source.adapter.on_base(source.model))
            if source.tokenizer_folder:
                save_tokenizer(source, draft)


@contextmanager
def _copy_of(source: PlayerSpec, folder: Path) -> Iterator[Path]:
    """A folder to fill with weights. It gets their history, and appears whole or not at all."""
    draft = folder.with_name(f".{folder.name}")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        yield draft
        lineage_of(source.name).write(draft)
        write_training_seeds(draft, training_seeds(source.name))
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
