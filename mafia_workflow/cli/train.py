"""`mafia train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mafia_workflow.cli.options import Overrides


def train(
    overrides: Overrides = None,
    config: Annotated[Path, typer.Option(metavar="FILE", help="The settings.")] = Path("configs/config.yaml"),
    backbone: Annotated[str | None, typer.Option(help="local, debug or trinity. Replaces the file's.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check settings and seed files, and stop.")] = False,
) -> None:
    """Train a model with multi-step GRPO on whole games."""
    from mafia_workflow.config import dump_config, load_config
    from mafia_workflow.training.local import trainer as local
    from mafia_workflow.training.monitors import check_installed
    from mafia_workflow.training.plan import Plan
    from mafia_workflow.training.run_folder import RunFolder
    from mafia_workflow.training.trinity import trainer as trinity

    settings = load_config(config, [*(overrides or ()), *[f"backbone={backbone}"] * bool(backbone)])
    plan, folder = Plan.of(settings), RunFolder(settings)
    check_installed(settings)
    if dry_run:
        print(dump_config(settings) + (trinity.describe(plan) if settings.backbone == "trinity" else ""))
        print(f"# The settings are valid: {len(plan.train_seeds)} training seeds, {len(plan.eval_seeds)} held out.")
        if settings.backbone != "debug" and folder.is_used():
            print(f"# But {folder.path} is not empty, so a real run would need another run_dir.")
    elif settings.backbone == "debug":
        from mafia_workflow.training.debug import debug

        for text in debug(plan):
            print(text, flush=True)
    else:
        folder.check_unused()
        print(_verdict((trinity if settings.backbone == "trinity" else local).train(plan, folder)))
        print(f"The run is in {folder.path}")


def _verdict(summary: dict[str, Any]) -> str:
    if not summary["games"]:
        return "No held-out games were played, so no gain was measured."
    rates = f"{summary['before']:.1%} before and {summary['after']:.1%} after"
    return f"Held-out wins: {rates}, on {summary['games']} games. The change is {summary['verdict']}"
