"""The `mafia` command. A subcommand imports what it needs when it runs, so that `--help` is quick."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from mafia_workflow import telemetry
from mafia_workflow.cli import (
    audit,
    bench,
    check,
    compare,
    evaluate,
    exploit,
    export,
    league,
    play,
    prepare_data,
    probe,
    serve,
    sweep,
    train,
    view,
    what_if,
)
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.files import DISK_FULL
from mafia_workflow.garbage import model_environment, seldom_collected


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer would keep the last of a repeated option, in silence."""
        given = Counter(argument.partition("=")[0] for argument in args)
        for option in self.params:
            if not option.multiple and sum(given[name] for name in option.opts if name.startswith("--")) > 1:
                logging.getLogger(__name__).warning("%s is given more than once. Only the last counts.", option.opts[0])
        return super().parse_args(ctx, args)


def _app() -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"mafia-workflow {metadata.version('mafia-workflow')}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Those that come before any subcommand."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Train language models to play Mafia and Werewolf, and measure how well they play."""
    app = _app()
    app.callback(help=main.__doc__, no_args_is_help=True)(_options)
    for command in (
        train.train,
        check.check,
        play.play,
        probe.probe,
        view.view,
        audit.audit,
        league.league,
        what_if.what_if,
        sweep.sweep,
        compare.compare,
        exploit.exploit,
        bench.bench,
    ):
        app.command(cls=_Command)(command)
    app.command(cls=_Command)(prepare_data.prepare_data)
    app.command("eval", cls=_Command)(evaluate.evaluate)
    exports = _app()
    exports.command(cls=_Command)(export.model)
    exports.command(cls=_Command)(export.games)
    exports.command(cls=_Command)(export.speeches)
    app.add_typer(exports, name="export", help="Write a checkpoint or games for other tools.", no_args_is_help=True)
    app.command(context_settings=serve.PASS_EVERYTHING_ON)(serve.serve)
    _run(app, arguments)


def run_alone(command: Callable[..., None]) -> None:
    """One subcommand as a program of its own, such as `python main.py`."""
    app = _app()
    app.command(cls=_Command)(command)
    _run(app, None)


@seldom_collected()
def _run(app: typer.Typer, arguments: Sequence[str] | None) -> None:
    telemetry.silence()
    os.environ.update(model_environment())  # `eval` and others run their models in this process.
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
