"""A run on the Trinity backbone."""

import json
import secrets
import time
from contextlib import closing
from typing import TYPE_CHECKING, Any

import yaml

from mafia_workflow import ray_cluster
from mafia_workflow.files import write_whole
from mafia_workflow.seeds import step_seeds
from mafia_workflow.training.advantage import credit_group
from mafia_workflow.training.curriculum import Curriculum
from mafia_workflow.training.journal import Bookmark, Journal, open_journal
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.run_folder import RunFolder
from mafia_workflow.training.samples import Rollout
from mafia_workflow.training.trinity import checkpoints, preflight, schema
from mafia_workflow.training.trinity.budget import Budget
from mafia_workflow.training.trinity.translation import HELD_OUT, Settings, job_folder, translate
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.trace import trace_of

if TYPE_CHECKING:
    from mafia_workflow.training.trinity.lockstep import Lockstep


def describe(plan: Plan) -> str:
    """What `--dry-run` adds for this backbone."""
    settings = translate(plan)
    if schema.is_installed():
        schema.parsed(settings)
        checked = "They match Trinity's schema."
    else:
        checked = f"They were not checked against Trinity's schema, which needs: {schema.INSTALL}"
    return f"---\n# Trinity's settings. {checked}\n{yaml.safe_dump(settings, sort_keys=False)}\n# {Budget.of(settings)}"


def train(plan: Plan, folder: RunFolder) -> Metrics:
    started, config = time.monotonic(), plan.config
    settings = translate(plan) | {"ray_namespace": f"mafia-{secrets.token_hex(6)}"}
    preflight.before_joining(config)
    environment = ray_cluster.passed_on(*config.hosted.key_variables, "TINKER_API_KEY") | _trinity_variables(settings)
    with ray_cluster.connect(environment, namespace=settings["ray_namespace"], log_to_driver=False):
        preflight.after_joining(Budget.of(settings))
        schema.parsed(settings)
        with open_journal(folder, started, Bookmark()) as journal:
            journal.doing("starting")
            _write_inputs(plan, settings)
            from mafia_workflow.training.trinity.lockstep import Lockstep

            with closing(Lockstep(schema.validated(settings))) as trinity:
                trinity.start()
                _run_steps(plan, trinity, journal)
            return journal.summary()


def _run_steps(plan: Plan, trinity: "Lockstep", journal: Journal) -> None:
    config, algorithm = plan.config, plan.config.algorithm
    unpublished: list[int] = []
    curriculum = Curriculum(config)

    def evaluate(step: int) -> Metrics:
        journal.doing("held-out games")
        return journal.held_out(step, trinity.evaluate(step, plan.held_out(step))) if plan.eval_seeds else {}

    def publish(finished: bool) -> None:
        while unpublished and (finished or checkpoints.is_saved(config, unpublished[0])):
            checkpoints.publish(config, unpublished.pop(0), plan.seating.policy.model)

    # Trinity's engines can be reached only from inside its workflow.
    if plan.seating.auxiliary.kind != "local":
        for name, matches in plan.controls().items():
            journal.control(name, play_matches(matches, Roster(config.local, config.hosted), trace_of))
    evaluate(0)
    for step in range(1, algorithm.total_steps + 1):
        journal.doing("playing")
        began, size, stage = time.monotonic(), algorithm.group_size, curriculum.stage(step)
        traces = trinity.play([match for group in plan.groups(step, stage) for match in group], stage)
        for start in range(0, len(traces), size):
            credit_group([Rollout(trace, []) for trace in traces[start : start + size]], False)
        metrics = journal.games(traces) | {"stage": stage}
        curriculum.win_rates[step] = metrics["win_rate"]
        journal.doing("learning")
        played, figures = time.monotonic(), trinity.learn(step)
        metrics |= {"rollout_seconds": played - began, "learner_seconds": time.monotonic() - played}
        metrics |= _in_our_terms(figures)
        if plan.is_due(step, algorithm.save_interval_steps):
            unpublished.append(step)
        publish(finished=config.cluster.tinker)
        if plan.is_due(step, algorithm.eval_interval_steps):
            metrics |= evaluate(step)
        journal.step(step, metrics | {f"trinity/{name}": value for name, value in figures.items()})
    trinity.finish()
    publish(finished=True)


def _in_our_terms(figures: Metrics) -> Metrics:
    """The figures that both backbones report."""
    # verl averages our partial sums over its micro-batches. Only its own total, `actor/loss`, is their sum.
    mean = figures.get("actor/final_loss")
    parts = figures["actor/loss"] / mean if mean and "actor/loss" in figures else 1.0
    summed = {"loss": "actor/step_loss", "kl": "actor/kl"}
    plain = {"grad_norm": "actor/grad_norm", "trained_tokens": "experience_pipeline/trained_tokens"}
    return {ours: parts * figures[theirs] for ours, theirs in summed.items() if theirs in figures} | {
        ours: figures[theirs] for ours, theirs in plain.items() if theirs in figures
    }


def _trinity_variables(settings: Settings) -> dict[str, str]:
    """What Trinity's launcher would pass to its workers."""
    log = {"level": "INFO"} | settings.get("log", {})
    variables = {
        "TRINITY_LOG_DIR": f"{settings['checkpoint_root_dir']}/{settings['name']}/log",
        "TRINITY_LOG_LEVEL": log["level"],
        "TRINITY_LOG_NODE_IP": str(int(log.get("group_by_node", False))),
    }
    tinker = settings["model"].get("tinker")
    return variables | ({"TINKER_BASE_URL": tinker["base_url"]} if tinker else {})


def _write_inputs(plan: Plan, settings: Settings) -> None:
    """Trinity reads one clean row per group, with the epoch already mixed into its seed."""
    folder, algorithm = job_folder(plan.config), plan.config.algorithm
    tasks: dict[str, list[dict[str, Any]]] = {
        "train": [
            {"seed": seed, "step": step, "group": group}
            for step in range(1, algorithm.total_steps + 1)
            for group, seed in enumerate(step_seeds(plan.train_seeds, step, algorithm.batch_size))
        ],
        HELD_OUT: [{"seed": match.seed, "side": match.context["side"]} for match in plan.held_out(0)],
    }
    for name, rows in tasks.items():
        write_whole(folder / "tasks" / name / "train.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    write_whole(folder / "config.yaml", yaml.safe_dump(settings, sort_keys=False))
