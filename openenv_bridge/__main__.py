"""`mafia-env-server`, which `mafia serve` runs too."""

import os
from importlib.util import find_spec
from typing import Annotated

import typer

from mafia_workflow.cli import run_alone
from mafia_workflow.errors import BadInput


def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs MAFIA_ENV_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    max_games: Annotated[int, typer.Option(min=1, help="Games that may be open at once.")] = 256,
    idle_seconds: Annotated[float, typer.Option(min=0.1, help="A silent connection is then closed.")] = 900,
) -> None:
    """Serve the games over OpenEnv, one game for each connection."""
    if find_spec("openenv") is None:
        raise BadInput('The server needs the openenv extra. In the checkout, run: pip install -e ".[openenv]"')
    from openenv_bridge import server

    server.serve(host, port, os.environ.get("MAFIA_ENV_TOKEN") or None, max_games, idle_seconds)


def main() -> None:
    run_alone(serve)


if __name__ == "__main__":
    main()
