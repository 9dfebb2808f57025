"""Arguments that several subcommands share."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.files import is_written_through, or_shipped

if TYPE_CHECKING:
    from mafia_workflow.config import Config
    from mafia_workflow.rules import Side
    from mafia_workflow.workflow.specs import PlayerSpec

log = logging.getLogger(__name__)

PLAYER_HELP = "A control's name, hf:MODEL, run:RUN_DIR[@STEP] or openai:MODEL@BASE_URL."
HELD_OUT_SEEDS = "1000000:1000300"
STORE = Path("runs/evaluations")

Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as rules.players=7.")
]
Preset = Annotated[str | None, typer.Option(help="Such as werewolf7 or aiwolf5. By default, a run's own, or mafia6.")]
Players = Annotated[list[str] | None, typer.Option(metavar="PLAYER", help=f"{PLAYER_HELP} It can be repeated.")]
Seeds = Annotated[str, typer.Option(metavar="A:B", help="One game per seed. B is left out.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Store = Annotated[Path, typer.Option(metavar="DIR", help="Where finished model games are kept for reuse.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the result as a page.")]
Reuse = Annotated[bool, typer.Option(help="Read and write the store.")]

_MOST_SEEDS = 10**7
_PROGRESS_SECONDS = 5
_SECTIONS = ("rules", "workflow_args", "model", "local", "hosted")
# The kinds of player that read a section. A `run:` player's style is warned about with its name.
_MODELS = {"hf", "run", "openai"}
_READ_BY = {"workflow_args": _MODELS, "model": _MODELS, "local": {"hf", "run"}, "hosted": {"openai"}}
_TRAINING_ONLY = ("model.path", "workflow_args.trainable_target", "workflow_args.on_error")


def game_settings(preset: str | None, overrides: Sequence[str] | None, players: Sequence[str]) -> "Config":
    """The settings of a command that plays games. With no preset, a `run:` player brings its run's game."""
    from mafia_workflow.config import load_config
    from mafia_workflow.workflow.specs import run_config, without_modifiers

    given = [f"workflow_args.preset={preset}"] * bool(preset) + list(overrides or ())
    keys = [override.partition("=")[0].lower() for override in given]
    runs = {} if "workflow_args.preset" in keys else {text: run for text in players if (run := run_config(text))}
    if len({run.game_rules for run in runs.values()}) > 1:
        raise BadInput(f"{' and '.join(runs)} were trained under different rules. Choose the game with --preset.")
    inherited = []
    for text, run in list(runs.items())[:1]:
        inherited = [
            f"workflow_args.preset={run.workflow_args.preset}",
            *(f"rules.{k}={v}" for k, v in run.rules.items()),
        ]
        log.info("Playing by the rules of %s: %s", text, " ".join(inherited))
    config = load_config(None, inherited + given)
    for key in keys:
        if key.partition(".")[0] not in _SECTIONS or key in _TRAINING_ONLY:
            raise BadInput(f"{key} is a setting of `mafia train`, and would have no effect here.")
    schemes = {without_modifiers(text).partition(":")[0] for text in players}
    for key in keys:
        if players and key != "workflow_args.preset" and not schemes & _READ_BY.get(key.partition(".")[0], schemes):
            log.warning("%s has no effect on any of these players.", key)
    return config


def specs(players: Sequence[str], config: "Config", side: "Side | None") -> list["PlayerSpec"]:
    from mafia_workflow.workflow.specs import parse_player

    sampling, style = config.model.sampling, config.workflow_args.style
    return list(dict.fromkeys(_as_given(parse_player(text, sampling, style, side), config) for text in players))


def _as_given(spec: "PlayerSpec", config: "Config") -> "PlayerSpec":
    """A `run:` player has its run's settings. Those given for sampling replace them, and a style cannot."""
    if spec.kind == "control":
        return spec
    for name, value in config.workflow_args.model_dump(exclude_unset=True).items():
        if name in type(spec.style).model_fields and value != getattr(spec.style, name):
            log.warning("workflow_args.%s has no effect on %s, which keeps its own.", name, spec.label)
    return replace(spec, sampling=spec.sampling.model_copy(update=config.model.model_dump(exclude_unset=True)))


def seed_range(text: str) -> range:
    """For a command that keeps a result for each seed."""
    from mafia_workflow import seeds

    chosen = seeds.seed_range(text)
    if len(chosen) > _MOST_SEEDS:
        raise BadInput(f"--seeds {text} holds {len(chosen):,} seeds, and this command takes at most {_MOST_SEEDS:,}.")
    return chosen


def side_named(name: str) -> "Side":
    from mafia_workflow.rules.roles import SIDE_NAMES

    if name.lower() not in SIDE_NAMES:
        raise BadInput(f"--side: '{name}' is not a side. {nearest(name, SIDE_NAMES)}")
    return SIDE_NAMES[name.lower()]


def warn_of_training_seeds(players: Sequence[str], seeds: range) -> None:
    from mafia_workflow.seeds import read_seeds
    from mafia_workflow.workflow.specs import run_config

    for text in players:
        # The run's seed file may be on another machine.
        if run := run_config(text):
            with suppress(BadInput):
                if shared := sum(seed in seeds for seed in read_seeds(or_shipped(run.dataset.train))):
                    log.warning(
                        "%d of these seeds are training seeds of %s, so its result is not held out.", shared, text
                    )


def claim(path: Path, option: str) -> None:
    """Make sure that an output can be written, and would replace nothing."""
    try:
        if any(path.iterdir()) if path.is_dir() else path.is_file() and path.stat().st_size:
            raise BadInput(f"{option}: {path} already holds something. Choose another, or remove it.")
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"{option}: {path} cannot be written: {error.strerror}.") from None


def claim_file(path: Path, option: str) -> None:
    claim(path, option)
    try:
        path.open("ab").close()
    except OSError as error:
        raise BadInput(f"{option}: {path} cannot be written: {error.strerror}.") from None


def claim_page(path: Path, option: str) -> None:
    """A page is made from other files, so one of ours may be written again."""
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            if b'<meta name="generator" content="mafia-workflow">' in file.read(256):
                return
    claim_file(path, option)


def say_written(what: str, path: Path) -> None:
    """A link or a device may lead to standard output, which then holds the content alone."""
    print(f"Wrote {what}", file=sys.stderr if is_written_through(path) else sys.stdout)


def write_html(report: dict[str, Any], path: Path) -> None:
    from mafia_workflow.viewer.library import Library
    from mafia_workflow.viewer.page import write_page

    library = Library()
    library.add_report(path.stem, report)
    write_page(library, path)


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar on standard error. Where that is no terminal, a line every few seconds."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if console.is_terminal:
        with Progress(console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("playing", total=total)
            yield lambda done: bar.advance(task, done)
        return
    finished, said = 0, time.monotonic()

    def advance(done: int) -> None:
        nonlocal finished, said
        finished += done
        if time.monotonic() - said >= _PROGRESS_SECONDS:
            said = time.monotonic()
            log.info("played %s of %s", f"{finished:,}", f"{total:,}")

    yield advance
