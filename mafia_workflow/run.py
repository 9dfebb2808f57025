"""A whole run. This is where the loop meets its backbone, the closing league and the viewer's report."""

import logging
import math
import time
from pathlib import Path

from mafia_workflow import telemetry
from mafia_workflow.backbones.local import start as local
from mafia_workflow.backbones.trinity import start as trinity
from mafia_workflow.checkpoint_format import read_progress, saved_steps, step_folder
from mafia_workflow.config import Config
from mafia_workflow.config.fingerprint import fingerprint
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.league import League
from mafia_workflow.evaluation.run_report import held_out_summary
from mafia_workflow.evaluation.verdict import probes_report
from mafia_workflow.files import DISK_FULL
from mafia_workflow.training.backbone import OpenBackbone
from mafia_workflow.training.initial_model import write_initial_model
from mafia_workflow.training.loop import TrainingLoop
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.records.checkpoints import Checkpoints
from mafia_workflow.training.records.logger import open_logger
from mafia_workflow.training.records.metrics import Metrics
from mafia_workflow.training.records.monitors import check_installed
from mafia_workflow.training.records.run_folder import RunFolder
from mafia_workflow.training.signals import stoppable
from mafia_workflow.viewer.page import write_run_report

log = logging.getLogger(__name__)

BACKBONES: dict[str, OpenBackbone] = {"local": local.open_backbone, "trinity": trinity.open_backbone}
_REPORT_SECONDS = 60


def train(config: Config) -> Metrics:
    """Run or resume these settings, as `mafia train` does. Returns what summary.json holds."""
    telemetry.silence()
    if config.backbone == "debug":
        raise BadInput("backbone: `debug` trains nothing. It is for `mafia train`.")
    check_installed(config)
    return run(Plan.of(config))


def has_finished(plan: Plan) -> bool:
    """Whether this very run is in its folder, and finished. It raises if anything else is in the way."""
    folder = RunFolder(plan.config)
    refusal = folder.refusal()
    if refusal is None:
        return False
    if not (folder.path / "summary.json").exists():
        raise BadInput(refusal)
    before, now = (
        fingerprint(config, with_schedule=False) | {"algorithm.total_steps": config.algorithm.total_steps}
        for config in (folder.stored_config(), folder.config)
    )
    changes = [key for key in before | now if before.get(key) != now.get(key)]
    for step in saved_steps(folder.path)[-1:]:
        progress = read_progress(step_folder(folder.path, step))
        if progress.get("seeds_sha256") != plan.seeds_digest:
            changes.append("the content of its data files")
        changes += [f"the code of {name}" for name in plan.edited_since(progress)]
    if changes:
        raise BadInput(f"{folder.path} holds a finished run that differs in {', '.join(changes)}. Give another --out.")
    return True


def check(config: Config, open_backbone: OpenBackbone | None = None) -> Metrics:
    """Try these settings for two small steps, as `mafia check` does."""
    from mafia_workflow.check.trial import try_out

    if config.backbone == "debug":
        raise BadInput("backbone: `debug` trains nothing, so there is nothing to check.")
    return try_out(config, run, open_backbone or BACKBONES[config.backbone])


def run(plan: Plan, open_backbone: OpenBackbone | None = None) -> Metrics:
    # These import PyTorch, which a dry run does not need.
    from mafia_workflow.check.chats import with_fitting_chats
    from mafia_workflow.check.readiness import check_readiness

    folder = RunFolder(plan.config)
    try:
        with folder.claimed():
            check_readiness(plan, can_wait=True)
            write_initial_model(plan, is_resuming=folder.holds_a_run())
            plan = with_fitting_chats(plan)
            plan.announce()
            summary = _run_loop(plan, folder, open_backbone or BACKBONES[plan.config.backbone])
            return _finish(plan, folder, summary)
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        raise RunFailed(f"The disk is full, so the run stops. The checkpoints in {folder.path} are whole.") from None


def _run_loop(plan: Plan, folder: RunFolder, open_backbone: OpenBackbone) -> Metrics:
    started = time.monotonic()
    checkpoints = Checkpoints(plan, folder)
    checkpoint, position = checkpoints.newest()
    rows = checkpoints.rows_to_keep(checkpoint, position.step)
    with open_backbone(plan, checkpoint) as backbone, stoppable():
        folder.create()
        folder.cut_back(position.lengths, rows)
        with open_logger(folder, position, started, _Report(folder.path).refresh) as logger:
            TrainingLoop(plan, backbone, logger, checkpoints).run()
            summary = held_out_summary(logger.rows)
            if plan.probe_deals:
                step = plan.config.last_step
                summary["probes"] = probes_report(f"run:{folder.path.name}@{step}", logger.rows, step)
            return summary | logger.totals()


class _Report:
    def __init__(self, run_dir: Path) -> None:
        self._run_dir = run_dir
        self._written = -math.inf

    def refresh(self) -> None:
        if time.monotonic() - self._written > _REPORT_SECONDS:
            self._written = time.monotonic()
            write_run_report(self._run_dir)


def _finish(plan: Plan, folder: RunFolder, summary: Metrics) -> Metrics:
    """The summary comes last, because it is what marks a run as finished."""
    if not any("grad_norm" in line or line.get("trained_tokens") for line in folder.metrics()):
        log.warning(
            "No update was made, so the weights are as they began. In every group, all games had the same reward "
            "or the model had no choice to make. See groups_dropped and illegal_rate in metrics.jsonl."
        )
    if plan.league_seeds:
        began = time.monotonic()
        summary = summary | {"champion": _champion(plan, folder)}
        summary["wall_seconds"] = round(summary["wall_seconds"] + time.monotonic() - began, 1)
    write_run_report(folder.path, summary)
    folder.write("summary.json", summary)
    return summary


def _champion(plan: Plan, folder: RunFolder) -> int:
    """The best of the starting point and the newest checkpoints. If none stands out, it is the last."""
    kept = set(plan.pool_steps(plan.config.last_step + 1)) & set(saved_steps(folder.path))
    entrants = {step: plan.checkpoint(step) for step in sorted({0, *kept})}
    log.info("Playing a league among steps %s.", ", ".join(map(str, entrants)))
    with Games(plan.config, None) as games:
        report = League(list(entrants.values())).run(games, plan.league_seeds)
    folder.write("league.json", report)
    sides = plan.config.trainable_sides
    best = (report["champion"] if len(sides) > 1 else report["champions"][sides[0]])["player"]
    return next((step for step, spec in entrants.items() if spec.label == best), max(entrants))
