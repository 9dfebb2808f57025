"""`mafia train`."""

import tempfile
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mafia_workflow.cli.common.options import Overrides
from mafia_workflow.cli.view import serve
from mafia_workflow.errors import BadInput

if TYPE_CHECKING:
    from mafia_workflow.training.plan import Plan


def train(
    overrides: Overrides = None,
    config: Annotated[Path, typer.Option(metavar="FILE", help="The settings.")] = Path("configs/config.yaml"),
    backbone: Annotated[str | None, typer.Option(help="local, debug or trinity. Replaces the file's.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check settings and seed files, and stop.")] = False,
    with_logview: Annotated[bool, typer.Option("--with-logview", help="Open the debug backbone's games.")] = False,
) -> None:
    """Train a model with multi-step GRPO on whole games."""
    from mafia_workflow.backbones.trinity import start as trinity
    from mafia_workflow.config import dump_config, load_config
    from mafia_workflow.run import run
    from mafia_workflow.training.plan import Plan
    from mafia_workflow.training.records.monitors import check_installed
    from mafia_workflow.training.records.run_folder import RunFolder

    settings = load_config(config, [*(overrides or ()), *[f"backbone={backbone}"] * bool(backbone)])
    if with_logview and settings.backbone != "debug":
        raise BadInput(f"--with-logview needs --backbone debug. To follow a run, use: mafia view {settings.run_dir}")
    plan = Plan.of(settings)
    folder = RunFolder(plan.config)
    check_installed(settings)
    if dry_run or settings.backbone == "debug":
        plan.rubric.announce()
    if dry_run:
        print(dump_config(plan.config) + (trinity.describe(plan) if settings.backbone == "trinity" else ""))
        print(f"# The settings are valid: {len(plan.train_deals)} training seeds, {len(plan.eval_deals)} held out.")
        if settings.backbone != "debug" and (refusal := folder.refusal()):
            print(textwrap.indent(f"But a real run would be refused. {refusal}", "# "))
    elif settings.backbone == "debug":
        _debug(plan, with_logview)
    else:
        summary = run(plan)
        print(_verdict(summary))
        for table in summary["tables"]:
            print(f"At {table['table']}: {_verdict(table)}")
        if "champion" in summary:
            print(f"The league's champion is step {summary['champion']}. It plays as run:{folder.path}@champion")
        print(f"The run is in {folder.path}. See it with: mafia view {folder.path}")


def _debug(plan: "Plan", with_logview: bool) -> None:
    from mafia_workflow.backbones.debug import debug
    from mafia_workflow.viewer.library import Library
    from mafia_workflow.workflow.traces.story import printable
    from mafia_workflow.workflow.traces.trace import append_traces

    traces = []
    for trace, text in debug(plan):
        print(printable(text), flush=True)
        traces.append(trace)
    if with_logview:
        with tempfile.TemporaryDirectory() as scratch:
            append_traces(path := Path(scratch, "debug"), traces)
            serve(Library([path]))


def _verdict(summary: dict[str, Any]) -> str:
    if not summary["games"]:
        return "No held-out games were played, so no gain was measured."
    rates = f"{summary['before']:.1%} before and {summary['after']:.1%} after"
    return f"Held-out wins: {rates}, on {summary['games']} games. The change is {summary['verdict']}"
