"""`mafia-env-server`, which `mafia serve` runs too."""

import os
from importlib.util import find_spec
from typing import Annotated

import typer

from mafia_workflow.cli import run_alone
from mafia_workflow.cli.common.options import Overrides
from mafia_workflow.errors import BadInput


def serve(
    overrides: Overrides = None,
    host: Annotated[str, typer.Option(help="Any address but loopback needs MAFIA_ENV_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    max_games: Annotated[int, typer.Option(min=1, help="Games that may be open at once.")] = 256,
    idle_seconds: Annotated[float, typer.Option(min=0.1, help="A silent connection is then closed.")] = 900,
    town: Annotated[str | None, typer.Option(metavar="PLAYER", help="Who plays Town's other seats.")] = None,
    mafia: Annotated[str | None, typer.Option(metavar="PLAYER", help="Who plays Mafia's other seats.")] = None,
) -> None:
    """Serve the games over OpenEnv, one game for each connection."""
    if find_spec("openenv") is None:
        raise BadInput('The server needs the openenv extra. In the checkout, run: pip install -e ".[openenv]"')
    from openenv_bridge import server
    from openenv_bridge.house import open_house

    with open_house(town, mafia, overrides or ()) as house:
        server.serve(host, port, os.environ.get("MAFIA_ENV_TOKEN") or None, max_games, idle_seconds, house)


def main() -> None:
    run_alone(serve)


if __name__ == "__main__":
    main()
