"""Recording a run as it goes: its folder, its monitors and its progress bar."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from mafia_workflow.errors import RunFailed
from mafia_workflow.training.exploration import ExplorationWatch
from mafia_workflow.training.held_out import HeldOut
from mafia_workflow.training.metrics import Metrics, step_metrics
from mafia_workflow.training.monitors import Log, open_monitors
from mafia_workflow.training.run_folder import RunFolder
from mafia_workflow.viewer.page import write_run_report
from mafia_workflow.workflow.trace import Trace

_REPORT_SECONDS = 60


@dataclass(frozen=True)
class Bookmark:
    """Where the journal stood at the end of a step. A checkpoint holds one."""

    step: int = 0
    training_games: int = 0
    wall_seconds: float = 0.0
    lengths: dict[str, int] = field(default_factory=dict)
    held_out: dict[str, Any] = field(default_factory=dict)


class Journal:
    def __init__(self, folder: RunFolder, log: Log, progress: Progress, started: float, start: Bookmark) -> None:
        self._folder, self._log, self._progress = folder, log, progress
        self._started, self._games, self._held_out = (
            started - start.wall_seconds,
            start.training_games,
            HeldOut(start.held_out),
        )
        self._total, self._watch = folder.config.last_step, ExplorationWatch()
        self._bar = progress.add_task("", total=self._total, completed=start.step, figures="")
        self._paced_from = start.step, time.monotonic()
        self._reported = -math.inf
        self._write_held_out()

    def doing(self, activity: str) -> None:
        self._progress.update(self._bar, description=activity)

    def control(self, name: str, traces: Sequence[Trace]) -> None:
        self._held_out.add_control(name, traces)

    def held_out(self, step: int, traces: Sequence[Trace]) -> Metrics:
        self._folder.add_games(traces)
        _require_most_played(traces)
        figures = self._held_out.add(step, traces)
        self._write_held_out()
        self._log(step, figures)
        interval = f"{_percent(figures['eval_low'])} to {_percent(figures['eval_high'])}"
        self._say(f"held-out games at step {step}: {_percent(figures['eval_win_rate'])} won ({interval})")
        if step == 0:
            self._paced_from = 0, time.monotonic()
        return figures

    def has_held_out(self, step: int) -> bool:
        return step in self._held_out

    def games(self, traces: Sequence[Trace]) -> Metrics:
        self._folder.add_games(traces)
        _require_most_played(traces)
        self._games += len(traces)
        return step_metrics(traces)

    def step(self, step: int, metrics: Metrics) -> Bookmark:
        now, (first, since) = time.monotonic(), self._paced_from
        metrics = metrics | {"wall_seconds": round(now - self._started, 1)}
        self._folder.add_metrics(step, metrics)
        self._log(step, {name: value for name, value in metrics.items() if not name.startswith("eval_")})
        left = timedelta(seconds=round((now - since) / (step - first) * (self._total - step)))
        figures = f"win rate {_percent(metrics['win_rate'])}, {left} left"
        self._progress.update(self._bar, completed=step, figures=figures)
        if not self._progress.console.is_terminal:
            self._say(f"step {step}/{self._total}: {figures}")
        if warning := self._watch.warning(metrics):
            self._say(warning)
        if now - self._reported > _REPORT_SECONDS:
            self._reported = now
            write_run_report(self._folder.path)
        return Bookmark(step, self._games, metrics["wall_seconds"], self._folder.lengths(), self._held_out_json)

    def summary(self) -> Metrics:
        self.doing("done")
        figures = {"steps": self._total, "training_games": self._games}
        return self._held_out.summary() | figures | {"wall_seconds": round(time.monotonic() - self._started, 1)}

    def _write_held_out(self) -> None:
        self._held_out_json = self._held_out.to_json()
        self._folder.write("held_out.json", self._held_out.summary())

    def _say(self, line: str) -> None:
        self._progress.console.print(line, highlight=False, markup=False, soft_wrap=True)


@contextmanager
def open_journal(folder: RunFolder, started: float, start: Bookmark) -> Iterator[Journal]:
    folder.create()
    folder.cut_back(start.lengths)
    text = TextColumn("{task.description:<14}"), TextColumn("{task.fields[figures]}")
    columns = text[0], BarColumn(), MofNCompleteColumn(), text[1], TimeElapsedColumn()
    with open_monitors(folder.config) as log, Progress(*columns, console=Console(stderr=True)) as progress:
        yield Journal(folder, log, progress, started, start)


def _require_most_played(traces: Sequence[Trace]) -> None:
    outages = [trace["outage"] for trace in traces if trace["outage"]]
    if 2 * len(outages) > len(traces):
        raise RunFailed(f"{len(outages)} of {len(traces)} games were void, so the run stops. {outages[0]}")


def _percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"
