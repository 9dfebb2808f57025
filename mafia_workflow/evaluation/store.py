"""Finished games on disk, filed under everything that could have made them go differently."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from mafia_workflow.errors import BadInput
from mafia_workflow.files import write_whole
from mafia_workflow.rules import Rules
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.traces.trace import Trace, append_traces, lines_of, parse_trace


def matchup_file(folder: Path, rules: Rules, players: Sequence[PlayerSpec], runtimes: Sequence[Any]) -> Path:
    """Where the games of these players are kept."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"--store: {folder} cannot be written: {error.strerror}.") from None
    return folder / f"{_digest([_game_code(), asdict(rules), *map(_identity, players), *runtimes])}.jsonl"


class ServedFiles:
    """The files that one command uses for matchups with a served model, whose weights we cannot see.

    Another model may stand behind the same address tomorrow, so each command begins files of its own.
    Until it has finished, a note beside each file lets the same command take it up again.
    """

    def __init__(self, command: Sequence[str], take_newest: bool) -> None:
        self._command = list(command)
        self._take_newest = take_newest
        self._notes: set[Path] = set()

    def file_for(self, matchup: Path, seeds: Sequence[int]) -> Path:
        note = matchup.with_suffix(f".{_digest([self._command, list(seeds)])}.unfinished")
        self._notes.add(note)
        earlier = sorted(matchup.parent.glob(f"{matchup.stem}-*.jsonl"))
        if self._take_newest and earlier:
            return earlier[-1]
        if not note.exists():
            write_whole(note, f"{matchup.stem}-{time.time_ns()}.jsonl")
        return matchup.with_name(note.read_text())

    def finish(self) -> None:
        for note in self._notes:
            note.unlink(missing_ok=True)


class Store:
    """The games of one matchup, in an ordinary trace file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # The seeds in the part of the file that has been read.
        self._seeds: set[int] = set()
        self._bytes_read = 0
        self._lock = FileLock(self.path.with_suffix(".lock"))
        try:
            self.path.touch()
        except OSError as error:
            raise BadInput(f"--store: {path.parent} cannot be written: {error.strerror}.") from None

    def read(self) -> Iterator[Trace]:
        with self._lock:
            yield from self._read_on()

    def add(self, trace: Trace) -> None:
        """Store a game, unless another evaluation has stored it in the meantime."""
        with self._lock:
            for _ in self._read_on():
                pass
            if trace["seed"] not in self._seeds:
                append_traces(self.path, [trace])
                self._seeds.add(trace["seed"])
                self._bytes_read = self.path.stat().st_size

    def _read_on(self) -> Iterator[Trace]:
        self._drop_torn_line()
        for line in lines_of(self.path, self._bytes_read):
            self._bytes_read += len(line)
            trace = parse_trace(line, str(self.path)) if line.strip() else None
            if trace:
                self._seeds.add(trace["seed"])
                yield trace

    def _drop_torn_line(self) -> None:
        """Remove the half of a game that a killed evaluation left, or the next would be written onto it."""
        with self.path.open("r+b") as file:
            if file.seek(0, 2) and file.seek(-1, 2) >= 0 and file.read() != b"\n":
                file.seek(0)
                file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:24]


@cache
def _game_code() -> str:
    """A digest of the rules, controls, prompts and reader, so that an upgrade of any plays the games again."""
    package, digest = Path(__file__).parent.parent, hashlib.sha256()
    for path in sorted(path for part in ("rules", "players") for path in (package / part).rglob("*")):
        if path.suffix in (".py", ".yaml"):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _identity(spec: PlayerSpec) -> dict[str, Any]:
    identity: dict[str, Any] = {"kind": spec.kind, "model": spec.model, "address": spec.base_url}
    identity["modifiers"] = spec.name.wrappers
    if spec.kind != "control":
        identity |= {"sampling": spec.sampling.model_dump(), "style": spec.style.model_dump()}
    if spec.kind == "local":
        adapter = spec.adapter and hashlib.sha256(spec.adapter.config.encode() + spec.adapter.weights).hexdigest()
        identity |= {"weights": _revision(spec.model), "adapter": adapter}
        identity["tokenizer"] = spec.tokenizer_folder and _revision(spec.tokenizer_folder)
    return identity


def _revision(model: str) -> Any:
    """A Hub model's commit, or the size and time of each file in a folder."""
    if Path(model).is_dir():
        files = sorted(path for path in Path(model).iterdir() if path.is_file())
        return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(try_to_load_from_cache(model, "config.json"), str):
        from transformers import AutoConfig

        from mafia_workflow.engines.pretrained import load

        load(AutoConfig, model)
    return Path(str(try_to_load_from_cache(model, "config.json"))).parent.name
