"""The environment on OpenEnv's server."""

import socket
from functools import partial

import uvicorn
from openenv.core.env_server import create_fastapi_app
from starlette.types import ASGIApp

from mafia_workflow.errors import BadInput
from openenv_bridge.environment import MafiaEnvironment
from openenv_bridge.guard import Guard, is_loopback
from openenv_bridge.house import House
from openenv_bridge.models import MafiaAction, MafiaObservation

MAX_MESSAGE_BYTES = 256 * 1024


def create_mafia_app(
    token: str | None = None, max_games: int = 256, idle_seconds: float = 900, house: House | None = None
) -> ASGIApp:
    # Production mode removes the HTTP reset and step routes, which build a new game for every call.
    app = create_fastapi_app(
        partial(MafiaEnvironment, house), MafiaAction, MafiaObservation, max_games, env_name="mafia", mode="production"
    )
    return Guard(app, token, idle_seconds)


def serve(host: str, port: int, token: str | None, max_games: int, idle_seconds: float, house: House | None) -> None:
    if not is_loopback(host) and not token:
        raise BadInput(f"{host} can be reached from other machines, so it needs a token. Set MAFIA_ENV_TOKEN.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BadInput(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    app = create_mafia_app(token, max_games, idle_seconds, house)
    config = uvicorn.Config(app, ws_max_size=MAX_MESSAGE_BYTES, log_level="warning")
    print(f"Serving Mafia at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(config).run([listener])
