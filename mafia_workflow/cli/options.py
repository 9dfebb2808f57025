"""Arguments that several subcommands share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from mafia_workflow.errors import BadInput

if TYPE_CHECKING:
    from mafia_workflow.config import Config

PLAYER_HELP = "A control's name, hf:MODEL, run:RUN_DIR[@STEP] or openai:MODEL@BASE_URL."

Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as rules.players=7.")
]
Preset = Annotated[str | None, typer.Option(help="mafia6 (the default), werewolf7 or werewolf9.")]
Seeds = Annotated[str, typer.Option(metavar="A:B", help="One game per seed. B is left out.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

_SECTIONS = ("rules", "workflow_args", "model", "local", "hosted")
_TRAINING_ONLY = ("model.path", "workflow_args.trainable_target", "workflow_args.on_error")


def game_settings(preset: str | None, overrides: Sequence[str] | None) -> "Config":
    """The settings of a command that plays games and trains nothing."""
    from mafia_workflow.config import load_config

    overrides = list(overrides or ())
    config = load_config(None, [f"workflow_args.preset={preset}"] * bool(preset) + overrides)
    for key in (override.partition("=")[0].lower() for override in overrides):
        if key.partition(".")[0] not in _SECTIONS or key in _TRAINING_ONLY:
            raise BadInput(f"{key} is a setting of `mafia train`, and would have no effect here.")
    return config
