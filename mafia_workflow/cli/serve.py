"""`mafia serve`."""

import os
import sys

import typer

# The options, `--help` included, belong to the server's own command.
PASS_EVERYTHING_ON = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def serve(context: typer.Context) -> None:
    """Serve the games over OpenEnv."""
    # The server is built on this package, so we hand the process over to it instead of importing it.
    os.execv(sys.executable, [sys.executable, "-m", "openenv_bridge", *context.args])
