"""`mafia view`."""

import logging
import os
import re
import sys
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mafia_workflow.cli.common import options
from mafia_workflow.errors import BadInput

if TYPE_CHECKING:
    from mafia_workflow.viewer.library import Library
    from mafia_workflow.viewer.live import Live

log = logging.getLogger(__name__)

_GIVEN_HELP = "Trace files, folders of a run or a sweep, the --json of other commands, and settings for live games."


def view(
    given: Annotated[
        list[str] | None, typer.Argument(metavar="[TRACES_OR_RUN | KEY=VALUE]...", help=_GIVEN_HELP)
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write one HTML file, and serve nothing.")] = None,
    aggregate: Annotated[bool, typer.Option("--aggregate", help="With --out: figures alone, for sharing.")] = False,
    player: options.Players = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 is any free port.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, if this is a terminal.")] = True,
) -> None:
    """Replay games, follow a run, or watch and play a live game. --player offers a model for live games."""
    from mafia_workflow.viewer.library import Library
    from mafia_workflow.viewer.page import write_page

    overrides = [text for text in given or () if re.match(r"\w+\.[\w.]+=", text) and not Path(text).exists()]
    library = Library([Path(text).expanduser() for text in given or () if text not in overrides])
    for notice in library.catalogue()["notices"]:
        log.warning(notice)
    if out is None:
        if aggregate:
            raise BadInput("--aggregate writes a page, so it needs --out.")
        for folder in library.awaited:
            log.warning("No run has started in %s yet, so the page waits for one.", folder)
        serve(library, overrides, player or [], port, browser)
        return
    if player or overrides or not given:
        raise BadInput("--out takes traces, runs and reports. A file cannot hold live games, or players for them.")
    if library.awaited:
        raise BadInput(f"No run has started in {library.awaited[0]}, so there is nothing to write.")
    if aggregate and not library.reports:
        raise BadInput("--aggregate needs a run folder, or the --json of eval or league. Traces hold only games.")
    options.claim_page(out, "--out")
    write_page(library, out, aggregate)
    options.say_written(str(out), out)


def serve(
    library: "Library", overrides: Sequence[str] = (), players: Sequence[str] = (), port: int = 0, browser: bool = True
) -> None:
    from mafia_workflow.viewer.server import Viewer

    with Viewer(library, live_games(overrides, players), port) as viewer, suppress(KeyboardInterrupt):
        print(f"The viewer is at {viewer.url} (Ctrl-C stops it)", flush=True)
        if browser and sys.stdout.isatty() and (sys.platform != "linux" or os.environ.get("DISPLAY")):
            webbrowser.open(viewer.url_for_one_visit())
        viewer.serve_forever()


def live_games(overrides: Sequence[str], players: Sequence[str]) -> "Live":
    """It offers each run's own game, and each preset that the settings fit."""
    from mafia_workflow.evaluation.arguments import game_settings, specs
    from mafia_workflow.rules import PRESETS
    from mafia_workflow.viewer.live import Live
    from mafia_workflow.workflow.player_names import PlayerName

    names = list(map(PlayerName.parse, players))
    config = game_settings(None, overrides, names[:1])
    trained = [name for name in names if name.stored_config()]
    games = {f"as in {name.label}": game_settings(None, overrides, [name]).game_rules for name in trained}
    for preset in PRESETS:
        with suppress(BadInput):
            games[preset] = game_settings(preset, overrides, ()).game_rules
    return Live(config, games, specs(names, config, None))
