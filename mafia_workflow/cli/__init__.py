"""The `mafia` command. A subcommand imports what it needs when it runs, so that `--help` is quick."""

import logging
import sys
from collections.abc import Callable, Sequence

import typer

from mafia_workflow import telemetry
from mafia_workflow.cli import audit, bench, evaluate, export, league, play, prepare_data, serve, train, view
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.files import DISK_FULL


def _app() -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def main(arguments: Sequence[str] | None = None) -> None:
    """Train language models to play Mafia and Werewolf, and measure how well they play."""
    app = _app()
    app.callback(help=main.__doc__, no_args_is_help=True)(lambda: None)
    for command in (train.train, play.play, view.view, audit.audit, league.league, bench.bench):
        app.command()(command)
    app.command()(prepare_data.prepare_data)
    app.command("eval")(evaluate.evaluate)
    exports = _app()
    exports.command()(export.model)
    exports.command()(export.games)
    app.add_typer(exports, name="export", help="Write a checkpoint or games for other tools.", no_args_is_help=True)
    app.command(context_settings=serve.PASS_EVERYTHING_ON)(serve.serve)
    _run(app, arguments)


def run_alone(command: Callable[..., None]) -> None:
    """One subcommand as a program of its own, such as `python main.py`."""
    app = _app()
    app.command()(command)
    _run(app, None)


def _run(app: typer.Typer, arguments: Sequence[str] | None) -> None:
    telemetry.silence()
    log = logging.getLogger("mafia_workflow")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        app(arguments)
    except (BadInput, RunFailed) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, BadInput) else 1)
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        sys.exit(f"Error: the disk is full ({error.strerror}).")
