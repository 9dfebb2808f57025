"""The folder that a run writes, laid out the same on every backbone."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from mafia_workflow.config import Config, dump_config, parse_config
from mafia_workflow.config.fingerprint import fingerprint
from mafia_workflow.engines.model_identity import BASE_RECORD, identity_of
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.report import Row
from mafia_workflow.evaluation.run_report import PROBE_GAMES, REPORT, line_of
from mafia_workflow.files import DISK_FULL, flush, write_whole
from mafia_workflow.training.records.metrics import Metrics
from mafia_workflow.workflow.provenance import record_start
from mafia_workflow.workflow.starting_weights import INITIAL_ADAPTER, INITIAL_MODEL, base_of_run, names_trained_weights
from mafia_workflow.workflow.traces.trace import Link, Trace, append_traces, game_id, lines_of

RUN_VERSION = 1
TRINITY_FOLDER = "trinity"
GAMES = "games.jsonl"
_METRICS = "metrics.jsonl"
_LOGS = GAMES, _METRICS, REPORT
_LOCK, _SETTINGS, _SUMMARY = ".lock", "config.yaml", "summary.json"
_STARTING_WEIGHTS = INITIAL_MODEL, INITIAL_ADAPTER


class RunFolder:
    def __init__(self, config: Config) -> None:
        self.path = Path(config.run_dir)
        # A folder is saved whole, so that `run:` finds the model from any working directory.
        if (folder := Path(config.model.path).expanduser()).is_dir():
            config = config.model_copy(
                update={"model": config.model.model_copy(update={"path": str(folder.resolve())})}
            )
        self.config = config

    def refusal(self) -> str | None:
        """Why these settings can neither start nor resume here."""
        elsewhere = f"Choose another folder, as in run_dir={self.path}-2, or remove this one."
        if not self.holds_a_run():
            is_used = self._is_used()
            return f"run_dir: {self.path} is not empty, and is never overwritten. {elsewhere}" if is_used else None
        stored, is_finished = self.stored_config(), (self.path / _SUMMARY).exists()
        if is_finished and self.config.algorithm.total_steps <= stored.algorithm.total_steps:
            return (
                f"run_dir: {self.path} holds a finished run, and a run is never overwritten. {elsewhere} "
                f"To train it further, raise algorithm.total_steps above {stored.algorithm.total_steps}."
            )
        # The end of annealing can move before it begins, and after it is over.
        is_annealing = not is_finished and self.steps_logged() > stored.last_step - stored.algorithm.anneal_steps
        before, now = (fingerprint(config, with_schedule=is_annealing) for config in (stored, self.config))
        changes = [
            f"  {key} was {before.get(key)}, and is now {now.get(key)}"
            for key in before | now
            if before.get(key) != now.get(key)
        ]
        opening = (
            f"run_dir: {self.path} holds {'a finished' if is_finished else 'an unfinished'} run with other settings:"
        )
        resume = f"To resume it as it was: mafia train --config {self.path / _SETTINGS} run_dir={self.path}"
        resume += f" algorithm.total_steps={self.config.algorithm.total_steps}" * is_finished
        return "\n".join([opening, *changes, resume, f"Or: {elsewhere}"]) if changes else None

    def _is_used(self) -> bool:
        """Whether it holds anything but what a failed start leaves."""
        if not self.path.is_dir():
            return self.path.exists()
        leftovers = {TRINITY_FOLDER, *_STARTING_WEIGHTS, *(f".{name}" for name in _STARTING_WEIGHTS)}
        names = {path.name for path in self.path.iterdir()} - leftovers
        return any(not name.startswith((_LOCK, f".{_SETTINGS}")) for name in names)

    def holds_a_run(self) -> bool:
        """Whether a run has begun here. A config that somebody wrote by hand does not count."""
        if not (settings := self.path / _SETTINGS).is_file():
            return False
        if (self.path / "held_out.json").exists():
            return True
        with suppress(BadInput):
            return settings.read_bytes() == dump_config(self.stored_config()).encode()
        return False

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder for this run alone. The operating system drops the lock when the process ends."""
        is_new = not self.path.exists()
        # The viewer takes the lock for an instant, to see whether a run is going on.
        lock = FileLock(self.path / _LOCK, timeout=0.5)
        self._refuse()
        try:
            lock.acquire()
        except Timeout:
            raise BadInput(f"run_dir: another run is using {self.path} now.") from None
        except OSError as error:
            if error.errno in DISK_FULL:
                raise
            raise BadInput(f"run_dir: {self.path} cannot be written: {error.strerror}.") from None
        try:
            self._refuse()  # The lock's last holder may have just finished.
            yield
        finally:
            if not (self.path / _SETTINGS).exists():  # A failed start leaves nothing behind.
                with suppress(OSError):
                    (self.path / _LOCK).unlink()
                    if names_trained_weights(self.config.model.path):
                        for name in _STARTING_WEIGHTS:
                            shutil.rmtree(self.path / name, ignore_errors=True)
                    if is_new:
                        self.path.rmdir()
            lock.release()

    def _refuse(self) -> None:
        if refusal := self.refusal():
            raise BadInput(refusal)

    def create(self) -> None:
        """Write what the run starts from. This waits for the models, so that a failed start leaves nothing."""
        for ending in (_SUMMARY, "league.json"):  # A finished run that goes on is unfinished again.
            (self.path / ending).unlink(missing_ok=True)
        write_whole(self.path / _SETTINGS, dump_config(self.config))
        record_start(self.path)
        if not (self.path / BASE_RECORD).exists() and not (self.path / INITIAL_MODEL).exists():
            identity_of(base_of_run(self.path)).write(self.path)

    def add_games(self, traces: Iterable[Trace], name: str = GAMES) -> list[Link]:
        return append_traces(self.path / name, traces)

    def add_row(self, row: Row) -> None:
        with (self.path / REPORT).open("a", encoding="utf-8") as file:
            file.write(line_of(row))

    def add_metrics(self, step: int, metrics: Metrics) -> None:
        with (self.path / _METRICS).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"version": RUN_VERSION, "step": step, **metrics}) + "\n")

    def metrics(self) -> list[Metrics]:
        return [json.loads(line) for line in (self.path / _METRICS).read_bytes().splitlines()]

    def steps_logged(self) -> int:
        return (self.path / _METRICS).read_bytes().count(b"\n") if (self.path / _METRICS).exists() else 0

    def stored_config(self) -> Config:
        return parse_config(self.path / _SETTINGS)

    def lengths(self) -> dict[str, int]:
        """How far each log has been written, in bytes."""
        return {name: (self.path / name).stat().st_size if (self.path / name).exists() else 0 for name in _LOGS}

    def flush(self) -> None:
        for name in _LOGS:
            flush(self.path / name)

    def cut_back(self, lengths: Mapping[str, int], rows: Sequence[Row]) -> None:
        """Drop what was logged after a checkpoint, but for these rows and their games. The rest is played again."""
        games_length = max([lengths.get(GAMES, 0), *(row.games_length for row in rows)])
        write_whole(self.path / REPORT, "".join(map(line_of, rows)))
        for name, length in {GAMES: games_length, _METRICS: lengths.get(_METRICS, 0)}.items():
            if self.lengths()[name] > length:
                os.truncate(self.path / name, length)
        if (path := self.path / PROBE_GAMES).exists():
            linked = {example["id"] for row in rows for example in row.examples}
            write_whole(path, b"".join(line for line in lines_of(path) if game_id(line) in linked).decode())

    def write(self, name: str, content: Metrics) -> None:
        write_whole(self.path / name, json.dumps({"version": RUN_VERSION, **content}, indent=2) + "\n")
