"""`mafia export model`, `games` and `speeches`."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from mafia_workflow.cli.common import options
from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.files import DISK_FULL, is_written_through
from mafia_workflow.training.signals import stoppable
from mafia_workflow.workflow.run_phase import RunPhase

if TYPE_CHECKING:
    from mafia_workflow.exports.rows import RowsOf, Selection

log = logging.getLogger(__name__)


def model(
    run: Annotated[str, typer.Argument(metavar="RUN_DIR[@STEP]", help="By default, the newest checkpoint.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    merge: Annotated[bool, typer.Option("--merge", help="Write whole weights instead of an adapter.")] = False,
) -> None:
    """Write a checkpoint as a folder that plain transformers loads, with a model card."""
    from mafia_workflow.config import Config, parse_config
    from mafia_workflow.evaluation import arguments
    from mafia_workflow.exports.model_card import write_card
    from mafia_workflow.exports.model_export import add_transformers_4_names, export_model, write_chat_template
    from mafia_workflow.workflow.player_names import PlayerName, run_and_step
    from mafia_workflow.workflow.starting_weights import is_in_a_run

    (spec,) = arguments.specs([PlayerName(run.removeprefix("run:"), "run")], Config(), None)
    if spec.adapter and not merge and is_in_a_run(spec.model):
        log.warning("This adapter's base exists only inside a run folder, so whole weights are written, as by --merge.")
        merge = True
    run_dir, step = run_and_step(spec.name.source)
    config = parse_config(run_dir / "config.yaml")
    with _whole(out) as draft:
        export_model(spec, draft, merge)
        write_chat_template(spec, config.game_rules, draft)
        add_transformers_4_names(draft)
        write_card(draft, run_dir, config, step or 0)
    if merge and spec.adapter:
        log.info("The merged weights are in float32. Keep them so: bfloat16 rounds much of a small update away.")
    print(f"Wrote {spec.label} to {out}")


_Traces = Annotated[list[Path], typer.Argument(metavar="TRACES_OR_RUN...", help="Trace files or run folders.")]
_Out = Annotated[Path, typer.Option(metavar="FILE", help="A new JSONL file.")]
_Side = Annotated[str | None, typer.Option(help="Only this side's seats.")]
_Role = Annotated[str | None, typer.Option(help="Only this role's seats.")]
_Player = Annotated[str | None, typer.Option(help="Only this player's seats, such as policy.")]
_Phase = Annotated[str | None, typer.Option(help="Only warm_start, train or eval games. By default, all but eval.")]
_Seeds = Annotated[str | None, typer.Option(metavar="A:B", help="Only these seeds.")]
_Won = Annotated[bool, typer.Option("--won", help="Only seats whose side won.")]


def games(
    traces: _Traces,
    out: _Out,
    side: _Side = None,
    role: _Role = None,
    player: _Player = None,
    phase: _Phase = None,
    seeds: _Seeds = None,
    won: _Won = False,
    legal: Annotated[
        bool,
        typer.Option("--legal/--with-rejected", help="Drop a chat with a rejected reply, or give that weight 0."),
    ] = True,
) -> None:
    """Write model seats' games as chat-format JSONL."""
    from mafia_workflow.exports.rows import chat_rows

    if_none = "No chat matches. Only finished games and model seats have one: controls get no prompt."
    count = _write(traces, chat_rows, _selection(side, role, player, phase, seeds, won, legal), out, if_none)
    options.say_written(f"{count} chats to {out}", out)


def speeches(
    traces: _Traces,
    out: _Out,
    side: _Side = None,
    role: _Role = None,
    player: _Player = None,
    phase: _Phase = None,
    seeds: _Seeds = None,
    won: _Won = False,
) -> None:
    """Write each speech as a row of JSONL, with its claims labelled true or false."""
    from mafia_workflow.exports.rows import speech_rows

    if_none = "No speech matches. Only those of finished games count, and a pass is none."
    count = _write(traces, speech_rows, _selection(side, role, player, phase, seeds, won), out, if_none)
    options.say_written(f"{count} speeches to {out}", out)


def _selection(
    side: str | None,
    role: str | None,
    player: str | None,
    phase: str | None,
    seeds: str | None,
    won: bool,
    legal: bool = True,
) -> "Selection":
    from mafia_workflow.evaluation.arguments import side_named
    from mafia_workflow.exports.rows import Selection
    from mafia_workflow.rules import Role
    from mafia_workflow.seeds import seed_range

    for option, value, known in (("--role", role, list(Role)), ("--phase", phase, list(RunPhase))):
        if value is not None and value not in known:
            raise BadInput(f"{option}: '{value}' is not known. {nearest(value, known)}")
    return Selection(
        side_named(side) if side else None,
        Role(role) if role else None,
        player,
        phase,
        seed_range(seeds) if seeds else None,
        won,
        legal,
    )


def _write(traces: list[Path], rows_of: "RowsOf", selection: "Selection", out: Path, if_none: str) -> int:
    from mafia_workflow.exports.rows import write_rows

    options.check_suffix(out, "--out", "JSON Lines")
    with _whole(out) as draft:
        count = write_rows(list(map(options.trace_file, traces)), rows_of, selection, draft)
        if not count:
            raise BadInput(if_none)
    return count


@contextmanager
def _whole(out: Path) -> Iterator[Path]:
    """Give a path to write, which becomes `out` only if all goes well."""
    is_through = is_written_through(out)
    new_folders = [folder for folder in out.parents if not folder.exists()]
    options.claim(out, "--out")
    place = out if is_through else out.resolve()
    try:
        with stoppable(), TemporaryDirectory(prefix=".export-", dir=None if is_through else place.parent) as scratch:
            draft = Path(scratch, "draft")
            yield draft
            if not is_through:
                draft.replace(place)
            elif draft.is_dir():
                shutil.copytree(draft, out.resolve())
            else:
                with draft.open("rb") as source, out.open("ab") as sink:
                    shutil.copyfileobj(source, sink)
    except OSError as error:
        if error.errno in DISK_FULL:
            raise
        raise BadInput(f"--out: {out} cannot be written: {error.strerror}.") from None
    finally:
        for folder in new_folders:
            with suppress(OSError):  # It is empty only if the export failed.
                folder.rmdir()
