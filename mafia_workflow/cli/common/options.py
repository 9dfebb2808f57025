"""Arguments that several subcommands share."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from mafia_workflow.errors import BadInput

_STANDARD_OUTPUT = 1

PLAYER_HELP = "A control's name, hf:MODEL, run:RUN_DIR[@STEP], openai:MODEL@BASE_URL or FILE.py:NAME."
HELD_OUT_SEEDS = "1000000:1000300"
STORE = Path("runs/evaluations")

Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as rules.players=7.")
]
Preset = Annotated[str | None, typer.Option(help="Such as werewolf7 or aiwolf5. By default, a run's own, or mafia6.")]
Players = Annotated[list[str] | None, typer.Option(metavar="PLAYER", help=f"{PLAYER_HELP} It can be repeated.")]
Roles = Annotated[
    list[str] | None,
    typer.Option(metavar="ROLE=PLAYER", help="A player for every seat of that role. It can be repeated."),
]
Seeds = Annotated[str, typer.Option(metavar="A:B", help="One game per seed. B is left out.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Store = Annotated[Path, typer.Option(metavar="DIR", help="Where finished model games are kept for reuse.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the result as a page.")]
Reuse = Annotated[
    bool | None,
    typer.Option(
        help="By default, stored games are reused, but an endpoint's only to finish an interrupted command. "
        "--reuse takes those too, and --no-reuse leaves the store alone."
    ),
]

_MOST_SEEDS = 10**7
_FORMATS = {".html": "HTML", ".htm": "HTML", ".json": "JSON Lines", ".jsonl": "JSON Lines", ".csv": "CSV"}
_FORMATS |= {f".{name}": name.upper() for name in ("pdf", "png", "jpg", "jpeg", "svg", "eps", "tsv", "xlsx", "docx")}
_FORMATS |= {".parquet": "Parquet", ".gz": "gzip", ".zip": "ZIP", ".zst": "Zstandard"}


def role_players(pairs: Sequence[str] | None) -> dict[str, str]:
    players: dict[str, str] = {}
    for pair in pairs or ():
        role, equals, player = pair.partition("=")
        if not (equals and player):
            raise BadInput(f"--role takes ROLE=PLAYER, such as detective=coordinated, not {pair!r}.")
        if players.setdefault(role.strip().lower(), player) != player:
            raise BadInput(f"--role: {role} is given two players.")
    return players


def trace_file(path: Path) -> Path:
    """The file of traces that an argument means. A run folder stands for its games."""
    return path / "games.jsonl" if path.is_dir() else path


def seed_range(text: str) -> range:
    """Read `--seeds` for a command that keeps a result for each seed, and so takes only so many."""
    from mafia_workflow import seeds

    chosen = seeds.seed_range(text)
    if len(chosen) > _MOST_SEEDS:
        raise BadInput(f"--seeds {text} holds {len(chosen):,} seeds, and this command takes at most {_MOST_SEEDS:,}.")
    return chosen


def claim(path: Path, option: str) -> None:
    """Make sure that an output can be written, and would replace nothing."""
    try:
        if any(path.iterdir()) if path.is_dir() else path.is_file() and path.stat().st_size:
            raise BadInput(f"{option}: {path} already holds something. Choose another, or remove it.")
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"{option}: {path} cannot be written: {error.strerror}.") from None


def check_suffix(path: Path, option: str, written: str) -> None:
    """Refuse a name that promises another format, since it would mislead whoever opens the file."""
    promised = _FORMATS.get(path.suffix.lower(), written)
    if promised != written:
        raise BadInput(f"{option} writes {written}, and {path.name} is a name for {promised}. Give it another suffix.")


def claim_file(path: Path, option: str, written: str) -> None:
    """Make sure that a file of this format can be written here, before the work that fills it."""
    check_suffix(path, option, written)
    claim(path, option)
    is_new = not (path.exists() or path.is_symlink())
    try:
        path.open("ab").close()
        if is_new:  # So that a command that fails later leaves no empty file.
            path.unlink()
    except OSError as error:
        raise BadInput(f"{option}: {path} cannot be written: {error.strerror}.") from None


def claim_page(path: Path, option: str) -> None:
    """Make sure that a page can be written. One of ours may be replaced, since it is made from other files."""
    check_suffix(path, option, "HTML")
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            if b'<meta name="generator" content="mafia-workflow">' in file.read(256):
                return
    claim_file(path, option, "HTML")


def stream_beside(*outputs: Path | None) -> TextIO:
    """Where a command prints. Standard output holds an output alone, if that is where the output leads."""
    existing = (path for path in outputs if path and path.exists())
    is_taken = any(os.path.samestat(path.stat(), os.fstat(_STANDARD_OUTPUT)) for path in existing)
    return sys.stderr if is_taken else sys.stdout


def say_written(what: str, path: Path) -> None:
    print(f"Wrote {what}", file=stream_beside(path))


def write_html(report: dict[str, Any], path: Path) -> None:
    from mafia_workflow.viewer.library import Library
    from mafia_workflow.viewer.page import write_page

    library = Library()
    library.add_report(path.stem, report)
    write_page(library, path)
