"""Writing the merged model that a run continues from. `workflow/starting_weights.py` says when there is one."""

import logging
import shutil
from pathlib import Path

from mafia_workflow.exports.lineage import lineage_of
from mafia_workflow.exports.model_export import export_model
from mafia_workflow.training.opponents.matchmaker import starting_player
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.starting_weights import INITIAL_MODEL, needs_merging

log = logging.getLogger(__name__)


def write_initial_model(plan: Plan, is_resuming: bool) -> None:
    """A run that resumes keeps the one that it has, since its source may have trained on."""
    folder = Path(plan.config.run_dir).absolute() / INITIAL_MODEL
    is_needed = Path(plan.matchmaker.policy.model).resolve() == folder.resolve()
    if not is_needed or (folder.is_dir() and (is_resuming or not needs_merging(plan.config.model.path))):
        return
    source = starting_player(plan.config)
    log.info("Continuing from %s, merged into %s in float32.", source.label, folder)
    draft = folder.with_name(f".{INITIAL_MODEL}")
    for stale in (draft, folder):
        shutil.rmtree(stale, ignore_errors=True)
    try:
        export_model(source, draft, merge=True)
        lineage_of(source.label).write(draft)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
