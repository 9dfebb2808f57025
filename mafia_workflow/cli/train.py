"""`mafia train`."""

import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mafia_workflow.cli.common.options import Overrides
from mafia_workflow.cli.common.tables import percent
from mafia_workflow.cli.probe import probes_text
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
        plan.announce()
    if dry_run:
        print(dump_config(plan.config) + (trinity.describe(plan) if settings.backbone == "trinity" else ""))
        print(f"# The settings are valid: {len(plan.train_deals)} training seeds, {len(plan.eval_deals)} held out.")
        if settings.backbone != "debug" and (refusal := folder.refusal()):
            print(textwrap.indent(f"But a real run would be refused. {refusal}", "# "))
    elif settings.backbone == "debug":
        _debug(plan, with_logview)
    else:
        summary = run(plan)
        print("\n".join(summary_lines(summary, folder.path)))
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


def summary_lines(summary: dict[str, Any], run_dir: Path) -> Iterator[str]:
    """The held-out gain of each trained side, and then what the probes make of it."""
    if not summary["games"]:
        yield "No held-out games were played, so no gain was measured."
        return
    for side in summary["sides"]:
        controls = [each for each in summary["controls"] if each["side"] == side["side"]]
        rates = ", ".join(f"`{each['player']}` {percent(each['win_rate'])}" for each in controls)
        scripts = f" In the same seats, scripts win: {rates}." if rates else ""
        yield textwrap.fill(f"Held-out wins as {side['side'].title()}: {_change(side)}{scripts}", 100)
    for table in summary["tables"]:
        yield f"As {table['side'].title()} at {table['table']}: {_change(table)}"
    if "probes" in summary:
        yield f"\n{probes_text(summary['probes'])}\n"
    else:
        yield f"It was not probed, so a gain may be a trick. To find out: mafia probe --player run:{run_dir}"


def _change(figures: dict[str, Any]) -> str:
    rates = f"{percent(figures['before'])} before and {percent(figures['after'])} after"
    return f"{rates}, on {figures['games']} games. The change is {figures['verdict']}"
